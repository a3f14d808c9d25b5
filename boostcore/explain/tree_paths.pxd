from libc.stdint cimport int32_t, int64_t, uint8_t, uint32_t

from boostcore.runtime.simd cimport inline_void

cdef extern from *:
    # One value per row of a row group. Two such arguments of one call never overlap.
    ctypedef double* LaneArray "double* __restrict"
    ctypedef const double* ConstLaneArray "const double* __restrict"

cpdef enum:
    LANES = 32  # the rows in a row group: the working set of a tree of depth 6 then fits in the L1 cache
    MAX_LOOKUP_SPLITS = 8  # with at most this many distinct splits, all outcomes of a tree can be tabulated

# The edge from a split to one of its children.
cdef struct PathEdge:
    double threshold
    double cover_fraction  # the fraction of the split's cover that takes this edge
    const double* leaf_values  # of the child, or NULL if it is not a leaf
    const uint32_t* bitset  # of the categories that go left, or NULL at a numeric split
    int32_t n_bitset_words
    int32_t column  # an index into TreePaths.features
    int32_t feature_group
    int32_t depth  # 1 for an edge from the root
    int32_t previous_depth  # of the nearest edge above with the same feature group, or 0
    int32_t slot  # the rank of the feature group by first appearance on the path
    int32_t n_slots  # the distinct feature groups on the path, including this edge
    uint8_t is_left
    uint8_t missing_left
    uint8_t split_index  # in a tree that can be tabulated: an index into its lookup_splits
    uint8_t group_split_index  # the same for the first split that has this feature group

cdef struct TreeEdges:
    const PathEdge* start  # the edges are in depth-first order, left before right
    const PathEdge* stop
    int32_t output
    int32_t n_slots  # the maximum over all paths
    int32_t n_lookup_splits  # the number of distinct splits, or 0 if it exceeds MAX_LOOKUP_SPLITS
    const PathEdge* lookup_splits[MAX_LOOKUP_SPLITS]  # the first left edge of each


cdef class TreePaths:
    cdef readonly object features, tree_n_edges, tree_n_slots, tree_n_lookup_splits, expected_scores
    cdef readonly Py_ssize_t n_feature_groups, n_outputs, leaf_width, max_depth, max_slots
    cdef const TreeEdges* trees
    cdef list buffers  # keeps the memory of the pointers alive


cdef inline inline_void evaluate_edge(
    const PathEdge* edge, ConstLaneArray values, LaneArray takes_edge, Py_ssize_t n_rows
) noexcept nogil:
    """Set `takes_edge` to 1 for each of `values` that takes the edge at its split, and otherwise to 0."""
    cdef double if_left = edge.is_left
    cdef double if_right = 1 - if_left
    cdef double threshold = edge.threshold
    cdef double n_codes = 32.0 * edge.n_bitset_words
    cdef uint32_t code
    cdef bint goes_left
    cdef Py_ssize_t row
    if edge.bitset != NULL:
        for row in range(n_rows):
            if -1 < values[row] < n_codes:
                code = <uint32_t><int64_t>values[row]
                goes_left = (edge.bitset[code >> 5] >> (code & 31)) & 1
            else:
                goes_left = edge.missing_left & (values[row] != values[row])
            takes_edge[row] = goes_left == edge.is_left
    elif edge.missing_left:
        for row in range(n_rows):
            takes_edge[row] = if_right if values[row] > threshold else if_left
    else:
        for row in range(n_rows):
            takes_edge[row] = if_left if values[row] <= threshold else if_right


cdef inline Py_ssize_t get_pair_index(Py_ssize_t n_groups, Py_ssize_t lhs, Py_ssize_t rhs) noexcept nogil:
    """Return a pair's index in the sums: the groups come first, then the pairs in `tril_indices` order."""
    cdef Py_ssize_t high = max(lhs, rhs)
    return n_groups + high * (high - 1) // 2 + min(lhs, rhs)
