"""The rows of a ranking problem, grouped by query."""

import numpy as np

from boostcore.data.target import Target

ROWS_PER_TASK = 512


class QueryGroups:
    """An index of the local rows by query. All per-row arrays are in the order of `row_indices`.

    Attributes
    ----------
    row_indices : ndarray of int64, shape (n_rows,)
        The rows, stably sorted by query.
    sizes : ndarray of shape (n_queries,)
        The number of rows in each query.
    offsets : ndarray of int64, shape (n_queries + 1,)
        Query q has the rows `row_indices[offsets[q]:offsets[q + 1]]`.
    relevance : ndarray of float64, shape (n_rows,)
        The target of each row.
    index_in_query : ndarray of shape (n_rows,)
        The zero-based index of each row within its query.
    discount : ndarray of float64, shape (max_query_size,)
        The DCG discount of each rank.
    query_weight : ndarray of float64, shape (n_queries,)
        The mean sample weight of each query.
    relative_weight : ndarray of float64, shape (n_rows,)
        The sample weight divided by the weight of the query.
    task_offsets : ndarray of int64, shape (n_tasks + 1,)
        The ranges of queries that form parallel tasks of about ROWS_PER_TASK rows.
    """

    def __init__(self, target: Target) -> None:
        if target.query is None:
            raise ValueError("Ranking requires qid, the query ID of each row; got None.")
        self.row_indices = np.argsort(target.query, kind="stable").astype(np.int64)
        self.sizes = np.unique(target.query, return_counts=True)[1]
        self.offsets = np.concatenate([[0], np.cumsum(self.sizes)]).astype(np.int64)
        self.relevance = target.y[self.row_indices].astype(np.float64)
        self.index_in_query = np.arange(len(target)) - self.broadcast_to_rows(self.offsets[:-1])
        self.discount = 1 / np.log2(np.arange(self.sizes.max(initial=0)) + 2.0)
        weight = np.ones(len(target)) if target.weight is None else target.weight[self.row_indices]
        self.query_weight = self.sum_per_query(weight) / self.sizes
        self.relative_weight = weight / self.broadcast_to_rows(self.query_weight)
        task_starts = np.unique(self.offsets[:-1] // ROWS_PER_TASK, return_index=True)[1]
        self.task_offsets = np.append(task_starts, len(self.sizes)).astype(np.int64)

    def broadcast_to_rows(self, query_values: np.ndarray) -> np.ndarray:
        """Repeat values of shape (n_queries,) to shape (n_rows,)."""
        return np.repeat(query_values, self.sizes)

    def sum_per_query(self, row_values: np.ndarray) -> np.ndarray:
        """Sum values of shape (n_rows,) to shape (n_queries,)."""
        return np.bincount(self.broadcast_to_rows(np.arange(len(self.sizes))), row_values, len(self.sizes))

    def compute_normalized_gain(self, depth: int) -> np.ndarray:
        """Return the gain `2**relevance - 1` of each row, divided by the ideal DCG of its query.

        Parameters
        ----------
        depth : int
            The number of top ranks that the ideal DCG includes.

        Returns
        -------
        ndarray of float64, shape (n_rows,)
        """
        ideal_order = np.lexsort((-self.relevance, self.broadcast_to_rows(self.offsets[:-1])))
        max_relevance = self.broadcast_to_rows(self.relevance[ideal_order[self.offsets[:-1]]])
        gain = np.exp2(self.relevance - max_relevance) - np.exp2(-max_relevance)  # scaled to avoid overflow
        rank = self.index_in_query
        ideal_dcg = self.sum_per_query(gain[ideal_order] * self.discount[rank] * (rank < depth))
        return gain / self.broadcast_to_rows(np.where(ideal_dcg > 0, ideal_dcg, 1.0))
