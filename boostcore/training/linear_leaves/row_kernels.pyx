"""The two passes over the rows of a tree with linear leaves: the normal equations, and the score update.

`leaf_indices`, of shape (n_rows,), has the node of each row of the block. `terms` has the dtype TERM_DTYPE
and the shape (n_nodes, MAX_TERMS). The kernels check neither the nodes nor the features.
"""

import numpy as np

from libc.stdint cimport int32_t, int64_t

from boostcore.inference.block_view cimport BlockView, DenseRows, load_value, skip_rows
from boostcore.inference.linear_leaves cimport TERMS_PER_GROUP, LinearTerm, add_term_group, compute_deviation
from boostcore.runtime.exp_log cimport DoubleBits
from boostcore.runtime.simd cimport BASELINE, CACHE_LINE, get_simd_level, inline_void, prefetch, void_avx2

cdef enum:
    N_REGRESSORS = TERMS_PER_GROUP + 1  # the constant 1, and then the terms
    N_SUMS = (N_REGRESSORS + 1) * N_REGRESSORS
    PREFETCH_DISTANCE = 16  # in rows

MAX_TERMS = TERMS_PER_GROUP

cdef struct MomentTask:
    const int32_t* leaf_indices
    const LinearTerm* terms
    const float* gradient_pairs
    double gradient_multiplier
    double hessian_multiplier
    int64_t* sums


def accumulate_moments(
    BlockView block not None, Py_ssize_t n_features, const int32_t[::1] leaf_indices,
    const LinearTerm[:, ::1] terms, const float[:, ::1] gradient_pairs, const double[::1] multipliers,
    int64_t[:, :, ::1] sums,
):
    """Add the fixed-point moments of the regressors z, which are 1 and the value of each term, by leaf.

    Parameters
    ----------
    block : BlockView of shape (n_rows, n_features)
    n_features : int
    leaf_indices, terms
        The slopes must scale every term to [-1, 1].
    gradient_pairs : ndarray of float32, shape (n_rows, 2)
    multipliers : ndarray of float64, shape (2,)
        They must scale the gradients and the hessians to magnitudes of at most 2**50.
    sums : ndarray of int64, shape (n_nodes, MAX_TERMS + 2, MAX_TERMS + 1)
        `sums[leaf, i, j]` gets hessian * z[i] * z[j], and `sums[leaf, -1, j]` gradient * z[j].
    """
    cdef double[::1] row_buffer = np.zeros(n_features) if block.is_sparse else None
    cdef DenseRows values
    cdef Py_ssize_t row
    cdef MomentTask task = MomentTask(
        &leaf_indices[0], &terms[0, 0], &gradient_pairs[0, 0], multipliers[0], multipliers[1], &sums[0, 0, 0]
    )
    with nogil:
        if block.is_sparse:
            for row in range(block.n_rows):
                values = block.scatter_row(row, &row_buffer[0])
                accumulate_rows(task, values, row, row + 1)
                block.clear_row(row, &row_buffer[0])
        elif get_simd_level() == BASELINE:
            accumulate_rows(task, block.dense, 0, block.n_rows)
        else:
            accumulate_rows_avx2(task, block.dense, block.n_rows)


cdef inline void prefetch_row(DenseRows rows) noexcept nogil:
    """Prefetch the start of a later row. The hardware does not, since each leaf reads other columns."""
    prefetch(rows.values + PREFETCH_DISTANCE * rows.row_stride)
    prefetch(rows.values + PREFETCH_DISTANCE * rows.row_stride + CACHE_LINE)


cdef void_avx2 accumulate_rows_avx2(MomentTask task, DenseRows rows, Py_ssize_t n_rows) noexcept nogil:
    accumulate_rows(task, rows, 0, n_rows)


cdef inline inline_void accumulate_rows(
    MomentTask task, DenseRows rows, Py_ssize_t start, Py_ssize_t stop
) noexcept nogil:
    """Add the rows in `range(start, stop)` of the block. `rows` begins with row `start`."""
    cdef double regressors[N_REGRESSORS]
    cdef double value, factor, hessian
    cdef DoubleBits product
    cdef const LinearTerm* terms
    cdef int64_t* sums
    cdef Py_ssize_t row, i, j
    regressors[0] = 1
    for row in range(start, stop):
        prefetch_row(rows)
        terms = task.terms + task.leaf_indices[row] * TERMS_PER_GROUP
        sums = task.sums + task.leaf_indices[row] * N_SUMS
        for i in range(TERMS_PER_GROUP):
            value = load_value(rows.values + terms[i].feature * rows.column_stride, rows.is_double)
            regressors[i + 1] = terms[i].slope * compute_deviation(value, terms[i].center)
        hessian = task.gradient_pairs[2 * row + 1] * task.hessian_multiplier
        for i in range(N_REGRESSORS + 1):
            if i < N_REGRESSORS:
                factor = hessian * regressors[i]
            else:
                factor = task.gradient_pairs[2 * row] * task.gradient_multiplier
            for j in range(N_REGRESSORS):
                # Adding 1.5 * 2^52 rounds to an integer, stored in the low mantissa bits.
                product.value = factor * regressors[j] + 6755399441055744.0
                sums[i * N_REGRESSORS + j] += <int64_t>product.bits - 0x4338000000000000LL
        rows.values += rows.row_stride


def add_leaf_models(
    BlockView block not None, Py_ssize_t n_features, const int32_t[::1] leaf_indices,
    const LinearTerm[:, ::1] terms, const double[:] values, double[:] scores,
):
    """Add to `scores`, of shape (n_rows,), the terms and the entry of `values` of each row's leaf."""
    cdef double[::1] row_buffer = np.zeros(n_features) if block.is_sparse else None
    cdef bint is_sparse = block.is_sparse
    cdef DenseRows dense = block.dense, row_values
    cdef Py_ssize_t row, leaf
    with nogil:
        for row in range(block.n_rows):
            row_values = block.scatter_row(row, &row_buffer[0]) if is_sparse else skip_rows(&dense, row)
            prefetch_row(row_values)
            leaf = leaf_indices[row]
            scores[row] += add_term_group(
                values[leaf], &terms[leaf, 0], row_values.values, row_values.column_stride,
                row_values.is_double,
            )
            if is_sparse:
                block.clear_row(row, &row_buffer[0])
