"""Writes trees into the flat arrays of a Forest, converting bin indices to raw thresholds."""

cimport cython
from libc.float cimport DBL_MAX
from libc.stdint cimport int32_t, int64_t, uint8_t, uint32_t

from boostcore.tree.nodes cimport LEAF, TreeNode

import numpy as np

from boostcore.model.forest import FIELD_DTYPES, NODE_FIELDS, NUMERIC
from boostcore.runtime.memory import grow_array
from boostcore.runtime.thread_pool import get_thread_pool

cdef enum:
    MAX_WORDS_PER_BITSET = 8
    MIN_NODES_FOR_PARALLEL_WRITE = 4096  # a smaller tree is written before another thread can start the next
    MAX_GROWTH_FACTOR = 16  # bounds the capacity reserved for trees that may never be added


cdef inline void zero_unless(double* value, bint condition) noexcept nogil:
    """Set `value` to 0 unless `condition` is true, without a branch."""
    (<int64_t*>value)[0] &= -<int64_t>condition


@cython.final
cdef class NodeArrays:
    """A growable buffer for the per-node arrays and the category bitsets of a Forest.

    Parameters
    ----------
    bin_edges : BinEdges
        The bins that the trees were grown on.
    gain_scale : float
        The factor that converts the trees' gains to the units of the loss.
    leaf_width : int
        The number of values per leaf.
    """

    cdef dict node_arrays  # by Forest field name; the memoryviews below point into them
    cdef list tree_offsets  # (n_trees + 1,): the index of each tree's root
    cdef int32_t[::1] feature, category_set, left, right
    cdef double[::1] threshold, gain, cover
    cdef uint8_t[::1] missing_left
    cdef double[:, ::1] value
    cdef int64_t[::1] bitset_offsets
    cdef uint32_t[::1] bitset_words
    cdef const int64_t[::1] edge_offsets
    cdef const double[::1] upper_edges
    cdef double gain_scale
    cdef int32_t numeric_marker  # NUMERIC, readable without the GIL
    cdef bint has_categorical_features
    cdef Py_ssize_t n_bitsets

    def __init__(self, bin_edges, double gain_scale, Py_ssize_t leaf_width):
        self.node_arrays = {
            name: np.empty([0, leaf_width] if name == "value" else [0], dtype)
            for dtype, names in FIELD_DTYPES.items()
            for name in names
            if name in NODE_FIELDS
        }
        self.tree_offsets = [0]
        self.bitset_offsets = np.zeros(1, np.int64)
        self.bitset_words = np.empty(1, np.uint32)
        self.edge_offsets = bin_edges.offsets
        self.upper_edges = bin_edges.upper_edges
        self.gain_scale = gain_scale
        self.numeric_marker = NUMERIC
        self.has_categorical_features = bin_edges.is_categorical.any()

    def extend(self, trees, thread_pool, n_remaining_trees=0):
        """Append trees.

        Parameters
        ----------
        trees : sequence of Tree
        thread_pool : ThreadPool
            Used only if the trees are large.
        n_remaining_trees : int, default=0
            The number of similar trees expected in later calls. A reallocation reserves capacity for them.
        """
        n_previous_trees = len(self.tree_offsets) - 1
        node_counts = [len(tree.values) for tree in trees]
        offsets = np.cumsum([self.tree_offsets[n_previous_trees]] + node_counts).tolist()
        n_nodes = offsets[len(trees)]
        if n_nodes > len(self.node_arrays["left"]):
            growth_factor = 1 + 1.1 * n_remaining_trees / (n_previous_trees + len(trees))
            self.reserve_nodes(int(n_nodes * min(MAX_GROWTH_FACTOR, growth_factor)))
        if n_nodes - offsets[0] <= MIN_NODES_FOR_PARALLEL_WRITE * len(trees):
            thread_pool = get_thread_pool(1)
        thread_pool.map(
            lambda index, _: self.write_tree(trees[index].node_buffer, trees[index].values, offsets[index]),
            range(len(trees)),
        )
        if self.has_categorical_features:
            for tree, offset in zip(trees, offsets):
                self.append_bitsets(tree.node_buffer, offset)
        self.tree_offsets += offsets[1:]

    def get_arrays(self, Py_ssize_t n_trees):
        """Return the arrays of the first `n_trees` trees.

        Parameters
        ----------
        n_trees : int

        Returns
        -------
        dict of str to ndarray
            The Forest fields NODE_FIELDS, "tree_start", "set_start" and "set_words". They are read-only, so
            that a Forest does not need to copy them.
        """
        n_nodes = self.tree_offsets[n_trees]
        arrays = {name: array[:n_nodes] for name, array in self.node_arrays.items()}
        cdef Py_ssize_t n_bitsets = arrays["category_set"].max(initial=-1) + 1 if self.n_bitsets else 0
        arrays["tree_start"] = np.array(self.tree_offsets[: n_trees + 1], np.int64)
        arrays["set_start"] = np.array(self.bitset_offsets[: n_bitsets + 1])
        arrays["set_words"] = np.array(self.bitset_words[: self.bitset_offsets[n_bitsets]])
        for array in arrays.values():
            array.flags.writeable = False
        return arrays

    cdef reserve_nodes(self, Py_ssize_t capacity):
        """Reallocate all arrays for `capacity` nodes."""
        n_nodes = self.tree_offsets[len(self.tree_offsets) - 1]
        arrays = {name: grow_array(array[:n_nodes], capacity) for name, array in self.node_arrays.items()}
        self.node_arrays = arrays
        self.feature = arrays["feature"]
        self.threshold = arrays["threshold"]
        self.missing_left = arrays["missing_left"].view(np.uint8)
        self.category_set = arrays["category_set"]
        self.left = arrays["left"]
        self.right = arrays["right"]
        self.gain = arrays["gain"]
        self.cover = arrays["cover"]
        self.value = arrays["value"]
        if self.has_categorical_features:
            n_words = self.bitset_offsets[self.n_bitsets]
            self.bitset_offsets = grow_array(self.bitset_offsets.base[: self.n_bitsets + 1], capacity + 1)
            self.bitset_words = grow_array(self.bitset_words.base[:n_words], MAX_WORDS_PER_BITSET * capacity)

    cdef write_tree(self, const uint8_t[::1] node_buffer, const double[:, :] values, Py_ssize_t offset):
        """Write a tree, except for its bitsets, starting at the node index `offset`."""
        cdef const TreeNode* nodes = <const TreeNode*>&node_buffer[0]
        cdef Py_ssize_t node, output
        if len(node_buffer) != values.shape[0] * sizeof(TreeNode) or values.shape[1] != self.value.shape[1]:
            raise ValueError(
                f"Tree.values must have shape ({len(node_buffer) // sizeof(TreeNode)}, "
                f"{self.value.shape[1]}); got ({values.shape[0]}, {values.shape[1]})."
            )
        with nogil:
            for node in range(values.shape[0]):
                self.write_node(&nodes[node], offset + node)
                for output in range(values.shape[1]):
                    self.value[offset + node, output] = values[node, output]
                    zero_unless(&self.value[offset + node, output], nodes[node].left == LEAF)

    cdef inline void write_node(self, const TreeNode* node, Py_ssize_t index) noexcept nogil:
        # Multiplications by `is_split` replace branches, which would be mispredicted.
        cdef int is_split = node.left != LEAF
        cdef int feature = node.split.feature * is_split
        self.feature[index] = feature + LEAF * (not is_split)
        self.left[index] = node.left
        self.right[index] = node.left + is_split
        self.missing_left[index] = is_split & (node.split.missing_left != 0)
        self.gain[index] = min(node.gain * is_split * self.gain_scale, DBL_MAX)
        self.cover[index] = node.cover
        self.category_set[index] = self.numeric_marker
        self.threshold[index] = self.upper_edges[(self.edge_offsets[feature] + node.split.bin - 1) * is_split]
        zero_unless(&self.threshold[index], is_split & (not node.split.is_categorical))

    cdef append_bitsets(self, const uint8_t[::1] node_buffer, Py_ssize_t offset):
        """Append the bitsets of the tree whose root has the node index `offset`."""
        cdef const TreeNode* nodes = <const TreeNode*>&node_buffer[0]
        cdef Py_ssize_t node
        for node in range(len(node_buffer) // sizeof(TreeNode)):
            if nodes[node].split.is_categorical and nodes[node].left != LEAF:
                self.category_set[offset + node] = self.append_bitset(&nodes[node])

    cdef int32_t append_bitset(self, const TreeNode* node) noexcept:
        """Append the bitset of a categorical split, and return its index."""
        cdef int feature = node.split.feature
        cdef int64_t n_categories = self.edge_offsets[feature + 1] - self.edge_offsets[feature]
        cdef int64_t n_words = (n_categories + 31) // 32
        cdef int64_t start = self.bitset_offsets[self.n_bitsets]
        cdef int64_t i
        for i in range(n_words):
            self.bitset_words[start + i] = node.split.categories[i]
        self.n_bitsets += 1
        self.bitset_offsets[self.n_bitsets] = start + n_words
        return self.n_bitsets - 1
