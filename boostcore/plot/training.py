"""Plots of training results: learning curves and feature importances."""

from itertools import cycle
from typing import Any

import numpy as np

from boostcore.model.importance import compute_importance
from boostcore.plot import style
from boostcore.plot.style import Axes

IMPORTANCE_AXIS_LABELS = {
    "gain": "Fraction of total gain",
    "weight": "Fraction of splits",
    "cover": "Fraction of total cover",
}


def curves(model: Any, metric: str | None = None, *, ax: Axes | None = None) -> Axes:
    """Plot the learning curve of each evaluation set, and mark the best round.

    Parameters
    ----------
    model : boostcore estimator
        An estimator that was fitted with `eval_set` or with `n_estimators="auto"`.
    metric : str, optional
        The name of a recorded metric. Defaults to the early-stopping metric.
    ax : matplotlib.axes.Axes, optional
        The axes to draw on. By default, a new figure is created.

    Returns
    -------
    ax : matplotlib.axes.Axes
    """
    history = style.get_fitted_model(model).history
    metric_names = [name for curve_by_metric in history.curves.values() for name in curve_by_metric]
    if not metric_names:
        raise ValueError("model has no recorded curves. Fit it with eval_set or with n_estimators='auto'.")
    metric = metric or history.deciding_metric or metric_names[0]
    if metric not in metric_names:
        raise ValueError(
            f"metric must be one of the recorded metrics {sorted(set(metric_names))}; got {metric!r}."
        )
    ax = style.prepare_axes(ax)
    for (set_name, curve_by_metric), color in zip(history.curves.items(), cycle(style.COLOR_CYCLE)):
        if metric in curve_by_metric:
            curve = curve_by_metric[metric]
            rounds = np.flatnonzero(~np.isnan(curve))
            marker = "o" if len(rounds) < 10 else None
            ax.plot(rounds, curve[rounds], color=color, lw=2, marker=marker, label=set_name)
    if history.best_round is not None:
        label = f"best round: {history.best_round}"
        ax.axvline(history.best_round, color=style.DARK_GRAY, lw=1, ls="--", label=label)
    if history.fold_best_rounds:
        ax.plot(
            history.fold_best_rounds,
            [0.025] * len(history.fold_best_rounds),  # the bottom edge, in axes coordinates
            "|",
            color=style.DARK_GRAY,
            ms=9,
            transform=ax.get_xaxis_transform(),
            label="best of each fold",
        )
    ax.locator_params(axis="x", integer=True)
    style.set_axis_labels(ax, "Round", style.format_label(metric))
    style.add_legend(ax)
    return ax


def importances(model: Any, kind: str = "gain", *, top: int = 15, ax: Axes | None = None) -> Axes:
    """Plot the feature importances, as fractions of their sum.

    Parameters
    ----------
    model : boostcore estimator
        A fitted estimator.
    kind : {"gain", "cover", "weight"}, default="gain"
        The importance type. "weight" is the number of splits.
    top : int, default=15
        The number of columns to plot, in descending order of importance.
    ax : matplotlib.axes.Axes, optional
        The axes to draw on. By default, a new figure is created.

    Returns
    -------
    ax : matplotlib.axes.Axes
    """
    fitted_model = style.get_fitted_model(model)
    totals = compute_importance(fitted_model, kind)
    columns = style.select_top_indices(totals, top)
    names = fitted_model.schema.names
    ax = style.prepare_axes(ax, grid=None, figsize=(6, 1 + 0.28 * len(columns)))
    style.draw_bars(ax, [names[column] for column in columns], totals[columns] / (totals.sum() or 1), ".1%")
    style.set_axis_labels(ax, IMPORTANCE_AXIS_LABELS[kind])
    return ax
