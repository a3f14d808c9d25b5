"""The values of text and vector columns, which a table provides in addition to their float64 encoding."""

import reprlib
import zlib
from collections.abc import Sequence
from functools import lru_cache
from typing import Any

import numpy as np

from boostcore.data.column import Column
from boostcore.data.derived.sparse_rows import center_vectors
from boostcore.data.ingest.column_chunk import RowIndexer, read_column_chunk, read_column_objects
from boostcore.data.ingest.scalars import get_column_type, to_label
from boostcore.runtime.random import draw_row_uniforms

VECTOR_TYPES = (np.ndarray, list, tuple)


class EncodedValue(float):
    """The float64 encoding of a value in a single row, with the raw value for the transforms that read it."""

    __slots__ = ("raw",)
    raw: Any


def read_raw_values(values: Any, rows: RowIndexer, column: Column) -> list[Any]:
    """Return the result of `to_raw_value` for the `rows` of an input column."""
    if column.kind == "vector":
        return [to_vector(value, column) for value in read_column_objects(values, rows)]
    chunk = read_column_chunk(values, rows, f"column {column.name!r}").to_categorical()
    categories = (
        chunk.categories if isinstance(chunk.categories, list) else np.asarray(chunk.categories, object)
    )
    return [None if code < 0 else to_text(categories[code], column) for code in chunk.values.tolist()]


def to_raw_value(value: Any, column: Column) -> Any:
    """Return a str for a column with text, a float32 array for a vector column, and None if it is missing."""
    return to_vector(value, column) if column.kind == "vector" else to_text(value, column)


def to_text(value: Any, column: Column) -> str | None:
    if type(value) is str:
        return value
    label = to_label(value, f"column {column.name!r}")
    return None if label is None else str(label)


def to_vector(value: Any, column: Column) -> np.ndarray | None:
    if not isinstance(value, VECTOR_TYPES) and get_column_type(value, f"column {column.name!r}") is None:
        return None
    vector = _convert_to_numbers(value)
    if vector is None or vector.shape != (column.vector_length,) or np.isinf(vector).any():
        actual = reprlib.repr(value) + (
            f", of length {len(vector)}" if vector is not None and vector.ndim else ""
        )
        raise ValueError(
            f"Each value of column {column.name!r} must be a vector of {column.vector_length} numbers that "
            f"are finite in float32, or None; got {actual}."
        )
    return vector


def _convert_to_numbers(value: Any) -> np.ndarray | None:
    """Return `value` as a float32 array with NaN for None, or None if it has anything but numbers."""
    try:
        array = np.asarray(value)
        if array.dtype == np.float32:
            return array
        with np.errstate(over="ignore"):
            return array.astype(np.float32) if array.dtype.kind in "biufO" else None
    except (TypeError, ValueError):
        return None


def find_vector_length(values: Any) -> int:
    """Return the length of the first non-missing value of an input column if it is a vector, and else 0."""
    dtype = values.dtype
    if isinstance(dtype, np.dtype):
        can_have_vectors = dtype.kind == "O"
    else:  # a nested dtype of narwhals, or an Arrow dtype of pandas
        can_have_vectors = str(dtype).lower().startswith(("list", "array", "large_list", "fixed_size_list"))
    if not can_have_vectors:
        return 0
    start, stop = 0, 1
    while start < len(values):
        for value in read_column_objects(values, slice(start, stop)):
            if isinstance(value, VECTOR_TYPES):
                vector = _convert_to_numbers(value)
                return len(vector) if vector is not None and vector.ndim == 1 else 0
            if value is not None and not (type(value).__name__ == "NAType" or value != value):
                return 0
        start, stop = stop, min(8 * stop, stop + 65_536)
    return 0


def encode_text(text: str) -> float:
    """Return the length, plus a hash as the fraction, so that only copies of a text have equal encodings."""
    text = text.strip()
    return len(text) + zlib.crc32(text.encode(errors="surrogatepass")) / 2**32


def encode_vectors(vectors: Sequence[np.ndarray | None], length: int) -> np.ndarray:
    """Return the projection of each vector on a fixed direction, or NaN for a missing vector."""
    projections = center_vectors(vectors, np.zeros(length, np.float32)).multiply(_get_direction(length))
    return np.where([vector is None for vector in vectors], np.nan, projections[:, 0])


@lru_cache(maxsize=16)
def _get_direction(length: int) -> np.ndarray:
    return (draw_row_uniforms(0, 0, length) - np.float32(0.5))[:, None].copy()
