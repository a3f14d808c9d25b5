"""The metrics that apply to a model, each compared with the best constant prediction."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from boostcore.data.target import Target
from boostcore.inference.model_predictor import ModelPredictor
from boostcore.metrics.pointwise import MIN_PROBABILITY
from boostcore.metrics.registry import make_metrics
from boostcore.model.model import Model
from boostcore.objectives.registry import OBJECTIVES, make_loss
from boostcore.runtime.thread_pool import get_thread_pool

# For each metric of point predictions, the objective whose base score is the optimal constant.
OBJECTIVE_BY_POINT_METRIC = {
    **dict.fromkeys(("rmse", "r2", "gini"), "squared_error"),
    **dict.fromkeys(("mae", "mape", "rmsle"), "absolute_error"),  # for the last two, only nearly
}


class Score(NamedTuple):
    """The value of one metric for the `model`, and for the best `constant` prediction."""

    model: float
    constant: float
    higher_is_better: bool

    @property
    def improvement(self) -> float:
        """The difference from the constant in the metric's units, positive if the model is better."""
        return (self.model - self.constant) * (1 if self.higher_is_better else -1)


class MetricDefinition(NamedTuple):
    """The objective that defines a metric, and the conversion of a model's raw scores to its scale."""

    objective: str
    options: dict[str, object]
    transform_scores: Callable[[np.ndarray], np.ndarray]


class BoundMetric:
    """A metric that is bound to a model and a target, and is evaluated on raw scores."""

    def __init__(self, predictor: ModelPredictor, target: Target, name: Any) -> None:
        model = predictor.model
        if not isinstance(name, str) and not callable(name):
            raise TypeError(f"metric must be a name or a function; got {name!r}.")
        objective, options, self._transform_scores = _get_metric_definition(predictor, name)
        if objective != model.objective or model.is_classifier:
            # This metric is evaluated on predictions, to which an offset on the raw scale does not apply.
            target = replace(target, offset=None)
        n_classes = 0 if model.classes is None else len(model.classes)
        loss = make_loss(objective, target, task=model.task, n_classes=n_classes, options=options)
        self._metric = make_metrics(name, loss, target)[0]
        self.name = self._metric.name
        constant_scores = np.tile(loss.compute_base_score(), (len(target), 1))
        if target.offset is not None:
            constant_scores = constant_scores + target.offset
        self._constant_value = self._evaluate_scores(constant_scores - _get_threshold_shift(model, name))
        if name in ("r2", "gini"):  # exactly, without rounding errors
            self._constant_value = 0.0

    def compute_score(self, raw_scores: np.ndarray) -> Score:
        """Evaluate the metric on `raw_scores` of shape (n_rows, n_outputs), which include the offset."""
        value = self._evaluate_scores(self._transform_scores(raw_scores))
        return Score(value, self._constant_value, self._metric.higher_is_better)

    def _evaluate_scores(self, scores: np.ndarray) -> float:
        return self._metric.evaluate(np.ascontiguousarray(scores.T), get_thread_pool(1))


def get_metric_names(model: Model) -> list[str]:
    """Return the names of the metrics to report, starting with the primary metric."""
    if model.is_classifier:
        return ["logloss", "auc", "pr_auc", "brier", "error", "f1"]
    if model.task == "ranking":
        return ["ndcg@10", "ndcg@5", "map"]
    if model.task == "survival":
        return ["concordance", model.objective]
    names = []
    # The Huber loss is omitted: its delta would be estimated again from the evaluation data.
    if model.objective in OBJECTIVES and OBJECTIVES[model.objective].default_metric != "huber":
        names.append(OBJECTIVES[model.objective].default_metric)
    if not model.link_traits.predicts_quantiles:
        names.extend(("rmse", "mae", "r2"))
    return list(dict.fromkeys(names))


def compute_metrics(
    predictor: ModelPredictor, target: Target, raw_scores: np.ndarray, names: list[str]
) -> dict[str, Score]:
    """Evaluate several metrics, for the model and for the best constant prediction.

    Parameters
    ----------
    predictor : ModelPredictor
        The predictor of the fitted model.
    target : Target
        The encoded targets of the rows, with their weights, offsets and queries.
    raw_scores : ndarray of shape (n_rows, n_outputs)
        The model's raw scores, including the offset.
    names : list of str
        The names of the metrics.

    Returns
    -------
    scores : dict of str to Score
        A metric that is undefined on these rows, such as AUC with only one class, is omitted.
    """
    scores = {}
    for name in names:
        try:
            score = BoundMetric(predictor, target, name).compute_score(raw_scores)
        except ValueError:
            continue
        if not np.isnan([score.model, score.constant]).any():
            scores[name] = score
    return scores


def _get_metric_definition(predictor: ModelPredictor, name: Any) -> MetricDefinition:
    model = predictor.model
    if model.is_classifier:
        shift = _get_threshold_shift(model, name)
        return MetricDefinition(
            "logloss", {}, lambda scores: _to_calibrated_logits(predictor, scores) - shift
        )
    is_custom_point_metric = (
        callable(name) and model.task == "regression" and model.objective not in OBJECTIVES
    )
    if name in OBJECTIVE_BY_POINT_METRIC or is_custom_point_metric:
        mean_columns = slice(1 if model.link_traits.predicts_mean_and_std else None)
        return MetricDefinition(
            OBJECTIVE_BY_POINT_METRIC.get(name, "squared_error"),
            {},
            lambda scores: predictor.convert_to_values(scores.copy())[:, mean_columns],
        )
    objective = model.objective if model.objective in OBJECTIVES else "lambdamart"
    params = model.parameters | model.resolved_params
    options = {option: params.get(option) for option in OBJECTIVES[objective].options}
    return MetricDefinition(objective, options, np.asarray)


def _to_calibrated_logits(predictor: ModelPredictor, raw_scores: np.ndarray) -> np.ndarray:
    """Return the logits that the link of the log loss maps to the model's calibrated probabilities."""
    probabilities = predictor.convert_to_values(raw_scores.copy())
    probabilities = np.clip(probabilities, MIN_PROBABILITY, 1 - MIN_PROBABILITY)
    if predictor.model.task == "multiclass":
        return np.log(probabilities)
    return np.log(probabilities / (1 - probabilities))


def _get_threshold_shift(model: Model, metric_name: str) -> float:
    """Return the logit of the calibrated decision threshold for "error" and "f1", and otherwise 0.

    Those metrics threshold at a logit of 0, whereas `predict` uses the calibrated threshold.
    """
    threshold = model.calibration.threshold if model.calibration and metric_name in ("error", "f1") else None
    return 0.0 if threshold is None else float(np.log(threshold / (1 - threshold)))
