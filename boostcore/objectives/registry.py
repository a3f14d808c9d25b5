"""The registry of objectives, and the factory that binds one to the training rows."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from boostcore.data.target import Target
from boostcore.objectives.base import Loss
from boostcore.objectives.classification import Exponential, Focal, LogLoss
from boostcore.objectives.cross_entropy import CrossEntropy
from boostcore.objectives.custom import CustomLoss, Objective
from boostcore.objectives.name_suggestions import create_unknown_name_error
from boostcore.objectives.ordinal import Ordinal
from boostcore.objectives.ranking import LambdaMart, Pairwise
from boostcore.objectives.regression import Gamma, Normal, Poisson, SquaredError, Tweedie
from boostcore.objectives.robust import AbsoluteError, Huber, Quantile
from boostcore.objectives.survival import AcceleratedFailureTime, Cox
from boostcore.runtime.collective import SINGLE_PROCESS, Collective

_LOSS_CLASSES: tuple[type[Loss], ...] = (
    *(LogLoss, Exponential, Focal, Ordinal),
    *(SquaredError, AbsoluteError, Huber, Quantile, Poisson, Gamma, Tweedie, Normal),
    *(LambdaMart, Pairwise, Cox, AcceleratedFailureTime),
)
OBJECTIVES = {loss_class.name: loss_class for loss_class in _LOSS_CLASSES}
# Maps each objective-specific parameter to the name of the objective that reads it.
OPTIONS = {option: loss_class.name for loss_class in _LOSS_CLASSES for option in loss_class.options}

# The names of each objective in other libraries, for hints in error messages.
EXTERNAL_NAMES = {
    "logloss": "binary:logistic binary:logitraw multi:softmax multi:softprob binary multiclass softmax "
    "cross_entropy xentropy crossentropy multilogloss log_loss deviance",
    "squared_error": "reg:squarederror reg:linear regression regression_l2 l2 mse rmse mean_squared_error "
    "multirmse multirmsewithmissingvalues",
    "absolute_error": "reg:absoluteerror regression_l1 l1 mae mean_absolute_error",
    "huber": "reg:pseudohubererror",
    "quantile": "reg:quantileerror multiquantile pinball",
    "poisson": "count:poisson",
    "gamma": "reg:gamma",
    "tweedie": "reg:tweedie",
    "normal": "rmsewithuncertainty",
    "lambdamart": "rank:ndcg lambdarank",
    "pairwise": "rank:pairwise pairlogit",
    "cox": "survival:cox coxph",
    "aft": "survival:aft survivalaft",
}


def get_loss_class(objective: str | Objective) -> type[Loss]:
    """Return the class that implements an objective.

    Callers without data can read its class-level traits, such as `estimates_mean` and `needs_leaf_refit`.

    Parameters
    ----------
    objective : str or Objective
        The name of a built-in objective, or a user-defined objective.

    Returns
    -------
    type[Loss]
    """
    if isinstance(objective, Objective):
        return CustomLoss
    if not isinstance(objective, str):
        raise TypeError(
            f"objective must be a name or an instance of a boostcore.Objective subclass; got {objective!r}."
        )
    if objective not in OBJECTIVES:
        raise create_unknown_name_error("objective", objective, OBJECTIVES, EXTERNAL_NAMES)
    return OBJECTIVES[objective]


def make_loss(
    objective: str | Objective,
    target: Target,
    *,
    task: str,
    n_classes: int = 0,
    options: Mapping[str, Any] | None = None,
    collective: Collective = SINGLE_PROCESS,
) -> Loss:
    """Validate an objective and bind it to the training rows.

    Parameters
    ----------
    objective : str or Objective
        The name of a built-in objective, or a user-defined objective.
    target : Target
        The local training rows.
    task : str
        A value of `model.model.Task`.
    n_classes : int, default=0
        The number of classes, for `task="multiclass"`.
    options : mapping, optional
        The objective-specific parameters. A value of None counts as unset.
    collective : Collective, default=SINGLE_PROCESS
        The workers that hold the rows. All of them must make this call.

    Returns
    -------
    Loss
        The prepared loss.
    """
    loss_class = get_loss_class(objective)
    if loss_class is LogLoss and task in CrossEntropy.tasks:
        loss_class = CrossEntropy
    _check_task(loss_class, task)
    user_options = {name: value for name, value in (options or {}).items() if value is not None}
    _check_option_names(loss_class, user_options)
    loss = loss_class(target, collective, task, n_classes)
    if task == "multiclass":
        loss.n_outputs = n_classes
    elif target.y.ndim == 2:
        _check_no_empty_columns(target, collective)
        loss.n_outputs = target.y.shape[1]
    loss.validate_target(target, collective)
    loss.prepare({**loss.options, **user_options, "objective": objective})
    if target.offset is not None and target.offset.shape[1] != loss.n_outputs:
        raise ValueError(f"offset needs {loss.n_outputs} column(s); got {target.offset.shape[1]}.")
    return loss


def _check_task(loss_class: type[Loss], task: str) -> None:
    if task not in loss_class.tasks:
        loss_classes: list[type[Loss]] = [*_LOSS_CLASSES, CrossEntropy]
        supported_names = [loss.name for loss in loss_classes if task in loss.tasks]
        raise ValueError(
            f"objective={loss_class.name!r} does not support task={task!r}. "
            f"Supported objectives: {', '.join(supported_names)}."
        )


def _check_option_names(loss_class: type[Loss], user_options: Mapping[str, Any]) -> None:
    for name in user_options:
        if name not in loss_class.options:
            hint = f"; it applies to objective={OPTIONS[name]!r}" if name in OPTIONS else ""
            raise ValueError(f"{name} has no effect with objective={loss_class.name!r}{hint}.")


def _check_no_empty_columns(target: Target, collective: Collective) -> None:
    n_observed = collective.allreduce(np.count_nonzero(~np.isnan(target.y), axis=0))
    if not n_observed.all():
        raise ValueError(f"Column {n_observed.argmin()} of y contains only missing values.")
