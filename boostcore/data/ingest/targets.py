"""Validate the inputs that have one entry per row of X: numeric targets, weights and offsets.

Throughout, `n_rows` is the length of X, and `rows` selects the rows with nonzero weight, as indices or a
mask. Results cover only the selected rows, and the other rows are not validated.
"""

from collections.abc import Mapping
from typing import Any

import numpy as np

from boostcore.data.gpu_table import is_on_gpu
from boostcore.data.ingest.column_chunk import ColumnChunk, get_library_name, read_column_chunk, wrap_column
from boostcore.data.ingest.scalars import (
    get_column_type,
)
from boostcore.data.ingest.sources import create_input_adapter, is_sequence, is_sparse
from boostcore.runtime.collective import SINGLE_PROCESS, Collective
from boostcore.runtime.exact_sum import compute_exact_mean


def read_numbers(
    y: Any,
    name: str = "y",
    n_rows: int | None = None,
    allow_missing: bool = False,
    ndim: int | None = 1,
    rows: np.ndarray | None = None,
) -> np.ndarray:
    """Convert a numeric input to float64, and check that it is finite.

    Parameters
    ----------
    y : array-like of shape (n_rows,) or (n_rows, n_columns)
    name : str
        The name of the input in error messages.
    n_rows : int, optional
        The required length of `y`.
    allow_missing : bool
        Whether NaN is allowed.
    ndim : {1, 2, None}
        The number of dimensions of the result. With None, it is 2 only if `y` has several columns.
    rows : ndarray of int or bool, optional
        The rows to select.

    Returns
    -------
    ndarray of float64, shape (n_selected,) or (n_selected, n_columns)
        C-contiguous. It shares memory with `y` if no conversion is needed.
    """
    if type(y) is np.ndarray and y.dtype.kind in "biuf" and y.ndim == 2 and y.shape[1] > 1 and ndim != 1:
        _check_length(len(y), n_rows, name)
        numbers = y if rows is None else y[rows]
    else:
        chunks = read_chunks(y, name, n_rows, rows, single_column=ndim == 1)
        columns = [to_numbers(chunk, name) for chunk in chunks]
        numbers = np.column_stack(columns) if len(columns) > 1 else columns[0]
    numbers = np.require(numbers, np.float64, ["C", "A"])
    if not np.isfinite(numbers).all():
        check_rows(np.isinf(numbers), rows, f"Input {name} contains infinity")
        if not allow_missing:
            check_rows(np.isnan(numbers), rows, f"Input {name} contains NaN, a missing value")
    return numbers[:, None] if ndim == 2 and numbers.ndim == 1 else numbers


def read_weights(
    sample_weight: Any, n_rows: int, collective: Collective = SINGLE_PROCESS
) -> tuple[np.ndarray | None, np.ndarray | None]:
    """Validate and normalize sample weights, and drop those that are 0.

    Parameters
    ----------
    sample_weight : array-like of shape (n_rows,), number or None
    n_rows : int
        The number of local rows.
    collective : Collective
        The workers that hold the rows.

    Returns
    -------
    weight : ndarray of float64, shape (n_selected,), or None
        The positive weights, scaled to mean 1 over all workers. None if they are all equal.
    rows : ndarray of int, shape (n_selected,), or None
        The rows with positive weight. None if no weight is 0.
    """
    if sample_weight is None:
        return None, None
    if isinstance(sample_weight, int | float | np.number):
        sample_weight = np.full(n_rows, sample_weight)
    weight = read_numbers(sample_weight, "sample_weight", n_rows)
    check_rows(weight < 0, None, "Negative values in sample_weight are not allowed")
    max_weight = collective.allreduce(np.array([weight.max(initial=0)]), np.maximum)[0]
    if max_weight == 0:
        raise ValueError("Every sample_weight is zero, so there are no rows to train on.")
    weight = weight / max_weight
    rows = None if weight.all() else np.flatnonzero(weight)
    weight = weight if rows is None else weight[rows]
    if collective.allreduce(np.array([weight.min(initial=1)]), np.minimum)[0] == 1:
        return None, rows
    weight /= compute_exact_mean(weight, collective=collective)
    return weight, rows


def read_chunks(
    y: Any, name: str, n_rows: int | None, rows: np.ndarray | None, single_column: bool = True
) -> list[ColumnChunk]:
    """Check the shape of `y`, and return the selected rows of each of its columns."""
    columns = _get_columns(y, name)
    if not columns or (single_column and len(columns) > 1):
        raise ValueError(f"{name} should be a 1d array, but it has {len(columns)} columns.")
    _check_length(len(columns[0]), n_rows, name)
    rows = np.flatnonzero(rows) if rows is not None and rows.dtype == bool else rows
    return [read_column_chunk(column, slice(None) if rows is None else rows, name) for column in columns]


def _get_columns(y: Any, name: str) -> list[Any]:
    if y is None:
        raise ValueError(f"This estimator requires {name} to be passed, but the target {name} is None.")
    if is_sparse(y):
        y = y.toarray()
    elif is_on_gpu(y):
        y = y.get()
    elif not get_library_name(y) and hasattr(y, "__array__"):
        y = np.asanyarray(y)
    if isinstance(y, np.ndarray):
        if y.ndim not in (1, 2):
            raise ValueError(f"{name} should be a 1d array or a table; got shape {y.shape}.")
        is_table = y.ndim == 2 or bool(y.dtype.names)
    elif isinstance(y, Mapping):
        is_table = True
    elif not is_sequence(y):
        raise TypeError(f"{name} must have one entry for each row; got a {type(y).__name__}.")
    elif get_library_name(y):
        is_table = hasattr(type(y), "columns")
    else:
        is_table = len(y) > 0 and is_sequence(y[0])
    if not is_table:
        return [wrap_column(y)]
    adapter = create_input_adapter(y)
    return [adapter.get_column(index) for index in range(adapter.n_columns)]


def _check_length(length: int, n_rows: int | None, name: str) -> None:
    if n_rows is not None and length != n_rows:
        raise ValueError(
            f"Found inconsistent numbers of samples: X has {n_rows} rows and {name} has {length}."
        )


def check_rows(is_invalid: np.ndarray, rows: np.ndarray | None, message: str) -> None:
    """Raise ValueError with `message` and the input index of the first invalid row, if there is one.

    `is_invalid` has one row for each row that `rows` selects.
    """
    if is_invalid.any():
        first_row = np.nonzero(is_invalid)[0][0]
        if rows is not None:
            first_row = (np.flatnonzero(rows) if rows.dtype == bool else rows)[first_row]
        raise ValueError(f"{message} (first in row {first_row}).")


def to_numbers(chunk: ColumnChunk, name: str) -> np.ndarray:
    """Return the values of `chunk` as an array of any numeric dtype, with NaN for a missing value."""
    if chunk.categories is None and chunk.values.dtype.kind in "biuf":
        if chunk.missing_mask is None:
            return chunk.values
        return np.where(chunk.missing_mask, np.nan, chunk.values)
    encoded = chunk.to_categorical()
    for value in encoded.get_used_categories():
        if get_column_type(value, name) not in ("number", None):
            raise ValueError(f"{name} must contain numbers; got {value!r} ({type(value).__name__}).")
    numbers = [
        float(value) if get_column_type(value, name) == "number" else np.nan
        for value in encoded.get_category_list()
    ]
    return np.array([*numbers, np.nan])[encoded.values]
