"""Gradients of the ranking objectives: a logistic loss on the pairs of rows within each query."""

import numpy as np

cimport cython
from libc.math cimport fabsf
from libc.stdint cimport int64_t

from boostcore.objectives.query_sort cimport ScoredRow, sort_query
from boostcore.runtime.exp_log cimport clip, exp_float, log_double
from boostcore.runtime.simd cimport get_simd_level, inline_void, void_avx2, void_avx512
from boostcore.runtime.thread_pool cimport TaskFunction, ThreadPool

cdef enum:
    BLOCK_RANKS = 32  # the ranks of one vectorized block; LambdaMART uses only the first block
    MAX_PAIRS_PER_ROW = 256  # approximate; in a longer query the pairwise loss takes evenly spaced pairs
    N_QUERY_ARRAYS = 6  # the writable arrays of a SortedQuery

# Every pair of LambdaMART has a row among this many top ranks.
TRUNCATION_DEPTH = BLOCK_RANKS

cdef struct SortedQuery:
    # One query in descending order of score. Each array is padded with BLOCK_RANKS rows of weight 0, so that
    # no loop needs a scalar remainder.
    Py_ssize_t size
    float* score
    float* gain
    float* weight
    float* gradient
    float* hessian
    float* lambda_sum  # the sum of |gradient| over the pairs in which this row is ranked higher
    const float* discount

cdef struct PairwiseContext:
    # See QueryGroups for the arrays that it provides.
    bint use_ndcg_weights
    const int64_t* row_indices
    const int64_t* query_offsets
    const int64_t* task_offsets
    const float* gain
    const float* relative_weight
    const double* query_weight
    const float* discount
    const double* scores
    float* out
    Py_ssize_t capacity  # the size of the largest query, with padding
    ScoredRow* sort_buffer  # shape (n_threads, 2, capacity)
    float* query_buffer  # shape (n_threads, N_QUERY_ARRAYS, capacity)


cdef inline inline_void accumulate_diagonal(
    SortedQuery query, Py_ssize_t start, Py_ssize_t distance, bint use_ndcg_weights, float score_epsilon
) noexcept nogil:
    """Accumulate the pairs of ranks (i, i + distance) for BLOCK_RANKS values of i from `start`.

    Within each loop, the pairs of a diagonal write to distinct indices, so the loops vectorize without
    changing the order of any sum.
    """
    cdef float gradient[BLOCK_RANKS]
    cdef float hessian[BLOCK_RANKS]
    cdef float score_difference, gain_difference, pair_weight, sign, odds, p_true, p_false
    cdef Py_ssize_t lane, higher, lower
    cdef Py_ssize_t n_lanes = min(<Py_ssize_t>BLOCK_RANKS, (query.size - start - distance + 7) & ~7)
    for lane in range(n_lanes):
        higher = start + lane
        lower = higher + distance
        score_difference = query.score[higher] - query.score[lower]
        gain_difference = query.gain[higher] - query.gain[lower]
        sign = <float>1 if gain_difference > <float>0 else <float>-1
        if use_ndcg_weights:
            pair_weight = fabsf(gain_difference) * (query.discount[higher] - query.discount[lower])
            pair_weight /= score_epsilon + fabsf(score_difference)
        else:
            pair_weight = <float>1 if gain_difference != <float>0 else <float>0
        odds = exp_float(sign * score_difference)
        p_false = <float>1 / (<float>1 + odds)
        p_true = odds * p_false
        pair_weight *= query.weight[higher] * query.weight[lower] * p_false
        gradient[lane] = sign * pair_weight
        hessian[lane] = pair_weight * p_true
    for lane in range(n_lanes):
        query.gradient[start + lane] -= gradient[lane]
        query.hessian[start + lane] += hessian[lane]
        query.lambda_sum[start + lane] += fabsf(gradient[lane])
    for lane in range(n_lanes):
        query.gradient[start + distance + lane] += gradient[lane]
        query.hessian[start + distance + lane] += hessian[lane]


cdef inline inline_void accumulate_pairs(
    SortedQuery query, bint use_ndcg_weights, double* normalization
) noexcept nogil:
    """Accumulate the pairs of a query. `normalization` scales their total |gradient| s to log2(1 + s)."""
    cdef Py_ssize_t distance, rank, start = 0
    cdef Py_ssize_t stride = 1 if use_ndcg_weights else (query.size - 1) // MAX_PAIRS_PER_ROW + 1
    cdef double lambda_sum = 0
    cdef float score_epsilon
    if use_ndcg_weights:
        # Pairs with close scores get a higher weight, unless all scores are equal. The top score is 0.
        score_epsilon = 1.0 if query.score[query.size - 1] == 0 else 0.01
        for distance in range(1, query.size):
            accumulate_diagonal(query, 0, distance, True, score_epsilon)
    else:
        while start < query.size:
            distance = (stride + 1) // 2
            while start + distance < query.size:
                accumulate_diagonal(query, start, distance, False, 0)
                distance += stride
            start += BLOCK_RANKS
    for rank in range(query.size):
        lambda_sum += query.lambda_sum[rank]
    lambda_sum *= 2 * stride
    normalization[0] = (
        stride * 1.4426950408889634 * (log_double(1 + lambda_sum) / lambda_sum if lambda_sum > 1e-9 else 1.0)
    )


cdef inline inline_void write_query_gradients(
    PairwiseContext context, Py_ssize_t query_index, int thread
) noexcept nogil:
    cdef Py_ssize_t start = context.query_offsets[query_index]
    cdef Py_ssize_t size = context.query_offsets[query_index + 1] - start
    cdef Py_ssize_t padded_size = size + BLOCK_RANKS
    cdef float* buffer = context.query_buffer + thread * N_QUERY_ARRAYS * context.capacity
    cdef SortedQuery query = SortedQuery(
        size=size,
        score=buffer,
        gain=buffer + padded_size,
        weight=buffer + 2 * padded_size,
        gradient=buffer + 3 * padded_size,
        hessian=buffer + 4 * padded_size,
        lambda_sum=buffer + 5 * padded_size,
        discount=context.discount,
    )
    cdef ScoredRow* sort_buffer = context.sort_buffer + thread * 2 * context.capacity
    cdef ScoredRow* sorted_rows
    cdef Py_ssize_t index, rank, row
    cdef double scale
    sort_query(context.scores, context.row_indices + start, size, sort_buffer, &sorted_rows)
    for index in range(N_QUERY_ARRAYS * padded_size):
        buffer[index] = 0
    for rank in range(size):
        query.score[rank] = <float>clip(sorted_rows[rank].score - sorted_rows[0].score, -1e30, 0)
        query.gain[rank] = context.gain[start + sorted_rows[rank].index_in_query]
        query.weight[rank] = context.relative_weight[start + sorted_rows[rank].index_in_query]
    accumulate_pairs(query, context.use_ndcg_weights, &scale)
    scale *= context.query_weight[query_index]
    for rank in range(size):
        row = context.row_indices[start + sorted_rows[rank].index_in_query]
        context.out[2 * row] = <float>(query.gradient[rank] * scale)
        context.out[2 * row + 1] = <float>(query.hessian[rank] * scale)


cdef inline inline_void run_task(PairwiseContext context, Py_ssize_t task, int thread) noexcept nogil:
    cdef Py_ssize_t query_index
    for query_index in range(context.task_offsets[task], context.task_offsets[task + 1]):
        write_query_gradients(context, query_index, thread)


cdef void run_task_baseline(void* context, Py_ssize_t task, int thread) noexcept nogil:
    run_task((<PairwiseContext*>context)[0], task, thread)


cdef void_avx2 run_task_avx2(void* context, Py_ssize_t task, int thread) noexcept nogil:
    run_task((<PairwiseContext*>context)[0], task, thread)


cdef void_avx512 run_task_avx512(void* context, Py_ssize_t task, int thread) noexcept nogil:
    run_task((<PairwiseContext*>context)[0], task, thread)


cdef TaskFunction[3] RUN_TASK_BY_SIMD_LEVEL = [
    run_task_baseline, <TaskFunction>run_task_avx2, <TaskFunction>run_task_avx512
]


@cython.final
cdef class PairwiseKernel:
    """A pairwise logistic loss bound to a set of queries.

    Parameters
    ----------
    queries : QueryGroups
        The rows of each query.
    gain : ndarray of shape (n_rows,)
        The gain of each row, in the order of `queries.row_indices`.
    use_ndcg_weights : bool
        If True, a pair is weighted by the change in discounted gain from swapping its rows. If False, all
        pairs with unequal gains have the same weight.
    """

    cdef const int64_t[::1] row_indices, query_offsets, task_offsets
    cdef const float[::1] gain, relative_weight, discount
    cdef const double[::1] query_weight
    cdef bint use_ndcg_weights

    def __init__(self, queries, gain, bint use_ndcg_weights):
        self.row_indices = queries.row_indices
        self.query_offsets = queries.offsets
        self.task_offsets = queries.task_offsets
        self.query_weight = queries.query_weight
        self.gain = gain.astype(np.float32).reshape(len(queries.row_indices))
        self.relative_weight = queries.relative_weight.astype(np.float32)
        self.discount = np.pad(queries.discount, (0, BLOCK_RANKS)).astype(np.float32)
        self.use_ndcg_weights = use_ndcg_weights

    def compute_gradients(
        self, const double[:, ::1] scores, float[:, :, ::1] out, ThreadPool thread_pool not None
    ):
        """Write the gradient pairs at `scores`, of shape (1, n_rows), to `out`, of shape (1, n_rows, 2)."""
        cdef Py_ssize_t n_rows = self.row_indices.shape[0]
        cdef Py_ssize_t capacity = self.discount.shape[0]
        if scores.size != n_rows or out.size != 2 * n_rows:
            raise ValueError(
                f"Expected scores of size {n_rows} and out of size {2 * n_rows}; "
                f"got {scores.size} and {out.size}."
            )
        if not n_rows:
            return
        cdef Py_ssize_t n_threads = thread_pool.n_threads
        cdef double[::1] sort_buffer = np.empty(n_threads * 4 * capacity)  # a ScoredRow has two 8-byte fields
        cdef float[::1] query_buffer = np.empty(n_threads * N_QUERY_ARRAYS * capacity, np.float32)
        cdef PairwiseContext context = PairwiseContext(
            use_ndcg_weights=self.use_ndcg_weights,
            row_indices=&self.row_indices[0],
            query_offsets=&self.query_offsets[0],
            task_offsets=&self.task_offsets[0],
            gain=&self.gain[0],
            relative_weight=&self.relative_weight[0],
            query_weight=&self.query_weight[0],
            discount=&self.discount[0],
            scores=&scores[0, 0],
            out=&out[0, 0, 0],
            capacity=capacity,
            sort_buffer=<ScoredRow*>&sort_buffer[0],
            query_buffer=&query_buffer[0],
        )
        cdef Py_ssize_t n_tasks = self.task_offsets.shape[0] - 1
        with nogil:
            thread_pool.parallel_for(n_tasks, RUN_TASK_BY_SIMD_LEVEL[<int>get_simd_level()], &context)
