"""The input columns that an exported model can read, and the keys by which it finds their labels."""

import math
from collections.abc import Callable

import numpy as np

from boostcore.data.column import Column
from boostcore.formats.writers.expansion.expression import Expression, look_up
from boostcore.model.validation import check_condition

SCALAR_KINDS = ("number", "category", "ordinal", "datetime", "duration")


def check_column_kind(column: Column, format_name: str) -> None:
    """Raise ValueError unless the column has numbers, times or labels."""
    check_condition(
        column.kind in SCALAR_KINDS,
        f"format={format_name!r} does not support column {column.name!r} of kind {column.kind!r}.",
    )


def check_plain_values(column: Column, format_name: str) -> None:
    """Raise ValueError unless a float64 or a string identifies each value of the column."""
    prefix = f"format={format_name!r} does not support column {column.name!r}"
    check_condition(
        not column.origin,
        f"{prefix}, whose values need more precision than float64 has. Round or shift them before fit.",
    )
    check_condition(
        not column.has_converted_labels,
        f"{prefix}, whose labels are neither strings nor numbers. Convert them to strings before fit.",
    )


def get_label_keys(column: Column) -> np.ndarray:
    """Return the labels as float64 if that is exact, else as int64 if that is exact, else as strings."""
    labels = np.asarray(column.labels).tolist()
    if not any(isinstance(label, str) for label in labels):
        if all(abs(label) < 2**53 or type(label) is float for label in labels):
            return np.array(labels, float)
        if all(type(label) is int and abs(label) < 2**63 for label in labels):
            return np.array(labels, np.int64)
    strings = list(map(str, labels))
    check_condition(
        len(set(strings)) == len(strings),
        f"The category labels of column {column.name!r} must be distinct when converted to strings.",
    )
    return np.array(strings, object)


def expand_category_code(
    column: Column, number: Expression, find_string: Callable[[list[str]], Expression]
) -> Expression:
    """Return the code of a column's label, or NaN.

    Numeric labels are compared with `number`, the input as a float64. Other labels are compared as text by
    `find_string(labels)`, which returns the index of the input in `labels`, or NaN.
    """
    keys = get_label_keys(column)
    if keys.dtype != float:
        return find_string(list(map(str, keys.tolist())))
    with np.errstate(over="ignore"):  # a label such as 0.1 must also match its float32
        codes = {float(np.float32(key)): code for code, key in enumerate(keys) if not key.is_integer()}
    codes = {key: code for key, code in codes.items() if not key.is_integer()}
    codes.update((key, code) for code, key in enumerate(keys.tolist()))
    sorted_keys = sorted(codes)
    values = np.array([*map(codes.get, sorted_keys), math.nan])
    return look_up(number, np.array(sorted_keys), values[:, None])[0]
