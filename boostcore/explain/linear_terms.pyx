"""Exact SHAP values of the linear terms of leaves. The other kernels explain the leaf values.

Let each feature group be present with probability t. As in path_dependent.pyx, a group on the path of a leaf
has the factor f = t a + (1 - t) z, where a is 1 if the row takes all edges of the group, and otherwise 0. If
the group is absent, z is the product of their cover fractions, or the `a` of a background row. The terms of
the group's features sum to L for the row, and to B if it is absent: 0, or their sum for the background row.
The expected sum of the leaf's terms is then

    P U,   with P = product of all f,   U = sum of all u,   u = (t a L + (1 - t) z B) / f.

With d = (a - z) / f and e = (a L - z B) / f - u d, the derivatives of log f and of u, a group's Shapley value
is the integral over t of P (d U + e), and the interaction of two groups that of P (d d' U + d e' + d' e).
This is linear in B, so the background rows that have the same z for all groups are processed together.
"""

import numpy as np

from libc.stdint cimport int32_t, int64_t
from libc.string cimport memcmp, memset

from boostcore.explain.tree_paths cimport PathEdge, TreeEdges, TreePaths, evaluate_edge, get_pair_index
from boostcore.inference.linear_leaves cimport compute_deviation

from boostcore.explain.path_dependent import compute_gauss_legendre_rule


cdef class LinearTermKernel:
    """Threads can share a kernel.

    Parameters
    ----------
    paths : TreePaths
    forest : Forest
        The forest of `paths`. It must have `linear_terms`.
    background : ndarray of float64, shape (len(paths.features), n_background_rows), or None
        None selects path-dependent values.
    """

    cdef TreePaths paths
    cdef const double[:, ::1] values, background
    cdef const int64_t[::1] cell_start  # the terms of each element of `values`
    cdef const int32_t[::1] term_columns
    cdef const double[::1] centers, slopes
    cdef const double[:, ::1] rules  # the quadrature rule of n points starts at row n (n - 1) / 2

    def __init__(self, TreePaths paths not None, forest, background=None):
        terms = forest.linear_terms
        self.paths = paths
        self.values = forest.value
        self.background = background
        self.cell_start = np.searchsorted(terms.get_cells(paths.leaf_width), np.arange(forest.value.size + 1))
        self.term_columns = np.searchsorted(paths.features, terms.feature).astype(np.int32)
        self.centers = terms.center
        self.slopes = terms.slope
        point_counts = range(1, (paths.max_slots + 1) // 2 + 1)
        self.rules = np.concatenate([compute_gauss_legendre_rule(n_points) for n_points in point_counts])

    def add_contributions(
        self, const double[:, :, ::1] columns, double[:, :, :, ::1] sums, const Py_ssize_t[::1] trees,
        bint interactions,
    ):
        """Add the Shapley values of the terms of `trees`, summed over any background rows.

        The parameters are those of `QuadratureKernel.add_contributions`, but n_lanes may have any value.
        """
        cdef LeafExplainer explainer = LeafExplainer(self, columns.shape[2], interactions)
        cdef Py_ssize_t index, row_group
        with nogil:
            for row_group in range(columns.shape[0]):
                explainer.columns = &columns[row_group, 0, 0]
                explainer.sums = &sums[row_group, 0, 0, 0]
                for index in range(trees.shape[0]):
                    explainer.add_tree(&self.paths.trees[trees[index]])


cdef class LeafExplainer:
    """The workspace of one call. A slot is a feature group on the current path."""

    cdef LinearTermKernel kernel
    cdef const double* columns  # (n_features, n_lanes)
    cdef double* sums  # (feature groups and then pairs, n_outputs, n_lanes)
    cdef Py_ssize_t n_lanes, n_slots, depth, n_patterns
    cdef bint interactions
    cdef size_t[::1] path  # the address of the edge at each depth, from index 0
    cdef int32_t[::1] slot_groups
    cdef double[::1] takes_edge
    # (n_rows, max_slots): a and L of each row; then z and the summed B of each distinct background pattern
    cdef double[:, ::1] on_path, term_sums, absent_on_path, absent_term_sums
    cdef double[::1] pattern_counts, log_derivatives, term_derivatives

    def __init__(self, LinearTermKernel kernel, Py_ssize_t n_lanes, bint interactions):
        max_slots = kernel.paths.max_slots
        n_background_rows = 1 if kernel.background is None else kernel.background.shape[1]
        self.kernel = kernel
        self.n_lanes = n_lanes
        self.interactions = interactions
        self.path = np.empty(kernel.paths.max_depth, np.uintp)
        self.slot_groups = np.empty(max_slots, np.int32)
        self.takes_edge = np.empty(max(n_lanes, n_background_rows))
        self.on_path, self.term_sums = np.empty((2, n_lanes, max_slots))
        self.absent_on_path, self.absent_term_sums = np.zeros((2, n_background_rows, max_slots))
        self.pattern_counts = np.ones(n_background_rows)
        self.log_derivatives, self.term_derivatives = np.empty((2, max_slots))

    cdef void add_tree(self, const TreeEdges* tree) noexcept nogil:
        cdef const PathEdge* edge = tree.start
        cdef Py_ssize_t column, cell, lane
        while edge != tree.stop:
            self.depth, self.n_slots = edge.depth, edge.n_slots
            self.path[edge.depth - 1] = <size_t>edge
            self.slot_groups[edge.slot] = edge.feature_group
            for column in range(self.kernel.paths.leaf_width if edge.leaf_values != NULL else 0):
                cell = edge.leaf_values + column - &self.kernel.values[0, 0]
                if self.kernel.cell_start[cell] < self.kernel.cell_start[cell + 1]:
                    self.evaluate_rows(cell, self.columns, self.n_lanes, self.on_path, self.term_sums)
                    self.evaluate_absent_groups(cell)
                    for lane in range(self.n_lanes):
                        self.add_row(lane, self.sums + (tree.output + column) * self.n_lanes + lane)
            edge += 1

    cdef void evaluate_rows(
        self, Py_ssize_t cell, const double* columns, Py_ssize_t n_rows, double[:, ::1] on_path,
        double[:, ::1] term_sums,
    ) noexcept nogil:
        """Write a and L, by row and slot, for the terms of the leaf value `cell`."""
        cdef const PathEdge* edge
        cdef Py_ssize_t depth, row, term
        memset(&term_sums[0, 0], 0, n_rows * term_sums.shape[1] * sizeof(double))
        for depth in range(self.depth):
            edge = <const PathEdge*>self.path[depth]
            evaluate_edge(edge, columns + edge.column * n_rows, &self.takes_edge[0], n_rows)
            for row in range(n_rows):
                on_path[row, edge.slot] = self.takes_edge[row] * (
                    on_path[row, edge.slot] if edge.previous_depth else 1
                )
        for term in range(self.kernel.cell_start[cell], self.kernel.cell_start[cell + 1]):
            for depth in range(self.depth):  # a Forest guarantees that the feature is on the path
                edge = <const PathEdge*>self.path[depth]
                if edge.column == self.kernel.term_columns[term]:
                    break
            for row in range(n_rows):
                term_sums[row, edge.slot] += self.kernel.slopes[term] * compute_deviation(
                    columns[edge.column * n_rows + row], self.kernel.centers[term]
                )

    cdef void evaluate_absent_groups(self, Py_ssize_t cell) noexcept nogil:
        """Write z and B of each distinct pattern, and the number of background rows that have it."""
        cdef const PathEdge* edge
        cdef Py_ssize_t depth, row, pattern, slot, n_rows = self.absent_on_path.shape[0]
        self.n_patterns = 1
        if self.kernel.background is None:
            for depth in range(self.depth):
                edge = <const PathEdge*>self.path[depth]
                self.absent_on_path[0, edge.slot] = edge.cover_fraction * (
                    self.absent_on_path[0, edge.slot] if edge.previous_depth else 1
                )
            return
        self.evaluate_rows(
            cell, &self.kernel.background[0, 0], n_rows, self.absent_on_path, self.absent_term_sums
        )
        self.pattern_counts[0] = 1
        for row in range(1, n_rows):  # compacts in place, since `pattern` is at most `row`
            pattern = 0
            while pattern < self.n_patterns and memcmp(
                &self.absent_on_path[pattern, 0], &self.absent_on_path[row, 0], self.n_slots * sizeof(double)
            ):
                pattern += 1
            if pattern < self.n_patterns:
                self.pattern_counts[pattern] += 1
                for slot in range(self.n_slots):
                    self.absent_term_sums[pattern, slot] += self.absent_term_sums[row, slot]
                continue
            self.n_patterns += 1
            self.pattern_counts[pattern] = 1
            for slot in range(self.n_slots):
                self.absent_on_path[pattern, slot] = self.absent_on_path[row, slot]
                self.absent_term_sums[pattern, slot] = self.absent_term_sums[row, slot]

    cdef void add_row(self, Py_ssize_t lane, double* sums) noexcept nogil:
        """Add the values of the current leaf for one row. `sums` points to its sum of feature group 0."""
        cdef Py_ssize_t pattern, slot, point, n_points = (self.n_slots + 1) // 2
        cdef const double* rule = &self.kernel.rules[n_points * (n_points - 1) // 2, 0]
        for pattern in range(self.n_patterns):
            for slot in range(self.n_slots):
                if self.on_path[lane, slot] + self.absent_on_path[pattern, slot] < 1e-200:
                    break  # f is 0, so no coalition reaches the leaf
            else:
                for point in range(n_points):
                    self.add_point(lane, pattern, rule[4 * point], rule[4 * point + 3], sums)

    cdef inline void add_point(
        self, Py_ssize_t lane, Py_ssize_t pattern, double t, double weight, double* sums
    ) noexcept nogil:
        """Add the integrands at `t`, times `weight`."""
        cdef double* d = &self.log_derivatives[0]
        cdef double* e = &self.term_derivatives[0]
        cdef const int32_t* groups = &self.slot_groups[0]
        cdef double a, z, factor, inverse, present_sum, absent_sum, u, total = 0
        cdef Py_ssize_t i, j, stride = self.kernel.paths.n_outputs * self.n_lanes
        for i in range(self.n_slots):
            a, z = self.on_path[lane, i], self.absent_on_path[pattern, i]
            present_sum = a * self.term_sums[lane, i] * self.pattern_counts[pattern]
            absent_sum = z * self.absent_term_sums[pattern, i]
            factor = t * a + (1 - t) * z
            inverse = 1 / factor
            u = (t * present_sum + (1 - t) * absent_sum) * inverse
            d[i] = (a - z) * inverse
            e[i] = (present_sum - absent_sum) * inverse - u * d[i]
            total += u
            weight *= factor
        for i in range(self.n_slots):
            sums[groups[i] * stride] += weight * (d[i] * total + e[i])
            for j in range(i if self.interactions else 0):
                sums[get_pair_index(self.kernel.paths.n_feature_groups, groups[i], groups[j]) * stride] += (
                    weight * (d[i] * d[j] * total + d[i] * e[j] + d[j] * e[i])
                )
