"""Prediction by traversing deep trees on quantized columns.

Compared with traversal on raw values, nodes are half the size, a step has half the instructions, and neither
missing values nor categories need a branch. The cost is quantizing the rows, once for all trees. The top
levels of each tree are evaluated on bitmaps, and traversal starts below them.
"""

import math

import numpy as np

cimport cython
from libc.stdint cimport int32_t, int64_t, uint8_t, uint32_t

from boostcore.data.binning.tile_reader cimport TILE_ROWS
from boostcore.inference.bitmaps cimport BITMAP_ROWS, Bitmaps
from boostcore.inference.bitvector_kernel cimport compute_leaf_indices
from boostcore.inference.bitvector_programs cimport MAX_LEAVES, N_TOP_LEVELS, ForestProgram, TreeProgram
from boostcore.inference.block_view cimport BlockView
from boostcore.inference.quantized_columns cimport QuantizedColumns
from boostcore.runtime.simd cimport CACHE_LINE, inline_void, prefetch

from boostcore.inference.cost_model import (
    LEAF_VALUE_CYCLES,
    NODE_SETUP_CYCLES,
    QUANTIZED_STEP_CYCLES,
    estimate_quantization_cycles,
    get_cache_miss_factor,
)
from boostcore.inference.node_order import compute_balanced_depth, compute_rows_per_block
from boostcore.inference.quantized_layout import NO_MASK
from boostcore.runtime.memory import allocate_aligned_bytes

cdef enum:
    MAX_COLUMNS = 1 << 16  # a node stores its quantized column in 16 bits
    MAX_BLOCK_BYTES = 1 << 22  # of quantized columns and top-level leaf indices
    STEPS_PER_COMPACTION = 3  # between two removals of the rows that have reached a leaf
    IS_LEFT = 1 << 24
    MAX_PREFETCHED_LINES = 4  # per eight steps; a block with too few rows for this would not read most lines

# Siblings are adjacent. The values of a left leaf directly precede it and those of a right leaf directly
# follow it, so that they rarely need another cache line.
cdef struct QuantizedNode:
    uint32_t split  # mask << 24 | column << 8 | 255 - bound, all unsigned; 0 or IS_LEFT at a leaf
    uint32_t left  # a leaf points to itself

cdef struct ActiveRow:
    uint32_t node
    uint32_t row

# During the traversal of one tree the next is prefetched sequentially, which is faster than node by node.
cdef struct TraversalContext:
    const QuantizedNode* nodes
    int n_initial_steps  # taken before any row is checked for having reached a leaf
    const char* prefetch_address
    Py_ssize_t n_prefetched_lines  # per eight steps


cdef compute_node_capacity(forest):
    """Return an upper bound on the size of the node array. A leaf value has the size of a QuantizedNode."""
    n_nodes = len(forest.left)
    return n_nodes + forest.value.shape[1] * (n_nodes // 2 + 2 * forest.n_trees)


cdef pack_nodes(forest, layout, QuantizedNode* nodes):
    """Write the nodes and leaf values. Return the index in `nodes` of each node of the forest."""
    cdef const int32_t[::1] left = forest.left
    cdef const int32_t[::1] right = forest.right
    cdef const int32_t[::1] split_indices = layout.split_indices
    cdef const int64_t[::1] tree_start = forest.tree_start
    cdef const double[:, ::1] values = forest.value
    cdef const uint32_t[::1] splits = (
        layout.mask.astype(np.uint32) << 24 | layout.column.view(np.uint32) << 8 | 255 - layout.bound
    )
    cdef uint32_t[::1] packed_indices = np.empty(len(left), np.uint32)
    cdef Py_ssize_t tree, node, root, left_child, right_child, n_left_values, n_right_values
    cdef Py_ssize_t leaf_width = values.shape[1]
    cdef Py_ssize_t size = 0
    # Each node is first written as a leaf. A split is overwritten when the loop reaches it.
    for tree in range(len(tree_start) - 1):
        root = tree_start[tree]
        packed_indices[root] = size
        write_leaf(nodes, size, False, &values[root, 0], leaf_width)
        size += 1 + leaf_width
        for node in range(root, tree_start[tree + 1]):
            if left[node] < 0:
                continue
            left_child = root + left[node]
            right_child = root + right[node]
            n_left_values = leaf_width * (left[left_child] < 0)
            n_right_values = leaf_width * (left[right_child] < 0)
            size += n_left_values
            packed_indices[left_child] = size
            packed_indices[right_child] = size + 1
            nodes[packed_indices[node]] = QuantizedNode(splits[split_indices[node]], size)
            write_leaf(nodes, size, True, &values[left_child, 0], n_left_values)
            write_leaf(nodes, size + 1, False, &values[right_child, 0], n_right_values)
            size += 2 + n_right_values
    return packed_indices.base


cdef inline void write_leaf(
    QuantizedNode* nodes, size_t node, bint is_left, const double* values, Py_ssize_t n_values
) noexcept nogil:
    cdef Py_ssize_t index
    nodes[node] = QuantizedNode(IS_LEFT * is_left, node)
    for index in range(n_values):
        get_leaf_values(nodes + node, n_values)[index] = values[index]


cdef inline double* get_leaf_values(const QuantizedNode* leaf, size_t leaf_width) noexcept nogil:
    return <double*>leaf + 1 - (1 + leaf_width) * (leaf.split // IS_LEFT)


@cython.final
cdef class QuantizedTraversalEngine:
    """A `PredictionEngine` for batches of rows, and trees of any size.

    The working buffer of a block consists of *tile pairs*, since a bitmap spans two tiles. A pair holds the
    quantized columns of each of its tiles, and then their top-level leaf indices, (n_trees, BITMAP_ROWS).
    """

    cdef readonly Py_ssize_t rows_per_block
    cdef QuantizedColumns quantized_columns
    cdef const QuantizedNode* nodes
    cdef object node_buffer
    cdef Bitmaps bitmaps
    cdef ForestProgram top_levels
    cdef const uint32_t[::1] start_nodes  # the node for each leaf index of `top_levels`
    cdef const uint32_t[::1] roots  # in the order of `top_levels`, with the first repeated at the end
    cdef Py_ssize_t n_lines_per_tree  # the size of the average tree, in cache lines
    cdef Py_ssize_t leaf_width
    cdef Py_ssize_t n_features
    cdef Py_ssize_t n_outputs
    cdef int n_initial_steps
    cdef bint has_masks

    def __init__(self, analysis):
        if not QuantizedTraversalEngine.supports(analysis):
            raise ValueError(
                "QuantizedTraversalEngine requires splits within the limits of the quantized layout, at most "
                f"{<int>MAX_COLUMNS} quantized columns, and fewer than 2**32 nodes and leaf values."
            )
        forest = analysis.forest
        layout = analysis.quantized_layout
        n_bytes = compute_node_capacity(forest) * sizeof(QuantizedNode)
        self.node_buffer = allocate_aligned_bytes(n_bytes)
        self.nodes = <const QuantizedNode*><size_t>self.node_buffer.ctypes.data
        self.quantized_columns = QuantizedColumns(layout, forest.n_features)
        self.bitmaps = Bitmaps(layout)
        self.top_levels = ForestProgram(forest, layout, self.bitmaps)
        packed_indices = pack_nodes(forest, layout, <QuantizedNode*>self.nodes)
        tree_order = self.top_levels.tree_order
        self.start_nodes = packed_indices[self.top_levels.leaf_nodes]
        self.roots = packed_indices[forest.tree_start[np.append(tree_order, tree_order[:1])]]
        self.n_lines_per_tree = n_bytes // CACHE_LINE // max(forest.n_trees, 1)
        self.leaf_width = forest.value.shape[1]
        self.n_features = forest.n_features
        self.n_outputs = forest.n_outputs
        # Deep trees are not balanced, hence the factor of 4 / 3.
        self.n_initial_steps = (compute_balanced_depth(forest) - N_TOP_LEVELS) * 4 // 3
        self.has_masks = (layout.mask != NO_MASK).any()
        max_rows = BITMAP_ROWS * (1 + MAX_BLOCK_BYTES // self.get_tile_pair_bytes())
        self.rows_per_block = min(2 * compute_rows_per_block(forest), max_rows)

    @staticmethod
    def supports(analysis):
        if analysis.n_terms_per_row or compute_node_capacity(analysis.forest) >> 32:
            return False
        layout = analysis.quantized_layout
        return layout is not None and len(layout.columns) <= MAX_COLUMNS

    @staticmethod
    def estimate_cycles(analysis, n_rows, is_sparse):
        if analysis.max_tree_leaves <= MAX_LEAVES:
            return math.inf  # small trees would gain too little to amortize the setup of a third engine
        row_cycles = (
            analysis.n_steps_per_row * get_cache_miss_factor(analysis) * QUANTIZED_STEP_CYCLES
            + analysis.n_values_per_row * LEAF_VALUE_CYCLES
        )
        return estimate_quantization_cycles(analysis, n_rows, is_sparse) + n_rows * row_cycles

    @staticmethod
    def estimate_setup_cycles(analysis):
        return NODE_SETUP_CYCLES * len(analysis.forest.feature)

    def add_scores(self, block, double[:, ::1] out):
        """Add the leaf values of every tree to `out`, of shape (n_rows, n_outputs)."""
        cdef BlockView view = BlockView(block, self.n_features)
        view.check_output_shape(out, self.n_outputs)
        cdef Py_ssize_t row = 0
        cdef Py_ssize_t n_rows = min(view.n_rows, self.rows_per_block)
        cdef uint8_t[::1] buffer = allocate_aligned_bytes(
            self.bitmaps.n_bytes + (n_rows // BITMAP_ROWS + 1) * self.get_tile_pair_bytes()
        )
        cdef uint8_t* tile_pairs = &buffer[self.bitmaps.n_bytes]
        if self.top_levels.n_trees == 0:
            return
        with nogil:
            while row < view.n_rows:
                n_rows = min(view.n_rows - row, self.rows_per_block)
                self.prepare_block(view, row, n_rows, &buffer[0], tile_pairs)
                self.predict_block(tile_pairs, n_rows, &out[row, 0])
                row += n_rows

    cdef Py_ssize_t get_tile_pair_bytes(self) noexcept nogil:
        return BITMAP_ROWS * max(self.quantized_columns.n_columns + self.top_levels.n_trees, 1)

    cdef inline uint8_t* get_tile_columns(self, uint8_t* tile_pairs, Py_ssize_t tile) noexcept nogil:
        cdef uint8_t* pair = tile_pairs + tile // 2 * self.get_tile_pair_bytes()
        return pair + tile % 2 * self.quantized_columns.n_columns * TILE_ROWS

    cdef inline uint8_t* get_pair_leaf_indices(self, uint8_t* tile_pairs, Py_ssize_t tile) noexcept nogil:
        cdef uint8_t* pair = tile_pairs + tile // 2 * self.get_tile_pair_bytes()
        return pair + self.quantized_columns.n_columns * BITMAP_ROWS

    cdef void prepare_block(
        self, BlockView block, Py_ssize_t row_start, Py_ssize_t n_rows, uint8_t* bitmaps, uint8_t* tile_pairs
    ) noexcept nogil:
        """Quantize the rows and evaluate the top levels of every tree, into `tile_pairs`."""
        cdef Py_ssize_t tile, n_tile_rows, n_tiles = (n_rows + TILE_ROWS - 1) // TILE_ROWS
        cdef uint8_t* columns
        for tile in range(n_tiles):
            n_tile_rows = min(n_rows - tile * TILE_ROWS, <Py_ssize_t>TILE_ROWS)
            columns = self.get_tile_columns(tile_pairs, tile)
            self.quantized_columns.fill_tile(block, row_start + tile * TILE_ROWS, n_tile_rows, columns)
            self.bitmaps.fill_half(columns, tile % 2, bitmaps)
            if tile % 2 or tile + 1 == n_tiles:
                compute_leaf_indices(
                    self.top_levels.trees, self.top_levels.n_trees, self.top_levels.instructions, bitmaps,
                    self.get_pair_leaf_indices(tile_pairs, tile),
                )

    cdef void predict_block(self, uint8_t* tile_pairs, Py_ssize_t n_rows, double* out) noexcept nogil:
        """Traverse one tree after another with all rows of a prepared block, and add the leaf values."""
        cdef uint32_t node_indices[TILE_ROWS]
        cdef const TreeProgram* program
        cdef const uint8_t* leaf_indices
        cdef const uint8_t* columns
        cdef Py_ssize_t tree, tile, n_tile_rows, row
        cdef Py_ssize_t n_prefetches = (n_rows // 8 + 1) * max(self.n_initial_steps, 1)
        cdef Py_ssize_t n_lines = self.n_lines_per_tree // n_prefetches + 1
        if n_lines > MAX_PREFETCHED_LINES:
            n_lines = 0
        cdef TraversalContext context = TraversalContext(self.nodes, self.n_initial_steps, NULL, n_lines)
        for tree in range(self.top_levels.n_trees):
            program = self.top_levels.trees + tree
            context.prefetch_address = <const char*>&self.nodes[self.roots[tree + 1]]
            for tile in range((n_rows + TILE_ROWS - 1) // TILE_ROWS):
                n_tile_rows = min(n_rows - tile * TILE_ROWS, <Py_ssize_t>TILE_ROWS)
                leaf_indices = (
                    self.get_pair_leaf_indices(tile_pairs, tile) + tree * BITMAP_ROWS + tile % 2 * TILE_ROWS
                )
                for row in range(TILE_ROWS):
                    node_indices[row] = self.start_nodes[program.leaf_offset + leaf_indices[row]]
                columns = self.get_tile_columns(tile_pairs, tile)
                if self.has_masks:
                    traverse_tile(&context, columns, n_tile_rows, node_indices, True)
                else:
                    traverse_tile(&context, columns, n_tile_rows, node_indices, False)
                self.add_leaf_values(
                    node_indices, n_tile_rows, out + tile * TILE_ROWS * self.n_outputs + program.output
                )

    cdef void add_leaf_values(self, const uint32_t* leaves, Py_ssize_t n_rows, double* out) noexcept nogil:
        cdef Py_ssize_t row, index
        cdef Py_ssize_t leaf_width = self.leaf_width
        cdef Py_ssize_t stride = self.n_outputs
        for index in range(leaf_width):
            for row in range(n_rows):
                out[row * stride + index] += get_leaf_values(self.nodes + leaves[row], leaf_width)[index]


cdef inline inline_void traverse_tile(
    TraversalContext* context, const uint8_t* columns, Py_ssize_t n_rows, uint32_t* node_indices,
    bint has_masks,
) noexcept nogil:
    """Advance `node_indices` to the leaves: first for all rows together, then for the rows still active."""
    cdef const QuantizedNode* nodes = context.nodes
    cdef const char* prefetch_address = context.prefetch_address
    cdef ActiveRow active_rows[TILE_ROWS]
    # Computed in a separate pass; otherwise each load would wait for the address of the previous store.
    cdef uint8_t is_active[TILE_ROWS]
    cdef Py_ssize_t row, index, n_remaining, n_active = n_rows
    cdef int _
    for _ in range(context.n_initial_steps):
        for row in range(0, n_rows, 8):
            for index in range(context.n_prefetched_lines):
                prefetch(prefetch_address + index * CACHE_LINE)
            prefetch_address += context.n_prefetched_lines * CACHE_LINE
            for index in range(8):
                node_indices[row + index] = get_next_node(
                    nodes, node_indices[row + index], columns + row + index, has_masks
                )
    context.prefetch_address = prefetch_address
    for row in range(n_rows):
        active_rows[row].node = node_indices[row]
        active_rows[row].row = row
    while n_active:
        n_remaining = 0
        for index in range(n_active):
            is_active[index] = nodes[active_rows[index].node].left != active_rows[index].node
        for index in range(n_active):
            node_indices[active_rows[index].row] = active_rows[index].node
            active_rows[n_remaining] = active_rows[index]
            n_remaining += is_active[index]
        n_active = n_remaining
        for _ in range(STEPS_PER_COMPACTION):
            for index in range(n_active):
                active_rows[index].node = get_next_node(
                    nodes, active_rows[index].node, columns + active_rows[index].row, has_masks
                )


cdef inline uint32_t get_next_node(
    const QuantizedNode* nodes, uint32_t node_index, const uint8_t* row, bint has_masks
) noexcept nogil:
    cdef const QuantizedNode* node = nodes + node_index
    cdef uint8_t value = row[node.split & 0xFFFF00]  # column * TILE_ROWS
    if has_masks:
        value &= node.split >> 24
    # The sum overflows if the value exceeds the bound, and the carry is added with no further instruction.
    value += <uint8_t>node.split
    cdef uint32_t child = node.left + (value < <uint8_t>node.split)
    prefetch(nodes + child)
    return child
