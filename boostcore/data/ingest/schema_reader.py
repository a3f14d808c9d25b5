"""Infer the schema of any input at fit, and apply that schema to later inputs."""

from collections import Counter
from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import cached_property, reduce
from itertools import compress
from typing import Any
from weakref import WeakKeyDictionary

import numpy as np

from boostcore.data.gpu_table import GpuTable, is_on_gpu
from boostcore.data.ingest.column_chunk import ColumnChunk, RowIndexer
from boostcore.data.ingest.converters import Converter, create_converter
from boostcore.data.ingest.raw_values import read_raw_values
from boostcore.data.ingest.schema_inference import TableStatistics, scan_table
from boostcore.data.ingest.sources import InputAdapter, create_input_adapter, is_sparse
from boostcore.data.ingest.sparse_columns import SparseFrameTable, is_sparse_column
from boostcore.data.schema import Schema, check_unique_names, normalize_column_names
from boostcore.data.string_format import DEFAULT_FORMAT, StringFormat
from boostcore.data.table import Block, Table
from boostcore.data.table_views import (
    ALL,
    MAX_COPIED_ELEMENTS,
    ArrayTable,
    count_rows,
    get_rows_per_block,
    stack_columns,
)
from boostcore.runtime.collective import SINGLE_PROCESS, Collective

MAX_NAMES_IN_MESSAGE = 10


def infer_schema(
    X: Any,
    categorical_features: Any = None,
    rows: np.ndarray | None = None,
    collective: Collective = SINGLE_PROCESS,
    string_options: StringFormat | None = DEFAULT_FORMAT,
    text_features: Any = None,
) -> Schema:
    """Infer one schema from the tables of all workers.

    Parameters
    ----------
    X : dataframe, array or sparse matrix of shape (n_rows, n_columns), or None
        The local rows. None is allowed on a worker that has no rows.
    categorical_features : list of str or int, or bool mask, optional
        Columns to treat as categorical, in addition to those with strings or a categorical dtype.
    rows : ndarray of int or bool, optional
        Indices or a mask of the local rows to use. By default, all.
    collective : Collective
        The workers that hold the rows.
    string_options : StringFormat or None
        The result of `create_string_options`. With None, all strings are labels.
    text_features : list of str or int, bool mask or False, optional
        Columns to treat as text, in addition to the detected ones. False disables the detection.

    Returns
    -------
    Schema
        The same on every worker.
    """
    if X is None and collective.world_size > 1:
        statistics = TableStatistics()
    else:
        statistics = scan_table(X, categorical_features, rows, text_features)
    return merge_table_statistics(
        [statistics], collective, string_options, detects_text=text_features is not False
    )


def merge_table_statistics(
    batch_statistics: Iterable[TableStatistics],
    collective: Collective = SINGLE_PROCESS,
    string_options: StringFormat | None = DEFAULT_FORMAT,
    detects_text: bool = True,
) -> Schema:
    """Build a schema from the `scan_table` results of all batches of all workers."""
    local_statistics = reduce(TableStatistics.merge, batch_statistics, TableStatistics())
    worker_statistics = collective.allgather(local_statistics)
    return reduce(TableStatistics.merge, worker_statistics, TableStatistics()).build_schema(
        string_options, detects_text
    )


def as_table(X: Any, schema: Schema) -> Table:
    """Wrap X as a Table with the columns of `schema`.

    Parameters
    ----------
    X : dataframe, array, sparse matrix, dict or list of rows
        Its columns are matched by name if both X and `schema` have names, and otherwise by index.
    schema : Schema

    Returns
    -------
    Table of shape (n_rows, len(schema))
        Values are converted lazily, so an invalid value raises only when its row is read.
    """
    reader = _get_schema_reader(schema)
    adapter = create_input_adapter(X)
    input_indices = reader.find_input_indices(adapter)
    matrix = adapter.matrix
    if schema.raw_columns and is_sparse(matrix):
        name = schema.columns[schema.raw_columns[0]].name
        raise TypeError(f"Column {name!r} had text or vectors at fit, so X cannot be a sparse matrix.")
    if is_sparse(matrix) and (reader.recoded_columns or schema.missing_if_absent):
        return RecodedSparseTable(matrix, reader)
    if matrix is not None and not reader.recoded_columns:
        if isinstance(matrix, Table):
            return matrix
        return GpuTable(matrix) if is_on_gpu(matrix) else ArrayTable(matrix)
    if not reader.recoded_columns and isinstance(input_indices, range):
        frame_matrix = adapter.get_frame_matrix()
        if frame_matrix is not None:
            return ArrayTable(frame_matrix)
    columns = [adapter.get_column(index) for index in input_indices]
    # A sparse table stores its dense columns in CSR form too, which pays only if they are the minority.
    if 2 * sum(map(is_sparse_column, columns)) > len(columns):
        return _create_sparse_frame_table(columns, reader, adapter.n_rows)
    return ConvertedTable(columns, reader.converters, adapter.n_rows)


def _create_sparse_frame_table(columns: list[Any], reader: "SchemaReader", n_rows: int) -> Table:
    is_sparse_mask = np.array(list(map(is_sparse_column, columns)))
    is_sparse_mask[reader.recoded_columns] = False
    dense_table = ConvertedTable(
        list(compress(columns, ~is_sparse_mask)), list(compress(reader.converters, ~is_sparse_mask)), n_rows
    )
    if not is_sparse_mask.any():
        return dense_table
    return SparseFrameTable(list(compress(columns, is_sparse_mask)), dense_table, is_sparse_mask)


def get_record_reader(schema: Schema) -> Callable[[Mapping[Any, Any]], list[float]]:
    """Return a function that converts one row, as a dict by column name, to `len(schema)` floats."""
    return _get_schema_reader(schema).read_record


class SchemaReader:
    """State that is precomputed once per schema, to minimize the latency of calls with few rows.

    Attributes
    ----------
    recoded_columns : list of int
        The columns for which conversion is more than a cast: non-numeric ones, and those with an origin.
    """

    def __init__(self, schema: Schema) -> None:
        self.columns = schema.columns
        self.names = list(schema.names)
        self.has_names = schema.has_names
        self.rejects_unseen_labels = schema.rejects_unseen_labels
        self.spaces_as_underscores = schema.spaces_as_underscores
        self.missing_if_absent = np.unique(np.array(schema.missing_if_absent, np.intp))
        self.recoded_columns = [
            index
            for index, column in schema.encoded_columns.items()
            if column.kind != "number" or column.origin
        ]

    @cached_property
    def converters(self) -> list[Converter]:
        return [create_converter(column, self.rejects_unseen_labels) for column in self.columns]

    @cached_property
    def _record_fields(self) -> list[tuple[str, bool, Callable[[Any], float]]]:
        """For each column: its name, whether a float needs conversion, and the conversion function."""
        recoded_columns = set(self.recoded_columns)
        return [
            (
                converter.column.name,
                index in recoded_columns,
                converter.convert_with_raw if converter.column.has_raw_values else converter.convert_value,
            )
            for index, converter in enumerate(self.converters)
        ]

    def read_record(self, record: Mapping[Any, Any]) -> list[float]:
        """Convert one row, as a mapping by column name, to one float per schema column."""
        if type(record) is dict:
            try:
                row = []
                for name, is_recoded, convert_value in self._record_fields:
                    value = record[name]
                    row.append(value if type(value) is float and not is_recoded else convert_value(value))
                return row
            except KeyError:
                pass
        names = normalize_column_names(list(map(str, record)), self.spaces_as_underscores)
        normalized_record = dict(zip(names, record.values(), strict=True))
        self._check_required_columns(normalized_record)
        return self.read_record(normalized_record)

    def find_input_indices(self, adapter: InputAdapter) -> Sequence[int]:
        """Return the index in `adapter` of each schema column, or raise ValueError if they do not match."""
        names = adapter.names and normalize_column_names(adapter.names, self.spaces_as_underscores)
        if names is not None and (self.has_names or adapter.needs_names) and names != self.names:
            index_by_name = {name: index for index, name in enumerate(names)}
            self._check_required_columns(index_by_name)
            if len(index_by_name) < len(names):  # duplicates are an error only among the schema's columns
                counts = Counter(names)
                check_unique_names([name for name in self.names for _ in range(counts[name])])
            return [index_by_name[name] for name in self.names]
        if adapter.n_columns != len(self.names):
            raise ValueError(
                f"X has {adapter.n_columns} features, but boostcore is expecting "
                f"{len(self.names)} features as input."
            )
        return range(adapter.n_columns)

    def _check_required_columns(self, input_columns: Mapping[str, Any]) -> None:
        missing_names = [name for name in self.names if name not in input_columns]
        if not missing_names:
            return
        name_list = ", ".join(map(repr, missing_names[:MAX_NAMES_IN_MESSAGE]))
        if len(missing_names) > MAX_NAMES_IN_MESSAGE:
            name_list += ", ..."
        hint = "" if self.has_names else " The model was fitted without names, so its columns are x0, x1, ..."
        raise ValueError(f"X is missing {len(missing_names)} column(s) seen at fit: {name_list}.{hint}")


_SCHEMA_READERS: WeakKeyDictionary[Schema, SchemaReader] = WeakKeyDictionary()


def _get_schema_reader(schema: Schema) -> SchemaReader:
    return _SCHEMA_READERS.get(schema) or _SCHEMA_READERS.setdefault(schema, SchemaReader(schema))


class ConvertedTable(Table):
    """Columns of any type, converted on read to column-major float64 blocks."""

    def __init__(self, columns: list[Any], converters: list[Converter], n_rows: int) -> None:
        self.columns = columns
        self.converters = converters
        self.n_rows, self.n_columns = n_rows, len(columns)

    def read(self, rows: RowIndexer, columns: slice = ALL) -> Block:
        converters = self.converters[columns]
        block = np.empty((len(converters), count_rows(rows, self.n_rows)))
        if block.size:
            for converter, column, out in zip(converters, self.columns[columns], block, strict=True):
                converter.convert_rows(column, rows, out)
        return block.T

    def read_raw(self, rows: RowIndexer, column: int) -> list[Any]:
        return read_raw_values(self.columns[column], rows, self.converters[column].column)

    def get_block_size(self) -> int:
        # The lower bound amortizes the Python call that each column costs per block.
        return max(256, get_rows_per_block(MAX_COPIED_ELEMENTS, self.n_columns))


class RecodedSparseTable(Table):
    """A CSR array with columns in which an absent entry may not map to 0. Only those are densified."""

    is_sparse = True

    def __init__(self, matrix: Any, reader: SchemaReader) -> None:
        self.matrix = matrix
        self.recoded_columns = reader.recoded_columns
        self.missing_if_absent = reader.missing_if_absent
        self.converters = [reader.converters[index] for index in self.recoded_columns]
        self.n_rows, self.n_columns = matrix.shape
        self.column_order = np.arange(self.n_columns)  # indices into [matrix, converted columns]
        self.column_order[self.recoded_columns] = self.n_columns + np.arange(len(self.recoded_columns))

    def read(self, rows: RowIndexer, columns: slice = ALL) -> Block:
        block = self.matrix[rows]
        if len(self.missing_if_absent):
            block = self._fill_absent_entries(block)
        converted_columns = np.empty((len(self.recoded_columns), block.shape[0]))
        raw_columns = block[:, self.recoded_columns].toarray().T
        for converter, values, out in zip(self.converters, raw_columns, converted_columns, strict=True):
            converter.convert_chunk(ColumnChunk(values), out)
        block = stack_columns([block.astype(np.float64), converted_columns.T])[:, self.column_order[columns]]
        block.sort_indices()
        return block

    def get_block_size(self) -> int:
        n_dense_columns = len(self.recoded_columns) + len(self.missing_if_absent)
        elements_per_row = n_dense_columns + self.matrix.nnz // max(self.n_rows, 1)
        return get_rows_per_block(MAX_COPIED_ELEMENTS, elements_per_row)

    def _fill_absent_entries(self, block: Block) -> Block:
        """Store NaN for the absent entries of the columns `missing_if_absent`. A stored 0 is not absent."""
        stored = block[:, self.missing_if_absent].tocoo()
        is_absent = np.ones(stored.shape, bool)
        is_absent[stored.row, stored.col] = False
        rows, columns = np.nonzero(is_absent)
        entries = np.full(len(rows), np.nan), (rows, self.missing_if_absent[columns])
        return block + type(block)(entries, shape=block.shape)
