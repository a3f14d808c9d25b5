"""A table in device memory."""

import sys
from typing import Any

import numpy as np

from boostcore.data.table import Block, Table
from boostcore.data.table_views import ALL, MAX_COPIED_ELEMENTS, ArrayTable, get_rows_per_block


def is_on_gpu(data: Any) -> bool:
    """Return whether `data` is a CuPy array, without importing CuPy."""
    return isinstance(data, getattr(sys.modules.get("cupy"), "ndarray", ()))


class GpuTable(Table):
    """A 2-D CuPy array. GPU kernels read `block` in place, and `read` copies rows to the host."""

    def __init__(self, block: Any) -> None:
        self.block = block
        self.n_rows, self.n_columns = block.shape
        self.dtype = np.dtype(np.float32 if np.can_cast(block.dtype, np.float32) else np.float64)

    def read(self, rows: slice | np.ndarray, columns: slice = ALL) -> Block:
        with self.block.device:
            return self.block[rows, columns].get().astype(self.dtype, copy=False)

    def get_block_size(self) -> int:
        return get_rows_per_block(MAX_COPIED_ELEMENTS, self.n_columns)

    def deduplicate_columns(self, column_mask: np.ndarray) -> Table:
        with self.block.device:
            unique: Any = np.unique  # dispatches to CuPy through __array_function__
            distinct_values = {
                column: unique(self.block[:, column]).get() for column in np.flatnonzero(column_mask).tolist()
            }
        block = np.zeros((max(map(len, distinct_values.values())), self.n_columns), self.dtype)
        for column, values in distinct_values.items():
            block[:, column] = np.resize(values, len(block))
        return ArrayTable(block)
