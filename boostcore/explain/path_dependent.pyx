"""Path-dependent SHAP values by Gauss-Legendre quadrature, with one row in each SIMD lane.

Let each feature group be present with probability t. On a path, a group whose edges have cover fractions
with product z contributes the factor f = t a + (1 - t) z, where a is 1 if the row takes all of those edges
and otherwise 0. Its Shapley value is the integral over t of the sum, over the leaves, of

    value * (product of every group's f) * d,        d = (a - z) / f,

where d is the log-derivative of f with respect to t. The interaction of two groups has both of their d.
The integrand is a polynomial whose degree is less than the number of groups on the path, so half that many
points integrate it exactly.

One depth-first traversal computes everything. On entry, an edge multiplies the weight by the ratio of its
group's new f to the previous one, which lies between 0 and 1, so depth causes no loss of precision. On exit,
it adds to its group the weighted sum of the leaves below times the change in d. Over the edges of one group
these changes telescope.
"""

from functools import cache

import numpy as np

from boostcore.explain.tree_paths cimport (
    LANES,
    ConstLaneArray,
    LaneArray,
    PathEdge,
    TreeEdges,
    TreePaths,
    evaluate_edge,
    get_pair_index,
)
from boostcore.runtime.simd cimport AVX2, AVX512, get_simd_level, inline_void, void_avx2, void_avx512

cdef struct QuadraturePoint:
    double p_present  # t
    double p_absent  # 1 - t
    double off_path_log_derivative  # d where a = 0, which is -1 / (1 - t) for any z
    double weight

cdef struct LogDerivatives:  # of an edge's group at one point, for a row that has a = 1 above the edge
    double inverse_factor  # 1 / f if the row takes the edge
    double on_path  # d if the row takes the edge
    double on_path_delta  # the change in d if the row takes the edge
    double off_path_delta  # the change in d if it does not

cdef struct PathLevel:  # the state at one depth of the current path
    const PathEdge* edge
    Py_ssize_t sum_index  # where the contribution of its feature group is added
    double cover_product  # z
    bint is_superseded  # a deeper edge has the same feature group
    LogDerivatives* log_derivatives  # (n_points,)
    double* takes_edge  # (n_lanes,): 1 if the row takes this edge
    double* on_path  # (n_lanes,): a
    double* leaves_path  # (n_lanes,): 1 if a changes to 0 at this edge
    double* weights  # (n_points, n_lanes): the product of all factors, times the quadrature weight
    double* subtree_sums  # (leaf_width, n_points, n_lanes): the sum of weight * value over the leaves below

cdef struct QuadratureContext:
    const double* columns  # (n_features, n_lanes); NULL if the lanes are the outcomes of a lookup table
    int outcome_offset  # the outcome in lane 0, if `columns` is NULL
    double* sums  # (feature groups and then pairs, n_outputs, n_lanes)
    PathLevel* levels
    const QuadraturePoint* points
    Py_ssize_t n_points, n_feature_groups, n_outputs, leaf_width, output
    bint interactions


cdef inline inline_void add_product(
    LaneArray out, ConstLaneArray lhs, ConstLaneArray rhs, int n_lanes
) noexcept nogil:
    cdef int lane
    for lane in range(n_lanes):
        out[lane] += lhs[lane] * rhs[lane]


cdef inline inline_void scale_lanes(
    LaneArray out, ConstLaneArray source, double factor, int n_lanes
) noexcept nogil:
    cdef int lane
    for lane in range(n_lanes):
        out[lane] = source[lane] * factor


cdef inline inline_void update_path_flags(
    LaneArray on_path, LaneArray leaves_path, ConstLaneArray was_on_path, ConstLaneArray takes_edge,
    int n_lanes,
) noexcept nogil:
    cdef int lane
    for lane in range(n_lanes):
        on_path[lane] = was_on_path[lane] * takes_edge[lane]
        leaves_path[lane] = was_on_path[lane] - on_path[lane]


cdef inline inline_void propagate_weights(
    LaneArray weights, ConstLaneArray parent_weights, ConstLaneArray on_path, ConstLaneArray leaves_path,
    ConstLaneArray off_path_ratios, double on_path_ratio, double leaves_path_ratio, int n_lanes,
) noexcept nogil:
    # Multiplying by flags of 0 and 1 selects exactly, and needs no SIMD compare or blend.
    cdef int lane
    for lane in range(n_lanes):
        weights[lane] = parent_weights[lane] * (
            on_path[lane] * on_path_ratio + leaves_path[lane] * leaves_path_ratio + off_path_ratios[lane]
        )


cdef inline inline_void propagate_sums(
    LaneArray contributions, LaneArray parent_sums, ConstLaneArray subtree_sums, ConstLaneArray on_path,
    ConstLaneArray leaves_path, double on_path_delta, double off_path_delta, int n_lanes,
) noexcept nogil:
    cdef int lane
    for lane in range(n_lanes):
        contributions[lane] += subtree_sums[lane] * (
            on_path[lane] * on_path_delta + leaves_path[lane] * off_path_delta
        )
        parent_sums[lane] += subtree_sums[lane]


cdef inline inline_void compute_weights(
    QuadratureContext* context, PathLevel* level, const PathLevel* previous, int n_lanes
) noexcept nogil:
    """Set the log-derivatives and weights of a level whose path flags are set.

    `previous` is the nearest level above that has the same feature group, or level 0.
    """
    cdef double off_path_ratios[LANES]  # a row that left the path earlier is weighted by the cover fraction
    cdef double on_path_factor, off_path_factor, cover_fraction = level.edge.cover_fraction
    cdef const LogDerivatives* old
    cdef LogDerivatives* updated
    cdef Py_ssize_t point, lane
    for lane in range(n_lanes):
        off_path_ratios[lane] = (1 - previous.on_path[lane]) * cover_fraction
    for point in range(context.n_points):
        old = &previous.log_derivatives[point]
        updated = &level.log_derivatives[point]
        off_path_factor = context.points[point].p_absent * level.cover_product
        on_path_factor = context.points[point].p_present + off_path_factor
        updated.inverse_factor = 1 / on_path_factor
        updated.on_path = (1 - level.cover_product) * updated.inverse_factor
        updated.on_path_delta = updated.on_path - old.on_path
        updated.off_path_delta = context.points[point].off_path_log_derivative - old.on_path
        propagate_weights(
            level.weights + point * n_lanes, (level - 1).weights + point * n_lanes, level.on_path,
            level.leaves_path, off_path_ratios, on_path_factor * old.inverse_factor,
            off_path_factor * old.inverse_factor, n_lanes,
        )


cdef inline inline_void compute_edge_flags(
    QuadratureContext* context, const PathEdge* edge, LaneArray takes_edge, int n_lanes
) noexcept nogil:
    cdef int lane
    if not edge.is_left:  # takes_edge still holds the flags of the left sibling
        for lane in range(n_lanes):
            takes_edge[lane] = 1 - takes_edge[lane]
    elif context.columns == NULL:
        for lane in range(n_lanes):
            takes_edge[lane] = ((context.outcome_offset + lane) >> edge.split_index) & 1
    else:
        evaluate_edge(edge, context.columns + <Py_ssize_t>edge.column * n_lanes, takes_edge, n_lanes)


cdef inline inline_void enter_edge(
    QuadratureContext* context, const PathEdge* edge, int n_lanes
) noexcept nogil:
    cdef PathLevel* level = &context.levels[edge.depth]
    cdef PathLevel* previous = &context.levels[edge.previous_depth]
    cdef Py_ssize_t point, output, output_stride = context.n_points * n_lanes
    level.edge = edge
    level.sum_index = edge.group_split_index if context.columns == NULL else edge.feature_group
    level.cover_product = previous.cover_product * edge.cover_fraction
    level.is_superseded = False
    previous.is_superseded = True
    compute_edge_flags(context, edge, level.takes_edge, n_lanes)
    update_path_flags(level.on_path, level.leaves_path, previous.on_path, level.takes_edge, n_lanes)
    compute_weights(context, level, previous, n_lanes)
    for output in range(context.leaf_width):
        for point in range(context.n_points):
            scale_lanes(
                level.subtree_sums + output * output_stride + point * n_lanes,
                level.weights + point * n_lanes,
                edge.leaf_values[output] if edge.leaf_values != NULL else 0,
                n_lanes,
            )


cdef inline inline_void exit_edge(QuadratureContext* context, PathLevel* level, int n_lanes) noexcept nogil:
    cdef double* sums = context.sums + (level.sum_index * context.n_outputs + context.output) * n_lanes
    cdef Py_ssize_t output, point, offset, depth
    for output in range(context.leaf_width):
        for point in range(context.n_points):
            offset = (output * context.n_points + point) * n_lanes
            propagate_sums(
                sums + output * n_lanes, (level - 1).subtree_sums + offset, level.subtree_sums + offset,
                level.on_path, level.leaves_path, level.log_derivatives[point].on_path_delta,
                level.log_derivatives[point].off_path_delta, n_lanes,
            )
    if context.interactions:
        for depth in range(1, level.edge.depth):
            if not context.levels[depth].is_superseded:
                add_interaction(context, level, &context.levels[depth], n_lanes)
    context.levels[level.edge.previous_depth].is_superseded = False


cdef inline inline_void add_interaction(
    QuadratureContext* context, PathLevel* level, PathLevel* ancestor, int n_lanes
) noexcept nogil:
    """Add the change that an edge makes to the product of its group's d and the d of an ancestor's group."""
    cdef Py_ssize_t pair = get_pair_index(context.n_feature_groups, level.sum_index, ancestor.sum_index)
    cdef double* sums = context.sums + (pair * context.n_outputs + context.output) * n_lanes
    cdef double deltas[LANES]
    cdef double on_path_delta, off_path_delta, on_path_derivative, off_path_derivative
    cdef Py_ssize_t output, point, lane
    for point in range(context.n_points):
        on_path_delta = level.log_derivatives[point].on_path_delta
        off_path_delta = level.log_derivatives[point].off_path_delta
        on_path_derivative = ancestor.log_derivatives[point].on_path
        off_path_derivative = context.points[point].off_path_log_derivative
        for lane in range(n_lanes):
            deltas[lane] = (
                level.on_path[lane] * on_path_delta + level.leaves_path[lane] * off_path_delta
            ) * (
                ancestor.on_path[lane] * on_path_derivative
                + (1 - ancestor.on_path[lane]) * off_path_derivative
            )
        for output in range(context.leaf_width):
            add_product(
                sums + output * n_lanes, level.subtree_sums + (output * context.n_points + point) * n_lanes,
                deltas, n_lanes,
            )


cdef inline inline_void traverse_tree(
    QuadratureContext* context, const TreeEdges* tree, int n_lanes
) noexcept nogil:
    cdef const PathEdge* edge = tree.start
    cdef Py_ssize_t point, lane, depth
    for point in range(context.n_points):
        for lane in range(n_lanes):
            context.levels[0].weights[point * n_lanes + lane] = context.points[point].weight
    while edge != tree.stop:
        enter_edge(context, edge, n_lanes)
        depth = edge.depth
        edge += 1
        while depth >= (1 if edge == tree.stop else edge.depth):
            exit_edge(context, &context.levels[depth], n_lanes)
            depth -= 1


cdef inline inline_void traverse_tree_unrolled(
    const QuadratureContext* context, const TreeEdges* tree, int n_points
) noexcept nogil:
    cdef QuadratureContext local = context[0]  # constants in a local copy let the compiler unroll the loops
    local.n_points = n_points
    local.leaf_width = 1
    local.interactions = False
    traverse_tree(&local, tree, 1)


cdef void traverse_tree_single_lane(QuadratureContext* context, const TreeEdges* tree) noexcept nogil:
    cdef bint can_unroll = context.leaf_width == 1 and not context.interactions
    if can_unroll and context.n_points == 3:
        traverse_tree_unrolled(context, tree, 3)
    elif can_unroll and context.n_points == 4:
        traverse_tree_unrolled(context, tree, 4)
    else:
        traverse_tree(context, tree, 1)


cdef void traverse_tree_baseline(QuadratureContext* context, const TreeEdges* tree) noexcept nogil:
    traverse_tree(context, tree, LANES)


cdef void_avx2 traverse_tree_avx2(QuadratureContext* context, const TreeEdges* tree) noexcept nogil:
    traverse_tree(context, tree, LANES)


cdef void_avx512 traverse_tree_avx512(QuadratureContext* context, const TreeEdges* tree) noexcept nogil:
    traverse_tree(context, tree, LANES)


cdef void dispatch_tree(QuadratureContext* context, const TreeEdges* tree, Py_ssize_t n_lanes) noexcept nogil:
    if n_lanes == 1:
        traverse_tree_single_lane(context, tree)
    elif get_simd_level() == AVX512:
        traverse_tree_avx512(context, tree)
    elif get_simd_level() == AVX2:
        traverse_tree_avx2(context, tree)
    else:
        traverse_tree_baseline(context, tree)


@cache
def compute_gauss_legendre_rule(n_points):
    """Return the rule on [0, 1] as an array of shape (n_points, 4), with a QuadraturePoint in each row."""
    roots, weights = np.polynomial.legendre.leggauss(n_points)
    return np.column_stack([(1 + roots) / 2, (1 - roots) / 2, -2 / (1 - roots), weights / 2])


cdef class QuadratureWorkspace:
    """The path levels of one thread. Level 0 represents a feature group that is not yet on the path."""

    cdef unsigned char[::1] struct_buffer
    cdef double[::1] lane_buffer
    cdef PathLevel* levels

    def __init__(self, TreePaths paths, Py_ssize_t n_lanes):
        cdef Py_ssize_t n_points = (paths.max_slots + 1) // 2
        cdef Py_ssize_t n_levels = paths.max_depth + 1
        cdef Py_ssize_t level_size = (3 + n_points * (1 + paths.leaf_width)) * n_lanes
        cdef Py_ssize_t level_bytes = sizeof(PathLevel) + n_points * sizeof(LogDerivatives)
        self.struct_buffer = np.zeros(n_levels * level_bytes, np.uint8)
        self.lane_buffer = np.zeros(n_levels * level_size + 8)
        self.levels = <PathLevel*>&self.struct_buffer[0]
        cdef double* aligned_buffer = <double*>((<size_t>&self.lane_buffer[0] + 63) // 64 * 64)
        cdef PathLevel* level
        cdef Py_ssize_t depth, lane, point
        for depth in range(n_levels):
            level = &self.levels[depth]
            level.log_derivatives = <LogDerivatives*>(self.levels + n_levels) + depth * n_points
            level.takes_edge = aligned_buffer + depth * level_size
            level.on_path = level.takes_edge + n_lanes
            level.leaves_path = level.on_path + n_lanes
            level.weights = level.leaves_path + n_lanes
            level.subtree_sums = level.weights + n_points * n_lanes
        self.levels[0].cover_product = 1
        for lane in range(n_lanes):
            self.levels[0].on_path[lane] = 1
        for point in range(n_points):
            self.levels[0].log_derivatives[point].inverse_factor = 1


cdef class QuadratureKernel:
    """The quadrature rules for the trees of a forest. It is immutable, so threads can share it."""

    cdef TreePaths paths
    cdef const double[:, ::1] points  # the concatenated rules
    cdef const Py_ssize_t[::1] rule_offsets  # by tree

    def __init__(self, TreePaths paths):
        tree_n_points = np.maximum((paths.tree_n_slots + 1) // 2, 1)
        rule_sizes, rule_indices = np.unique(tree_n_points, return_inverse=True)
        rules = map(compute_gauss_legendre_rule, rule_sizes.tolist())
        self.paths = paths
        self.points = np.concatenate([np.empty((0, 4)), *rules])
        self.rule_offsets = (np.cumsum(rule_sizes) - rule_sizes).astype(np.intp)[rule_indices]

    def add_contributions(
        self, const double[:, :, ::1] columns, double[:, :, :, ::1] sums, const Py_ssize_t[::1] trees,
        bint interactions,
    ):
        """Add the Shapley values of `trees` to `sums`, and optionally their interaction indices.

        Parameters
        ----------
        columns : ndarray of float64, shape (n_row_groups, len(paths.features), n_lanes)
            The feature values. n_lanes is 1 or LANES.
        sums : ndarray of float64, shape (n_row_groups, n_sums, n_outputs, n_lanes)
            The sums of the feature groups and then of their pairs, in units of the raw score.
        trees : ndarray of intp, shape (n_trees,)
            The indices of the trees to add, in order.
        interactions : bool
            Whether `sums` includes the pairs.
        """
        cdef Py_ssize_t row_group, index, n_lanes = columns.shape[2]
        cdef QuadratureWorkspace workspace = QuadratureWorkspace(self.paths, n_lanes)
        cdef QuadratureContext context
        context.levels = workspace.levels
        context.interactions = interactions
        context.n_feature_groups = self.paths.n_feature_groups
        context.n_outputs = self.paths.n_outputs
        with nogil:
            for row_group in range(columns.shape[0]):
                context.columns = &columns[row_group, 0, 0]
                context.sums = &sums[row_group, 0, 0, 0]
                for index in range(trees.shape[0]):
                    context.output = self.paths.trees[trees[index]].output
                    self.integrate_tree(&context, trees[index], n_lanes)

    def compute_lookup_table(self, Py_ssize_t tree, bint interactions):
        """Return the sums for every outcome of a tree that has at most MAX_LOOKUP_SPLITS distinct splits.

        The shape is (n_outcomes, splits and then pairs, leaf_width). Bit k of an outcome is set if the row
        goes left at split k. The contribution of a feature group is stored at its first split.
        """
        cdef Py_ssize_t row_group, n_splits = self.paths.trees[tree].n_lookup_splits
        cdef Py_ssize_t n_outcomes = 1 << n_splits
        n_sums = n_splits * (n_splits + 1) // 2 if interactions else n_splits
        table = np.zeros(((n_outcomes + LANES - 1) // LANES, n_sums, self.paths.leaf_width, LANES))
        cdef double[:, :, :, ::1] sums = table
        cdef QuadratureWorkspace workspace = QuadratureWorkspace(self.paths, LANES)
        cdef QuadratureContext context
        context.columns = NULL
        context.levels = workspace.levels
        context.interactions = interactions
        context.n_feature_groups = n_splits
        context.n_outputs = self.paths.leaf_width
        context.output = 0
        for row_group in range(sums.shape[0]):
            context.outcome_offset = <int>row_group * LANES
            context.sums = &sums[row_group, 0, 0, 0]
            self.integrate_tree(&context, tree, LANES)
        return table.transpose(0, 3, 1, 2).reshape(-1, n_sums, self.paths.leaf_width)[:n_outcomes]

    cdef void integrate_tree(
        self, QuadratureContext* context, Py_ssize_t tree, Py_ssize_t n_lanes
    ) noexcept nogil:
        context.points = <const QuadraturePoint*>&self.points[self.rule_offsets[tree], 0]
        context.n_points = (self.paths.trees[tree].n_slots + 1) // 2
        context.leaf_width = self.paths.leaf_width
        dispatch_tree(context, &self.paths.trees[tree], n_lanes)
