"""A bounded pool of histograms. If a leaf's histogram is evicted, its children's are built from rows."""

from libc.stdlib cimport free, malloc

from boostcore.runtime.memory import allocate_aligned_zeros
from boostcore.tree.histogram_builder import MAX_BATCH_SPLITS

BUDGET_BYTES = 128 << 20


def allocate_on_host(n_histograms, n_bins):
    histograms = allocate_aligned_zeros((n_histograms, n_bins), "int64")
    return histograms, histograms.ctypes.data


cdef class HistogramPool:
    """Preallocated histograms for the leaves of a tree and for one batch of splits.

    Pages become resident only when written, so the free list is LIFO to minimize the pages in use.

    Parameters
    ----------
    n_bins : int
        Number of int64 entries in one histogram, over all channels.
    n_leaves : int
        Maximum number of leaves that hold a histogram at the same time.
    disable_eviction : bool
        True to allocate a histogram for every leaf even if that exceeds the budget.
    budget_bytes : int, default=BUDGET_BYTES
    allocate : callable, optional
        ``(n_histograms, n_bins)`` -> (an int64 array of that shape, its address).
    """

    def __init__(
        self, Py_ssize_t n_bins, Py_ssize_t n_leaves, bint disable_eviction, budget_bytes=None,
        allocate=allocate_on_host,
    ):
        if budget_bytes is None:
            budget_bytes = BUDGET_BYTES
        max_cached_histograms = max(4, budget_bytes // (8 * n_bins))
        self.max_batch_size = min(MAX_BATCH_SPLITS, n_leaves, max_cached_histograms // 4)
        capacity = n_leaves + 2 * self.max_batch_size
        if not disable_eviction:
            capacity = min(capacity, max_cached_histograms)
        self.memory, address = allocate(capacity, n_bins)
        self.histograms = <int64_t*><size_t>address
        self.capacity = capacity
        self.n_bins = n_bins
        self.free_list = <int64_t**>malloc(self.capacity * sizeof(int64_t*))
        if self.free_list == NULL:
            raise MemoryError

    def __dealloc__(self):
        free(self.free_list)

    cdef void release_all(self) noexcept nogil:
        cdef Py_ssize_t index
        self.n_free = 0
        for index in range(self.capacity - 1, -1, -1):
            self.release(self.histograms + index * self.n_bins)

    cdef int64_t* acquire(self) noexcept nogil:
        """Return a histogram with undefined contents. The free list must not be empty."""
        self.n_free -= 1
        return self.free_list[self.n_free]

    cdef void release(self, int64_t* histogram) noexcept nogil:
        """Put `histogram` on the free list, unless it is NULL."""
        if histogram != NULL:
            self.free_list[self.n_free] = histogram
            self.n_free += 1

    cdef bint is_nearly_full(self) noexcept nogil:
        """Return True if the next batch of splits may need more histograms than are free."""
        return self.n_free < 2 * self.max_batch_size
