"""Map a function over the row blocks of a table on the thread pool."""

from collections.abc import Callable
from typing import TypeVar

from boostcore.data.table import Block, Table
from boostcore.runtime.thread_pool import ThreadPool

Result = TypeVar("Result")

MIN_ROWS_PER_TASK = 2048  # unless the table's block size is smaller
MAX_ROWS_PER_TASK = 1 << 15


def map_blocks(
    function: Callable[[slice, Block, int], Result], table: Table, thread_pool: ThreadPool
) -> list[Result]:
    """Call `function` in parallel on consecutive row blocks that cover `table`.

    Parameters
    ----------
    function : callable
        Called as `function(rows, block, thread_index)`, where `block` is `table.read(rows)`.
    table : Table
        If it is streamed, the calling thread reads the blocks, in order.
    thread_pool : ThreadPool

    Returns
    -------
    list
        The result for each block, in row order.
    """
    n_threads = thread_pool.n_threads
    rows_per_thread = -(-table.n_rows // n_threads)
    step = min(table.get_block_size(), MAX_ROWS_PER_TASK, max(MIN_ROWS_PER_TASK, rows_per_thread))
    row_slices = [slice(start, min(start + step, table.n_rows)) for start in range(0, table.n_rows, step)]
    if not table.is_streamed:
        return thread_pool.map(
            lambda rows, thread_index: function(rows, table.read(rows), thread_index), row_slices
        )
    results = []
    for start in range(0, len(row_slices), n_threads):
        tasks = [(rows, table.read(rows)) for rows in row_slices[start : start + n_threads]]
        results += thread_pool.map(lambda task, thread_index: function(*task, thread_index), tasks)
    return results
