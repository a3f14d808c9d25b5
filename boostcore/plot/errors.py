"""Plots of where a model is wrong on labeled data: residuals, lift and the confusion matrix."""

from typing import Any

import numpy as np

from boostcore.data.ingest.class_targets import get_class_codes
from boostcore.inspection.inputs import get_fitted_model
from boostcore.model.class_labels import select_labels
from boostcore.plot import scatter, style
from boostcore.plot.curve_data import compute_bin_means, compute_curve_data, predict_labeled_rows
from boostcore.plot.style import Axes

N_RESIDUAL_BINS = 20
MAX_PLOTTED_CLASSES = 30
MAX_ANNOTATED_CLASSES = 8


def residuals(
    model: Any, X: Any, y: Any, *, sample_weight: Any = None, offset: Any = None, ax: Axes | None = None
) -> Axes:
    """Plot the target minus the prediction against the prediction, with its mean in bins.

    At most 2,000 randomly sampled rows are drawn. The means use all rows.

    Parameters
    ----------
    model : boostcore estimator
        A fitted regressor of one target that does not predict quantiles.
    X, y, sample_weight, offset, ax
        As in `reliability`.

    Returns
    -------
    ax : matplotlib.axes.Axes
    """
    if get_fitted_model(model).is_classifier:
        raise TypeError("model must be a regressor for residuals; use reliability for a classifier.")
    (curve,) = compute_curve_data(model, X, y, sample_weight, offset, None, None)
    curve = curve._replace(y_true=curve.y_true - curve.y_pred)
    rows = scatter.sample_rows(len(curve.y_true))
    ax = style.prepare_axes(ax)
    ax.scatter(
        curve.y_pred[rows], curve.y_true[rows], s=8, color=style.BLUE, alpha=0.35, lw=0, rasterized=True
    )
    ax.axhline(0, color=style.GRAY, lw=1, ls="--")
    mean_pred, mean_residual, _ = compute_bin_means(curve, N_RESIDUAL_BINS, is_probability=False)
    ax.plot(mean_pred, mean_residual, "o-", color=style.ORANGE, lw=1.8, ms=3, label="mean")
    ax.locator_params(axis="x", nbins=6)
    style.set_axis_labels(ax, "Prediction", "Target minus prediction")
    style.add_legend(ax, "upper right")
    return ax


def lift(
    model: Any,
    X: Any,
    y: Any,
    *,
    label: Any = None,
    bins: int = 10,
    sample_weight: Any = None,
    offset: Any = None,
    ax: Axes | None = None,
) -> Axes:
    """Plot the mean target and the mean prediction in bins of equal weight, from the lowest predictions.

    If no target is negative, each bar is labeled with its lift: its mean target over that of all rows.

    Parameters
    ----------
    model, X, y, label, bins, sample_weight, offset, ax
        As in `reliability`.

    Returns
    -------
    ax : matplotlib.axes.Axes
    """
    (curve,) = compute_curve_data(model, X, y, sample_weight, offset, label, None)
    mean_pred, mean_true, _ = compute_bin_means(curve, bins, is_probability=False)
    overall_mean = np.average(curve.y_true, weights=curve.weight)
    ax = style.prepare_axes(ax, grid="y")
    positions = np.arange(1, len(mean_true) + 1)
    ax.bar(positions, mean_true, 0.7, color="#a9c1ea", label="observed")
    ax.plot(positions, mean_pred, "o", color=style.ORANGE, ms=4, label="predicted")
    ax.axhline(overall_mean, color=style.GRAY, lw=1, ls="--", label="all rows")
    if curve.y_true.min() >= 0 and overall_mean > 0:
        text_style = {"textcoords": "offset points", "ha": "center", "size": 8, "color": style.DARK_GRAY}
        for position, mean, top in zip(positions, mean_true, np.maximum(mean_true, mean_pred), strict=True):
            ax.annotate(f"{mean / overall_mean:.1f}x", (position, top), (0, 5), **text_style)
    ax.margins(y=0.1)
    ax.locator_params(axis="x", integer=True)
    y_label = f"Frequency of {curve.name}" if model.model_.is_classifier else "Mean target"
    style.set_axis_labels(ax, "Bin, from the lowest predictions to the highest", y_label)
    style.add_legend(ax, "upper left")
    return ax


def confusion_matrix(
    model: Any, X: Any, y: Any, *, sample_weight: Any = None, offset: Any = None, ax: Axes | None = None
) -> Axes:
    """Plot, for each true class, the weighted fraction of its rows that `predict` assigns to each class.

    Only the 30 most frequent classes are shown. With at most 8, the cells also show their numbers of rows.

    Parameters
    ----------
    model : boostcore estimator
        A fitted binary or multiclass classifier.
    X, y, sample_weight, offset, ax
        As in `reliability`.

    Returns
    -------
    ax : matplotlib.axes.Axes
    """
    fitted_model = get_fitted_model(model)
    classes = fitted_model.classes
    if classes is None:
        raise TypeError(f"model must be a binary or multiclass classifier; got task={fitted_model.task!r}.")
    rows, probabilities = predict_labeled_rows(model, X, y, sample_weight, offset)
    true_codes = rows.target.y.astype(np.intp)
    predicted_codes = get_class_codes(select_labels(fitted_model, probabilities), classes).astype(np.intp)
    class_weights = np.bincount(true_codes, rows.get_weight(), len(classes))
    shown = np.sort(style.select_top_indices(class_weights, MAX_PLOTTED_CLASSES))
    is_true, is_predicted = (codes == shown[:, None] for codes in (true_codes, predicted_codes))
    counts = is_true.astype(np.float64) @ is_predicted.T
    fractions = is_true * rows.get_weight() @ is_predicted.T / np.maximum(class_weights[shown, None], 1e-300)

    ax = style.prepare_axes(ax, grid=None, figsize=(2.5 + len(shown) ** 0.5 * 1.4, 2 + len(shown) ** 0.5))
    ax.imshow(fractions, style.create_colormap("#f4f7fc", style.BLUE), vmin=0, vmax=1, aspect="auto")
    labels = [style.format_label(label, 14) for label in classes[shown].tolist()]
    style.set_row_labels(ax, labels)
    style.set_column_labels(ax, range(len(labels)), labels)
    if len(shown) > MAX_ANNOTATED_CLASSES:
        ax.tick_params(labelsize=min(9, 150 / len(shown)))
    else:
        for (row, column), fraction in np.ndenumerate(fractions):
            color = "white" if fraction > 0.6 else style.DARK_GRAY
            text = f"{fraction:.0%}\n{counts[row, column]:,.0f}"
            ax.text(column, row, text, ha="center", va="center", size=min(9, 48 / len(shown)), color=color)
    style.set_axis_labels(ax, "Predicted class", "True class")
    return ax
