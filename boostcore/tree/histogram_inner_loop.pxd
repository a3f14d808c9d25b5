# The innermost loop of training: add each row's quantized gradient to its bin in up to LANES columns.

from libc.stdint cimport int64_t

from boostcore.data.binning.feature_layout cimport LANES, bin_t
from boostcore.runtime.simd cimport inline_void, optimization_barrier

cdef enum:
    # Entries per lane in feature-major order: 256 bins, plus one cache line of padding so that the same
    # bin of different lanes maps to different cache sets.
    FEATURE_MAJOR_STRIDE = 264


cdef inline inline_void accumulate_unrolled(
    const bin_t* bins, Py_ssize_t row_stride, int n_lanes, const int64_t* gradients, Py_ssize_t n_rows,
    int64_t* histogram, bint is_feature_major,
) noexcept nogil:
    """Accumulate `n_rows` rows. `n_lanes` and `is_feature_major` must be compile-time constants.

    The loop is bound by instruction throughput: an update takes three instructions in `[bin][lane]`
    order, and two in feature-major `[lane][bin]` order.
    """
    cdef size_t offsets[LANES]
    cdef Py_ssize_t i, lane
    cdef int64_t gradient
    for i in range(n_rows):
        gradient = gradients[i]
        for lane in range(n_lanes):
            offsets[lane] = <size_t>bins[lane] * (1 if is_feature_major else LANES)
            optimization_barrier(offsets[lane])
        for lane in range(n_lanes):
            histogram[offsets[lane] + lane * (FEATURE_MAJOR_STRIDE if is_feature_major else 1)] += gradient
        bins += row_stride


cdef inline inline_void accumulate_lanes(
    const bin_t* bins, Py_ssize_t row_stride, int n_lanes, const int64_t* gradients, Py_ssize_t n_rows,
    int64_t* histogram, bint is_feature_major,
) noexcept nogil:
    """Accumulate `n_rows` rows into the histogram of one group, for min(n_lanes, LANES) columns.

    Every lane count has a single-pass specialization. In a pass over fewer lanes, a row would more often
    stall on the previous row's store to the same bin.
    """
    if n_lanes >= LANES:
        accumulate_unrolled(bins, row_stride, LANES, gradients, n_rows, histogram, is_feature_major)
    elif n_lanes == 7:
        accumulate_unrolled(bins, row_stride, 7, gradients, n_rows, histogram, is_feature_major)
    elif n_lanes == 6:
        accumulate_unrolled(bins, row_stride, 6, gradients, n_rows, histogram, is_feature_major)
    elif n_lanes == 5:
        accumulate_unrolled(bins, row_stride, 5, gradients, n_rows, histogram, is_feature_major)
    elif n_lanes == 4:
        accumulate_unrolled(bins, row_stride, 4, gradients, n_rows, histogram, is_feature_major)
    elif n_lanes == 3:
        accumulate_unrolled(bins, row_stride, 3, gradients, n_rows, histogram, is_feature_major)
    elif n_lanes == 2:
        accumulate_unrolled(bins, row_stride, 2, gradients, n_rows, histogram, is_feature_major)
    elif n_lanes == 1:
        accumulate_unrolled(bins, row_stride, 1, gradients, n_rows, histogram, is_feature_major)
