"""Styling and formatting shared by the plots. Styles are set on the axes, never in global rcParams."""

from collections.abc import Iterable, Sequence
from numbers import Integral
from typing import Any

import numpy as np

from boostcore.inspection.inputs import get_fitted_model as get_fitted_model
from boostcore.runtime.optional_imports import import_optional

Axes = Any  # matplotlib.axes.Axes; Matplotlib is an optional dependency

BLUE = "#2563c9"
ORANGE = "#e0602a"
DARK_GRAY = "#1f2937"
GRAY = "#6b7280"
LIGHT_GRAY = "#e5e7eb"
COLOR_CYCLE = (BLUE, ORANGE, "#12917a", "#9350c4", "#c9a114", "#d2447e", "#3aa6d0", "#7a5c3e")
PLAIN_TEXT = {"parse_math": False, "usetex": False}  # properties of any text that contains user input


def prepare_axes(ax: Axes | None, grid: str | None = "both", figsize: tuple[float, float] = (6, 4)) -> Axes:
    """Style `ax` and return it. If it is None, create a figure of `figsize` inches.

    `grid` is "x", "y", "both" or None.
    """
    if ax is None:
        _, ax = import_optional("matplotlib.pyplot", "plot").subplots(figsize=figsize, layout="constrained")
    ax.spines[["top", "right"]].set_visible(False)
    ax.spines[["left", "bottom"]].set_color(LIGHT_GRAY)
    ax.tick_params(length=0, labelcolor=DARK_GRAY, labelsize=9, pad=5)
    ax.set_axisbelow(True)
    if grid:
        ax.grid(axis=grid, color=LIGHT_GRAY, linewidth=0.7)
    return ax


def set_axis_labels(ax: Axes, x_label: str, y_label: str = "") -> None:
    ax.set_xlabel(x_label, color=GRAY, fontsize=9, **PLAIN_TEXT)
    ax.set_ylabel(y_label, color=GRAY, fontsize=9, **PLAIN_TEXT)


def set_row_labels(ax: Axes, labels: Sequence[str]) -> None:
    """Label the y positions 0, 1, ..., with 0 at the top."""
    ax.set_yticks(range(len(labels)), labels, **PLAIN_TEXT)
    ax.set_ylim(max(len(labels), 1) - 0.4, -0.6)


def add_legend(ax: Axes, location: str = "best", **options: Any) -> None:
    legend = ax.legend(
        loc=location, fontsize=8.5, labelcolor=DARK_GRAY, edgecolor="none", handlelength=1.4, **options
    )
    for text in (*legend.get_texts(), legend.get_title()):
        text.set(**PLAIN_TEXT)


def escape_legend_label(label: str) -> str:
    """Prefix a space to a label that starts with an underscore, which Matplotlib would hide."""
    return f" {label}" if label.startswith("_") else label


def format_label(value: Any, max_length: int = 26) -> str:
    """Format a name or a value as one line. Text is truncated to `max_length` characters."""
    if isinstance(value, float | np.floating):
        value = float(value)
        if np.isnan(value):
            return "missing"
        return f"{value:,.0f}" if 1e4 <= abs(value) < 1e10 else f"{value:.4g}"
    text = "missing" if value is None else "".join(char if char.isprintable() else " " for char in str(value))
    return text if len(text) <= max_length else text[: max_length - 1] + "…"


def select_top_indices(values: np.ndarray, top: int) -> np.ndarray:
    """Return the indices of the `top` largest `values`, in descending order of value."""
    if not isinstance(top, Integral) or top < 1:
        raise ValueError(f"top must be an integer >= 1; got {top!r}.")
    return np.argsort(-values, kind="stable")[:top]


def draw_bars(ax: Axes, names: Iterable[str], values: np.ndarray, format_spec: str) -> None:
    """Draw one horizontal bar per name, from the top down, labeled with its value in `format_spec`."""
    bars = ax.barh(range(len(values)), values, height=0.66, color=BLUE)
    ax.bar_label(bars, [format(value, format_spec) for value in values], padding=4, fontsize=8.5, color=GRAY)
    set_row_labels(ax, [format_label(name) for name in names])
    ax.margins(x=0.18)
    ax.set_xticks([])
    ax.spines["bottom"].set_visible(False)


def resolve_index(key: Any, names: Sequence[str], parameter_name: str) -> int:
    """Return the index in `names` that `key`, a name or an index, refers to."""
    if isinstance(key, Integral) and 0 <= int(key) < len(names):
        return int(key)
    if key not in names:
        raise ValueError(
            f"{parameter_name} must be an index in [0, {len(names)}) or a name such as {names[0]!r}; "
            f"got {key!r}."
        )
    return names.index(key)


def set_column_labels(ax: Axes, positions: Iterable[float], labels: Sequence[str]) -> None:
    """Label the x `positions` with slanted text."""
    ax.set_xticks(list(positions), labels, rotation=40, ha="right", rotation_mode="anchor", **PLAIN_TEXT)


def format_date_axis(ax: Axes) -> None:
    dates = import_optional("matplotlib.dates", "plot")
    ax.xaxis.set_major_formatter(dates.ConciseDateFormatter(ax.xaxis.get_major_locator()))


def create_colormap(*colors: str) -> Any:
    return import_optional("matplotlib.colors", "plot").LinearSegmentedColormap.from_list("boostcore", colors)
