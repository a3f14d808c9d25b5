"""Prediction by tree traversal on raw values, with many traversals interleaved.

A step has a single branch, which only a missing value or a categorical split takes. The traversals are
independent, so their loads overlap. They are either the trees of one row or the rows of one tree.
"""

import numpy as np

from libc.math cimport INFINITY, NAN

from boostcore.inference.block_view cimport load_value, skip_rows
from boostcore.inference.linear_leaves cimport LinearLeaves, add_leaf_terms
from boostcore.runtime.simd cimport inline_void, prefetch

from boostcore.inference.cost_model import (
    CATEGORICAL_STEP_CYCLES,
    RAW_STEP_CYCLES,
    estimate_leaf_cycles,
    get_cache_miss_factor,
)
from boostcore.inference.node_order import NodeOrder, compute_balanced_depth, compute_rows_per_block

cdef extern from "<math.h>" nogil:
    bint isunordered(double left, double right)
    bint isgreaterequal(double left, double right)

cdef extern from "simd_words.h" nogil:
    bint UNLIKELY(bint condition)

cdef enum:
    MAX_TRAVERSALS = 256  # that are interleaved
    STEPS_PER_COMPACTION = 3  # between two removals of the traversals that have reached a leaf
    MAX_COPIED_FEATURES = 256  # a row this short is copied to contiguous doubles, which shortens every step
    MIN_ROWS_PER_BLOCK = 16  # fewer rows would not fill the pipeline within one tree
    MIN_WIDE_ROW_BYTES = 1024  # a tile of such rows would not stay in the cache from one tree to the next

cdef struct TraversalState:
    uint32_t node
    uint32_t lane  # the index of the tree or row among the interleaved ones

TRAVERSAL_NODE_DTYPE = np.dtype([("threshold", np.float64), ("feature", np.uint32), ("left", np.uint32)])


cdef build_nodes(
    const double[::1] threshold, const int32_t[::1] feature, const int32_t[::1] category_set,
    const uint32_t[::1] left,
):
    cdef TraversalNode[::1] nodes = np.empty(len(left), TRAVERSAL_NODE_DTYPE)
    cdef double thresholds[3]  # by node type, which avoids a branch: numeric split, leaf, categorical split
    cdef Py_ssize_t node, node_type
    thresholds[1] = INFINITY
    thresholds[2] = NAN
    for node in range(len(left)):
        thresholds[0] = threshold[node]
        node_type = (feature[node] < 0) + 2 * (category_set[node] >= 0)
        nodes[node] = TraversalNode(thresholds[node_type], max(feature[node], 0), left[node])
    return nodes.base


cdef class TraversalEngine:
    """A `PredictionEngine` for any forest and any number of rows."""

    def __init__(self, analysis):
        forest = analysis.forest
        order = NodeOrder(forest)
        indices = order.forest_indices
        category_set = forest.category_set[indices]
        nodes = build_nodes(forest.threshold[indices], forest.feature[indices], category_set, order.left)
        missing_right = order.is_split & ~forest.missing_left[indices]

        self.n_trees = forest.n_trees
        self.n_outputs = forest.n_outputs
        self.forest_indices = indices
        self.rows_per_block = compute_rows_per_block(forest)
        self.buffers = []
        self.forest = TraversalForest(
            nodes=<const TraversalNode*>self.retain_array(nodes, TRAVERSAL_NODE_DTYPE),
            roots=<const uint32_t*>self.retain_array(order.roots, np.uint32),
            tree_output=<const int32_t*>self.retain_array(forest.tree_output, np.int32),
            value=<const double*>self.retain_array(forest.value[indices], np.float64),
            linear_leaves=self.retain_linear_leaves(forest),
            missing_right=<const uint8_t*>self.retain_array(missing_right, np.bool_),
            category_set=<const int32_t*>self.retain_array(category_set, np.int32),
            set_start=<const int64_t*>self.retain_array(forest.set_start, np.int64),
            set_words=<const uint32_t*>self.retain_array(forest.set_words, np.uint32),
            n_features=forest.n_features,
            leaf_width=forest.value.shape[1],
            n_initial_steps=compute_balanced_depth(forest),
        )

    @staticmethod
    def supports(analysis):
        return True

    @staticmethod
    def estimate_cycles(analysis, n_rows, is_sparse):
        cdef double n_splits = analysis.n_splits
        cdef double categorical_fraction = <double>analysis.n_categorical_splits / max(n_splits, 1.0)
        cdef double step_cycles = RAW_STEP_CYCLES + CATEGORICAL_STEP_CYCLES * categorical_fraction
        step_cycles *= <double>get_cache_miss_factor(analysis)
        cdef double value_cycles = estimate_leaf_cycles(analysis)
        return <double>n_rows * (<double>analysis.n_steps_per_row * step_cycles + value_cycles)

    @staticmethod
    def estimate_setup_cycles(analysis):
        return 0.0  # small batches and single rows need this engine anyway

    cdef const void* retain_array(self, values, dtype) except? NULL:
        """Return the address of `values` as a contiguous array that lives as long as the engine."""
        array = np.ascontiguousarray(values, dtype)
        self.buffers.append(array)
        return <const void*><size_t>array.ctypes.data

    cdef LinearLeafArrays retain_linear_leaves(self, forest) except *:
        if forest.linear_terms is None:
            return LinearLeafArrays(NULL, NULL)
        cells = np.arange(forest.value.size).reshape(forest.value.shape)[self.forest_indices]
        cdef LinearLeaves linear_leaves = LinearLeaves(forest, cells.ravel())
        self.buffers.append(linear_leaves)
        return linear_leaves.arrays

    def add_scores(self, block, double[:, ::1] out, Py_ssize_t tree_start=0, tree_stop=None):
        """Add the trees in `range(tree_start, tree_stop)` to `out`, of shape (n_rows, n_outputs)."""
        cdef BlockView view = BlockView(block, self.forest.n_features)
        if tree_stop is None:
            tree_stop = self.n_trees
        view.check_output_shape(out, self.n_outputs)
        if not 0 <= tree_start <= tree_stop <= self.n_trees:
            raise IndexError(
                f"Expected 0 <= tree_start <= tree_stop <= {self.n_trees}; got {tree_start} and {tree_stop}."
            )
        if view.n_rows:
            self.traverse_rows(view, tree_start, tree_stop, TraversalOutput(&out[0, 0], NULL, self.n_outputs))

    def predict_leaves(self, block):
        """Return the leaf of each row, as an index into the forest's node arrays: (n_rows, n_trees)."""
        cdef BlockView view = BlockView(block, self.forest.n_features)
        leaves = np.empty((view.n_rows, self.n_trees), np.int32)
        cdef int32_t[:, ::1] out = leaves
        if leaves.size:
            self.traverse_rows(view, 0, self.n_trees, TraversalOutput(NULL, &out[0, 0], self.n_trees))
        return leaves if isinstance(self.forest_indices, slice) else self.forest_indices[leaves]

    cdef void add_row_scores(self, const DenseRows* row, double* scores) noexcept nogil:
        predict_row(&self.forest, row, 0, 0, self.n_trees, TraversalOutput(scores, NULL, self.n_outputs))

    cdef int traverse_rows(
        self, BlockView block, Py_ssize_t tree_start, Py_ssize_t tree_stop, TraversalOutput output
    ) except -1:
        cdef double[::1] row_buffer = np.zeros(self.forest.n_features + 1) if block.is_sparse else None
        cdef Py_ssize_t row = 0, row_stop
        cdef DenseRows values
        cdef bint is_row_wise = (
            not block.is_sparse and should_traverse_by_row(&self.forest, &block.dense, tree_stop - tree_start)
        )
        with nogil:
            while row < block.n_rows:
                row_stop = row + 1
                if block.is_sparse:
                    values = block.scatter_row(row, &row_buffer[0])
                    predict_row(&self.forest, &values, row, tree_start, tree_stop, output)
                    block.clear_row(row, &row_buffer[0])
                elif block.n_rows - row < MIN_ROWS_PER_BLOCK or is_row_wise:
                    values = skip_rows(&block.dense, row)
                    predict_row(&self.forest, &values, row, tree_start, tree_stop, output)
                else:
                    row_stop = min(row + self.rows_per_block, block.n_rows)
                    predict_block(&self.forest, &block.dense, row, row_stop, tree_start, tree_stop, output)
                row = row_stop
        return 0


cdef bint should_traverse_by_row(
    const TraversalForest* forest, const DenseRows* rows, Py_ssize_t n_trees
) noexcept nogil:
    """Return whether the rows are so wide that each is best prefetched completely and traversed alone."""
    cdef Py_ssize_t row_bytes = forest.n_features * rows.column_stride
    cdef bint is_densely_accessed = row_bytes <= 32 * n_trees * forest.n_initial_steps
    cdef bint has_small_trees = forest.n_initial_steps <= 8
    return MIN_WIDE_ROW_BYTES <= row_bytes <= rows.row_stride and is_densely_accessed and has_small_trees


cdef void predict_row(
    const TraversalForest* forest, const DenseRows* values, Py_ssize_t row, Py_ssize_t tree_start,
    Py_ssize_t tree_stop, TraversalOutput output,
) noexcept nogil:
    """Traverse a range of trees with the first row of `values`, and write row `row` of `output`."""
    cdef uint32_t leaves[MAX_TRAVERSALS]
    cdef double row_buffer[MAX_COPIED_FEATURES]
    cdef DenseRows copied_values = DenseRows(<const char*>row_buffer, 0, sizeof(double), True)
    cdef bint is_copied = forest.n_features <= MAX_COPIED_FEATURES
    cdef Py_ssize_t feature, lane, n_trees, tree = tree_start
    cdef double score
    if is_copied:
        for feature in range(forest.n_features):
            row_buffer[feature] = load_value(values.values + feature * values.column_stride, values.is_double)
    while tree < tree_stop:
        n_trees = min(tree_stop - tree, <Py_ssize_t>MAX_TRAVERSALS)
        if is_copied:
            find_leaves(forest, copied_values, forest.roots + tree, n_trees, leaves, True, True, False)
        elif values.is_double:
            find_leaves(forest, values[0], forest.roots + tree, n_trees, leaves, True, True, True)
        else:
            find_leaves(forest, values[0], forest.roots + tree, n_trees, leaves, False, True, True)
        if output.scores and forest.linear_leaves.term_start:
            for lane in range(n_trees):
                add_linear_leaf(forest, output, row, tree + lane, leaves[lane], values[0])
        elif output.scores and output.n_columns == 1:  # the sum stays in a register
            score = output.scores[row]
            for lane in range(n_trees):
                score += forest.value[leaves[lane]]
            output.scores[row] = score
        else:
            for lane in range(n_trees):
                record_leaf(forest, output, row, tree + lane, leaves[lane])
        tree += n_trees


cdef void predict_block(
    const TraversalForest* forest, const DenseRows* block, Py_ssize_t row_start, Py_ssize_t row_stop,
    Py_ssize_t tree_start, Py_ssize_t tree_stop, TraversalOutput output,
) noexcept nogil:
    """Traverse one tree after another with all rows in `range(row_start, row_stop)`."""
    cdef uint32_t leaves[MAX_TRAVERSALS]
    cdef Py_ssize_t tree, row, lane, n_rows
    cdef const uint32_t* root
    for tree in range(tree_start, tree_stop):
        row = row_start
        while row < row_stop:
            n_rows = min(row_stop - row, <Py_ssize_t>MAX_TRAVERSALS)
            root = forest.roots + tree
            if block.is_double:
                find_leaves(forest, skip_rows(block, row), root, n_rows, leaves, True, False, False)
            else:
                find_leaves(forest, skip_rows(block, row), root, n_rows, leaves, False, False, False)
            if output.scores and forest.linear_leaves.term_start:
                for lane in range(n_rows):
                    add_linear_leaf(
                        forest, output, row + lane, tree, leaves[lane], skip_rows(block, row + lane)
                    )
            else:
                for lane in range(n_rows):
                    record_leaf(forest, output, row + lane, tree, leaves[lane])
            row += n_rows


cdef inline inline_void add_linear_leaf(
    const TraversalForest* forest, TraversalOutput output, Py_ssize_t row, Py_ssize_t tree, uint32_t leaf,
    DenseRows values,
) noexcept nogil:
    cdef double* scores = output.scores + row * output.n_columns + forest.tree_output[tree]
    cdef Py_ssize_t index, cell
    for index in range(forest.leaf_width):
        cell = leaf * forest.leaf_width + index
        scores[index] += add_leaf_terms(
            forest.value[cell], forest.linear_leaves, cell, values.values, values.column_stride,
            values.is_double,
        )


cdef inline inline_void record_leaf(
    const TraversalForest* forest, TraversalOutput output, Py_ssize_t row, Py_ssize_t tree, uint32_t leaf
) noexcept nogil:
    cdef Py_ssize_t index, offset = row * output.n_columns
    if output.leaves:
        output.leaves[offset + tree] = leaf
    elif forest.leaf_width == 1:
        output.scores[offset + forest.tree_output[tree]] += forest.value[leaf]
    else:
        for index in range(forest.leaf_width):
            output.scores[offset + index] += forest.value[leaf * forest.leaf_width + index]


cdef inline inline_void find_leaves(
    const TraversalForest* forest, DenseRows rows, const uint32_t* roots, Py_ssize_t n_lanes,
    uint32_t* leaves, bint is_double, bint is_single_row, bint should_prefetch,
) noexcept nogil:
    """Fill `leaves` for one row and `n_lanes` roots, or for `n_lanes` rows and one root.

    The three flags are compile-time constants. With `should_prefetch`, a later row is prefetched between the
    steps: if they were issued all at once, most of those requests would be dropped.
    """
    cdef const char* prefetch_address = rows.values + 2 * rows.row_stride
    cdef const char* prefetch_end = prefetch_address + forest.n_features * rows.column_stride
    cdef TraversalState states[MAX_TRAVERSALS + 3]
    cdef TraversalState state
    cdef const TraversalNode* nodes = forest.nodes
    cdef Py_ssize_t index, n_remaining, n_active = n_lanes
    cdef int _, n_steps = forest.n_initial_steps
    for index in range(n_lanes):
        states[index] = TraversalState(roots[index if is_single_row else 0], index)
    while n_active:
        for index in range(n_active, n_active + 3):  # padding, since steps are taken four at a time
            states[index] = states[0]
        for _ in range(n_steps):
            for index in range(0, n_active, 4):
                if should_prefetch and prefetch_address < prefetch_end:
                    prefetch(prefetch_address)
                    prefetch(prefetch_address + 64)
                    prefetch_address += 128
                advance_state(forest, nodes, rows, states + index, is_double, is_single_row)
                advance_state(forest, nodes, rows, states + index + 1, is_double, is_single_row)
                advance_state(forest, nodes, rows, states + index + 2, is_double, is_single_row)
                advance_state(forest, nodes, rows, states + index + 3, is_double, is_single_row)
        n_remaining = 0
        for index in range(n_active):
            state = states[index]
            leaves[state.lane] = state.node
            states[n_remaining] = state
            n_remaining += nodes[state.node].left != state.node
        n_active = n_remaining
        n_steps = STEPS_PER_COMPACTION


cdef inline inline_void advance_state(
    const TraversalForest* forest, const TraversalNode* nodes, DenseRows rows, TraversalState* state,
    bint is_double, bint is_single_row,
) noexcept nogil:
    cdef const TraversalNode* node = nodes + state.node
    cdef const char* row = rows.values if is_single_row else rows.values + state.lane * rows.row_stride
    cdef double value = load_value(row + node.feature * rows.column_stride, is_double)
    if UNLIKELY(isunordered(node.threshold, value)):
        state.node = node.left + goes_right(forest, state.node, value)
    else:
        state.node = node.left + (not isgreaterequal(node.threshold, value))
    if not is_single_row:
        prefetch(nodes + state.node)


cdef inline bint goes_right(const TraversalForest* forest, uint32_t node, double value) noexcept nogil:
    """Return the direction of a missing value, or of any value at a categorical split."""
    if value != value:
        return forest.missing_right[node]
    cdef const int64_t* offsets = forest.set_start + forest.category_set[node]
    if not -1 < value < 32 * (offsets[1] - offsets[0]):
        return True
    cdef int64_t code = <int64_t>value
    return ~forest.set_words[offsets[0] + (code >> 5)] >> (code & 31) & 1
