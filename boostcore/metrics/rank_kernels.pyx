"""Kernels of the metrics that depend on the order of the scores. Ties are averaged over all their orders."""

import numpy as np

from libc.stdint cimport int64_t

from boostcore.objectives.query_sort cimport ScoredRow, sort_query
from boostcore.runtime.simd cimport get_simd_level, inline_void, void_avx2, void_avx512
from boostcore.runtime.thread_pool cimport TaskFunction, ThreadPool

cdef struct RankingMetricContext:
    # See QueryGroups for the arrays that it provides.
    bint use_precision
    Py_ssize_t depth, max_query_size
    const int64_t* row_indices
    const int64_t* query_offsets
    const int64_t* task_offsets
    const double* gain
    const double* discount
    const double* scores
    ScoredRow* sort_buffer  # shape (n_threads, 2, max_query_size)
    double* out


cdef inline inline_void score_query(
    RankingMetricContext context, Py_ssize_t query_index, int thread
) noexcept nogil:
    cdef Py_ssize_t start = context.query_offsets[query_index]
    cdef Py_ssize_t size = context.query_offsets[query_index + 1] - start
    cdef Py_ssize_t rank, tie_start = 0, tie_stop = 0
    cdef double total = 0, gain_above = 0, tied_gain, mean_gain, p_relevant
    cdef ScoredRow* sort_buffer = context.sort_buffer + thread * 2 * context.max_query_size
    cdef ScoredRow* sorted_rows
    sort_query(context.scores, context.row_indices + start, size, sort_buffer, &sorted_rows)
    while tie_start < min(size, context.depth):
        tied_gain = 0
        while tie_stop < size and sorted_rows[tie_stop].score == sorted_rows[tie_start].score:
            tied_gain += context.gain[start + sorted_rows[tie_stop].index_in_query]
            tie_stop += 1
        mean_gain = tied_gain / (tie_stop - tie_start)
        # The probability that a tied row is relevant, conditional on another tied row being relevant.
        p_relevant = (tied_gain - 1) / max(tie_stop - tie_start - 1, 1)
        for rank in range(tie_start, min(tie_stop, context.depth)):
            if context.use_precision:
                total += mean_gain * (gain_above + 1 + (rank - tie_start) * p_relevant) / (rank + 1)
            else:
                total += mean_gain * context.discount[rank]
        gain_above += tied_gain
        tie_start = tie_stop
    context.out[query_index] = total


cdef inline inline_void run_task(RankingMetricContext context, Py_ssize_t task, int thread) noexcept nogil:
    cdef Py_ssize_t query_index
    for query_index in range(context.task_offsets[task], context.task_offsets[task + 1]):
        score_query(context, query_index, thread)


cdef void run_task_baseline(void* context, Py_ssize_t task, int thread) noexcept nogil:
    run_task((<RankingMetricContext*>context)[0], task, thread)


cdef void_avx2 run_task_avx2(void* context, Py_ssize_t task, int thread) noexcept nogil:
    run_task((<RankingMetricContext*>context)[0], task, thread)


cdef void_avx512 run_task_avx512(void* context, Py_ssize_t task, int thread) noexcept nogil:
    run_task((<RankingMetricContext*>context)[0], task, thread)


cdef TaskFunction[3] RUN_TASK_BY_SIMD_LEVEL = [
    run_task_baseline, <TaskFunction>run_task_avx2, <TaskFunction>run_task_avx512
]


def score_queries(
    queries, const double[::1] gain, const double[::1] scores, Py_ssize_t depth, bint use_precision,
    ThreadPool thread_pool not None,
):
    """Return the discounted cumulative gain of each query, or its sum of precisions at the relevant rows.

    Parameters
    ----------
    queries : QueryGroups
        The rows of each query.
    gain : ndarray of float64, shape (n_rows,)
        In the order of `queries.row_indices`. With `use_precision`, 1 for a relevant row and otherwise 0.
    scores : ndarray of float64, shape (n_rows,)
        The raw scores, in the original row order.
    depth : int
        The number of top ranks to include.
    use_precision : bool
        Whether to sum precisions instead of discounted gains.
    thread_pool : ThreadPool
        The threads to use.

    Returns
    -------
    ndarray of float64, shape (n_queries,)
    """
    cdef const int64_t[::1] row_indices = queries.row_indices
    cdef const int64_t[::1] query_offsets = queries.offsets
    cdef const int64_t[::1] task_offsets = queries.task_offsets
    cdef const double[::1] discount = queries.discount
    cdef Py_ssize_t n_rows = row_indices.shape[0]
    if not scores.shape[0] == gain.shape[0] == n_rows:
        raise ValueError(
            f"Expected scores and gain for {n_rows} rows; got {scores.shape[0]} and {gain.shape[0]}."
        )
    totals = np.empty(query_offsets.shape[0] - 1)
    if not n_rows:
        return totals
    cdef double[::1] out = totals
    # A ScoredRow has two 8-byte fields.
    cdef double[::1] sort_buffer = np.empty(thread_pool.n_threads * 4 * discount.shape[0])
    cdef RankingMetricContext context = RankingMetricContext(
        use_precision=use_precision,
        depth=depth,
        max_query_size=discount.shape[0],
        row_indices=&row_indices[0],
        query_offsets=&query_offsets[0],
        task_offsets=&task_offsets[0],
        gain=&gain[0],
        discount=&discount[0],
        scores=&scores[0],
        sort_buffer=<ScoredRow*>&sort_buffer[0],
        out=&out[0],
    )
    cdef Py_ssize_t n_tasks = task_offsets.shape[0] - 1
    with nogil:
        thread_pool.parallel_for(n_tasks, RUN_TASK_BY_SIMD_LEVEL[<int>get_simd_level()], &context)
    return totals


cdef inline double sum_weights_below(const double* fenwick_tree, Py_ssize_t rank) noexcept nogil:
    cdef double total = 0
    while rank:
        total += fenwick_tree[rank]
        rank &= rank - 1
    return total


def compute_concordant_weight(
    const int64_t[::1] risk_ranks, const int64_t[::1] n_comparable_rows, const double[::1] weight
):
    """Return the total weight of the pairs in which the earlier event has the higher risk.

    A pair with tied risks counts half. All arrays have shape (n_rows,), in descending order of time.

    Parameters
    ----------
    risk_ranks : ndarray of int64
        The rank of each row's risk, from 0 to n_rows - 1.
    n_comparable_rows : ndarray of int64
        The event of row i precedes the first `n_comparable_rows[i]` rows. 0 for a censored row.
    weight : ndarray of float64
        The sample weights.

    Returns
    -------
    float
    """
    cdef Py_ssize_t row, node, n_inserted = 0
    cdef Py_ssize_t n_rows = risk_ranks.shape[0]
    cdef double[::1] fenwick_tree = np.zeros(n_rows + 1)  # the weights of the inserted rows, by risk rank
    cdef double total = 0
    with nogil:
        for row in range(n_rows):
            while n_inserted < n_comparable_rows[row]:
                node = risk_ranks[n_inserted] + 1
                while node <= n_rows:
                    fenwick_tree[node] += weight[n_inserted]
                    node += node & -node
                n_inserted += 1
            if n_comparable_rows[row]:
                total += weight[row] * (
                    sum_weights_below(&fenwick_tree[0], risk_ranks[row])
                    + sum_weights_below(&fenwick_tree[0], risk_ranks[row] + 1)
                )
    return total / 2
