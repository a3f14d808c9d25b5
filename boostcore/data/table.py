"""The Table interface: input data that is converted to numbers one block of rows at a time."""

from abc import ABC, abstractmethod
from collections.abc import Iterator
from typing import Any

import numpy as np

# Either an aligned 2-D float32 or float64 array in native byte order, with any strides and possibly
# read-only, or a SciPy CSR array of those dtypes with sorted, unique indices. NaN is a missing value, and a
# category is represented by its code.
Block = Any


def to_dense(block: Block) -> np.ndarray:
    """Return a dense block as it is, and a sparse one as a new array."""
    return block if isinstance(block, np.ndarray) else block.toarray()


class Table(ABC):
    """A read-only numeric matrix, backed by the user's data without a copy."""

    n_rows: int
    n_columns: int
    is_sparse: bool = False
    is_streamed: bool = False  # seeking backward costs a full pass, so one thread should read it, in order

    @abstractmethod
    def read(self, rows: slice | np.ndarray, columns: slice = slice(None)) -> Block:
        """Read a subset of the rows and a range of columns.

        Parameters
        ----------
        rows : slice or ndarray of int, shape (n_selected_rows,)
        columns : slice
            A contiguous range of columns.

        Returns
        -------
        Block of shape (n_selected_rows, n_selected_columns)
            CSR if `is_sparse`. It may be a view of the user's data, so it must not be modified.
        """

    def read_raw(self, rows: slice | np.ndarray, column: int) -> list[Any]:
        """Return a str, a float32 vector or None for each of the `rows` of a column with `has_raw_values`."""
        raise TypeError(f"Column {column} needs text or vectors, but X is a matrix of numbers.")

    @abstractmethod
    def get_block_size(self) -> int:
        """Return the number of rows to read at a time: a few megabytes if `read` copies, more otherwise."""

    def deduplicate_columns(self, column_mask: np.ndarray) -> "Table":
        """Return a table that may be faster to scan, with the same distinct values in the masked columns."""
        return self

    def iter_blocks(self) -> Iterator[tuple[slice, Block]]:
        """Yield `(rows, self.read(rows))` for consecutive row ranges that cover the table."""
        block_size = self.get_block_size()
        for start in range(0, self.n_rows, block_size):
            rows = slice(start, min(start + block_size, self.n_rows))
            yield rows, self.read(rows)
