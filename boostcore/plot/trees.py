"""Plot of one tree, with the root on the left and the leaves on the right."""

import math
import textwrap
from collections.abc import Sequence
from itertools import count
from numbers import Integral
from typing import Any

import numpy as np

from boostcore.data.column import Column
from boostcore.model.forest import LEAF, NUMERIC, Forest
from boostcore.model.model import Model
from boostcore.plot import style
from boostcore.plot.style import Axes

MAX_PLOTTED_DEPTH = 8
MAX_LISTED_CATEGORIES = 3
MAX_LISTED_OUTPUTS = 3
MAX_LINE_LENGTH = 20
LABEL_PADDING_INCHES = 0.17

Position = tuple[int, float]  # (x, y) of a node, where x is its depth


def tree(model: Any, index: int = 0, *, max_depth: int = 3, ax: Axes | None = None) -> Axes:
    """Plot the top levels of one tree. The width of an edge increases with the cover of its child.

    Parameters
    ----------
    model : boostcore estimator
        A fitted estimator.
    index : int, default=0
        The index of the tree in the forest.
    max_depth : int, default=3
        The number of levels of splits to draw, from 1 to 8.
    ax : matplotlib.axes.Axes, optional
        The axes to draw on. By default, a new figure is created.

    Returns
    -------
    ax : matplotlib.axes.Axes
    """
    fitted_model = style.get_fitted_model(model)
    forest = fitted_model.forest
    if not isinstance(index, Integral) or not 0 <= index < forest.n_trees:
        raise ValueError(f"index must be an integer in [0, {forest.n_trees}); got {index!r}.")
    if not isinstance(max_depth, Integral) or not 1 <= max_depth <= MAX_PLOTTED_DEPTH:
        raise ValueError(f"max_depth must be an integer in [1, {MAX_PLOTTED_DEPTH}]; got {max_depth!r}.")
    root = int(forest.tree_start[index])
    positions = _compute_node_positions(forest, root, max_depth)
    max_x, max_y = np.max(list(positions.values()), axis=0)
    can_resize = ax is None
    ax = style.prepare_axes(ax, grid=None)
    n_previous_texts = len(ax.texts)
    feature_names = [*fitted_model.schema.names, *fitted_model.derived.get_feature_names(fitted_model.schema)]
    for node, position in positions.items():
        if forest.feature[node] == LEAF:
            is_linear = forest.linear_terms is not None and node in forest.linear_terms.node
            _draw_leaf(ax, position, forest.value[node], is_linear)
        elif position[0] == max_depth:
            _draw_box(ax, position, "more splits …", "white", style.LIGHT_GRAY, style.GRAY)
        else:
            text = _format_split(fitted_model, feature_names, node)
            _draw_box(ax, position, text, "#f6f7f9", "#c3c8d0", style.DARK_GRAY)
            _draw_edges(ax, forest, root, node, positions)
    ax.set(xlim=(-0.4, max_x + 0.4), ylim=(max_y + 0.5, -0.5))
    ax.set_axis_off()
    _separate_labels(ax, ax.texts[n_previous_texts:], can_resize)
    return ax


def _separate_labels(ax: Axes, texts: Sequence[Any], can_resize: bool) -> None:
    """Make each grid cell hold the largest box and edge label: resize the figure, or shrink the text."""
    sizes = np.array([text.get_window_extent().size for text in texts]) / ax.figure.dpi + LABEL_PADDING_INCHES
    is_box = np.array([text.get_gid() == "node" for text in texts])
    cell_size = sizes[is_box].max(axis=0) + np.array([sizes[~is_box, 0].max(initial=0), 0])
    required_size = cell_size * np.array([np.ptp(ax.get_xlim()), np.ptp(ax.get_ylim())])
    if can_resize:
        ax.figure.set_size_inches(required_size + 0.2)
    for text in texts:
        text.set_in_layout(False)
    if ax.figure.get_layout_engine() is not None:
        ax.figure.get_layout_engine().execute(ax.figure)
    scale = min(1, *(ax.get_window_extent().size / ax.figure.dpi / required_size))
    for text in texts:
        text.set_fontsize(text.get_fontsize() * scale)


def _compute_node_positions(forest: Forest, root: int, max_depth: int) -> dict[int, Position]:
    """Space the terminal nodes evenly in y, and center each split between its two children."""
    positions = {}
    terminal_counter = count()

    def position_subtree(node: int, depth: int) -> float:
        if forest.feature[node] == LEAF or depth == max_depth:
            y = float(next(terminal_counter))
        else:
            left_y = position_subtree(root + int(forest.left[node]), depth + 1)
            right_y = position_subtree(root + int(forest.right[node]), depth + 1)
            y = (left_y + right_y) / 2
        positions[node] = (depth, y)
        return y

    position_subtree(root, 0)
    return positions


def _format_split(model: Model, feature_names: list[str], node: int) -> str:
    """Return the condition under which a row goes to the left child of `node`."""
    forest = model.forest
    feature = forest.feature[node]
    is_derived = feature >= len(model.schema.columns)
    column = None if is_derived else model.schema.columns[feature]
    name = textwrap.fill(style.format_label(feature_names[feature], 2 * MAX_LINE_LENGTH - 4), MAX_LINE_LENGTH)
    if forest.category_set[node] != NUMERIC:
        categories = _format_categories(column, forest.categories(node))
        return f"{name} in\n{textwrap.fill(categories, MAX_LINE_LENGTH)}"
    if forest.threshold[node] == np.inf:
        return f"{name}\nis not missing"
    return f"{name}\n≤ {_format_threshold(column, forest.threshold[node])}"


def _format_categories(column: Column | None, codes: np.ndarray) -> str:
    categories = codes
    if column is not None and column.labels is not None:
        categories = np.asarray(column.labels)[codes[codes < len(column.labels)]]
    text = ", ".join(style.format_label(category, 9) for category in categories[:MAX_LISTED_CATEGORIES])
    n_omitted = len(categories) - MAX_LISTED_CATEGORIES
    return f"{text} +{n_omitted}" if n_omitted > 0 else text


def _format_threshold(column: Column | None, threshold: float) -> str:
    """Format `threshold`, which is relative to `column.origin`, in the units of the input column."""
    if column is None or not abs(threshold) < 2**53:
        return style.format_label(threshold)
    if column.labels is not None:  # an ordinal column
        return style.format_label(column.labels[int(np.clip(threshold, 0, len(column.labels) - 1))])
    if column.kind == "datetime":
        return str(np.datetime64(math.floor(threshold) + column.origin, "s")).replace("T", " ")
    if column.origin:
        return str(math.floor(threshold) + column.origin)
    return style.format_label(threshold) + (" s" if column.kind == "duration" else "")


def _draw_edges(ax: Axes, forest: Forest, root: int, node: int, positions: dict[int, Position]) -> None:
    """Draw the labeled edges from `node` to its two children."""
    x, y = positions[node]
    x_offsets = np.linspace(0, 1, 30)
    t = np.clip((x_offsets - 0.15) / 0.6, 0, 1)
    smoothstep = t**2 * (3 - 2 * t)
    label_box = {"boxstyle": "round,pad=0.15", "fc": "white", "ec": "none", "alpha": 0.85}
    label_style = {"ha": "center", "va": "center", "size": 7.5, "color": style.GRAY, "bbox": label_box}
    for child_offsets, is_left in ((forest.left, True), (forest.right, False)):
        child = root + int(child_offsets[node])
        delta_y = positions[child][1] - y
        width = 1 + 9 * forest.cover[child] / (forest.cover[root] or np.inf)
        ax.plot(x + x_offsets, y + delta_y * smoothstep, color="#d5d9e0", lw=width, solid_capstyle="butt")
        label = "yes" if is_left else "no"
        if forest.missing_left[node] == is_left:
            label += ", missing"
        ax.text(x + 0.5, y + 0.62 * delta_y, label, **label_style)


def _draw_leaf(ax: Axes, position: Position, values: np.ndarray, is_linear: bool) -> None:
    text = ", ".join(f"{value:+.3g}" for value in values[:MAX_LISTED_OUTPUTS])
    if len(values) > MAX_LISTED_OUTPUTS:
        text += ", …"
    if is_linear:
        text += " + linear terms"
    if len(values) > 1:
        color = style.GRAY
    elif values[0] > 0:
        color = style.ORANGE
    else:
        color = style.BLUE
    _draw_box(ax, position, text, color, color, "white")


def _draw_box(
    ax: Axes, position: Position, text: str, face_color: str, edge_color: str, text_color: str
) -> None:
    box = {"boxstyle": "round,pad=0.45", "fc": face_color, "ec": edge_color}
    ax.text(
        *position,
        text,
        ha="center",
        va="center",
        size=8.5,
        color=text_color,
        bbox=box,
        gid="node",
        **style.PLAIN_TEXT,
    )
