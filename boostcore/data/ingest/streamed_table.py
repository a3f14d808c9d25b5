"""A Table over a stream of batches."""

import threading
from collections import deque
from collections.abc import Iterator
from copy import copy
from typing import Any, NamedTuple

import numpy as np

from boostcore.data.ingest.batches import BatchStream
from boostcore.data.ingest.schema_reader import ConvertedTable, as_table
from boostcore.data.row_sample import stack_rows
from boostcore.data.schema import Schema
from boostcore.data.table import Block, Table
from boostcore.data.table_views import (
    ALL,
    MAX_COPIED_ELEMENTS,
    get_rows_per_block,
    read_column,
    select_items,
    take_rows,
)
from boostcore.runtime.memory import Allocator

MAX_WINDOW_ELEMENTS = 1 << 22  # cached before the cursor position, for rows that are read twice


class RowBlock(NamedTuple):
    """A copy of rows [start, stop). A view would be invalid if the stream reuses its buffer."""

    start: int
    stop: int
    block: Block


class StreamedTable(Table):
    """A table whose rows are not held in memory.

    Reading in order costs one pass over the stream, and each backward seek starts another. The data that
    training reads out of order is cached: the sorted `sampled_rows`, the codes of categorical columns, and
    the raw values of text and vector columns.
    """

    is_streamed = True

    def __init__(
        self, batches: BatchStream, schema: Schema, n_rows: int, sampled_rows: np.ndarray, allocate: Allocator
    ) -> None:
        self.batches = batches
        self.schema = schema
        self.sampled_rows = sampled_rows
        self.n_rows, self.n_columns = n_rows, len(schema)
        self.category_codes = {  # code + 1, and 0 for a missing value
            index: allocate((n_rows,), np.min_scalar_type(column.n_categories))
            for index, column in enumerate(schema.columns)
            if column.kind == "category"
        }
        self.raw_values: dict[int, list[Any]] = {index: [] for index in schema.raw_columns}
        self.sample = self._cache_codes_and_read_sample()
        self.is_sparse = not isinstance(self.sample, np.ndarray)
        self.elements_per_row = self.sample.size // len(sampled_rows)
        self.cursor = StreamCursor(self)

    def _iter_batch_tables(self) -> Iterator[tuple[int, Table]]:
        """Make one pass, and yield the row offset and the table of each non-empty batch."""
        row_offset = 0
        is_sparse_values = set()
        for batch in self.batches:
            table = take_rows(as_table(batch.features, self.schema), batch.nonzero_weight_rows)
            is_sparse_values.add(table.is_sparse)
            if len(is_sparse_values) > 1:
                raise ValueError("The batches of source must be all sparse or all dense; got both.")
            if table.n_rows:
                yield row_offset, table
            row_offset += table.n_rows

    def _cache_codes_and_read_sample(self) -> Block:
        """Fill `category_codes` and `raw_values`, and return the values of `sampled_rows`, in one pass."""
        sample_blocks = []
        for row_offset, table in self._iter_batch_tables():
            row_stop = row_offset + table.n_rows
            for index, codes in self.category_codes.items():
                codes[row_offset:row_stop] = np.nan_to_num(read_column(table, index) + 1)
            for index, values in self.raw_values.items():
                values.extend(map(copy, table.read_raw(ALL, index)))  # a vector may view the stream's buffer
            start, stop = np.searchsorted(self.sampled_rows, [row_offset, row_stop])
            sample_blocks.append(table.read(self.sampled_rows[start:stop] - row_offset))
        return stack_rows(sample_blocks)

    def iter_row_blocks(self) -> Iterator[RowBlock]:
        """Make one pass, and yield consecutive blocks that cover the table."""
        block_size = self.get_block_size()
        for row_offset, table in self._iter_batch_tables():
            for start in range(0, table.n_rows, block_size):
                block = table.read(slice(start, start + block_size))
                if not isinstance(table, ConvertedTable):  # whose blocks are already copies
                    block = block.copy() if self.is_sparse else block.copy("K")
                yield RowBlock(row_offset + start, row_offset + start + block.shape[0], block)

    def get_block_size(self) -> int:
        return max(256, get_rows_per_block(MAX_COPIED_ELEMENTS, self.elements_per_row))

    def read(self, rows: slice | np.ndarray, columns: slice = ALL) -> Block:
        column_indices = range(self.n_columns)[columns]
        is_cached = not self.is_sparse and all(index in self.category_codes for index in column_indices)
        if column_indices and is_cached:
            codes = np.array([self.category_codes[index][rows] for index in column_indices], np.float32).T
            return np.where(codes > 0, codes - 1, np.nan)
        rows = np.arange(*rows.indices(self.n_rows)) if isinstance(rows, slice) else rows
        # Testing the first two rows rejects most requests without a full search.
        if len(rows) <= len(self.sampled_rows) and all(row in self.sampled_rows for row in rows[:2]):
            sample_indices = np.searchsorted(self.sampled_rows[:-1], rows)
            if np.array_equal(self.sampled_rows[sample_indices], rows):
                return self.sample[:, columns][sample_indices]
        if (rows[1:] > rows[:-1]).all():
            return self.cursor.read(rows, columns)
        sorted_rows, inverse = np.unique(rows, return_inverse=True)
        return self.cursor.read(sorted_rows, columns)[inverse]

    def read_raw(self, rows: slice | np.ndarray, column: int) -> list[Any]:
        return select_items(self.raw_values[column], rows)

    def __getstate__(self) -> dict[str, Any]:
        return {**self.__dict__, "cursor": None}

    def __setstate__(self, state: dict[str, Any]) -> None:
        self.__dict__.update(state, cursor=StreamCursor(self))


class StreamCursor:
    """The state of the current pass over a StreamedTable, with a window of the most recent blocks."""

    def __init__(self, table: StreamedTable) -> None:
        self.table = table
        self.lock = threading.Lock()
        self.window: deque[RowBlock] = deque()
        self.remaining_blocks: Iterator[RowBlock] = iter(())

    def read(self, rows: np.ndarray, columns: slice) -> Block:
        """Read `rows`, which must be strictly increasing."""
        with self.lock:
            try:
                blocks = [
                    _select_rows(row_block, rows, columns)
                    for row_block in self._iter_overlapping_blocks(rows[0], rows[-1])
                ]
            except BaseException:
                self.window.clear()  # the next read then starts a new pass
                raise
        return stack_rows(blocks)

    def _iter_overlapping_blocks(self, first_row: int, last_row: int) -> Iterator[RowBlock]:
        """Yield the blocks that overlap the inclusive range [first_row, last_row]."""
        if not self.window or first_row < self.window[0].start:
            self.window.clear()
            self.remaining_blocks = self.table.iter_row_blocks()
        for row_block in self.window:
            if row_block.stop > first_row and row_block.start <= last_row:
                yield row_block
        while not self.window or self.window[-1].stop <= last_row:
            row_block = self._read_next_block()
            if row_block.stop > first_row:
                yield row_block

    def _read_next_block(self) -> RowBlock:
        row_block = next(self.remaining_blocks)
        if row_block.stop == self.table.n_rows:
            next(self.remaining_blocks, None)  # lets the stream close, and detects additional batches
        self.window.append(row_block)
        while (row_block.start - self.window[0].stop) * self.table.elements_per_row > MAX_WINDOW_ELEMENTS:
            self.window.popleft()
        return row_block


def _select_rows(row_block: RowBlock, rows: np.ndarray, columns: slice) -> Block:
    """Return those of the increasing table `rows` that are in `row_block`."""
    start, stop = np.searchsorted(rows, [row_block.start, row_block.stop])
    block_rows = rows[start:stop] - row_block.start
    is_contiguous = len(block_rows) and block_rows[-1] - block_rows[0] == len(block_rows) - 1
    if columns == ALL and is_contiguous:
        return row_block.block[block_rows[0] : block_rows[-1] + 1]
    return row_block.block[:, columns][block_rows]
