"""The registry of metrics, and the factory that binds them to an evaluation set."""

import re
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from boostcore.data.target import Target
from boostcore.metrics.auc import AveragePrecision, RocAuc
from boostcore.metrics.base import Metric
from boostcore.metrics.custom import CustomMetric
from boostcore.metrics.f1 import F1Score
from boostcore.metrics.gini import Gini
from boostcore.metrics.pointwise import (
    BrierScore,
    CrossEntropyMetric,
    Deviance,
    ErrorRate,
    LogLossMetric,
    MeanAbsoluteError,
    ObjectiveMetric,
    RootMeanSquaredError,
)
from boostcore.metrics.ranking import MeanAveragePrecision, Ndcg
from boostcore.metrics.regression import MeanAbsolutePercentageError, RootMeanSquaredLogError, RSquared
from boostcore.metrics.survival import Concordance, PartialLikelihood
from boostcore.objectives.base import Loss
from boostcore.objectives.name_suggestions import create_unknown_name_error
from boostcore.objectives.registry import get_loss_class
from boostcore.runtime.collective import SINGLE_PROCESS, Collective

MetricSpec = str | Callable[..., Any]

CLASSIFICATION_METRICS = {
    "logloss": LogLossMetric,
    "auc": RocAuc,
    "pr_auc": AveragePrecision,
    "brier": BrierScore,
    "error": ErrorRate,
    "f1": F1Score,
    "gini": Gini,
}
POINT_PREDICTION_METRICS = {
    "rmse": RootMeanSquaredError,
    "mae": MeanAbsoluteError,
    "mape": MeanAbsolutePercentageError,
    "rmsle": RootMeanSquaredLogError,
    "r2": RSquared,
    "gini": Gini,
}
DEVIANCE_METRICS = {"poisson": Deviance, "gamma": Deviance}
RANKING_METRICS = {"ndcg": Ndcg, "map": MeanAveragePrecision}
SURVIVAL_METRICS = {"concordance": Concordance}
# Each of these is available only with the objective of the same name.
OBJECTIVE_METRICS = {
    **dict.fromkeys(
        ("exponential", "focal", "huber", "quantile", "tweedie", "normal", "aft"), ObjectiveMetric
    ),
    "cox": PartialLikelihood,
}
METRICS: dict[str, Any] = {
    **CLASSIFICATION_METRICS,
    **POINT_PREDICTION_METRICS,
    **DEVIANCE_METRICS,
    **RANKING_METRICS,
    **SURVIVAL_METRICS,
    **OBJECTIVE_METRICS,
}

# The names of each metric in other libraries, for hints in error messages.
EXTERNAL_NAMES = {
    "logloss": "mlogloss binary_logloss multi_logloss multiclass log_loss neg_log_loss cross_entropy",
    "auc": "roc_auc roc_auc_ovr",
    "pr_auc": "aucpr average_precision prauc",
    "brier": "brierscore neg_brier_score",
    "error": "merror binary_error multi_error accuracy zerooneloss",
    "rmse": "l2 l2_root mse squared_error multirmse neg_root_mean_squared_error neg_mean_squared_error",
    "mae": "l1 absolute_error neg_mean_absolute_error",
    "mape": "mean_absolute_percentage_error neg_mean_absolute_percentage_error",
    "rmsle": "msle neg_root_mean_squared_log_error neg_mean_squared_log_error",
    "r2": "r2_score r_squared",
    "f1": "f1_score f1_macro totalf1",
    "gini": "normalizedgini normalized_gini",
    "poisson": "poisson-nloglik neg_mean_poisson_deviance",
    "gamma": "gamma-nloglik gamma-deviance gamma_deviance neg_mean_gamma_deviance",
    "quantile": "pinball multiquantile",
    "tweedie": "tweedie-nloglik",
    "ndcg": "lambdarank",
    "map": "mean_average_precision",
    "concordance": "c_index cindex",
    "cox": "cox-nloglik",
    "aft": "aft-nloglik",
}


def make_metrics(
    eval_metric: MetricSpec | Sequence[MetricSpec] | None,
    loss: Loss,
    target: Target,
    collective: Collective = SINGLE_PROCESS,
) -> list[Metric]:
    """Validate metrics and bind them to one evaluation set.

    Parameters
    ----------
    eval_metric : str, callable, list of these, or None
        The metrics. None selects the default metric of `loss`.
    loss : Loss
        The training loss, which provides the task, the link and the fitted constants.
    target : Target
        The local rows of the evaluation set.
    collective : Collective, default=SINGLE_PROCESS
        The workers that hold the rows. All of them must make this call.

    Returns
    -------
    list of Metric
        At least one metric, in the order of `eval_metric`.
    """
    if eval_metric is None:
        eval_metric = loss.default_metric
    specs = list(eval_metric) if isinstance(eval_metric, list | tuple) else [eval_metric]
    _validate_evaluation_target(loss, target, collective)
    metrics = [_make_metric(spec, loss, target, collective) for spec in specs]
    names = [metric.name for metric in metrics]
    if not names or len(set(names)) < len(names):
        raise ValueError(f"eval_metric must contain one or more metrics with different names; got {names}.")
    return metrics


def _validate_evaluation_target(loss: Loss, target: Target, collective: Collective) -> None:
    expected_columns = len(np.atleast_2d(loss.target.y.T))
    actual_columns = len(np.atleast_2d(target.y.T))
    if actual_columns != expected_columns:
        raise ValueError(
            f"The evaluation set's y has {actual_columns} column(s); expected {expected_columns}, "
            "as in the training set."
        )
    n_local_values = int(np.count_nonzero(~np.isnan(target.y)))
    if not collective.get_row_offset_and_total(n_local_values)[1]:
        raise ValueError("The evaluation set has no values of y.")
    loss.validate_target(target, collective)


def _get_supported_metrics(loss: Loss) -> list[str]:
    if loss.task == "ranking":
        return list(RANKING_METRICS)
    names = [loss.name] if loss.name in OBJECTIVE_METRICS else []
    if loss.task == "survival":
        return [*names, *SURVIVAL_METRICS]
    if loss.task != "regression":
        return [*names, *CLASSIFICATION_METRICS]
    if not loss.link_traits.predicts_quantiles:
        names.extend(POINT_PREDICTION_METRICS)
    if loss.link_traits.predicts_positive_values:
        names.extend(DEVIANCE_METRICS)
    if loss.link_traits.has_independent_logits and not loss.is_custom:
        names.append("logloss")
    return names


def _make_metric(spec: Any, loss: Loss, target: Target, collective: Collective) -> Metric:
    if callable(spec):
        return CustomMetric(spec, loss, target, collective)
    if not isinstance(spec, str):
        raise TypeError(f"eval_metric must be a name, a function or a list of them; got {spec!r}.")
    base_name, separator, depth = spec.partition("@")
    if base_name not in METRICS:
        raise create_unknown_name_error("eval_metric", spec, METRICS, EXTERNAL_NAMES)
    supported_names = _get_supported_metrics(loss)
    if base_name not in supported_names:
        raise ValueError(
            f"eval_metric={spec!r} does not support task={loss.task!r} with objective={loss.name!r}. "
            f"Supported metrics: {', '.join(supported_names)}."
        )
    if separator and (base_name not in RANKING_METRICS or not re.fullmatch("[1-9][0-9]*", depth)):
        raise ValueError(
            f"eval_metric={spec!r} is invalid: only ndcg and map take a depth, which must be a positive "
            "integer, as in 'ndcg@10'."
        )
    if base_name in DEVIANCE_METRICS:  # a deviance has the domain of the objective of the same name
        get_loss_class(base_name)(target).validate_target(target, collective)
    if base_name == "logloss" and loss.task == "regression":
        return CrossEntropyMetric(spec, loss, target, collective)
    return METRICS[base_name](spec, loss, target, collective)
