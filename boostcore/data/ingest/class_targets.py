"""Encode class labels. `n_rows` and `rows` are as in targets.py."""

from collections.abc import Collection
from typing import Any

import numpy as np

from boostcore.data.ingest.column_chunk import ColumnChunk
from boostcore.data.ingest.scalars import (
    get_column_type,
    sort_labels,
    to_label,
)
from boostcore.data.ingest.targets import check_rows, read_chunks
from boostcore.data.limits import check_limit
from boostcore.runtime.collective import SINGLE_PROCESS, Collective

MAX_CLASSES_WITHOUT_SIZE_CHECK = 20  # more classes than this require a mean of two rows per class


def encode_classes(
    y: Any, rows: np.ndarray | None = None, collective: Collective = SINGLE_PROCESS, n_rows: int | None = None
) -> tuple[np.ndarray, np.ndarray]:
    """Find the classes of all workers, and encode the local labels.

    Parameters
    ----------
    y : array-like of shape (n_rows,)
    rows : ndarray of int or bool, optional
        The rows to select.
    collective : Collective
        The workers that hold the rows.
    n_rows : int, optional
        The required length of `y`.

    Returns
    -------
    classes : ndarray of shape (n_classes,)
        Sorted, with the value type of `y`.
    codes : ndarray of float32, shape (n_selected,)
        The index in `classes` of each row.
    """
    (chunk,) = read_chunks(y, "y", n_rows, rows)
    local_dtype: np.dtype | None
    if chunk.categories is None:
        local_dtype = chunk.values.dtype
    else:
        local_dtype = y.dtype if isinstance(y, np.ndarray) and y.dtype.kind in "SU" else None
    encoded = _encode_class_chunk(chunk)
    # A value of another type, such as a date, is represented by its label alone.
    local_classes = {
        to_label(value, "y"): value if isinstance(value, int | float | str | bytes | np.generic) else None
        for value in encoded.get_used_categories()
    }
    check_no_missing_labels(encoded, rows, "y")

    value_by_label: dict[Any, Any] = {}
    n_total_rows = 0
    dtypes = []
    for worker_classes, count, dtype in collective.allgather((local_classes, len(chunk.values), local_dtype)):
        value_by_label |= worker_classes
        n_total_rows += count
        if count and dtype is not None:
            dtypes.append(dtype)
    _check_classes(value_by_label, n_total_rows, chunk.is_categorical_dtype)
    labels = sort_labels(set(value_by_label))
    classes = _build_class_array(labels, [value_by_label[label] for label in labels], dtypes)
    return classes, find_label_indices(encoded, labels, "y").astype(np.float32)


def get_class_codes(
    y: Any,
    classes: np.ndarray,
    name: str = "y",
    n_rows: int | None = None,
    rows: np.ndarray | None = None,
    allow_unseen: bool = False,
) -> np.ndarray:
    """Encode labels with the classes of the training rows.

    Parameters
    ----------
    y : array-like of shape (n_rows,)
    classes : ndarray of shape (n_classes,)
    name : str
        The name of the input in error messages.
    n_rows : int, optional
        The required length of `y`.
    rows : ndarray of int or bool, optional
        The rows to select.
    allow_unseen : bool
        Whether a label that is not in `classes` is allowed. A string label with numeric classes, or the
        reverse, always raises ValueError, because it indicates an unintended type conversion.

    Returns
    -------
    ndarray of float32, shape (n_selected,)
        The index in `classes` of each row, or -1 for an unseen label.
    """
    encoded = _encode_class_chunk(read_chunks(y, name, n_rows, rows)[0])
    check_no_missing_labels(encoded, rows, name)
    labels = [to_label(value, name) for value in classes]
    codes = find_label_indices(encoded, labels, name)
    if (codes < 0).any():
        unseen_value = encoded.get_category_list()[encoded.values[np.argmin(codes)]]
        if not allow_unseen or isinstance(to_label(unseen_value, name), str) != isinstance(labels[0], str):
            raise ValueError(f"{name} has the class {unseen_value!r}, which the training rows do not have.")
    return codes.astype(np.float32)


def _encode_class_chunk(chunk: ColumnChunk) -> ColumnChunk:
    """Dictionary-encode `chunk`. Integers in [0, 256) are used as codes directly, which avoids a sort."""
    values = chunk.values
    is_numeric = chunk.categories is None and chunk.missing_mask is None and values.dtype.kind in "biuf"
    if is_numeric and len(values) and values.min() >= 0 and values.max() < 256:
        codes = values.astype(np.uint8)
        if values.dtype.kind != "f" or (codes == values).all():
            categories = np.arange(int(values.max()) + 1).astype(values.dtype).tolist()
            return ColumnChunk(codes, categories=categories)
    return chunk.to_categorical()


def check_no_missing_labels(encoded: ColumnChunk, rows: np.ndarray | None, name: str) -> None:
    is_missing = [get_column_type(value, name) is None for value in encoded.get_category_list()]
    if any(is_missing) or encoded.values.min(initial=0) < 0:
        message = f"Input {name} contains NaN, a missing label"
        check_rows(np.array([*is_missing, True])[encoded.values], rows, message)


def find_label_indices(encoded: ColumnChunk, labels: list[Any], name: str) -> np.ndarray:
    """Return the index in `labels` of each row, or -1."""
    index_by_label = {label: index for index, label in enumerate(labels)}
    indices = [index_by_label.get(to_label(value, name), -1) for value in encoded.get_category_list()]
    if indices == list(range(len(indices))):
        return encoded.values
    return np.array([*indices, -1], np.int64)[encoded.values]


def _check_classes(labels: Collection[Any], n_rows: int, is_categorical_dtype: bool) -> None:
    """Raise ValueError unless the distinct canonical `labels` are valid classes for `n_rows` rows."""
    hint = "Use a regressor, such as BoostRegressor, for a continuous target."
    float_labels = [label for label in labels if isinstance(label, float)]
    if not np.isfinite(float_labels).all():
        raise ValueError("Input y contains infinity.")
    if float_labels and not is_categorical_dtype:
        raise ValueError(
            f"Unknown label type: continuous. y contains the non-integer {float_labels[0]}. {hint}"
        )
    examples = {isinstance(label, str): label for label in labels}
    if len(examples) > 1:
        raise ValueError(
            f"Unknown label type: y mixes numbers ({examples[False]}) and strings ({examples[True]!r})."
        )
    if len(labels) > max(MAX_CLASSES_WITHOUT_SIZE_CHECK, n_rows / 2):
        raise ValueError(
            f"y has {len(labels):,} classes in {n_rows:,} rows, fewer than 2 rows per class. {hint}"
        )
    check_limit("classes", len(labels), "y")


def _build_class_array(labels: list[Any], raw_values: list[Any], dtypes: list[np.dtype]) -> np.ndarray:
    """Return the classes in the common dtype of the workers' inputs, or in one that preserves `labels`."""
    if dtypes:
        return np.array(raw_values, np.result_type(*dtypes).newbyteorder("="))
    if any(isinstance(label, str) for label in labels):
        return np.array(labels, object)
    classes = np.array(raw_values)
    if classes.dtype.kind in "biuf" and classes.tolist() == labels:
        return classes
    return np.array(labels, object)
