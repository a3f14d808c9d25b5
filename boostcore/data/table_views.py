"""Array-backed tables, and lazy row selection and concatenation of tables."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from boostcore.data.table import Block, Table

ALL = slice(None)
MAX_COPIED_ELEMENTS = 1 << 20  # per block that has to be converted
MAX_VIEWED_ELEMENTS = 1 << 24  # per block that is a view; bounds the latency of KeyboardInterrupt


def get_rows_per_block(max_elements: int, elements_per_row: int) -> int:
    """Return the number of rows that fit in `max_elements`, and at least 16."""
    return max(16, max_elements // max(elements_per_row, 1))


def count_rows(rows: slice | np.ndarray, n_rows: int) -> int:
    """Return the number of rows that a slice or an index array selects out of `n_rows`."""
    return len(range(n_rows)[rows] if isinstance(rows, slice) else rows)


def select_items(values: list[Any], rows: slice | np.ndarray) -> list[Any]:
    """Index a list by a slice or an index array."""
    return values[rows] if isinstance(rows, slice) else [values[row] for row in rows.tolist()]


def stack_columns(blocks: Sequence[Block]) -> Block:
    """Concatenate blocks horizontally: into a CSR array if any is sparse, else into a column-major array."""
    dtype = np.result_type(*(block.dtype for block in blocks))
    if all(isinstance(block, np.ndarray) for block in blocks):
        shape = len(blocks[0]), sum(block.shape[1] for block in blocks)
        return np.concatenate(blocks, axis=1, out=np.empty(shape, dtype, order="F"))
    from scipy import sparse

    return sparse.hstack([sparse.csr_array(block) for block in blocks], format="csr", dtype=dtype)


class ArrayTable(Table):
    """A 2-D array of any numeric dtype, or a CSR array with sorted, unique indices.

    `raw_values` has the result of `read_raw` for all rows, by column.
    """

    def __init__(self, block: Any, raw_values: Mapping[int, list[Any]] | None = None) -> None:
        self.block = block
        self.raw_values = raw_values
        self.n_rows, self.n_columns = block.shape
        self.is_sparse = not isinstance(block, np.ndarray)
        self.dtype = np.dtype(np.float32 if np.can_cast(block.dtype, np.float32) else np.float64)
        self.needs_conversion = block.dtype != self.dtype or not (self.is_sparse or block.flags.aligned)

    def read(self, rows: slice | np.ndarray, columns: slice = ALL) -> Block:
        block = self._read_sparse(rows, columns) if self.is_sparse else self.block[rows, columns]
        return block.astype(self.dtype) if self.needs_conversion else block

    def read_raw(self, rows: slice | np.ndarray, column: int) -> list[Any]:
        if self.raw_values is None:
            return super().read_raw(rows, column)
        return select_items(self.raw_values[column], rows)

    def get_block_size(self) -> int:
        if self.is_sparse:
            return get_rows_per_block(MAX_COPIED_ELEMENTS, self.block.nnz // max(self.n_rows, 1))
        max_elements = MAX_COPIED_ELEMENTS if self.needs_conversion else MAX_VIEWED_ELEMENTS
        return get_rows_per_block(max_elements, self.n_columns)

    def _read_sparse(self, rows: slice | np.ndarray, columns: slice) -> Block:
        """Slice only the axes that are not selected in full, because SciPy copies on every slice."""
        has_all_rows = isinstance(rows, slice) and rows.indices(self.n_rows) == (0, self.n_rows, 1)
        has_all_columns = columns.indices(self.n_columns) == (0, self.n_columns, 1)
        block = self.block if has_all_rows else self.block[rows]
        return block if has_all_columns else block[:, columns]


class RowConcatTable(Table):
    """The lazy vertical concatenation of dense arrays with the same dtype and number of columns."""

    def __init__(self, arrays: Sequence[np.ndarray]) -> None:
        self.tables = [ArrayTable(array) for array in arrays]
        self.row_offsets = np.cumsum([0, *map(len, arrays)])
        self.n_rows, self.n_columns = int(self.row_offsets[-1]), arrays[0].shape[1]
        self.dtype = self.tables[0].dtype

    def read(self, rows: slice | np.ndarray, columns: slice = ALL) -> Block:
        if isinstance(rows, slice):
            start, stop, step = rows.indices(self.n_rows)
            for table, offset in zip(self.tables, self.row_offsets, strict=False):
                if step == 1 and offset <= start <= stop <= offset + table.n_rows:
                    return table.read(slice(start - offset, stop - offset), columns)
            rows = np.arange(start, stop, step)
        block = np.empty((len(rows), len(range(self.n_columns)[columns])), self.dtype)
        table_indices = self.row_offsets.searchsorted(rows, "right") - 1
        for index in np.flatnonzero(np.bincount(table_indices)):
            row_mask = table_indices == index
            block[row_mask] = self.tables[index].read(rows[row_mask] - self.row_offsets[index], columns)
        return block

    def get_block_size(self) -> int:
        return get_rows_per_block(MAX_COPIED_ELEMENTS, self.n_columns)


class RowSubsetTable(Table):
    """A lazy selection of the rows of `table` by the index array `rows`."""

    def __init__(self, table: Table, rows: np.ndarray) -> None:
        self.table = table
        self.rows = rows
        self.n_rows, self.n_columns = len(rows), table.n_columns
        self.is_sparse = table.is_sparse
        self.is_streamed = table.is_streamed

    def read(self, rows: slice | np.ndarray, columns: slice = ALL) -> Block:
        return self.table.read(self.rows[rows], columns)

    def read_raw(self, rows: slice | np.ndarray, column: int) -> list[Any]:
        return self.table.read_raw(self.rows[rows], column)

    def get_block_size(self) -> int:
        block_size = self.table.get_block_size()
        if self.is_sparse:
            return block_size
        return min(block_size, get_rows_per_block(MAX_COPIED_ELEMENTS, self.n_columns))


class ColumnConcatTable(Table):
    """The lazy horizontal concatenation of two tables."""

    def __init__(self, left: Table, right: Table) -> None:
        if left.n_rows != right.n_rows:
            raise ValueError(
                f"left and right must have the same number of rows; got {left.n_rows} and {right.n_rows}."
            )
        self.left, self.right = left, right
        self.n_rows, self.n_columns = left.n_rows, left.n_columns + right.n_columns
        self.is_sparse = left.is_sparse or right.is_sparse
        self.is_streamed = left.is_streamed or right.is_streamed

    def read(self, rows: slice | np.ndarray, columns: slice = ALL) -> Block:
        start, stop, _ = columns.indices(self.n_columns)
        boundary = self.left.n_columns
        if not self.is_sparse and stop <= boundary:
            return self.left.read(rows, slice(start, stop))
        if not self.is_sparse and start >= boundary:
            return self.right.read(rows, slice(start - boundary, stop - boundary))
        left = self.left.read(rows, slice(min(start, boundary), min(stop, boundary)))
        right = self.right.read(rows, slice(max(start - boundary, 0), max(stop - boundary, 0)))
        return stack_columns([left, right])

    def get_block_size(self) -> int:
        n_dense_columns = sum(table.n_columns for table in (self.left, self.right) if not table.is_sparse)
        return min(
            get_rows_per_block(MAX_COPIED_ELEMENTS, n_dense_columns),
            self.left.get_block_size(),
            self.right.get_block_size(),
        )


def take_rows(table: Table, rows: np.ndarray | None) -> Table:
    """Select rows without reading them.

    Parameters
    ----------
    table : Table
    rows : ndarray of int, shape (n_selected,); ndarray of bool, shape (n_rows,); or None
        Row indices or a row mask. None selects all rows.

    Returns
    -------
    Table
    """
    if rows is None:
        return table
    rows = np.flatnonzero(rows) if rows.dtype == bool else rows
    if isinstance(table, RowSubsetTable):
        return RowSubsetTable(table.table, table.rows[rows])
    return RowSubsetTable(table, rows)


def concatenate_columns(left: Table, right: Table) -> Table:
    """Append the columns of `right` to those of `left`, without reading either."""
    return ColumnConcatTable(left, right) if right.n_columns else left


def read_column(table: Table, column: int) -> np.ndarray:
    """Return all rows of one column as a dense float array of shape (n_rows,)."""
    block = table.read(ALL, slice(column, column + 1))
    return (block.toarray() if table.is_sparse else block)[:, 0]
