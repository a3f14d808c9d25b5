"""The bar chart of both libraries' `plot_importance`."""

from collections.abc import Mapping
from typing import Any

import numpy as np


def draw_importances(
    importances: Mapping[str, float], ax: Any, max_num_features: int | None, **options: Any
) -> Any:
    """Draw the largest importances in boostcore's style, and return the axes.

    Of the libraries' options, the labels, limits and `figsize` apply. Those of the bars' style do not.
    """
    from boostcore.plot.style import draw_bars, prepare_axes, select_top_indices

    names, values = np.array(list(importances), object), np.array(list(importances.values()), float)
    indices = select_top_indices(values, max_num_features or len(values))
    ax = prepare_axes(ax, "x", options.get("figsize") or (6, 1 + 0.3 * len(indices)))
    draw_bars(ax, names[indices], values[indices], ".4g")
    labels = {
        "title": "Feature importance",
        "xlabel": "Importance",
        "ylabel": None,
        "xlim": None,
        "ylim": None,
    }
    labels |= {name: options[name] for name in labels.keys() & options.keys()}
    ax.set(**{name: value for name, value in labels.items() if value is not None})
    return ax
