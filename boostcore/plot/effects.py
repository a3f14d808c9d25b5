"""Plots of the effect of a column: shape functions, partial dependence and permutation importance."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from boostcore.explain.shape_functions import compute_shape_functions
from boostcore.inspection.inputs import get_fitted_model
from boostcore.inspection.partial_dependence import PartialDependence
from boostcore.inspection.permutation_importance import PermutationImportance
from boostcore.plot import scatter, style
from boostcore.plot.style import Axes

MAX_PLOTTED_CATEGORIES = 24
MAX_ICE_CURVES = 60
MAX_TICKS = 12
OUTER_STEP_FRACTION = 0.04  # the width of the two unbounded intervals, relative to the range of thresholds


def shape_function(model: Any, column: Any, *, output: Any = None, ax: Axes | None = None) -> Axes:
    """Plot one table of an additive model: steps for a number, bars for categories, a heatmap for a pair.

    Of more than 24 categories, those with the scores of largest magnitude are shown.

    Parameters
    ----------
    model : boostcore estimator or dict
        A fitted additive estimator, or the result of its `shape_functions`.
    column : str or pair of str
        A key of `shape_functions()`.
    output : str or int, optional
        The class or the index of the output. Defaults to the output whose scores vary most.
    ax : matplotlib.axes.Axes, optional
        The axes to draw on. By default, a new figure is created.

    Returns
    -------
    ax : matplotlib.axes.Axes
    """
    tables = model if isinstance(model, Mapping) else compute_shape_functions(get_fitted_model(model))
    keys = list(tables)[1:]  # without the intercept
    key = tuple(column) if isinstance(column, list | tuple) else column
    key = key[::-1] if isinstance(key, tuple) and key[::-1] in keys else key
    if key not in keys:
        raise ValueError(f"column must be a key of shape_functions(), such as {keys[:5]}; got {column!r}.")
    table = tables[key]
    score_names = [name for name in table if name.startswith("score")]
    output_names = [name.removeprefix("score_") for name in score_names]
    output_index, suffix = _select_output(table[score_names].to_numpy(), output_names, output)
    scores, score_label = table[score_names[output_index]].to_numpy(), f"Score{suffix}"
    ax = style.prepare_axes(ax, grid=None if isinstance(key, tuple) else "both")
    if isinstance(key, tuple):
        n_inner_rows = int(table["missing_2"].argmax()) + 1
        labels = _label_rows(table[::n_inner_rows], "_1"), _label_rows(table[:n_inner_rows], "_2")
        _draw_heatmap(ax, scores.reshape(-1, n_inner_rows), key, labels, score_label, is_centered=True)
        return ax
    ax.axhline(0, color=style.GRAY, lw=0.8, zorder=1)
    x_label = style.format_label(key, 60)
    if "category" in table:
        _draw_categories(ax, _label_rows(table, ""), scores)
    else:
        x_label += _draw_steps(ax, table["upper"].to_numpy()[:-2], scores)
    style.set_axis_labels(ax, x_label, score_label)
    return ax


def partial_dependence(result: PartialDependence, *, output: Any = None, ax: Axes | None = None) -> Axes:
    """Plot partial dependence: a curve with up to 60 ICE curves, points for categories, a heatmap for a pair.

    Parameters
    ----------
    result : PartialDependence
        The result of `boostcore.partial_dependence`.
    output : str or int, optional
        The class or the index of the output. Defaults to the output that varies most.
    ax : matplotlib.axes.Axes, optional
        The axes to draw on. By default, a new figure is created.

    Returns
    -------
    ax : matplotlib.axes.Axes
    """
    if not isinstance(result, PartialDependence):
        raise TypeError(f"result must come from boostcore.partial_dependence; got {type(result).__name__}.")
    shape = tuple(map(len, result.grid))
    averages = result.average.reshape(np.prod(shape), -1)
    output_index, suffix = _select_output(averages, result.output_names or ["0"], output)
    average, y_label = averages[:, output_index].reshape(shape), f"Mean {result.response}{suffix}"
    labels = [[style.format_label(value, 18) for value in grid] for grid in result.grid]
    ax = style.prepare_axes(ax, grid=None if len(shape) == 2 else "both")
    if len(shape) == 2:
        _draw_heatmap(ax, average, result.columns, labels, y_label, is_centered=False)
        return ax
    curves = np.empty((0, *shape))
    if result.individual is not None:
        rows = scatter.sample_rows(len(result.individual))[:MAX_ICE_CURVES]
        curves = result.individual[rows].reshape(len(rows), *shape, -1)[..., output_index]
    x = None if result.is_categorical[0] else scatter.to_numeric(result.grid[0])
    if x is None:
        shown = np.sort(style.select_top_indices(abs(average - average.mean()), MAX_PLOTTED_CATEGORIES))
        x, average, curves = np.arange(len(shown)), average[shown], curves[:, shown]
        style.set_column_labels(ax, x, [labels[0][index] for index in shown])
    ax.plot(x, curves.T, color=style.BLUE, lw=0.6, alpha=0.2)
    marker = "o" if len(x) <= MAX_PLOTTED_CATEGORIES else ""
    line_style = "" if result.is_categorical[0] else "-"
    ax.plot(x, average, marker + line_style, color=style.ORANGE if len(curves) else style.BLUE, lw=2.2, ms=5)
    if x.dtype.kind == "M":
        style.format_date_axis(ax)
    unit = " (seconds)" if any(map(scatter.is_duration, result.grid[0])) else ""
    style.set_axis_labels(ax, style.format_label(result.columns[0], 60) + unit, y_label)
    return ax


def permutation_importance(result: PermutationImportance, *, top: int = 15, ax: Axes | None = None) -> Axes:
    """Plot the mean permutation importance of each column.

    Parameters
    ----------
    result : PermutationImportance
        The result of `boostcore.permutation_importance`.
    top : int, default=15
        The number of columns to plot, in descending order of importance.
    ax : matplotlib.axes.Axes, optional
        The axes to draw on. By default, a new figure is created.

    Returns
    -------
    ax : matplotlib.axes.Axes
    """
    if not isinstance(result, PermutationImportance):
        raise TypeError(
            f"result must come from boostcore.permutation_importance; got {type(result).__name__}."
        )
    means = result.importances_mean
    order = style.select_top_indices(means, top)
    ax = style.prepare_axes(ax, grid=None, figsize=(6, 1 + 0.28 * len(order)))
    format_spec = ",.0f" if means.max(initial=0) >= 1000 else ".3g"
    style.draw_bars(ax, [result.columns[index] for index in order], means[order], format_spec)
    style.set_axis_labels(ax, f"Degradation of {style.format_label(result.metric)} when permuted")
    return ax


def _select_output(values: np.ndarray, names: Sequence[str], output: Any) -> tuple[int, str]:
    """Return the index of a column of `values`, (n_points, n_outputs), and the text that names it."""
    index = (
        int(np.ptp(values, axis=0).argmax())
        if output is None
        else style.resolve_index(output, names, "output")
    )
    return index, f" for {style.format_label(names[index])}" if len(names) > 1 else ""


def _label_rows(table: Any, suffix: str) -> list[str]:
    """Return a tick label for each value of one axis of a shape function."""
    if f"category{suffix}" in table:
        return [*(style.format_label(label, 18) for label in table[f"category{suffix}"][:-1]), "(missing)"]
    bounds = [style.format_label(bound, 19) for bound in table[f"upper{suffix}"][:-2]]
    return [*(f"≤ {bound}" for bound in bounds), f"> {bounds[-1]}" if bounds else "any value", "(missing)"]


def _draw_categories(ax: Axes, labels: list[str], scores: np.ndarray) -> None:
    shown = np.sort(style.select_top_indices(abs(scores), MAX_PLOTTED_CATEGORIES))
    ax.bar(range(len(shown)), scores[shown], 0.7, color=np.where(scores[shown] > 0, style.ORANGE, style.BLUE))
    style.set_column_labels(ax, range(len(shown)), [labels[index] for index in shown])


def _draw_steps(ax: Axes, thresholds: np.ndarray, scores: np.ndarray) -> str:
    """Draw the score of each interval, mark the last one for missing values, and return the unit of x."""
    unit = " (seconds)" if thresholds.dtype.kind == "m" else ""
    x = thresholds / np.timedelta64(1, "s") if unit else thresholds
    is_date = x.dtype.kind == "M"
    x = x if len(x) else np.zeros(1, x.dtype)
    margin = (x[-1] - x[0]) * OUTER_STEP_FRACTION if len(x) > 1 else np.timedelta64(1, "D") if is_date else 1
    edges = np.concatenate([x[:1] - margin, x[: len(thresholds)], x[-1:] + margin])
    ax.plot(edges, np.append(scores[:-1], scores[-2]), drawstyle="steps-post", color=style.BLUE, lw=2)
    scatter.draw_missing_markers(ax, scores[-1:])
    if is_date:
        style.format_date_axis(ax)
    return unit


def _draw_heatmap(
    ax: Axes,
    values: np.ndarray,
    names: Sequence[str],
    labels: Sequence[list[str]],
    label: str,
    is_centered: bool,
) -> None:
    """Draw `values` with its first axis horizontal. All cells have the same size."""
    limit = abs(values).max() or 1
    limits = {"vmin": -limit, "vmax": limit} if is_centered else {}
    colormap = style.create_colormap(style.BLUE, "#f7f7f7", style.ORANGE)
    image = ax.imshow(values.T, colormap, origin="lower", aspect="auto", interpolation="nearest", **limits)
    x_ticks, y_ticks = (
        np.unique(np.linspace(0, size - 1, MAX_TICKS).round().astype(int)) for size in values.shape
    )
    style.set_column_labels(ax, x_ticks, [labels[0][index] for index in x_ticks])
    ax.set_yticks(y_ticks, [labels[1][index] for index in y_ticks], **style.PLAIN_TEXT)
    colorbar = ax.figure.colorbar(image, ax=ax, aspect=30, pad=0.02)
    colorbar.set_label(label, size=8.5, color=style.GRAY, **style.PLAIN_TEXT)
    colorbar.ax.tick_params(length=0, labelsize=8.5)
    colorbar.outline.set_visible(False)
    style.set_axis_labels(ax, style.format_label(names[0], 60), style.format_label(names[1], 40))
