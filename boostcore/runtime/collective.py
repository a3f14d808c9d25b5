"""Collective communication between workers that each hold a shard of the rows."""

from typing import TypeVar

import numpy as np

Item = TypeVar("Item")


class Collective:
    """The interface for collective communication, and its trivial implementation for a single process.

    Workers hold contiguous row ranges in rank order, and must all make the same calls in the same order.
    Only integer sums, minima and maxima give results that are independent of the sharding.

    Attributes
    ----------
    rank : int
        The index of this worker, in [0, world_size).
    world_size : int
        The number of workers.
    """

    rank = 0
    world_size = 1

    def allreduce(self, values: np.ndarray, operation: np.ufunc = np.add) -> np.ndarray:
        """Reduce the workers' arrays elementwise.

        Parameters
        ----------
        values : ndarray
            The local array. It has the same shape and dtype on all workers, and is not modified.
        operation : ufunc, default=np.add
            An associative binary operation.

        Returns
        -------
        ndarray of the same shape and dtype
            Identical on all workers. It may be `values` itself.
        """
        return values

    def allreduce_in_place(self, values: np.ndarray) -> None:
        """Overwrite the contiguous array `values` with its elementwise sum over all workers."""
        values[:] = self.allreduce(values)

    def allgather(self, item: Item) -> list[Item]:
        """Return the `item` of every worker, in rank order. `encode_message` lists the supported types."""
        return [item]

    def concatenate(self, values: np.ndarray) -> np.ndarray:
        """Concatenate the workers' arrays along the first axis, in rank order.

        Parameters
        ----------
        values : ndarray of shape (n_local_rows, ...)

        Returns
        -------
        ndarray of shape (n_total_rows, ...)
            `values` itself if there is one worker.
        """
        return values if self.world_size == 1 else np.concatenate(self.allgather(values))

    def get_row_offset_and_total(self, n_rows: int) -> tuple[int, int]:
        """Return the global index of the first of this worker's `n_rows` rows, and the global row count."""
        row_counts = self.allgather(n_rows)
        return sum(row_counts[: self.rank]), sum(row_counts)


SINGLE_PROCESS = Collective()
