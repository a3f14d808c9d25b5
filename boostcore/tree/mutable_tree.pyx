"""The tree under construction, with the gradient statistics, value, bounds and exact gain of each node.

Throughout, `direction` is the monotone constraint of a split's feature: -1, 0 or 1.
"""

cimport cython
from libc.stdlib cimport free, realloc
from libc.string cimport memcpy, memset

from boostcore.runtime.random cimport splitmix64
from boostcore.tree.gain cimport (
    NEWTON,
    clip,
    compute_bounded_value,
    compute_likelihood_score,
    compute_score,
    compute_smoothing_hessian,
    get_gradient,
    get_hessian,
    satisfies_leaf_minimums,
    smooth_value,
    sum_hessians,
)
from boostcore.tree.nodes cimport LEAF

cdef double MIN_RELATIVE_GAIN = 1e-13  # a gain below this fraction of the parent's score is rounding error


cdef inline void compute_right_stats(MutableTree tree, int node, GradientStats* right) noexcept nogil:
    cdef const GradientStats* total = get_node_stats(tree, node)
    cdef const GradientStats* left = get_left_stats(tree, node)
    cdef int channel
    for channel in range(tree.params.n_channels):
        right.channels[channel] = total.channels[channel] - left.channels[channel]


cdef void* reallocate_buffer(void* buffer, size_t n_bytes) except NULL nogil:
    buffer = realloc(buffer, n_bytes)
    if buffer == NULL:
        with gil:
            raise MemoryError(f"Failed to allocate {n_bytes} bytes for the nodes of a tree.")
    return buffer


@cython.final
cdef class MutableTree:
    """Growable node arrays that are reused from tree to tree. Node 0 is the root."""

    def __dealloc__(self):
        free(self.nodes)
        free(self.node_values)
        free(self.states)
        free(self.stats)

    cdef void reset(self, SplitParams params, double gradient_scale, double hessian_scale) noexcept:
        """Start an empty tree whose gradients and hessians are quantized with these scales."""
        if params.n_channels > self.params.n_channels:
            self.capacity = 0  # `stats` must be reallocated
        self.n_nodes = 0
        self.params = params
        self.hessian_scale = hessian_scale
        self.value_scale = gradient_scale / hessian_scale
        self.inverse_value_scale = hessian_scale / gradient_scale
        self.score_scale = gradient_scale * self.value_scale

    cdef int reserve_nodes(self, int n_additional) except -1 nogil:
        """Ensure capacity for `n_additional` more nodes. This can invalidate pointers into the arrays."""
        cdef size_t capacity = 2 * <size_t>(self.n_nodes + n_additional)
        cdef size_t stats_bytes = 2 * self.params.n_channels * sizeof(int64_t)
        if self.n_nodes + n_additional > self.capacity:
            self.nodes = <TreeNode*>reallocate_buffer(self.nodes, capacity * sizeof(TreeNode))
            self.node_values = <NodeValue*>reallocate_buffer(self.node_values, capacity * sizeof(NodeValue))
            self.states = <NodeState*>reallocate_buffer(self.states, capacity * sizeof(NodeState))
            self.stats = <int64_t*>reallocate_buffer(self.stats, capacity * stats_bytes)
            self.capacity = capacity
        return 0

    cdef void add_node(self, int parent, uint64_t key) noexcept nogil:
        """Append a leaf with the value and bounds of `parent`, which is -1 for the root."""
        cdef int node = self.n_nodes
        memset(&self.nodes[node], 0, sizeof(TreeNode))
        self.nodes[node].left = LEAF
        if parent >= 0:
            self.node_values[node] = self.node_values[parent]
            self.states[node] = NodeState(NULL, parent, self.states[parent].depth + 1, key)
        else:
            self.node_values[node] = NodeValue(0, -self.max_delta_step, self.max_delta_step)
            self.states[node] = NodeState(NULL, parent, 0, key)
        self.n_nodes += 1

    cdef void update_value_and_cover(self, int node) noexcept nogil:
        """Compute the cover of `node` from its statistics, and its value unless it uses its parent's."""
        cdef NodeValue* node_value = &self.node_values[node]
        cdef int parent = max(0, self.states[node].parent)  # `node` still has its bounds
        cdef double value = self.compute_leaf_value(parent, get_node_stats(self, node), 0, node > 0)
        value *= self.value_scale
        self.nodes[node].cover = sum_hessians(&self.params, get_node_stats(self, node)) * self.hessian_scale
        if not self.nodes[node].uses_parent_value:
            value = clip(value, -self.max_step, self.max_step)
            node_value.value = clip(value, node_value.lower, node_value.upper)

    cdef SplitInput get_split_input(self, int node) noexcept nogil:
        return SplitInput(
            self.states[node].histogram,
            get_node_stats(self, node),
            self.node_values[node].lower * self.inverse_value_scale,
            self.node_values[node].upper * self.inverse_value_scale,
            get_left_stats(self, node),
            self.node_values[node].value * self.inverse_value_scale,
            compute_smoothing_hessian(&self.params, get_node_stats(self, node)),
        )

    cdef double compute_leaf_value(
        self, int node, const GradientStats* stats, int output, bint is_smoothed
    ) noexcept nogil:
        """Return the optimal leaf value for `stats` within the bounds of `node`, in quantized units.

        If `is_smoothed`, `path_smooth` shrinks it toward the value of `node`.
        """
        cdef SplitInput split_input = self.get_split_input(node)
        cdef double gradient = get_gradient(&self.params, stats, output)
        cdef double hessian = get_hessian(&self.params, stats, output)
        cdef double denominator = max(1.0, hessian + self.params.reg_lambda)
        cdef double lower = split_input.lower, upper = split_input.upper
        cdef double value = compute_bounded_value(gradient, denominator, self.params.reg_alpha, lower, upper)
        cdef double smoothing = split_input.smoothing_hessian
        if is_smoothed and smoothing > 0:
            return smooth_value(value, hessian, split_input.value, smoothing, lower, upper)
        return value

    cdef double compute_node_score(self, int node, const GradientStats* stats) noexcept nogil:
        """Return the score of `stats` within the bounds of `node`, summed over outputs, in real units."""
        cdef double gradient, hessian, total = 0
        cdef int output
        for output in range(self.params.n_outputs):
            gradient = get_gradient(&self.params, stats, output)
            hessian = get_hessian(&self.params, stats, output)
            if self.params.criterion != NEWTON:
                total += compute_likelihood_score(&self.params, gradient, hessian)
                continue
            total += compute_score(
                gradient,
                hessian + self.params.reg_lambda,
                self.params.reg_alpha,
                self.compute_leaf_value(node, stats, output, True),
            )
        return total * self.score_scale

    cdef bint evaluate_split(self, int node, int direction) noexcept nogil:
        """Set the exact gain of the split of `node`, and return whether it satisfies all constraints.

        The left statistics of `node` must be set. The gain of an invalid split is 0.
        """
        cdef const GradientStats* left = get_left_stats(self, node)
        cdef GradientStats right
        compute_right_stats(self, node, &right)
        cdef double parent_score = self.compute_node_score(node, get_node_stats(self, node))
        cdef double left_score = self.compute_node_score(node, left)
        cdef double right_score = self.compute_node_score(node, &right)
        cdef double gain = (left_score + right_score - parent_score) / 2
        cdef double increase
        cdef bint is_valid = (
            satisfies_leaf_minimums(&self.params, left, 1)
            and satisfies_leaf_minimums(&self.params, &right, 1)
        )
        if is_valid and direction:
            increase = self.compute_leaf_value(node, &right, 0, True)
            increase -= self.compute_leaf_value(node, left, 0, True)
            is_valid = direction * increase >= 0
        self.nodes[node].gain = gain if is_valid and gain > MIN_RELATIVE_GAIN * abs(parent_score) else 0
        return is_valid

    cdef bint left_has_larger_hessian(self, int node) noexcept nogil:
        """Return whether the split of `node` sends at least half of its hessian sum left."""
        cdef double left_hessian = sum_hessians(&self.params, get_left_stats(self, node))
        return 2 * left_hessian >= sum_hessians(&self.params, get_node_stats(self, node))

    cdef void split_node(self, int node, int direction) noexcept nogil:
        """Append the children of `node`, whose split has been evaluated. Capacity must be reserved.

        Under a monotone constraint, both children are bounded by the midpoint of their values.
        """
        cdef bint is_valid = self.nodes[node].gain > 0 or self.evaluate_split(node, direction)
        cdef int side, channel, left = self.n_nodes
        cdef double midpoint
        self.nodes[node].left = left
        for channel in range(self.params.n_channels):
            get_node_stats(self, left).channels[channel] = get_left_stats(self, node).channels[channel]
        compute_right_stats(self, node, get_node_stats(self, left + 1))
        for side in range(2):
            self.add_node(node, splitmix64(self.states[node].key, side))
            self.nodes[left + side].uses_parent_value = not is_valid
            self.update_value_and_cover(left + side)
        if direction:
            midpoint = (self.node_values[left].value + self.node_values[left + 1].value) / 2
            self.node_values[left + (direction < 0)].upper = midpoint
            self.node_values[left + (direction > 0)].lower = midpoint

    cdef int compact_nodes(
        self, const int* retained_nodes, const int* left_children, int n_retained
    ) except -1 nogil:
        """Finalize the tree: node i becomes the old `retained_nodes[i]`, with left child `left_children[i]`.

        `states` and `stats` are not reordered, so they are invalid afterward.
        """
        cdef int i
        self.reserve_nodes(n_retained)
        for i in range(n_retained):
            self.nodes[self.n_nodes + i] = self.nodes[retained_nodes[i]]
            self.nodes[self.n_nodes + i].left = left_children[i]
            self.node_values[self.n_nodes + i] = self.node_values[retained_nodes[i]]
        memcpy(self.nodes, self.nodes + self.n_nodes, n_retained * sizeof(TreeNode))
        memcpy(self.node_values, self.node_values + self.n_nodes, n_retained * sizeof(NodeValue))
        self.n_nodes = n_retained
        return 0
