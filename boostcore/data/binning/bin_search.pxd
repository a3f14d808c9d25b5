# A search counts the edges less than a value. Edges are padded with +inf, which is never counted.

cdef struct SearchTree:
    const float* edges  # sorted
    const float* pivots  # the same edges in breadth-first order: tree level k starts at index 2^k

cdef struct ColumnEdges:
    bint is_uint8  # bin indices are uint8 if true, else uint16
    int depth  # number of search steps: there are fewer than 2^depth edges
    const double* exact_edges
    SearchTree rounded_down  # for float32 values, whose bins it gives exactly
    SearchTree rounded_to_nearest  # for float64 values, which are rounded the same way: never overcounts


cdef class EdgeTable:
    cdef ColumnEdges* columns
    cdef Py_ssize_t n_columns
    cdef list buffers  # keeps the memory behind `columns` alive


cdef void find_bins(
    const char* values, Py_ssize_t stride, bint is_double, Py_ssize_t n_values, const ColumnEdges* edges,
    void* out,
) noexcept nogil


cdef inline int find_bin(double value, const ColumnEdges* edges) noexcept nogil:
    """Return 0 for NaN, and otherwise 1 + the number of edges less than `value`."""
    cdef int level, rank = 0
    for level in range(edges.depth - 1, -1, -1):
        rank += (edges.exact_edges[rank + (1 << level) - 1] < value) << level
    return rank + (value == value)
