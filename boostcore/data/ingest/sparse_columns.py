"""The sparse columns of a pandas dataframe, read without densifying them."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from boostcore.data.table import Block, Table
from boostcore.data.table_views import ALL, ArrayTable, concatenate_columns


def is_sparse_column(column: Any) -> bool:
    """Return whether `column` is a pandas SparseArray of numbers whose absent entries are 0."""
    if not hasattr(column, "sp_index") or column.dtype.subtype.kind not in "biuf":
        return False
    return isinstance(column.fill_value, int | float | np.generic) and column.fill_value == 0


class SparseFrameTable(Table):
    """Sparse columns as one CSR array, interleaved with the other columns of the same dataframe.

    Parameters
    ----------
    sparse_columns : sequence of pandas SparseArray
    dense_table : Table
        The other columns.
    is_sparse_mask : ndarray of bool, shape (n_columns,)
        Which columns of this table are those of `sparse_columns`.
    """

    is_sparse = True

    def __init__(self, sparse_columns: Sequence[Any], dense_table: Table, is_sparse_mask: np.ndarray) -> None:
        from scipy import sparse

        self.n_rows, self.n_columns = dense_table.n_rows, len(is_sparse_mask)
        values = np.concatenate([column.sp_values for column in sparse_columns], dtype=np.float64)
        rows = [column.sp_index.to_int_index().indices for column in sparse_columns]
        offsets = np.cumsum([0, *map(len, rows)])
        matrix = sparse.csc_array((values, np.concatenate(rows), offsets), (self.n_rows, len(rows)))
        self.dense_table = dense_table
        self.table = concatenate_columns(ArrayTable(matrix.tocsr()), dense_table)
        self.column_order = np.argsort(np.argsort(~is_sparse_mask, kind="stable"))  # indices into `table`

    def read(self, rows: slice | np.ndarray, columns: slice = ALL) -> Block:
        indices = self.column_order[columns]
        if len(indices) and (np.diff(indices) == 1).all():
            return self.table.read(rows, slice(indices[0], indices[-1] + 1))
        block = self.table.read(rows)[:, indices]
        block.sort_indices()
        return block

    def read_raw(self, rows: slice | np.ndarray, column: int) -> list[Any]:
        n_sparse_columns = self.n_columns - self.dense_table.n_columns
        return self.dense_table.read_raw(rows, self.column_order[column] - n_sparse_columns)

    def get_block_size(self) -> int:
        return self.table.get_block_size()
