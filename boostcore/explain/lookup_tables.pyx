"""Path-dependent SHAP values of trees with at most 8 distinct splits, looked up by the splits' outcomes.

A symmetric tree of depth 6 has 63 splits but only 6 distinct ones, so a row has one of 64 outcomes. The same
holds for any tree with few splits. The values of every outcome are computed once per model.
"""

import numpy as np

from cpython.exc cimport PyErr_CheckSignals

from boostcore.explain.tree_paths cimport LANES, PathEdge, TreeEdges, TreePaths, evaluate_edge, get_pair_index

cdef struct LookupContext:
    const double* columns  # (n_features, n_lanes)
    double* sums  # (feature groups and then pairs, n_outputs, n_lanes)
    const double* table  # (n_outcomes, splits and then pairs, leaf_width)
    const double* entries[LANES]  # the table entry of each row
    Py_ssize_t n_lanes, n_feature_groups, n_outputs, leaf_width
    bint interactions


cdef inline void find_entries(LookupContext* context, const TreeEdges* tree) noexcept nogil:
    cdef Py_ssize_t n_splits = tree.n_lookup_splits
    cdef Py_ssize_t n_lanes = context.n_lanes
    cdef Py_ssize_t n_sums = n_splits * (n_splits + 1) // 2 if context.interactions else n_splits
    cdef Py_ssize_t entry_size = n_sums * context.leaf_width
    cdef Py_ssize_t split, lane
    cdef const PathEdge* edge
    cdef double takes_edge[LANES]
    cdef double outcomes[LANES]
    for lane in range(n_lanes):
        outcomes[lane] = 0
    for split in range(n_splits):
        edge = tree.lookup_splits[split]
        evaluate_edge(edge, context.columns + edge.column * n_lanes, takes_edge, n_lanes)
        for lane in range(n_lanes):
            outcomes[lane] += takes_edge[lane] * (1 << split)
    for lane in range(n_lanes):
        context.entries[lane] = context.table + <Py_ssize_t>outcomes[lane] * entry_size


cdef inline void add_contribution(
    LookupContext* context, const TreeEdges* tree, Py_ssize_t sum_index, Py_ssize_t entry_index
) noexcept nogil:
    cdef Py_ssize_t output, lane, n_lanes = context.n_lanes
    cdef double* sums = context.sums + (sum_index * context.n_outputs + tree.output) * n_lanes
    for output in range(context.leaf_width):
        for lane in range(n_lanes):
            sums[output * n_lanes + lane] += context.entries[lane][entry_index * context.leaf_width + output]


cdef void look_up_tree(LookupContext* context, const TreeEdges* tree) noexcept nogil:
    cdef Py_ssize_t split, other_split, feature_group, pair
    find_entries(context, tree)
    for split in range(tree.n_lookup_splits):
        if tree.lookup_splits[split].group_split_index != split:
            continue
        feature_group = tree.lookup_splits[split].feature_group
        add_contribution(context, tree, feature_group, split)
        if not context.interactions:
            continue
        for other_split in range(split):
            if tree.lookup_splits[other_split].group_split_index == other_split:
                pair = get_pair_index(
                    context.n_feature_groups, feature_group, tree.lookup_splits[other_split].feature_group
                )
                add_contribution(
                    context, tree, pair, get_pair_index(tree.n_lookup_splits, split, other_split)
                )


cdef class ShapLookupTables:
    """The tables of the first eligible trees that fit in `max_elements` values. Threads can share them."""

    cdef readonly object trees  # the indices of the trees that have a table
    cdef TreePaths paths
    cdef const double[::1] tables
    cdef const Py_ssize_t[::1] table_offsets  # by tree

    def __init__(self, TreePaths paths, quadrature, bint interactions, max_elements):
        n_splits = paths.tree_n_lookup_splits
        n_sums = n_splits * (n_splits + 1) // 2 if interactions else n_splits
        sizes = (n_sums * paths.leaf_width) << n_splits
        stops = np.cumsum(sizes, dtype=np.intp)
        starts = stops - sizes
        self.trees = np.flatnonzero((sizes > 0) & (stops <= max_elements))
        tables = np.empty(sizes[self.trees].sum())
        for tree in self.trees:
            PyErr_CheckSignals()
            tables[starts[tree]:stops[tree]] = quadrature.compute_lookup_table(tree, interactions).ravel()
        self.paths = paths
        self.tables = tables
        self.table_offsets = starts

    def add_contributions(
        self, const double[:, :, ::1] columns, double[:, :, :, ::1] sums, const Py_ssize_t[::1] trees,
        bint interactions,
    ):
        """Add the Shapley values of `trees`, a subset of `self.trees`.

        The parameters are those of `QuadratureKernel.add_contributions`. `interactions` must equal the value
        with which the tables were built.
        """
        cdef Py_ssize_t row_group, index
        cdef LookupContext context
        context.n_lanes = columns.shape[2]
        context.interactions = interactions
        context.leaf_width = self.paths.leaf_width
        context.n_feature_groups = self.paths.n_feature_groups
        context.n_outputs = self.paths.n_outputs
        with nogil:
            for index in range(trees.shape[0]):
                context.table = &self.tables[self.table_offsets[trees[index]]]
                for row_group in range(columns.shape[0]):
                    context.columns = &columns[row_group, 0, 0]
                    context.sums = &sums[row_group, 0, 0, 0]
                    look_up_tree(&context, &self.paths.trees[trees[index]])
