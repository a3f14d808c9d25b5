"""Order statistics and sums of the residuals in each leaf, for leaf refitting.

Weights have integer values with a total below 2**53, so their sums are exact in any order.
"""

import numpy as np

cimport cython
from libc.math cimport INFINITY, fabs
from libc.stdint cimport int32_t, int64_t

from boostcore.runtime.exp_log cimport clip
from boostcore.runtime.thread_pool cimport TaskFunction, ThreadPool

cdef enum:
    MIN_ROWS_PER_CHUNK = 8192  # fewer rows do not amortize the cost of another thread
    UNIT_WEIGHT = 1 << 30  # the fixed-point weight of an unweighted row in the Huber sums

# A cumulative weight within this relative distance of level * total is a tie: the quantile is a midpoint.
TIE_TOLERANCE = 1e-12
cdef double tie_tolerance = TIE_TOLERANCE


cdef inline Py_ssize_t partition_values(
    double* values, double* weights, Py_ssize_t size, double pivot, bint include_equal
) noexcept nogil:
    """Move the values below `pivot` to the front and return their count, without data-dependent branches."""
    cdef Py_ssize_t index, count = 0
    cdef double value
    for index in range(size):
        value = values[index]
        values[index] = values[count]
        values[count] = value
        if weights:
            weights[index], weights[count] = weights[count], weights[index]
        count += (not value > pivot) if include_equal else value < pivot
    return count


cdef inline double sum_weights(const double* weights, Py_ssize_t size) noexcept nogil:
    """Return the sum of `weights[:size]`, or `size` if `weights` is NULL."""
    cdef int64_t total = 0
    cdef Py_ssize_t index
    if not weights:
        return size
    for index in range(size):
        total += <int64_t>weights[index]
    return total


cdef inline double choose_pivot(
    const double* values, Py_ssize_t size, unsigned int* rng_state
) noexcept nogil:
    """Return the median of three values at pseudorandom indices, so that no row order is slow."""
    cdef double[3] samples
    cdef int index
    for index in range(3):
        rng_state[0] = rng_state[0] * 1664525U + 1013904223U
        samples[index] = values[(<unsigned long long>rng_state[0] * <unsigned long long>size) >> 32]
    return max(min(samples[0], samples[1]), min(max(samples[0], samples[1]), samples[2]))


cdef double select_quantile(double* values, double* weights, Py_ssize_t size, double level) noexcept nogil:
    """Return the weighted quantile of at least one value by quickselect, which reorders both arrays."""
    cdef double target_weight = level * sum_weights(weights, size)
    cdef double discarded_weight = 0  # of the values below the current range
    cdef double next_value = INFINITY  # the smallest value above the current range
    cdef double pivot, cumulative_weight
    cdef unsigned int rng_state = 0
    cdef Py_ssize_t n_left, index
    cdef bint is_pivot_minimum
    while True:
        pivot = choose_pivot(values, size, &rng_state)
        n_left = partition_values(values, weights, size, pivot, False)
        is_pivot_minimum = n_left == 0
        if is_pivot_minimum:  # the left part becomes the values that are equal to the pivot
            n_left = partition_values(values, weights, size, pivot, True)
        cumulative_weight = discarded_weight + sum_weights(weights, n_left)
        if cumulative_weight < target_weight * (1 - tie_tolerance) and n_left < size:
            discarded_weight = cumulative_weight
            values += n_left
            if weights:
                weights += n_left
            size -= n_left
        elif is_pivot_minimum:
            break
        else:
            next_value = pivot
            size = n_left
    for index in range(n_left, size):
        next_value = min(next_value, values[index])
    if cumulative_weight <= target_weight * (1 + tie_tolerance) and next_value < INFINITY:
        return 0.5 * pivot + 0.5 * next_value
    return pivot


@cython.final
cdef class LeafResiduals:
    """The residuals `y - scores` of the local rows with nonzero weight, grouped by leaf with a counting sort.

    Parameters
    ----------
    y, scores : ndarray of float64, shape (n_rows,)
        The targets and the raw scores of one output.
    weight : ndarray of float64, shape (n_rows,), or None
        The result of `leaf_refit.quantize_weights`.
    leaf_indices : ndarray of int32, shape (n_rows,)
        The leaf of each row. Rows with an index outside [0, n_leaves) are ignored.
    n_leaves : int
        The number of leaves.
    thread_pool : ThreadPool
        The threads to use, also in later calls.
    """

    cdef const double[::1] y, scores, weight
    cdef const int32_t[::1] leaf_indices
    cdef bint is_weighted
    cdef readonly Py_ssize_t n_leaves
    cdef Py_ssize_t n_chunks
    # Shape (n_chunks, n_leaves + padding): row counts in the first pass, write indices in the second.
    cdef int64_t[:, ::1] cursors
    cdef int64_t[::1] leaf_offsets
    cdef double[:, ::1] grouped  # row 0 has the residuals, and row 1 the weights if `is_weighted`
    cdef ThreadPool thread_pool
    # The arguments and results of the current call:
    cdef double level, delta
    cdef double[::1] centers
    cdef int64_t[:, ::1] huber_sums

    def __init__(self, y, scores, weight, leaf_indices, Py_ssize_t n_leaves, ThreadPool thread_pool not None):
        self.y = y
        self.scores = scores
        self.leaf_indices = leaf_indices
        self.n_leaves = n_leaves
        self.thread_pool = thread_pool
        self.is_weighted = weight is not None
        if self.is_weighted:
            self.weight = weight
        cdef Py_ssize_t n_weights = len(weight) if self.is_weighted else len(y)
        if not len(y) == len(scores) == n_weights == len(leaf_indices):
            raise ValueError(
                "y, scores, weight and leaf_indices must have the same length; "
                f"got {len(y)}, {len(scores)}, {n_weights} and {len(leaf_indices)}."
            )
        self.n_chunks = max(1, min(thread_pool.n_threads, self.y.shape[0] // MIN_ROWS_PER_CHUNK))
        self.cursors = np.zeros((self.n_chunks, n_leaves + 16), np.int64)  # padded against false sharing
        self.leaf_offsets = np.zeros(n_leaves + 1, np.int64)
        self.grouped = np.empty((1 + self.is_weighted, len(y) + 1))
        with nogil:
            thread_pool.parallel_for(self.n_chunks, run_count_task, <void*>self)
            self.convert_counts_to_offsets()
            thread_pool.parallel_for(self.n_chunks, run_scatter_task, <void*>self)

    cdef void convert_counts_to_offsets(self) noexcept nogil:
        cdef Py_ssize_t leaf, chunk
        cdef int64_t count, offset = 0
        for leaf in range(self.n_leaves + 1):
            self.leaf_offsets[leaf] = offset
            for chunk in range(self.n_chunks):
                count = self.cursors[chunk, leaf]
                self.cursors[chunk, leaf] = offset
                offset += count

    cdef void scan_chunk(self, Py_ssize_t chunk, bint scatter) noexcept nogil:
        """Count the rows of a chunk by leaf and, if `scatter`, write their residuals and weights.

        Rows with zero weight or an invalid leaf index are assigned to the extra leaf `n_leaves`.
        """
        cdef Py_ssize_t row, n_rows = self.y.shape[0]
        cdef size_t leaf, discard_leaf = self.n_leaves
        cdef int64_t* cursors = &self.cursors[chunk, 0]
        cdef double* residuals = &self.grouped[0, 0]
        cdef double* weights = self.get_grouped_weights(0)
        for row in range(n_rows * chunk // self.n_chunks, n_rows * (chunk + 1) // self.n_chunks):
            leaf = min(<size_t>self.leaf_indices[row], discard_leaf)
            if weights and self.weight[row] == 0:
                leaf = discard_leaf
            if scatter:
                residuals[cursors[leaf]] = self.y[row] - self.scores[row]
                if weights:
                    weights[cursors[leaf]] = self.weight[row]
            cursors[leaf] += 1

    cdef inline double* get_grouped_weights(self, Py_ssize_t start) noexcept nogil:
        return &self.grouped[1, start] if self.is_weighted else NULL

    cdef void write_leaf_quantile(self, Py_ssize_t leaf) noexcept nogil:
        cdef Py_ssize_t start = self.leaf_offsets[leaf]
        cdef Py_ssize_t size = self.leaf_offsets[leaf + 1] - start
        cdef double* weights = self.get_grouped_weights(start)
        if size:
            self.centers[leaf] = select_quantile(&self.grouped[0, start], weights, size, self.level)

    cdef void write_leaf_huber_sums(self, Py_ssize_t leaf) noexcept nogil:
        cdef const double* weights = self.get_grouped_weights(0)
        cdef double center = self.centers[leaf]
        cdef double inverse_delta = 1 / self.delta
        cdef double weight, scaled_residual
        cdef int64_t clipped_sum = 0, unclipped_weight = 0
        cdef Py_ssize_t row
        for row in range(self.leaf_offsets[leaf], self.leaf_offsets[leaf + 1]):
            weight = weights[row] if weights else <double>UNIT_WEIGHT
            scaled_residual = (self.grouped[0, row] - center) * inverse_delta
            clipped_sum += <int64_t>(weight * clip(scaled_residual, -1, 1))
            unclipped_weight += <int64_t>weight * (fabs(scaled_residual) <= 1)
        self.huber_sums[0, leaf] = clipped_sum
        self.huber_sums[1, leaf] = unclipped_weight

    cdef void for_each_leaf(self, TaskFunction function) noexcept nogil:
        cdef Py_ssize_t leaf
        if self.n_chunks > 1:
            self.thread_pool.parallel_for(self.n_leaves, function, <void*>self)
        else:
            for leaf in range(self.n_leaves):
                function(<void*>self, leaf, 0)

    def compute_quantiles(self, double level):
        """Return the weighted quantile of the local rows in each leaf, or 0 for an empty leaf."""
        quantiles = np.zeros(self.n_leaves)
        self.centers = quantiles
        self.level = level
        with nogil:
            self.for_each_leaf(run_quantile_task)
        return quantiles

    def compute_huber_sums(self, centers, double delta):
        """Return two fixed-point sums for each leaf, as int64 of shape (2, n_leaves).

        Row 0 is the weighted sum of clip((residual - centers[leaf]) / delta, -1, 1). Row 1 is the total
        weight of the rows that are not clipped.
        """
        sums = np.empty((2, self.n_leaves), np.int64)
        self.huber_sums = sums
        self.centers = np.reshape(centers, self.n_leaves)
        self.delta = delta
        with nogil:
            self.for_each_leaf(run_huber_task)
        return sums

    def to_arrays(self):
        """Return the grouped residuals, their weights (or None) and their leaf indices."""
        grouped = np.asarray(self.grouped)[:, :self.leaf_offsets[self.n_leaves]]
        leaf_indices = np.repeat(np.arange(self.n_leaves), np.diff(self.leaf_offsets))
        return grouped[0], grouped[1] if self.is_weighted else None, leaf_indices


cdef void run_count_task(void* residuals, Py_ssize_t chunk, int thread) noexcept nogil:
    (<LeafResiduals>residuals).scan_chunk(chunk, False)


cdef void run_scatter_task(void* residuals, Py_ssize_t chunk, int thread) noexcept nogil:
    (<LeafResiduals>residuals).scan_chunk(chunk, True)


cdef void run_quantile_task(void* residuals, Py_ssize_t leaf, int thread) noexcept nogil:
    (<LeafResiduals>residuals).write_leaf_quantile(leaf)


cdef void run_huber_task(void* residuals, Py_ssize_t leaf, int thread) noexcept nogil:
    (<LeafResiduals>residuals).write_leaf_huber_sums(leaf)
