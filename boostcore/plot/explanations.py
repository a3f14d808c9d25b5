"""Plots of the SHAP values that an estimator's `explain` method returns."""

from typing import Any

import numpy as np

from boostcore.explain.explanation import Explanation
from boostcore.plot import scatter, style
from boostcore.plot.style import Axes

SHAP_AXIS_LABEL = "SHAP value (raw score)"


def shap_summary(
    explanation: Explanation, *, output: Any = None, top: int = 12, ax: Axes | None = None
) -> Axes:
    """Plot the SHAP values of each column as a beeswarm, colored by the column's value.

    At most 2,000 randomly sampled rows are drawn.

    Parameters
    ----------
    explanation : Explanation
        The result of `model.explain(X)`.
    output : str or int, optional
        The output to plot, as a name in `explanation.output_names` or an index. Defaults to the output
        with the largest sum of absolute SHAP values.
    top : int, default=12
        The number of columns to plot, in descending order of mean absolute SHAP value.
    ax : matplotlib.axes.Axes, optional
        The axes to draw on. By default, a new figure is created.

    Returns
    -------
    ax : matplotlib.axes.Axes
    """
    shap_values, _, axis_label = _select_output(explanation, output)
    columns = style.select_top_indices(np.abs(shap_values).mean(axis=0), top)
    rows = scatter.sample_rows(len(shap_values))
    ax = style.prepare_axes(ax, grid="x", figsize=(6.5, 1.2 + 0.36 * len(columns)))
    x = shap_values[rows][:, columns].T  # (n_plotted_columns, n_plotted_rows)
    y = [index + scatter.compute_beeswarm_offsets(values, np.ptp(x)) for index, values in enumerate(x)]
    ranks = [scatter.compute_ranks(explanation.data[rows, column]) for column in columns]
    ax.axvline(0, color=style.GRAY, lw=0.8, zorder=1)
    scatter.draw_ranked_scatter(ax, x.ravel(), np.concatenate(y), np.concatenate(ranks), "Feature value", 7)
    style.set_row_labels(ax, [style.format_label(explanation.feature_names[column]) for column in columns])
    style.set_axis_labels(ax, axis_label)
    return ax


def waterfall(
    explanation: Explanation, row: int = 0, *, output: Any = None, top: int = 10, ax: Axes | None = None
) -> Axes:
    """Plot the SHAP values of one row as steps from the base value to the row's raw score.

    For a classifier, both ends also show their probability.

    Parameters
    ----------
    explanation : Explanation
        The result of `model.explain(X)`.
    row : int, default=0
        The index of the row.
    output : str or int, optional
        The output to plot, as a name in `explanation.output_names` or an index. Defaults to the output
        with the highest raw score for this row.
    top : int, default=10
        The number of columns to plot individually. The remaining ones are summed into one bar.
    ax : matplotlib.axes.Axes, optional
        The axes to draw on. By default, a new figure is created.

    Returns
    -------
    ax : matplotlib.axes.Axes
    """
    _check_explanation(explanation)
    row_explanation = explanation[row]
    if output is None:
        output = int(row_explanation.raw_scores.argmax())
    shap_values, base_values, axis_label = _select_output(row_explanation, output)
    labels, steps = _compute_waterfall_steps(row_explanation, shap_values[0], top)
    ax = style.prepare_axes(ax, grid="x", figsize=(6.5, 1.4 + 0.32 * len(steps)))
    _draw_waterfall(ax, base_values[0], steps)
    base_text, row_text = _format_probabilities(row_explanation, output)
    style.set_row_labels(ax, [f"base value{base_text}", *labels, f"this row{row_text}"])
    style.set_axis_labels(ax, axis_label.replace(SHAP_AXIS_LABEL, "Raw score"))
    return ax


def dependence(
    explanation: Explanation, column: Any, *, color_by: Any = None, output: Any = None, ax: Axes | None = None
) -> Axes:
    """Plot the SHAP values of one column against its values.

    At most 2,000 randomly sampled rows are drawn. A categorical column shows its 15 most frequent
    categories. The missing values of a numeric column are marked on the left edge.

    Parameters
    ----------
    explanation : Explanation
        The result of `model.explain(X)`.
    column : str or int
        The name or index of the column.
    color_by : str or int, optional
        The name or index of a column whose values color the points: numbers by rank, and categories with a
        legend of the eight most frequent.
    output : str or int, optional
        The output to plot, as a name in `explanation.output_names` or an index. Defaults to the output
        with the largest sum of absolute SHAP values.
    ax : matplotlib.axes.Axes, optional
        The axes to draw on. By default, a new figure is created.

    Returns
    -------
    ax : matplotlib.axes.Axes
    """
    shap_values, _, axis_label = _select_output(explanation, output)
    feature_names = explanation.feature_names
    column_index = style.resolve_index(column, feature_names, "column")
    color_index = None if color_by is None else style.resolve_index(color_by, feature_names, "color_by")
    rows = scatter.sample_rows(len(shap_values))
    feature_values = explanation.data[rows, column_index]
    y = shap_values[rows, column_index]
    ax = style.prepare_axes(ax)
    x = scatter.to_numeric(feature_values)
    if x is None:
        x = scatter.set_up_category_axis(ax, feature_values, y)
    elif np.isnan(x).any():
        scatter.draw_missing_markers(ax, y[np.isnan(x)])
    ax.axhline(0, color=style.GRAY, lw=0.8, zorder=1)
    if color_index is None:
        ax.scatter(x, y, s=11, color=style.BLUE, alpha=0.55, lw=0, rasterized=True)
    elif scatter.to_numeric(explanation.data[rows, color_index]) is None:
        scatter.draw_category_scatter(
            ax, x, y, explanation.data[rows, color_index], feature_names[color_index]
        )
    else:
        ranks = scatter.compute_ranks(explanation.data[rows, color_index])
        scatter.draw_ranked_scatter(ax, x, y, ranks, feature_names[color_index], 11)
    if x.dtype.kind == "M":
        style.format_date_axis(ax)
    x_label = style.format_label(feature_names[column_index], 60)
    if any(map(scatter.is_duration, feature_values)):
        x_label += " (seconds)"
    style.set_axis_labels(ax, x_label, axis_label)
    return ax


def _check_explanation(explanation: Any) -> None:
    if not isinstance(explanation, Explanation):
        raise TypeError(
            f"explanation must be the result of model.explain(X); got {type(explanation).__name__}."
        )
    if len(explanation) == 0:
        raise ValueError("explanation must have at least one row; got 0.")


def _select_output(explanation: Explanation, output: Any) -> tuple[np.ndarray, np.ndarray, str]:
    """Return one output's SHAP values (n_rows, n_columns), its base values (n_rows,) and an axis label."""
    _check_explanation(explanation)
    shap_values = np.atleast_3d(explanation.values)
    output_names = explanation.output_names or [str(index) for index in range(shap_values.shape[2])]
    if output is None:
        output_index = int(np.abs(shap_values).sum(axis=(0, 1)).argmax())
    else:
        output_index = style.resolve_index(output, output_names, "output")
    axis_label = SHAP_AXIS_LABEL
    if len(output_names) > 1:
        axis_label += f" for {style.format_label(output_names[output_index])}"
    base_values = explanation.base_values.reshape(len(shap_values), -1)
    return shap_values[:, :, output_index], base_values[:, output_index], axis_label


def _compute_waterfall_steps(
    row_explanation: Explanation, shap_values: np.ndarray, top: int
) -> tuple[list[str], np.ndarray]:
    """Return the label and the SHAP value of each bar: the `top` columns, then the sum of the others."""
    columns = style.select_top_indices(np.abs(shap_values), top)
    labels = []
    for column in columns:
        name = style.format_label(row_explanation.feature_names[column], 20)
        labels.append(f"{name} = {style.format_label(row_explanation.data[0, column], 18)}")
    steps = shap_values[columns]
    n_remaining = len(shap_values) - len(columns)
    if n_remaining:
        labels.append("1 other column" if n_remaining == 1 else f"{n_remaining} other columns")
        steps = np.append(steps, np.delete(shap_values, columns).sum())
    return labels, steps


def _format_probabilities(row_explanation: Explanation, output: Any) -> list[str]:
    """Return the suffixes of the labels of the base value and of the row's raw score."""
    if row_explanation.compute_probabilities is None:
        return ["", ""]
    scores = np.array([row_explanation.base_values, row_explanation.raw_scores]).reshape(2, -1)
    output_index = style.resolve_index(output, row_explanation.output_names or ["0"], "output")
    probabilities = row_explanation.compute_probabilities(scores)[:, output_index]
    return [f": probability {100 * probability:.3g}%" for probability in probabilities]


def _draw_waterfall(ax: Axes, base_value: float, steps: np.ndarray) -> None:
    """Draw the base value at y = 0, one bar per step below it, and the raw score last."""
    totals = base_value + np.append(0, np.cumsum(steps))
    y = np.arange(len(totals))
    ax.use_sticky_edges = False
    ax.vlines(totals, y, y + 1, color=style.GRAY, lw=0.7, zorder=1)
    ax.barh(y[1:], steps, 0.66, totals[:-1], color=np.where(steps > 0, style.ORANGE, style.BLUE), zorder=2)
    ax.plot(totals[[0, -1]], [0, len(totals)], "o", color=style.DARK_GRAY, ms=5)
    step_texts = [("+" if step > 0 else "") + style.format_label(step) for step in steps]
    texts = [
        style.format_label(totals[0]),
        *step_texts,
        style.format_label(totals[-1]),
    ]
    right_edges = [totals[0], *np.maximum(totals[:-1], totals[1:]), totals[-1]]
    text_style = {"textcoords": "offset points", "va": "center", "size": 8.5, "color": style.DARK_GRAY}
    for index, (text, right_edge) in enumerate(zip(texts, right_edges, strict=True)):
        ax.annotate(text, (right_edge, index), (6, 0), **text_style)
    ax.margins(x=0.2)
    ax.locator_params(axis="x", nbins=6)
