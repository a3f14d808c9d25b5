"""Reliability, ROC and precision-recall curves on labeled data."""

from itertools import cycle
from typing import Any

import numpy as np

from boostcore.plot import style
from boostcore.plot.curve_data import CurveData, compute_bin_means, compute_curve_data
from boostcore.plot.style import Axes


def reliability(
    model: Any,
    X: Any,
    y: Any,
    *,
    groups: Any = None,
    label: Any = None,
    bins: int = 10,
    sample_weight: Any = None,
    offset: Any = None,
    ax: Axes | None = None,
) -> Axes:
    """Plot the observed frequency against the predicted probability (a calibration curve).

    For a regressor of one target, plot the mean target against the mean prediction.

    Parameters
    ----------
    model : boostcore estimator
        A fitted classifier, or a fitted regressor of one target that does not predict quantiles.
    X : array-like or dataframe of shape (n_rows, n_columns)
        The input data.
    y : array-like of shape (n_rows,) or (n_rows, n_labels)
        The true targets.
    groups : array-like of shape (n_rows,), optional
        A label, date or number for each row. One curve is drawn per group.
    label : optional
        The class to plot, or for a multilabel model the index of the label. Defaults to the second class
        of a binary classifier, and otherwise to all classes pooled.
    bins : int, default=10
        The maximum number of bins.
    sample_weight : array-like of shape (n_rows,), optional
    offset : float or array-like of shape (n_rows,) or (n_rows, n_outputs), optional
        Added to the raw scores.
    ax : matplotlib.axes.Axes, optional
        The axes to draw on. By default, a new figure is created.

    Returns
    -------
    ax : matplotlib.axes.Axes
    """
    curves = compute_curve_data(model, X, y, sample_weight, offset, label, groups)
    is_probability = style.get_fitted_model(model).is_classifier
    ax = style.prepare_axes(ax)
    for curve, color in zip(curves, cycle(style.COLOR_CYCLE)):
        mean_pred, mean_true, error = compute_bin_means(curve, bins, is_probability)
        legend_label = style.escape_legend_label(curve.name)
        ax.plot(mean_pred, mean_true, "o-", color=color, lw=1.8, ms=4, label=legend_label)
        if len(curves) == 1:
            ax.fill_between(mean_pred, mean_true - error, mean_true + error, alpha=0.13, lw=0, color=color)
    x_limits = ax.dataLim.intervalx.copy()
    ax.plot(x_limits, x_limits, color=style.GRAY, lw=1, ls="--", zorder=1, label="perfect")
    if is_probability:
        style.set_axis_labels(ax, "Predicted probability", "Observed frequency")
    else:
        style.set_axis_labels(ax, "Mean prediction", "Mean target")
    style.add_legend(ax, "upper left")
    return ax


def roc(
    model: Any,
    X: Any,
    y: Any,
    *,
    groups: Any = None,
    label: Any = None,
    sample_weight: Any = None,
    offset: Any = None,
    ax: Axes | None = None,
) -> Axes:
    """Plot the ROC curve, with its area (AUC) in the legend.

    Parameters
    ----------
    model : boostcore estimator
        A fitted classifier.
    X : array-like or dataframe of shape (n_rows, n_columns)
        The input data.
    y : array-like of shape (n_rows,) or (n_rows, n_labels)
        The true classes.
    groups : array-like of shape (n_rows,), optional
        A label, date or number for each row. One curve is drawn per group that contains both classes.
    label : optional
        The positive class, or for a multilabel model the index of the label. Defaults to the second class
        of a binary classifier, and otherwise to all classes pooled (micro-averaging).
    sample_weight : array-like of shape (n_rows,), optional
    offset : float or array-like of shape (n_rows,) or (n_rows, n_outputs), optional
        Added to the raw scores.
    ax : matplotlib.axes.Axes, optional
        The axes to draw on. By default, a new figure is created.

    Returns
    -------
    ax : matplotlib.axes.Axes
    """
    from sklearn.metrics import auc, roc_curve

    curves = _select_two_class_curves(
        model, compute_curve_data(model, X, y, sample_weight, offset, label, groups)
    )
    ax = style.prepare_axes(ax)
    for curve, color in zip(curves, cycle(style.COLOR_CYCLE)):
        fpr, tpr, _ = roc_curve(curve.y_true, curve.y_pred, sample_weight=curve.weight)
        legend_label = style.escape_legend_label(f"{curve.name}: AUC {auc(fpr, tpr):.3f}")
        ax.plot(fpr, tpr, color=color, lw=2, label=legend_label)
    ax.plot([0, 1], [0, 1], color=style.GRAY, lw=1, ls="--", zorder=1, label="chance")
    style.set_axis_labels(ax, "False positive rate", "True positive rate")
    style.add_legend(ax, "lower right")
    return ax


def precision_recall(
    model: Any,
    X: Any,
    y: Any,
    *,
    groups: Any = None,
    label: Any = None,
    sample_weight: Any = None,
    offset: Any = None,
    ax: Axes | None = None,
) -> Axes:
    """Plot precision against recall, with the average precision (AP) in the legend.

    Parameters
    ----------
    model : boostcore estimator
        A fitted classifier.
    X : array-like or dataframe of shape (n_rows, n_columns)
        The input data.
    y : array-like of shape (n_rows,) or (n_rows, n_labels)
        The true classes.
    groups : array-like of shape (n_rows,), optional
        A label, date or number for each row. One curve is drawn per group that contains both classes.
    label : optional
        The positive class, or for a multilabel model the index of the label. Defaults to the second class
        of a binary classifier, and otherwise to all classes pooled (micro-averaging).
    sample_weight : array-like of shape (n_rows,), optional
    offset : float or array-like of shape (n_rows,) or (n_rows, n_outputs), optional
        Added to the raw scores.
    ax : matplotlib.axes.Axes, optional
        The axes to draw on. By default, a new figure is created.

    Returns
    -------
    ax : matplotlib.axes.Axes
    """
    from sklearn.metrics import average_precision_score, precision_recall_curve

    curves = _select_two_class_curves(
        model, compute_curve_data(model, X, y, sample_weight, offset, label, groups)
    )
    ax = style.prepare_axes(ax)
    for curve, color in zip(curves, cycle(style.COLOR_CYCLE)):
        precision, recall, _ = precision_recall_curve(
            curve.y_true, curve.y_pred, sample_weight=curve.weight, drop_intermediate=True
        )
        average_precision = average_precision_score(curve.y_true, curve.y_pred, sample_weight=curve.weight)
        legend_label = style.escape_legend_label(f"{curve.name}: AP {average_precision:.3f}")
        ax.plot(recall, precision, color=color, lw=2, drawstyle="steps-post", label=legend_label)
    prevalence = np.average(
        np.concatenate([curve.y_true for curve in curves]),
        weights=np.concatenate([curve.weight for curve in curves]),
    )
    ax.axhline(prevalence, color=style.GRAY, lw=1, ls="--", zorder=1, label="chance")
    ax.set_ylim(0, 1.03)
    style.set_axis_labels(ax, "Recall", "Precision")
    style.add_legend(ax)
    return ax


def _select_two_class_curves(estimator: Any, curves: list[CurveData]) -> list[CurveData]:
    """Return the curves that have both positive and negative rows. Raise ValueError if none has."""
    if not style.get_fitted_model(estimator).is_classifier:
        raise TypeError(f"model must be a classifier for this curve; got {type(estimator).__name__}.")
    curves = [curve for curve in curves if 0 < curve.y_true.mean() < 1]
    if not curves:
        raise ValueError("y must contain both positive and negative rows, within at least one group.")
    return curves
