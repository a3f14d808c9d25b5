"""The predictions, targets and weights that the evaluation plots draw."""

from typing import Any, NamedTuple

import numpy as np

from boostcore.diagnostics.row_groups import group_rows
from boostcore.inspection.inputs import LabeledRows, get_fitted_model, read_labeled_rows
from boostcore.model.model import Model
from boostcore.plot import style

MIN_ROWS_PER_BIN = 30  # with fewer rows, sampling noise dominates the observed frequency


class CurveData(NamedTuple):
    """Probabilities and 0/1 class indicators, or a regressor's predictions and targets."""

    name: str
    y_pred: np.ndarray
    y_true: np.ndarray
    weight: np.ndarray


def supports_reliability(model: Model) -> bool:
    """Return True for a classifier, and for a regressor of one target that does not predict quantiles."""
    if model.task == "regression":
        has_one_target = model.forest.n_outputs == 1 or model.link_traits.predicts_mean_and_std
        return has_one_target and model.objective != "quantile"
    return model.is_classifier


def predict_labeled_rows(
    estimator: Any, X: Any, y: Any, sample_weight: Any, offset: Any
) -> tuple[LabeledRows, np.ndarray]:
    """Return the rows of nonzero weight, and their probabilities or predictions as a matrix."""
    model = get_fitted_model(estimator)
    if not supports_reliability(model):
        raise TypeError(
            "model must be a classifier, or a regressor of the mean of one target; got "
            f"task={model.task!r}, objective={model.objective!r} and {model.forest.n_outputs} output(s)."
        )
    rows = read_labeled_rows(estimator, X, y, sample_weight, offset, None)
    return rows, estimator.predictor_.convert_to_probabilities(rows.predict_raw_scores(estimator))


def compute_curve_data(
    estimator: Any, X: Any, y: Any, sample_weight: Any, offset: Any, label: Any, groups: Any
) -> list[CurveData]:
    """Return the flattened data of each non-empty group, without the entries whose target is missing."""
    rows, y_pred = predict_labeled_rows(estimator, X, y, sample_weight, offset)
    name, y_pred, y_true = _select_classes(estimator, y_pred, rows.target.y.astype(np.float64), label)
    weight = np.broadcast_to(rows.get_weight()[:, None], y_true.shape)
    if groups is None:
        rows_by_group = {name: np.arange(len(y_true))}
    else:
        rows_by_group = rows.select_groups(group_rows(groups, rows.n_input_rows, len(style.COLOR_CYCLE)))
    curves = []
    for group_name, indices in rows_by_group.items():
        has_target = ~np.isnan(y_true[indices])
        if has_target.any():
            arrays = (array[indices][has_target] for array in (y_pred, y_true, weight))
            curves.append(CurveData(style.format_label(group_name), *arrays))
    return curves


def _select_classes(
    estimator: Any, y_pred: np.ndarray, y_true: np.ndarray, label: Any
) -> tuple[str, np.ndarray, np.ndarray]:
    """Return the name, predictions and targets of the classes that `label` selects: (n_rows, n_selected)."""
    model = estimator.model_
    if not model.is_classifier:
        if label is not None:
            raise ValueError(f"label must be None for a regressor; got {label!r}.")
        return "all rows", y_pred[:, :1], y_true.reshape(-1, 1)
    labels = list(range(y_pred.shape[1]))
    if model.is_single_label_classifier:
        y_true = (y_true[:, None] == labels).astype(np.float64)  # one-hot encoding of the class codes
        labels = estimator.classes_.tolist()
    if label is None and model.task != "binary":
        return "all classes", y_pred, y_true
    if label is not None and label not in labels:
        raise ValueError(f"label must be one of {labels}; got {label!r}.")
    index = len(labels) - 1 if label is None else labels.index(label)
    return f"class {labels[index]}", y_pred[:, [index]], y_true[:, [index]]


def compute_bin_means(
    curve: CurveData, max_bins: int, is_probability: bool
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return the mean prediction, the mean target and twice its standard error, for each non-empty bin."""
    if max_bins < 1:
        raise ValueError(f"bins must be at least 1; got {max_bins!r}.")
    n_bins = min(max_bins, len(curve.y_true) // MIN_ROWS_PER_BIN)
    quantile_levels = np.linspace(0, 1, n_bins + 1)[1:-1]
    weights = curve.weight
    if is_probability:
        # For a rare class, equal-frequency bins would put all the high probabilities in one bin.
        weights = weights * (curve.y_pred + curve.y_pred.mean()) + np.finfo(np.float64).tiny
    edges = np.unique(np.quantile(curve.y_pred, quantile_levels, weights=weights, method="inverted_cdf"))
    bin_indices = np.unique(np.searchsorted(edges, curve.y_pred), return_inverse=True)[1]
    totals = np.bincount(bin_indices, curve.weight)
    mean_pred = np.bincount(bin_indices, curve.weight * curve.y_pred) / totals
    mean_true = np.bincount(bin_indices, curve.weight * curve.y_true) / totals
    sum_of_squares = np.bincount(
        bin_indices, np.square(curve.weight * (curve.y_true - mean_true[bin_indices]))
    )
    return mean_pred, mean_true, 2 * np.sqrt(sum_of_squares) / totals
