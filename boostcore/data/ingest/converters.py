"""Convert a column chunk, or a single value, to float64 as its schema entry specifies."""

import math
import reprlib
import weakref
from functools import cached_property
from itertools import repeat
from typing import Any

import numpy as np

from boostcore.data.column import Column
from boostcore.data.derived.feature_kernels import KeyIndex
from boostcore.data.derived.sparse_rows import ROWS_PER_CHUNK
from boostcore.data.ingest.column_chunk import MAX_EXACT_INTEGER, ColumnChunk, RowIndexer, read_column_chunk
from boostcore.data.ingest.label_hash import hash_label
from boostcore.data.ingest.raw_values import (
    EncodedValue,
    encode_text,
    encode_vectors,
    read_raw_values,
    to_raw_value,
)
from boostcore.data.ingest.scalars import (
    NANOSECONDS_PER_SECOND,
    get_column_type,
    split_time,
    split_times,
    to_label,
    to_number,
)
from boostcore.data.ingest.schema_inference import KIND_DISPLAY_NAMES, ORIGIN_STEP
from boostcore.data.ingest.string_parser import PARSERS, is_missing_token
from boostcore.data.string_format import DEFAULT_FORMAT


class Converter:
    """Converts one column. `convert_value` and `convert_array` must give bitwise identical results."""

    def __init__(self, column: Column, rejects_unseen_labels: bool) -> None:
        self.column = column
        self.rejects_unseen_labels = rejects_unseen_labels
        self.input_name = f"column {column.name!r}"
        # A weak reference to the last categories, and their conversion. Threads replace the tuple atomically.
        self.cached_conversion: tuple[Any, np.ndarray, list[int]] = (lambda: None, np.empty(0), [])

    def convert_value(self, value: Any) -> float:
        raise NotImplementedError

    def convert_array(self, values: np.ndarray, out: np.ndarray) -> bool:
        """Fill `out` and return True, or return False if `values` requires `convert_value`."""
        raise NotImplementedError

    def convert_with_raw(self, value: Any) -> float:
        """Like `convert_value`, for a column with `has_raw_values`."""
        encoded = EncodedValue(self.convert_value(value))
        encoded.raw = to_raw_value(value, self.column)
        return encoded

    def convert_rows(self, values: Any, rows: RowIndexer, out: np.ndarray) -> None:
        """Write the converted `rows` of an input column to the float64 array `out`."""
        self.convert_chunk(read_column_chunk(values, rows, self.input_name), out)

    def convert_chunk(self, chunk: ColumnChunk, out: np.ndarray) -> None:
        """Write the converted rows of `chunk` to the float64 array `out`, of shape (n_rows,)."""
        if chunk.categories is None and self.convert_array(chunk.values, out):
            if chunk.missing_mask is not None:
                out[chunk.missing_mask] = np.nan
            return
        chunk = chunk.to_categorical()
        numbers, invalid_codes = self._convert_categories(chunk)
        if invalid_codes:  # an error only if a row has such a category
            used_invalid_codes = np.intersect1d(invalid_codes, chunk.values)
            if len(used_invalid_codes):
                self.convert_value(chunk.get_category_list()[used_invalid_codes[0]])  # raises
        numbers.take(chunk.values, out=out, mode="wrap")

    def _convert_categories(self, chunk: ColumnChunk) -> tuple[np.ndarray, list[int]]:
        """Return the number of each category, followed by NaN for code -1, and the unconvertible codes."""
        get_cached_categories, numbers, invalid_codes = self.cached_conversion
        if get_cached_categories() is not chunk.categories:
            numbers, invalid_codes = self.convert_values([*chunk.get_category_list(), None])
            if not isinstance(chunk.categories, list):  # the other types are immutable, and are reused
                self.cached_conversion = weakref.ref(chunk.categories), numbers, invalid_codes
        return numbers, invalid_codes

    def convert_values(self, values: list[Any]) -> tuple[np.ndarray, list[int]]:
        """Return the number of each value, or NaN if it is invalid, and the indices of the invalid ones."""
        numbers = []
        invalid_indices = []
        for index, value in enumerate(values):
            try:
                numbers.append(math.nan if value is None else self.convert_value(value))
            except (TypeError, ValueError):
                numbers.append(math.nan)
                invalid_indices.append(index)
        return np.array(numbers), invalid_indices

    def convert_unseen_label(self, label: Any) -> float:
        """Return NaN, or raise ValueError if unseen labels are rejected."""
        if self.rejects_unseen_labels:
            raise ValueError(
                f"Column {self.column.name!r} has the label {reprlib.repr(label)}, which was not seen at "
                'fit, and the model has handle_unknown="error".'
            )
        return math.nan

    def parse_string(self, text: str) -> Any:
        """Return the number or time that `text` denotes in the column's format, or None if it is missing."""
        string_format = self.column.string_format or DEFAULT_FORMAT
        text = text.strip()
        if is_missing_token(text, string_format) or text == string_format.unit:  # a unit without a number
            return None
        value = PARSERS[self.column.kind](text, string_format)
        if value is None and not string_format.is_lenient:
            notation = "" if self.column.string_format is None else " in another notation"
            raise self.create_mismatch_error(text, KIND_DISPLAY_NAMES[self.column.kind] + notation)
        return value

    def create_mismatch_error(self, value: Any, expected: str) -> ValueError:
        actual = f"{reprlib.repr(value)} ({type(value).__name__})"
        return ValueError(f"Column {self.column.name!r} contained {expected} at fit; got {actual}.")


class NumberConverter(Converter):
    def convert_value(self, value: Any) -> float:
        if isinstance(value, str) and not self.column.is_all_missing:
            value = self.parse_string(value)
        if type(value) is float:
            return value - self.column.origin
        kind = "number" if type(value) is int else get_column_type(value, self.input_name)
        if kind == "number":
            number = to_number(value) - self.column.origin
            if abs(number) < 2**1023:
                return float(number)
            return math.inf if number > 0 else -math.inf
        if kind == "category" and self.column.is_all_missing:
            return self.convert_unseen_label(value)
        if kind is None or self.column.is_all_missing:
            return math.nan
        raise self.create_mismatch_error(value, "numbers")

    def convert_array(self, values: np.ndarray, out: np.ndarray) -> bool:
        if values.dtype.kind in "mM":
            return False
        origin = self.column.origin
        if origin and values.dtype.kind != "f" and values.itemsize == 8:
            low_bits = values % ORIGIN_STEP
            # Only the final addition rounds.
            out[:] = (values - low_bits).astype(np.float64) - float(origin) + low_bits
        else:
            out[:] = values
            if origin:
                out -= float(origin)
        return True


class TimeConverter(Converter):
    def convert_value(self, value: Any) -> float:
        if isinstance(value, str):
            value = self.parse_string(value)
        kind = get_column_type(value, self.input_name)
        if kind is None:
            return math.nan
        if kind != self.column.kind:
            raise self.create_mismatch_error(value, KIND_DISPLAY_NAMES[self.column.kind])
        seconds, nanoseconds = split_time(value)
        return (seconds - self.column.origin) + nanoseconds / NANOSECONDS_PER_SECOND

    def convert_array(self, values: np.ndarray, out: np.ndarray) -> bool:
        if values.dtype.kind != ("M" if self.column.kind == "datetime" else "m"):
            return False
        seconds, nanoseconds = split_times(values)
        out[:] = (seconds - float(self.column.origin)) + nanoseconds / NANOSECONDS_PER_SECOND
        out[np.isnat(values)] = np.nan
        return True


class CategoryConverter(Converter):
    def __init__(self, column: Column, rejects_unseen_labels: bool) -> None:
        super().__init__(column, rejects_unseen_labels)
        labels = [] if column.labels is None else column.labels.tolist()
        self.codes = dict(zip(labels, map(float, range(len(labels))), strict=True))
        self.n_string_labels = sum(map(isinstance, labels, repeat(str)))
        other_labels = labels if self.n_string_labels < len(labels) else []
        # A label such as 0.1 must still match after a round trip through float32.
        self.float32_codes = {
            np.float32(label): self.codes[label] for label in other_labels if type(label) is float
        }

    def convert_value(self, value: Any) -> float:
        code = self.codes.get(value) if type(value) in (str, int, float) else None
        if code is not None:
            return code
        label = to_label(value, self.input_name)
        if label is None or label in self.codes:
            return self.codes.get(label, math.nan)
        self._check_unseen_label(label)
        code = self.float32_codes.get(np.float32(label)) if type(label) is float else None
        return self.convert_unseen_label(label) if code is None else code

    def convert_values(self, values: list[Any]) -> tuple[np.ndarray, list[int]]:
        accepts_any_string = self.n_string_labels and not self.rejects_unseen_labels
        if accepts_any_string and set(map(type, values)) <= {str, type(None)}:
            return np.fromiter(map(self.codes.get, values, repeat(math.nan)), np.float64, len(values)), []
        return super().convert_values(values)

    def convert_array(self, values: np.ndarray, out: np.ndarray) -> bool:
        if values.dtype.kind in "mM" or self._numeric_lookup is None:
            return False
        key_index, codes = self._numeric_lookup
        keys = np.add(values, 0.0, dtype=np.float64).view(np.int64)
        codes.take(key_index.find_indices(keys), out=out, mode="wrap")
        return not (self.rejects_unseen_labels and (np.isnan(out) & ~np.isnan(values)).any())

    @cached_property
    def _numeric_lookup(self) -> tuple[KeyIndex, np.ndarray] | None:
        """A hash index of the labels' float64 bits and their codes, or None if those bits are ambiguous."""
        if self.n_string_labels or self.float32_codes:
            return None
        if any(abs(label) >= MAX_EXACT_INTEGER for label in self.codes):
            return None
        keys = (np.array(list(self.codes), np.float64) + 0.0).view(np.int64)  # adding 0.0 maps -0.0 to 0.0
        return KeyIndex(keys), np.array([*self.codes.values(), math.nan])

    def _check_unseen_label(self, label: Any) -> None:
        """Raise ValueError if the label type changed after fit, which would make every row unseen."""
        if not isinstance(label, str):
            if self.n_string_labels == len(self.codes) > 0:
                raise self.create_mismatch_error(label, "string labels")
        elif not self.n_string_labels:
            is_numeric_string = label.strip().lstrip("+-").replace(".", "", 1).isdecimal()
            if is_numeric_string or label.lower() in ("true", "false"):
                raise self.create_mismatch_error(label, "numeric or bool labels")


class HashedCategoryConverter(Converter):
    """Accepts the values that CatBoost does: strings, and integers as their decimal text."""

    def convert_value(self, value: Any) -> float:
        if isinstance(value, bytes):
            return float(hash_label(value))
        kind = get_column_type(value, self.input_name)
        label = to_number(value) if kind == "number" else value
        if not isinstance(label, str | int):
            raise self.create_mismatch_error(value, "strings or integers, and no missing values,")
        return float(hash_label((label if isinstance(label, str) else str(label)).encode()))

    def convert_array(self, values: np.ndarray, out: np.ndarray) -> bool:
        return False

    def convert_chunk(self, chunk: ColumnChunk, out: np.ndarray) -> None:
        super().convert_chunk(chunk, out)
        if np.isnan(out).any():
            self.convert_value(None)  # raises


class TextConverter(Converter):
    def convert_value(self, value: Any) -> float:
        text = to_raw_value(value, self.column)
        return math.nan if text is None else encode_text(text)

    def convert_array(self, values: np.ndarray, out: np.ndarray) -> bool:
        return False


class VectorConverter(Converter):
    def convert_value(self, value: Any) -> float:
        return encode_vectors([to_raw_value(value, self.column)], self.column.vector_length).item()

    def convert_rows(self, values: Any, rows: RowIndexer, out: np.ndarray) -> None:
        rows = np.arange(*rows.indices(len(values))) if isinstance(rows, slice) else rows
        for start in range(0, len(rows), ROWS_PER_CHUNK):
            vectors = read_raw_values(values, rows[start : start + ROWS_PER_CHUNK], self.column)
            out[start : start + ROWS_PER_CHUNK] = encode_vectors(vectors, self.column.vector_length)


CONVERTER_TYPES = {
    "text": TextConverter,
    "vector": VectorConverter,
    "number": NumberConverter,
    "category": CategoryConverter,
    "ordinal": CategoryConverter,
    "hashed_category": HashedCategoryConverter,
    "datetime": TimeConverter,
    "duration": TimeConverter,
}


def create_converter(column: Column, rejects_unseen_labels: bool = False) -> Converter:
    return CONVERTER_TYPES[column.kind](column, rejects_unseen_labels)
