from libc.stdint cimport int32_t, int64_t, uint8_t, uint32_t

from boostcore.inference.block_view cimport BlockView, DenseRows
from boostcore.inference.linear_leaves cimport LinearLeafArrays

cdef struct TraversalNode:
    double threshold  # NaN at a categorical split, and +inf at a leaf
    uint32_t feature
    uint32_t left  # the right child follows it; a leaf points to itself

# The arrays of a forest, with the nodes in NodeOrder.
cdef struct TraversalForest:
    const TraversalNode* nodes
    const uint32_t* roots
    const int32_t* tree_output
    const double* value  # (n_nodes, leaf_width)
    LinearLeafArrays linear_leaves
    const uint8_t* missing_right
    const int32_t* category_set
    const int64_t* set_start
    const uint32_t* set_words
    Py_ssize_t n_features
    Py_ssize_t leaf_width
    int n_initial_steps  # taken before any traversal is checked for having reached a leaf

# The destination of the results. Exactly one of the two pointers is NULL.
cdef struct TraversalOutput:
    double* scores
    int32_t* leaves
    Py_ssize_t n_columns


cdef class TraversalEngine:
    cdef TraversalForest forest
    cdef Py_ssize_t n_trees
    cdef Py_ssize_t n_outputs
    cdef readonly Py_ssize_t rows_per_block
    cdef object forest_indices  # as in NodeOrder
    cdef list buffers  # keeps the memory of the pointers alive

    cdef const void* retain_array(self, values, dtype) except? NULL
    cdef LinearLeafArrays retain_linear_leaves(self, forest) except *
    cdef void add_row_scores(self, const DenseRows* row, double* scores) noexcept nogil
    cdef int traverse_rows(
        self, BlockView block, Py_ssize_t tree_start, Py_ssize_t tree_stop, TraversalOutput output
    ) except -1
