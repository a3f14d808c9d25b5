"""Column statistics that can be merged across batches and workers, from which the schema is inferred."""

import reprlib
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from itertools import repeat
from numbers import Integral
from typing import Any

import numpy as np

from boostcore.data.column import Column, ColumnType
from boostcore.data.compact_columns import make_default_names
from boostcore.data.ingest.column_chunk import (
    MAX_EXACT_INTEGER,
    ColumnChunk,
    RowIndexer,
    count_distinct_labels,
    read_column_chunk,
)
from boostcore.data.ingest.column_indices import resolve_column_indices
from boostcore.data.ingest.raw_values import find_vector_length
from boostcore.data.ingest.scalars import (
    get_column_type,
    get_time_zone_name,
    is_any_label_converted,
    sort_labels,
    split_time,
    split_times,
    to_label,
    to_number,
)
from boostcore.data.ingest.sources import InputAdapter, create_input_adapter, is_sparse
from boostcore.data.ingest.sparse_columns import is_sparse_column
from boostcore.data.ingest.string_columns import infer_mixed_format, infer_parsed_column
from boostcore.data.ingest.text_detection import detect_text
from boostcore.data.limits import LIMITS, check_limit
from boostcore.data.schema import Schema, check_unique_names, create_columns
from boostcore.data.string_format import DEFAULT_FORMAT, StringFormat

ROWS_PER_CHUNK = 1 << 18
ORIGIN_STEP = 2**32  # a numeric origin is a multiple of this, so that subtracting it rounds only once
KIND_DISPLAY_NAMES = {
    "number": "numbers",
    "category": "strings",
    "datetime": "datetimes",
    "duration": "durations",
}


@dataclass
class IntegerRange:
    """The count, minimum and maximum of a collection of integers."""

    count: int = 0
    low: int = 2**65
    high: int = -(2**65)

    def add_values(self, values: np.ndarray) -> None:
        if len(values):
            self.merge(IntegerRange(len(values), int(values.min()), int(values.max())))

    def merge(self, other: "IntegerRange") -> None:
        self.count += other.count
        self.low = min(self.low, other.low)
        self.high = max(self.high, other.high)


@dataclass
class ColumnStatistics:
    """A summary of the values of one column that have been scanned so far."""

    name: str
    # The repr of one value of each non-categorical type.
    examples: dict[ColumnType, str] = field(default_factory=dict)
    labels: set[Any] = field(default_factory=set)
    is_categorical: bool = False  # by its dtype or by categorical_features
    has_text: bool = False  # by text_features
    vector_length: int = 0
    has_converted_labels: bool = False
    time_zones: set[str | None] = field(default_factory=set)  # of its datetimes
    # The integers, or the seconds of the times, that float64 would round; and all other integers.
    inexact_range: IntegerRange = field(default_factory=IntegerRange)
    exact_range: IntegerRange = field(default_factory=IntegerRange)
    _sorted_labels: list[Any] = field(default_factory=list)

    @property
    def input_name(self) -> str:
        return f"column {self.name!r}"

    def add_chunk(self, chunk: ColumnChunk) -> None:
        self.is_categorical |= chunk.is_categorical_dtype
        if self.is_categorical:
            self._add_labels(chunk.to_categorical().get_used_categories())
        elif chunk.categories is None:
            self._add_array(chunk.get_non_missing_values())
        else:
            self._add_objects(chunk)

    def merge(self, other: "ColumnStatistics") -> None:
        self.examples = other.examples | self.examples
        self.labels |= other.labels
        self.is_categorical |= other.is_categorical
        self.has_text |= other.has_text
        self.vector_length = self.vector_length or other.vector_length
        self.has_converted_labels |= other.has_converted_labels
        self.time_zones |= other.time_zones
        self.inexact_range.merge(other.inexact_range)
        self.exact_range.merge(other.exact_range)

    def build_column(self, string_options: StringFormat | None) -> Column:
        """Return the schema entry, or raise ValueError if the column has values of several types."""
        if self.vector_length:
            return Column(name=self.name, kind="vector", vector_length=self.vector_length)
        if self.has_text and not self.labels:
            return Column(name=self.name, kind="text", has_text=True)
        kinds = set(self.examples) | ({"category"} if self.labels else set())
        if (
            self.labels
            and string_options is not None
            and not (self.is_categorical or self.has_converted_labels)
        ):
            parsed_column = self._build_parsed_column(string_options)
            if parsed_column is not None:
                return parsed_column
        if len(kinds) > 1:
            raise ValueError(self._format_mixed_types_message())
        if self.labels:
            labels = np.array(self._get_sorted_labels(), object)
            return Column(
                name=self.name,
                kind="category",
                labels=labels,
                has_converted_labels=self.has_converted_labels,
                has_text=self.has_text,
            )
        if not kinds:
            return Column(name=self.name, is_all_missing=True)
        (kind,) = self.examples
        return Column(
            name=self.name,
            kind=kind,
            origin=self._choose_origin(kind),
            time_zone=max(filter(None, self.time_zones), default=None),
        )

    def _get_sorted_labels(self) -> list[Any]:
        if len(self._sorted_labels) != len(self.labels):  # labels are only ever added
            self._sorted_labels = sort_labels(self.labels)
        return self._sorted_labels

    def _build_parsed_column(self, options: StringFormat) -> Column | None:
        """Return the schema entry if the strings denote numbers or times, like any other values."""
        strings = self._get_sorted_labels()
        if len(self.examples) > 1 or not isinstance(strings[0], str):
            return None
        if not self.examples:
            return infer_parsed_column(self.name, strings, options)
        (kind,) = self.examples
        string_format = infer_mixed_format(self.name, strings, kind, options)
        if string_format is None:
            return None
        return Column(
            name=self.name, kind=kind, origin=self._choose_origin(kind), string_format=string_format
        )

    def _choose_origin(self, kind: ColumnType) -> int:
        """Return an origin near the inexact values, or 0 if it would merge more values than it separates."""
        inexact, exact = self.inexact_range, self.exact_range
        if kind != "number":
            return inexact.low if inexact.count else 0
        if inexact.low < inexact.high and (inexact.count >= exact.count or exact.low == exact.high):
            return inexact.low // ORIGIN_STEP * ORIGIN_STEP
        return 0

    def _format_mixed_types_message(self) -> str:
        examples = dict(self.examples)
        if self.labels:
            examples["category"] = reprlib.repr(sort_labels(self.labels)[-1])
        kinds = " and ".join(f"{KIND_DISPLAY_NAMES[kind]} ({text})" for kind, text in examples.items())
        return (
            f"Column {self.name!r} mixes {kinds}. Use None for a missing value, "
            "or add the column to categorical_features if all its values are labels."
        )

    def _add_example(self, kind: ColumnType, value: Any) -> None:
        if kind not in self.examples:
            self.examples[kind] = reprlib.repr(value)

    def _add_labels(self, values: list[Any]) -> None:
        if set(map(type, values)) <= {str, int}:
            self.labels.update(values)
        else:
            self.labels.update(map(to_label, values, repeat(self.input_name)))
            self.labels.discard(None)
            self.has_converted_labels |= is_any_label_converted(values)
        check_limit("categories", len(self.labels), f"Column {self.name!r}")

    def _add_array(self, values: np.ndarray) -> None:
        if not len(values):
            return
        if values.dtype.kind in "mM":
            self._add_example("datetime" if values.dtype.kind == "M" else "duration", values[0])
            seconds, nanoseconds = split_times(values)
            self.inexact_range.add_values(seconds[nanoseconds % 1000 != 0])
            return
        self._add_example("number", values[0].item())
        if values.dtype.kind != "f":
            is_inexact = _is_inexact_in_float64(values)
            self.exact_range.add_values(values[~is_inexact] if is_inexact.any() else values)
            self.inexact_range.add_values(values[is_inexact])

    def _add_objects(self, chunk: ColumnChunk) -> None:
        input_name = self.input_name
        labels = []
        counts = np.bincount(chunk.values + 1, minlength=len(chunk.categories) + 1)[1:].tolist()
        for value, count in zip(chunk.get_category_list(), counts, strict=True):
            if count and type(value) is str:
                labels.append(value)
                continue
            kind = get_column_type(value, input_name) if count else None
            if kind == "category":
                labels.append(value)
            elif kind is not None:
                self._add_example(kind, value)
                self._update_ranges(value, kind, count)
                self.time_zones.add(get_time_zone_name(getattr(value, "tzinfo", None)))
        self._add_labels(labels)

    def _update_ranges(self, value: Any, kind: ColumnType, count: int) -> None:
        if kind != "number":
            seconds, nanoseconds = split_time(value)
            if nanoseconds % 1000:
                self.inexact_range.merge(IntegerRange(count, seconds, seconds))
        elif not isinstance(value, float | np.floating):
            number = to_number(value)
            if isinstance(number, int) and abs(number) < 2**64:
                integer_range = self.inexact_range if abs(number) > MAX_EXACT_INTEGER else self.exact_range
                integer_range.merge(IntegerRange(count, number, number))


@dataclass
class TableStatistics:
    """A summary of the batches of one table that have been scanned so far. The default is that of none."""

    n_rows: int = 0
    names: list[str] = field(default_factory=list)
    has_names: bool = False
    is_sparse: bool = False
    # By name. The columns of a numeric matrix that float64 represents exactly have no entry.
    columns: dict[str, ColumnStatistics] = field(default_factory=dict)

    def merge(self, other: "TableStatistics") -> "TableStatistics":
        """Add the statistics of a later batch, whose column order may differ, and return self."""
        if not self.n_rows and (other.n_rows or not self.names):
            self.names = other.names
            self.has_names = other.has_names
            self.columns = {}
        if not other.n_rows:
            return self
        if self.names != other.names and set(self.names) != set(other.names):
            mismatched_names = sorted(set(self.names) ^ set(other.names))
            raise ValueError(
                "The batches or partitions of X differ in their columns: "
                f"only some have {reprlib.repr(mismatched_names)}."
            )
        self.n_rows += other.n_rows
        self.is_sparse |= other.is_sparse
        for name, column_statistics in other.columns.items():
            self.columns.setdefault(name, ColumnStatistics(name)).merge(column_statistics)
        return self

    def build_schema(
        self, string_options: StringFormat | None = DEFAULT_FORMAT, detects_text: bool = True
    ) -> Schema:
        """Return the schema. `string_options` is as in `infer_schema`."""
        shape = self.n_rows, len(self.names)
        if 0 in shape:
            empty_axis = "feature" if self.n_rows else "sample"
            raise ValueError(f"X has 0 {empty_axis}(s) (shape={shape}) while a minimum of 1 is required.")
        columns = {}
        for index, name in enumerate(self.names if self.columns else ()):
            if (statistics := self.columns.get(name)) is not None:
                column = statistics.build_column(string_options)
                can_have_text = detects_text and string_options is not None and not statistics.is_categorical
                columns[index] = detect_text(column, self.n_rows) if can_have_text else column
        return Schema(
            columns=create_columns(self.names, columns),
            has_names=self.has_names,
            is_from_sparse=self.is_sparse,
        )


def scan_table(
    X: Any, categorical_features: Any = None, rows: np.ndarray | None = None, text_features: Any = None
) -> TableStatistics:
    """Compute the statistics of one table or batch. `rows` is an index array, a mask, or None for all."""
    adapter = create_input_adapter(X)
    names = make_default_names(adapter.n_columns) if adapter.names is None else adapter.names
    check_unique_names(adapter.names or ())
    rows = np.flatnonzero(rows) if rows is not None and rows.dtype == bool else rows
    statistics = TableStatistics(
        adapter.n_rows if rows is None else len(rows),
        names,
        adapter.names is not None,
        is_sparse(adapter.matrix),
    )
    if not statistics.n_rows:
        return statistics
    categorical_indices = _resolve_features(categorical_features, names, "categorical_features")
    text_indices = _resolve_features(
        None if text_features is False else text_features, names, "text_features"
    )
    if text_indices and adapter.matrix is not None:
        raise ValueError("text_features needs columns of strings, but X is a matrix of numbers.")
    for index in sorted(categorical_indices | set(_get_columns_to_scan(adapter))):
        column_statistics = ColumnStatistics(
            names[index], is_categorical=index in categorical_indices, has_text=index in text_indices
        )
        statistics.columns[names[index]] = column_statistics
        if column_statistics.is_categorical or not column_statistics.has_text:
            _scan_column(adapter.get_column(index), rows, column_statistics)
    return statistics


def _scan_column(column: Any, rows: np.ndarray | None, statistics: ColumnStatistics) -> None:
    """Add the `rows` of `column`, or all if None, to `statistics`."""
    if is_sparse_column(column) and not statistics.is_categorical:
        values = column.sp_values
        has_implicit_zeros = len(values) < len(column)
        if has_implicit_zeros and (values.dtype.kind in "bf" or not _is_inexact_in_float64(values).any()):
            statistics.examples["number"] = "0"
            return
    dtype = getattr(column.dtype, "pyarrow_dtype", column.dtype)  # in narwhals, `tz` is `time_zone`
    statistics.time_zones.add(
        get_time_zone_name(getattr(dtype, "tz", None) or getattr(dtype, "time_zone", None))
    )
    if not statistics.is_categorical and (vector_length := find_vector_length(column)):
        statistics.vector_length = vector_length
        return
    n_rows = len(column) if rows is None else len(rows)
    for chunk_index, chunk_rows in enumerate(_iter_row_chunks(len(column), rows)):
        statistics.add_chunk(read_column_chunk(column, chunk_rows, statistics.input_name))
        if isinstance(column, np.ndarray) and column.dtype.kind == "f" and statistics.examples:
            break  # one non-missing value determines the schema of a numeric float column
        # If the first chunk extrapolates to too many labels, count them without building the set.
        if chunk_index == 0 and len(statistics.labels) * n_rows > LIMITS["categories"] * ROWS_PER_CHUNK:
            n_labels = count_distinct_labels(column, slice(None) if rows is None else rows)
            check_limit("categories", n_labels, f"Column {statistics.name!r}")


def _is_inexact_in_float64(integers: np.ndarray) -> np.ndarray:
    return (integers > MAX_EXACT_INTEGER) | (integers < -MAX_EXACT_INTEGER)


def _iter_row_chunks(n_rows: int, rows: np.ndarray | None) -> Iterator[RowIndexer]:
    for start in range(0, n_rows if rows is None else len(rows), ROWS_PER_CHUNK):
        chunk = slice(start, start + ROWS_PER_CHUNK)
        yield chunk if rows is None else rows[chunk]


def _get_columns_to_scan(adapter: InputAdapter) -> Iterable[int]:
    """Return the columns that may contain anything other than numbers that float64 represents exactly."""
    matrix = adapter.matrix
    if matrix is None:
        return range(adapter.n_columns)
    if matrix.dtype.kind not in "iu" or matrix.dtype.itemsize < 8:
        return ()
    if not isinstance(matrix, np.ndarray):
        return matrix.indices[_is_inexact_in_float64(matrix.data)].tolist()
    has_inexact = _is_inexact_in_float64(matrix.max(0)) | _is_inexact_in_float64(matrix.min(0))
    return np.flatnonzero(has_inexact).tolist()


def _resolve_features(features: Any, names: list[str], parameter_name: str) -> set[int]:
    """Convert the value of a parameter, which is names, indices or a mask, to column indices."""
    if features is None:
        return set()
    features = [features] if isinstance(features, str | Integral) else list(features)
    if features and all(isinstance(feature, bool | np.bool_) for feature in features):
        if len(features) != len(names):
            raise ValueError(
                f"{parameter_name} is a mask of length {len(features)}, but X has {len(names)} columns."
            )
        return set(np.flatnonzero(features).tolist())
    return set(resolve_column_indices(features, names, parameter_name))
