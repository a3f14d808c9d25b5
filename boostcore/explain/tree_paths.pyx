"""A forest's layout for computing SHAP values: its edges in depth-first order, so that no kernel recurses."""

import numpy as np

from libc.string cimport memcmp

from boostcore.model.forest import LEAF


cdef class TreePaths:
    """The edges of a forest. The features of one feature group are present or absent together.

    Parameters
    ----------
    forest : Forest
    features : ndarray of int, shape (n_used_features,)
        The features that the forest uses, in increasing order.
    feature_groups : ndarray of int, shape (n_used_features,)
        The group of each of `features`.

    Attributes
    ----------
    expected_scores : ndarray of float64, shape (n_outputs,)
        The mean raw score if every split divides the rows in proportion to the cover of its children.
    tree_n_edges, tree_n_slots, tree_n_lookup_splits : ndarray of int64, shape (n_trees,)
        The counts of each tree, as in the struct TreeEdges.
    """

    def __init__(self, forest, features, feature_groups):
        cdef EdgeBuilder builder = EdgeBuilder(forest, features, feature_groups)
        cdef uint8_t[::1] tree_buffer = np.zeros((forest.n_trees + 1) * sizeof(TreeEdges), np.uint8)
        cdef TreeEdges* trees = <TreeEdges*>&tree_buffer[0]
        cdef Py_ssize_t index
        self.tree_n_edges = np.zeros(forest.n_trees, np.int64)
        self.tree_n_slots = np.zeros(forest.n_trees, np.int64)
        self.tree_n_lookup_splits = np.zeros(forest.n_trees, np.int64)
        for index in range(forest.n_trees):
            trees[index].output = forest.tree_output[index]
            builder.add_tree(&trees[index], forest.tree_start[index])
            trees[index].n_lookup_splits = index_lookup_splits(&trees[index])
            self.tree_n_edges[index] = trees[index].stop - trees[index].start
            self.tree_n_slots[index] = trees[index].n_slots
            self.tree_n_lookup_splits[index] = trees[index].n_lookup_splits
        self.trees = trees
        self.buffers = [tree_buffer, builder.edge_buffer, forest.value, forest.set_words]
        self.features = features
        self.expected_scores = np.asarray(builder.expected_scores)
        self.n_feature_groups = len(builder.last_depths)
        self.n_outputs = forest.n_outputs
        self.leaf_width = forest.value.shape[1]
        self.max_depth = builder.max_depth
        self.max_slots = self.tree_n_slots.max(initial=0)


cdef bint has_same_split(const PathEdge* lhs, const PathEdge* rhs) noexcept:
    if lhs.column != rhs.column or lhs.missing_left != rhs.missing_left:
        return False
    if lhs.n_bitset_words != rhs.n_bitset_words:
        return False
    if lhs.n_bitset_words:
        return memcmp(lhs.bitset, rhs.bitset, lhs.n_bitset_words * sizeof(uint32_t)) == 0
    return lhs.threshold == rhs.threshold


cdef int index_lookup_splits(TreeEdges* tree) noexcept:
    """Index a tree's distinct splits and return their number, or 0 if it exceeds MAX_LOOKUP_SPLITS."""
    cdef PathEdge* edge = <PathEdge*>tree.start
    cdef int n_splits = 0
    while edge != tree.stop:
        while edge.split_index < n_splits and not has_same_split(edge, tree.lookup_splits[edge.split_index]):
            edge.split_index += 1
        if edge.split_index == MAX_LOOKUP_SPLITS:
            return 0
        if edge.split_index == n_splits:
            tree.lookup_splits[n_splits] = edge
            n_splits += 1
        while tree.lookup_splits[edge.group_split_index].feature_group != edge.feature_group:
            edge.group_split_index += 1
        edge += 1
    return n_splits


cdef struct StackFrame:
    int64_t node
    double probability  # the product of the cover fractions from the root to the node
    PathEdge* edge  # the edge to the node
    int n_visited_children


cdef class EdgeBuilder:
    """Writes the edges of each tree by a depth-first traversal."""

    cdef const int32_t[:] feature, left, right, category_set, node_columns, feature_groups
    cdef const double[:] threshold, cover
    cdef const double[:, ::1] value
    cdef const uint8_t[:] missing_left
    cdef const int64_t[:] set_start
    cdef const uint32_t[::1] set_words
    cdef int32_t[::1] last_depths  # by feature group: the depth of its last edge on the current path, or 0
    cdef double[::1] expected_scores
    cdef uint8_t[::1] edge_buffer, stack_buffer
    cdef StackFrame* stack
    cdef PathEdge* next_edge
    cdef int max_depth

    def __init__(self, forest, features, feature_groups):
        self.feature = forest.feature
        self.left = forest.left
        self.right = forest.right
        self.threshold = forest.threshold
        self.missing_left = forest.missing_left.view(np.uint8)
        self.category_set = forest.category_set
        self.set_start = forest.set_start
        self.set_words = forest.set_words
        self.cover = forest.cover
        self.value = forest.value
        self.node_columns = np.searchsorted(features, forest.feature).astype(np.int32)
        self.feature_groups = np.asarray(feature_groups, np.int32)
        self.last_depths = np.zeros(np.max(feature_groups, initial=-1) + 1, np.int32)
        self.expected_scores = forest.base_score.copy()
        max_tree_nodes = np.diff(forest.tree_start).max(initial=1)
        self.edge_buffer = np.zeros((len(forest.feature) + 1) * sizeof(PathEdge), np.uint8)
        self.stack_buffer = np.zeros(max_tree_nodes * sizeof(StackFrame), np.uint8)
        self.next_edge = <PathEdge*>&self.edge_buffer[0]
        self.stack = <StackFrame*>&self.stack_buffer[0]

    cdef void add_tree(self, TreeEdges* tree, int64_t root) noexcept:
        cdef int depth = 0
        cdef int leaf_feature = LEAF
        cdef Py_ssize_t output
        cdef StackFrame* frame
        tree.start = self.next_edge
        self.stack[0] = StackFrame(root, 1, NULL, 0)
        while depth >= 0:
            frame = &self.stack[depth]
            if self.feature[frame.node] == leaf_feature:
                for output in range(self.value.shape[1]):
                    self.expected_scores[tree.output + output] += (
                        frame.probability * self.value[frame.node, output]
                    )
                if depth:
                    frame.edge.leaf_values = &self.value[frame.node, 0]
                    tree.n_slots = max(tree.n_slots, frame.edge.n_slots)
                    self.max_depth = max(self.max_depth, depth)
            elif frame.n_visited_children < 2:
                depth += 1
                self.push_child(root, depth)
                continue
            if depth:
                self.last_depths[frame.edge.feature_group] = frame.edge.previous_depth
            depth -= 1
        tree.stop = self.next_edge

    cdef void push_child(self, int64_t root, int depth) noexcept:
        """Write the edge to the next child of the node at `depth - 1`, and push that child on the stack."""
        cdef StackFrame* parent = &self.stack[depth - 1]
        cdef int64_t left = root + self.left[parent.node]
        cdef int64_t right = root + self.right[parent.node]
        cdef int64_t child = right if parent.n_visited_children else left
        cdef double cover = self.cover[left] + self.cover[right]
        cdef PathEdge* edge = self.next_edge
        self.next_edge += 1
        parent.n_visited_children += 1
        edge.is_left = parent.n_visited_children == 1
        edge.cover_fraction = self.cover[child] / cover if cover > 0 else 0.5
        self.copy_split(edge, parent.node)
        self.assign_slot(edge, depth)
        self.stack[depth] = StackFrame(child, parent.probability * edge.cover_fraction, edge, 0)

    cdef void copy_split(self, PathEdge* edge, int64_t node) noexcept:
        cdef int32_t bitset_index = self.category_set[node]
        edge.column = self.node_columns[node]
        edge.threshold = self.threshold[node]
        edge.missing_left = self.missing_left[node] != 0
        if bitset_index >= 0:
            edge.bitset = &self.set_words[self.set_start[bitset_index]]
            edge.n_bitset_words = <int32_t>(self.set_start[bitset_index + 1] - self.set_start[bitset_index])

    cdef void assign_slot(self, PathEdge* edge, int depth) noexcept:
        cdef int32_t n_parent_slots = self.stack[depth - 1].edge.n_slots if depth > 1 else 0
        edge.depth = depth
        edge.feature_group = self.feature_groups[edge.column]
        edge.previous_depth = self.last_depths[edge.feature_group]
        edge.slot = self.stack[edge.previous_depth].edge.slot if edge.previous_depth else n_parent_slots
        edge.n_slots = n_parent_slots + (edge.previous_depth == 0)
        self.last_depths[edge.feature_group] = depth
