"""The selection of the features, and of their centers, for the linear model of each leaf."""

import numpy as np

from libc.stdint cimport int32_t, int64_t, uint8_t

from boostcore.inference.linear_leaves cimport TERMS_PER_GROUP, LinearTerm
from boostcore.tree.nodes cimport LEAF, TreeNode

from boostcore.model.linear_terms import TERM_DTYPE

# A leaf gets no term of a feature if its range extends further from the center than this many of the
# feature's scales: the slope would be determined by outliers, or be extrapolated to them.
cdef double MAX_RADIUS_PER_SCALE = 16


cdef class TermSelector:
    """Selects for each leaf the nearest distinct features on its path that vary within the leaf.

    Parameters
    ----------
    bin_edges : BinEdges
    bin_centers : ndarray of float64, shape (len(bin_edges.upper_edges),)
        A finite value in the bin below each edge.
    feature_ranges : ndarray of float64, shape (n_features, 2)
        The minimum and maximum finite value over all rows.
    feature_scales : ndarray of float64, shape (n_features,)
        A robust standard deviation, or 0 for a feature that must have no terms.
    """

    cdef const int64_t[::1] edge_offsets
    cdef const double[::1] upper_edges
    cdef const double[::1] bin_centers
    cdef const double[:, ::1] feature_ranges
    cdef const double[::1] feature_scales

    def __init__(self, bin_edges, bin_centers, feature_ranges, feature_scales):
        self.edge_offsets = bin_edges.offsets
        self.upper_edges = bin_edges.upper_edges
        self.bin_centers = bin_centers
        self.feature_ranges = feature_ranges
        self.feature_scales = feature_scales

    def select_terms(self, const uint8_t[::1] node_buffer):
        """Return terms of shape (n_nodes, MAX_TERMS), whose slopes scale the leaf's rows to [-1, 1].

        The center of a term is that of the middle bin of its leaf's range. Unused terms are all zeros.
        """
        cdef const TreeNode* nodes = <const TreeNode*>&node_buffer[0]
        cdef Py_ssize_t node, n_nodes = len(node_buffer) // sizeof(TreeNode)
        cdef int32_t[::1] parents = np.zeros(n_nodes, np.int32)
        cdef LinearTerm[:, ::1] terms = np.zeros((n_nodes, TERMS_PER_GROUP), TERM_DTYPE)
        with nogil:
            for node in range(n_nodes):  # a child follows its parent
                if nodes[node].left != LEAF:
                    parents[nodes[node].left] = parents[nodes[node].left + 1] = node
                elif not nodes[node].uses_parent_value:
                    self.select_leaf_terms(nodes, &parents[0], node, &terms[node, 0])
        return terms.base

    cdef void select_leaf_terms(
        self, const TreeNode* nodes, const int32_t* parents, Py_ssize_t leaf, LinearTerm* terms
    ) noexcept nogil:
        cdef Py_ssize_t index, feature, node = leaf, n_terms = 0
        cdef bint is_new
        while node and n_terms < TERMS_PER_GROUP:
            node = parents[node]
            feature = nodes[node].split.feature
            is_new = True
            for index in range(n_terms):
                is_new &= terms[index].feature != feature
            if is_new and self.feature_scales[feature] > 0:
                n_terms += self.write_term(nodes, parents, leaf, feature, terms + n_terms)

    cdef bint write_term(
        self, const TreeNode* nodes, const int32_t* parents, Py_ssize_t node, Py_ssize_t feature,
        LinearTerm* term,
    ) noexcept nogil:
        """Write the term of `feature` in the leaf `node`, or return False if the leaf must not have one."""
        cdef int64_t offset = self.edge_offsets[feature]
        cdef int64_t first = offset, last = self.edge_offsets[feature + 1] - 1  # the edges of the leaf's bins
        cdef const TreeNode* parent
        while node:
            parent = nodes + parents[node]
            if parent.split.feature == feature:
                if node == parent.left:
                    last = min(last, offset + parent.split.bin - 1)
                else:
                    first = max(first, offset + parent.split.bin)
            node = parents[node]
        if first >= last:
            return False
        cdef double lower = self.feature_ranges[feature, 0]
        cdef double upper = min(self.feature_ranges[feature, 1], self.upper_edges[last])
        if first > offset:
            lower = max(lower, self.upper_edges[first - 1])
        cdef double center = self.bin_centers[(first + last) // 2]
        cdef double radius = max(upper - center, center - lower)
        if not 1e-300 < radius <= MAX_RADIUS_PER_SCALE * self.feature_scales[feature]:
            return False
        term[0] = LinearTerm(center, 1 / radius, feature)
        return True
