from libc.stdint cimport int32_t

# The value is the sign of a leaf's depth in its sort key.
cdef enum ExpansionOrder:
    DEPTH_FIRST = -1
    BEST_FIRST = 0
    BREADTH_FIRST = 1

cdef struct ExpandEntry:
    double gain
    int32_t depth_key  # the depth times the ExpansionOrder; the lowest is expanded first
    int32_t node


cdef class ExpansionQueue:
    cdef ExpansionOrder order
    cdef ExpandEntry[::1] heap
    cdef Py_ssize_t size
    cdef int max_leaves
    cdef int n_leaves  # of the tree, once all batches returned so far have been split

    cdef int clear(self) except -1 nogil
    cdef int push(self, int node, int depth, double gain) except -1 nogil
    cdef int pop(self) noexcept nogil
    cdef int pop_batch(self, int* nodes, int max_batch_size) except -1 nogil
    cdef int finish_tree(self) except -1 nogil
