"""The order of the classes for objective="ordinal"."""

from collections.abc import Iterable
from typing import Any

import numpy as np

from boostcore.data.ingest.column_chunk import get_library_name, get_ordered_categories, wrap_column
from boostcore.data.ingest.scalars import to_label
from boostcore.runtime.collective import Collective


def resolve_class_order(class_order: Any, y: Any, classes: np.ndarray, collective: Collective) -> list[int]:
    """Return the indices of `classes` in ascending order.

    The order is that of the parameter `class_order`, or else of an ordered categorical y, or else numeric.
    """
    labels = [to_label(value, "y") for value in classes]
    if class_order is None:
        is_series = get_library_name(y) and not hasattr(type(y), "columns")
        local_order = get_ordered_categories(wrap_column(y)) if is_series else None
        class_order = next(filter(None, collective.allgather(local_order)), None)
    if class_order is None:
        if len(labels) > 2 and any(isinstance(label, str) for label in labels):
            raise ValueError(
                f'objective="ordinal" needs the order of the classes {labels}. Pass class_order, lowest '
                "first, or make y an ordered Categorical or an Enum."
            )
        return list(range(len(labels)))
    if isinstance(class_order, str) or not isinstance(class_order, Iterable):
        raise TypeError(f"class_order must be a list of class labels; got {class_order!r}.")
    ordered_labels = [to_label(value, "class_order") for value in class_order]
    if any(ordered_labels.count(label) != 1 for label in labels):
        raise ValueError(f"class_order must contain each of the classes {labels} once; got {ordered_labels}.")
    return sorted(range(len(labels)), key=lambda index: ordered_labels.index(labels[index]))
