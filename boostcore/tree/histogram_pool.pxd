from libc.stdint cimport int64_t


cdef class HistogramPool:
    cdef object memory  # owns `histograms`
    cdef int64_t* histograms  # (capacity, n_bins), in host or device memory
    cdef Py_ssize_t capacity, n_bins
    cdef int64_t** free_list
    cdef int n_free
    cdef readonly int max_batch_size  # in splits, each of which can acquire two histograms

    cdef void release_all(self) noexcept nogil
    cdef int64_t* acquire(self) noexcept nogil
    cdef void release(self, int64_t* histogram) noexcept nogil
    cdef bint is_nearly_full(self) noexcept nogil
