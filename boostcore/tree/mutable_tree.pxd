cimport cython
from libc.stdint cimport int64_t, uint64_t

from boostcore.tree.gain cimport SplitParams
from boostcore.tree.nodes cimport GradientStats, NodeValue, TreeNode
from boostcore.tree.split_scan cimport SplitInput

# The data of a node that is needed only while its tree is being grown.
cdef struct NodeState:
    int64_t* histogram  # NULL if it was never built or has been evicted
    int parent  # -1 for the root
    int depth
    uint64_t key  # the random key; depends on the path from the root, not on the node index


@cython.final
cdef class MutableTree:
    cdef TreeNode* nodes
    cdef NodeValue* node_values
    cdef NodeState* states
    cdef int64_t* stats  # (n_nodes, 2, n_channels): see `get_node_stats` and `get_left_stats`
    cdef int n_nodes
    cdef int capacity
    cdef SplitParams params
    # Each scale converts from quantized units to real units.
    cdef double hessian_scale
    cdef double value_scale  # gradient_scale / hessian_scale
    cdef double inverse_value_scale
    cdef double score_scale
    cdef double max_step
    cdef double max_delta_step  # the bounds of the root, which all nodes inherit
    cdef double gamma

    cdef void reset(self, SplitParams params, double gradient_scale, double hessian_scale) noexcept
    cdef int reserve_nodes(self, int n_additional) except -1 nogil
    cdef void add_node(self, int parent, uint64_t key) noexcept nogil
    cdef void update_value_and_cover(self, int node) noexcept nogil
    cdef SplitInput get_split_input(self, int node) noexcept nogil
    cdef double compute_leaf_value(
        self, int node, const GradientStats* stats, int output, bint is_smoothed
    ) noexcept nogil
    cdef double compute_node_score(self, int node, const GradientStats* stats) noexcept nogil
    cdef bint evaluate_split(self, int node, int direction) noexcept nogil
    cdef bint left_has_larger_hessian(self, int node) noexcept nogil
    cdef void split_node(self, int node, int direction) noexcept nogil
    cdef int compact_nodes(
        self, const int* retained_nodes, const int* left_children, int n_retained
    ) except -1 nogil


cdef inline GradientStats* get_node_stats(MutableTree tree, Py_ssize_t node) noexcept nogil:
    """Return the statistics of the rows of `node`. Only the first `n_channels` channels may be accessed."""
    return <GradientStats*>(tree.stats + 2 * node * tree.params.n_channels)


cdef inline GradientStats* get_left_stats(MutableTree tree, Py_ssize_t node) noexcept nogil:
    """Return the statistics of the rows that the split of `node` sends left, with the same restriction."""
    return <GradientStats*>(tree.stats + (2 * node + 1) * tree.params.n_channels)
