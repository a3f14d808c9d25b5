"""The positions and colors of points that stand for rows, whatever the type of their values."""

import datetime
from collections import Counter
from numbers import Real
from typing import Any

import numpy as np

from boostcore.plot import style
from boostcore.plot.style import Axes

MAX_PLOTTED_ROWS = 2000
MAX_PLOTTED_CATEGORIES = 15
UNRANKED_COLOR = "#9aa1ad"  # for a missing value or a category, neither of which has a rank


def sample_rows(n_rows: int) -> np.ndarray:
    return np.random.default_rng(0).permutation(n_rows)[:MAX_PLOTTED_ROWS]


def is_duration(value: Any) -> bool:
    return isinstance(value, datetime.timedelta | np.timedelta64)


def _is_numeric(value: Any) -> bool:
    """Return False for a small int, which is a label: Explanation stores exact numbers as floats."""
    return isinstance(value, Real) and (type(value) is not int or abs(value) >= 2**53)


def to_numeric(values: np.ndarray) -> np.ndarray | None:
    """Convert a column to floats (seconds, for durations) or datetimes. Return None if it is categorical."""
    if values.dtype != object:
        return values
    missing_mask = np.array([value is None or value != value for value in values])
    non_missing = values[~missing_mask]
    values = np.where(missing_mask, np.array(None), values)
    if len(non_missing) and all(isinstance(value, datetime.date | np.datetime64) for value in non_missing):
        return values.astype("M8[us]")
    if len(non_missing) and all(map(is_duration, non_missing)):
        return values.astype("m8[us]") / np.timedelta64(1, "s")
    return values.astype(np.float64) if all(map(_is_numeric, non_missing)) else None


def compute_ranks(values: np.ndarray) -> np.ndarray:
    """Return the average rank of each value, scaled to [0, 1], or NaN for a missing value or a category."""
    ranks = np.full(len(values), np.nan)
    numbers = to_numeric(values)
    if numbers is None or np.isnan(numbers).all():
        return ranks
    is_valid = ~np.isnan(numbers)
    valid_numbers = numbers[is_valid]
    sorted_numbers = np.sort(valid_numbers)
    rank_sums = np.searchsorted(sorted_numbers, valid_numbers, "left")
    rank_sums += np.searchsorted(sorted_numbers, valid_numbers, "right")
    rank_range = np.ptp(rank_sums)
    ranks[is_valid] = (rank_sums - rank_sums.min()) / rank_range if rank_range else 0.5
    return ranks


def compute_beeswarm_offsets(values: np.ndarray, axis_range: float) -> np.ndarray:
    """Return a vertical jitter in (-0.4, 0.4) for each value, whose amplitude grows with the density."""
    bin_indices = np.round((values - values.min()) * 120 / (axis_range or 1)).astype(np.intp)
    n_neighbors = np.bincount(bin_indices)[bin_indices] - 1
    amplitude = (n_neighbors / max(n_neighbors.max(), 1)) ** 0.7
    return np.random.default_rng(0).uniform(-0.38, 0.38, len(values)) * amplitude


def set_up_category_axis(ax: Axes, feature_values: np.ndarray, shap_values: np.ndarray) -> np.ndarray:
    """Add x ticks for the most frequent categories, ordered by mean SHAP value, and return each row's x."""
    texts = np.array([style.format_label(value, 1000) for value in feature_values])
    categories = [text for text, _ in Counter(texts.tolist()).most_common(MAX_PLOTTED_CATEGORIES)]
    categories.sort(key=lambda category: shap_values[texts == category].mean())
    x = np.array([categories.index(text) if text in categories else len(categories) for text in texts])
    labels = [style.format_label(category, 18) for category in categories]
    if x.max() == len(categories):
        labels.append("(others)")
    style.set_column_labels(ax, range(len(labels)), labels)
    return x + np.random.default_rng(0).uniform(-0.25, 0.25, len(x))


def draw_missing_markers(ax: Axes, shap_values: np.ndarray) -> None:
    x = np.zeros(len(shap_values))  # the left edge, in axes coordinates
    transform = ax.get_yaxis_transform()
    ax.plot(x, shap_values, "_", color=style.GRAY, transform=transform, clip_on=False, label="missing")
    style.add_legend(ax)


def draw_ranked_scatter(
    ax: Axes, x: np.ndarray, y: np.ndarray, ranks: np.ndarray, colorbar_label: str, marker_size: int
) -> None:
    """Draw points that are colored by `ranks` in [0, 1], and a colorbar."""
    colormap = style.create_colormap(style.BLUE, "#a878b8", style.ORANGE).with_extremes(bad=UNRANKED_COLOR)
    marker_style = {"cmap": colormap, "vmin": 0, "vmax": 1, "alpha": 0.8, "lw": 0, "rasterized": True}
    points = ax.scatter(x, y, s=marker_size, c=ranks, plotnonfinite=True, **marker_style)
    colorbar = ax.figure.colorbar(points, ax=ax, aspect=40, pad=0.02, shrink=0.7)
    colorbar.set_ticks([0, 1], labels=["low", "high"], size=8.5, color=style.GRAY)
    colorbar.set_label(
        style.format_label(colorbar_label), size=8.5, color=style.GRAY, labelpad=-14, **style.PLAIN_TEXT
    )
    colorbar.ax.tick_params(length=0)
    colorbar.outline.set_visible(False)


def draw_category_scatter(ax: Axes, x: np.ndarray, y: np.ndarray, values: np.ndarray, title: str) -> None:
    """Draw points that are colored by the most frequent categories of `values`, and a legend."""
    texts = np.array([style.format_label(value, 1000) for value in values])
    categories = [text for text, _ in Counter(texts.tolist()).most_common(len(style.COLOR_CYCLE))]
    colors = np.full(len(texts), UNRANKED_COLOR)
    for category, color in zip(categories, style.COLOR_CYCLE, strict=False):
        colors[texts == category] = color
        ax.plot(
            [], [], "o", ms=4, color=color, label=style.escape_legend_label(style.format_label(category, 18))
        )
    if (colors == UNRANKED_COLOR).any():
        ax.plot([], [], "o", ms=4, color=UNRANKED_COLOR, label="(others)")
    ax.scatter(x, y, s=11, c=colors, alpha=0.75, lw=0, rasterized=True)
    style.add_legend(
        ax, "upper left", bbox_to_anchor=(1, 1), title=style.format_label(title, 18), title_fontsize=8.5
    )
