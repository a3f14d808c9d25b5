"""A random row sample that does not depend on how the rows are sharded across workers."""

from typing import Any

import numpy as np

from boostcore.data.table import Block, Table
from boostcore.runtime.collective import SINGLE_PROCESS, Collective

MIN_PROFILE_ROWS = 256
MAX_PROFILE_ROWS = 2048
TARGET_PROFILE_ELEMENTS = 1 << 18
MIN_RUN_SAMPLE_ROWS = 512
MAX_RUN_SAMPLE_ROWS = 16_384
TARGET_RUN_SAMPLE_ELEMENTS = 1 << 22
RUN_LENGTH = 16


class RowSample:
    """A sample of the rows of all workers, in row order. Its seed is fixed, so bins need no `random_state`.

    Parameters
    ----------
    table : Table
        The local rows.
    size : int
        The maximum number of sampled rows, over all workers.
    collective : Collective
        The workers that hold the rows.

    Attributes
    ----------
    size : int
        The number of sampled rows, over all workers.
    has_all_rows : bool
        Whether the sample is the complete table.
    rows : slice or ndarray of int64
        The sampled rows of `table`.
    """

    def __init__(self, table: Table, size: int, collective: Collective = SINGLE_PROCESS) -> None:
        self.table = table
        self.collective = collective
        row_offset, n_total_rows = collective.get_row_offset_and_total(table.n_rows)
        self.size = min(size, n_total_rows)
        self.has_all_rows = n_total_rows <= size
        self.rows: slice | np.ndarray = slice(0, table.n_rows)
        if not self.has_all_rows:
            self.rows = to_local_rows(sample_rows_stratified(n_total_rows, size), row_offset, table.n_rows)

    def read(self, columns: slice = slice(None)) -> Block:
        """Allgather the sampled rows into a block of shape (size, n_selected_columns)."""
        return stack_rows(self.collective.allgather(self.table.read(self.rows, columns)))

    def read_raw(self, column: int) -> list[Any]:
        """Allgather the result of `Table.read_raw` for the sampled rows."""
        local_values = self.table.read_raw(self.rows, column) if self.table.n_rows else []
        return [value for values in self.collective.allgather(local_values) for value in values]


def get_profile_sample_size(n_columns: int, is_sparse: bool) -> int:
    """Return the number of training rows from which a model's `Profile` is computed."""
    if is_sparse:
        return MAX_PROFILE_ROWS
    return int(np.clip(TARGET_PROFILE_ELEMENTS // n_columns, MIN_PROFILE_ROWS, MAX_PROFILE_ROWS))


def sample_rows_stratified(n_rows: int, size: int) -> np.ndarray:
    """Sample one row from each of `size` equal ranges of rows, with a fixed seed.

    Parameters
    ----------
    n_rows : int
        The number of rows to sample from.
    size : int
        The sample size, at most `n_rows`.

    Returns
    -------
    ndarray of int64, shape (size,)
        Increasing row indices.
    """
    bounds = np.arange(size + 1) * n_rows // size
    return bounds[:-1] + (np.random.default_rng(0).random(size) * np.diff(bounds)).astype(np.int64)


def sample_row_runs(n_rows: int, n_columns: int) -> np.ndarray:
    """Return the increasing indices of all rows of a small table, or of evenly distributed runs of rows.

    Dependence between rows is tested on them. The runs make dependence between adjacent rows visible.
    """
    size = int(np.clip(TARGET_RUN_SAMPLE_ELEMENTS // n_columns, MIN_RUN_SAMPLE_ROWS, MAX_RUN_SAMPLE_ROWS))
    if n_rows <= size:
        return np.arange(n_rows)
    runs = sample_rows_stratified(n_rows // RUN_LENGTH, size // RUN_LENGTH)
    return (runs[:, None] * RUN_LENGTH + np.arange(RUN_LENGTH)).ravel()


def to_local_rows(rows: np.ndarray, row_offset: int, n_rows: int) -> np.ndarray:
    """Select the global row indices that belong to one worker, and convert them to local indices.

    Parameters
    ----------
    rows : ndarray of int, shape (n_selected,)
        Indices into the rows of all workers.
    row_offset : int
        The global index of the worker's first row.
    n_rows : int
        The number of rows of the worker.

    Returns
    -------
    ndarray of int, shape (n_local_selected,)
    """
    return rows[(rows >= row_offset) & (rows < row_offset + n_rows)] - row_offset


def stack_rows(blocks: list[Block]) -> Block:
    """Concatenate blocks vertically. They must be all dense or all sparse."""
    if len(blocks) == 1:
        return blocks[0]
    if isinstance(blocks[0], np.ndarray):
        return np.concatenate(blocks)
    import scipy.sparse

    return scipy.sparse.vstack(blocks, format="csr")
