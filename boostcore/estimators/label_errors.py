"""Ranks rows by how badly models that never saw them predict their labels."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from boostcore.estimators.base import TreeEnsemble
from boostcore.estimators.cross_validation import cross_validate
from boostcore.inference.model_predictor import squeeze_single_output
from boostcore.metrics.pointwise import MIN_PROBABILITY
from boostcore.model.class_labels import select_labels
from boostcore.model.model import Model
from boostcore.objectives.regression import Tweedie
from boostcore.training.fit_inputs import FitInputs


@dataclass(frozen=True, eq=False, kw_only=True)
class LabelErrors:
    """The result of `find_label_errors`, in descending order of loss. Rows never held out are omitted.

    Attributes
    ----------
    rows : ndarray of int, shape (n_ranked,)
        The zero-based position of each row in X.
    losses : ndarray of shape (n_ranked,)
        The out-of-fold loss, without the row's weight.
    labels : ndarray of shape (n_ranked,) or (n_ranked, n_targets)
        The given labels or targets.
    predictions : ndarray of the same shape
        The out-of-fold labels or means.
    """

    rows: np.ndarray
    losses: np.ndarray
    labels: np.ndarray
    predictions: np.ndarray


def find_label_errors(
    estimator: TreeEnsemble,
    X: Any,
    y: Any,
    *,
    cv: Any = 5,
    groups: Any = None,
    sample_weight: Any = None,
    offset: Any = None,
) -> LabelErrors:
    """Rank the rows by their out-of-fold loss, so that those with doubtful labels can be checked first.

    The loss is the log loss for a classifier, the deviance for "poisson", "gamma" and "tweedie", the negative
    log density for "normal", and otherwise the squared error. Several targets are summed.

    Parameters
    ----------
    estimator : boostcore classifier or regressor
        A copy is fitted on each fold. It need not be fitted, and is not modified.
    X, y, cv, groups, sample_weight, offset
        As in `cross_validate`.

    Returns
    -------
    LabelErrors
    """
    if not isinstance(estimator, TreeEnsemble):
        raise TypeError(f"estimator must be one of boostcore's estimators; got {type(estimator).__name__}.")
    params = estimator.resolve_params()
    if params.task_family in ("ranking", "survival") or params.objective == "quantile":
        raise ValueError(
            f"find_label_errors needs a classifier or a regressor of the mean; got {params.objective!r}."
        )
    result = cross_validate(estimator, X, y, cv=cv, groups=groups, sample_weight=sample_weight, offset=offset)
    model = result.estimators[0].model_
    n_rows = len(result.predictions)
    target, _, _, rows = FitInputs(X, y, sample_weight).read_target(model.task, model.classes, n_rows)
    rows = np.arange(n_rows) if rows is None else rows
    predictions = result.predictions.reshape(n_rows, -1)[rows]
    is_held_out = ~np.isnan(predictions[:, 0])
    rows, y_true, predictions = rows[is_held_out], target.y[is_held_out], predictions[is_held_out]
    losses = _compute_losses(model, y_true, predictions)
    order = np.argsort(-losses, kind="stable")
    if model.is_classifier:
        predictions = select_labels(model, predictions)
    else:
        predictions = squeeze_single_output(predictions[:, : model.n_targets])
    labels = y_true if model.classes is None else model.classes[y_true.astype(np.intp)]
    return LabelErrors(
        rows=rows[order], losses=losses[order], labels=labels[order], predictions=predictions[order]
    )


def _compute_losses(model: Model, y_true: np.ndarray, predictions: np.ndarray) -> np.ndarray:
    """Return the loss of each row, given `predictions` of shape (n_rows, n_classes or n_outputs)."""
    y_true = y_true.reshape(len(predictions), -1)
    tweedie_power = model.parameters.get("tweedie_power") or Tweedie.options["tweedie_power"]
    power = {"poisson": 1, "gamma": 2, "tweedie": tweedie_power}.get(model.objective)
    if model.is_single_label_classifier:
        losses = -np.log(np.take_along_axis(predictions, y_true.astype(np.intp), 1).clip(MIN_PROBABILITY))
    elif model.is_classifier:
        losses = -np.log((1 - abs(y_true - predictions)).clip(MIN_PROBABILITY))
    elif model.link_traits.predicts_mean_and_std:
        mean, std = predictions.T[:, :, None]
        losses = np.square((y_true - mean) / std) / 2 + np.log(std * np.sqrt(2 * np.pi))
    elif power is not None:
        losses = _compute_deviances(y_true, predictions, power)
    else:
        losses = np.square(y_true - predictions)
    return np.nansum(losses, axis=1)


def _compute_deviances(y_true: np.ndarray, mean: np.ndarray, power: float) -> np.ndarray:
    """Return the unit deviance of the Tweedie distribution with a `power` from 1 to 2."""
    if power == 1:
        return 2 * (y_true * np.log(np.where(y_true > 0, y_true, mean) / mean) - y_true + mean)
    if power == 2:
        return 2 * (np.log(mean / y_true) + y_true / mean - 1)
    return 2 * (
        y_true ** (2 - power) / ((1 - power) * (2 - power))
        - y_true * mean ** (1 - power) / (1 - power)
        + mean ** (2 - power) / (2 - power)
    )
