"""Prediction by executing the program of each tree on bitmaps, with one bit per row."""

import numpy as np

from libc.stdint cimport uint8_t, uint32_t
from libc.string cimport memcpy

from boostcore.data.binning.tile_reader cimport TILE_ROWS
from boostcore.inference.bitmaps cimport BITMAP_ROWS, Bitmaps
from boostcore.inference.bitvector_kernel cimport compute_leaf_indices
from boostcore.inference.bitvector_programs cimport MAX_LEAVES, ForestProgram, TreeProgram
from boostcore.inference.block_view cimport BlockView, DenseRows, skip_rows
from boostcore.inference.linear_leaves cimport LinearLeafArrays, LinearLeaves, add_leaf_terms
from boostcore.inference.quantized_columns cimport QuantizedColumns
from boostcore.runtime.simd cimport inline_void

from boostcore.inference.cost_model import (
    BITVECTOR_SPLIT_CYCLES,
    estimate_leaf_cycles,
    estimate_quantization_cycles,
)
from boostcore.runtime.memory import allocate_aligned_bytes

cdef enum:
    TREES_PER_GROUP = 16  # their leaf values are added in one pass, and stay in the L1 cache
    N_ACCUMULATORS = 8  # the rows whose additions overlap in the pipeline


cdef class BitvectorEngine:
    """A `PredictionEngine` for batches of rows, and trees of at most MAX_LEAVES leaves."""

    cdef QuantizedColumns quantized_columns
    cdef Bitmaps bitmaps
    cdef ForestProgram program
    cdef const double[:, ::1] leaf_values  # (leaf_width, len(program.leaf_nodes))
    cdef LinearLeaves linear_leaves  # in the order of `leaf_values`, or None
    cdef Py_ssize_t n_features
    cdef Py_ssize_t n_outputs

    def __init__(self, analysis):
        if not BitvectorEngine.supports(analysis):
            raise ValueError(
                f"BitvectorEngine requires trees of at most {<int>MAX_LEAVES} leaves and splits within the "
                f"limits of the quantized layout; the largest tree has {analysis.max_tree_leaves} leaves."
            )
        forest = analysis.forest
        layout = analysis.quantized_layout
        self.quantized_columns = QuantizedColumns(layout, forest.n_features)
        self.bitmaps = Bitmaps(layout)
        self.program = ForestProgram(forest, layout, self.bitmaps)
        self.leaf_values = np.ascontiguousarray(forest.value[self.program.leaf_nodes].T)
        if forest.linear_terms is not None:
            cells = np.arange(forest.value.size).reshape(forest.value.shape)[self.program.leaf_nodes]
            self.linear_leaves = LinearLeaves(forest, cells.T.ravel())
        self.n_features = forest.n_features
        self.n_outputs = forest.n_outputs

    @staticmethod
    def supports(analysis):
        return analysis.max_tree_leaves <= MAX_LEAVES and analysis.quantized_layout is not None

    @staticmethod
    def estimate_cycles(analysis, Py_ssize_t n_rows, is_sparse):
        if is_sparse and analysis.n_terms_per_row:
            return np.inf  # linear leaves read dense rows
        cdef Py_ssize_t n_padded_rows = (n_rows + BITMAP_ROWS - 1) // BITMAP_ROWS * BITMAP_ROWS
        return (
            estimate_quantization_cycles(analysis, n_rows, is_sparse)
            + n_padded_rows * BITVECTOR_SPLIT_CYCLES * analysis.n_splits
            + n_rows * estimate_leaf_cycles(analysis)
        )

    @staticmethod
    def estimate_setup_cycles(analysis):
        return 0.0  # the trees are small, so any batch for which this engine is considered amortizes it

    @property
    def rows_per_block(self):
        return BITMAP_ROWS

    @property
    def n_lookup_trees(self):
        """The number of trees that are evaluated by a lookup program."""
        return sum([self.program.trees[tree].is_lookup for tree in range(self.program.n_trees)])

    def add_scores(self, block, double[:, ::1] out):
        """Add the leaf values of every tree to `out`, of shape (n_rows, n_outputs)."""
        cdef BlockView view = BlockView(block, self.n_features)
        view.check_output_shape(out, self.n_outputs)
        if view.is_sparse and self.linear_leaves is not None:
            raise ValueError("BitvectorEngine requires a dense block for a forest with linear leaves.")
        cdef uint8_t[::1] buffer = allocate_aligned_bytes(
            self.bitmaps.n_bytes + self.quantized_columns.n_columns * TILE_ROWS + 1
        )
        cdef uint8_t* bitmaps = &buffer[0]
        cdef uint8_t* tile = bitmaps + self.bitmaps.n_bytes
        cdef Py_ssize_t row = 0, n_rows, n_tile_rows, half
        with nogil:
            while row < view.n_rows:
                n_rows = min(view.n_rows - row, <Py_ssize_t>BITMAP_ROWS)
                for half in range((n_rows + TILE_ROWS - 1) // TILE_ROWS):
                    n_tile_rows = min(n_rows - half * TILE_ROWS, <Py_ssize_t>TILE_ROWS)
                    self.quantized_columns.fill_tile(view, row + half * TILE_ROWS, n_tile_rows, tile)
                    self.bitmaps.fill_half(tile, half, bitmaps)
                self.predict_block(bitmaps, skip_rows(&view.dense, row), n_rows, &out[row, 0])
                row += n_rows

    cdef void predict_block(
        self, const uint8_t* bitmaps, DenseRows rows, Py_ssize_t n_rows, double* out
    ) noexcept nogil:
        """Add all trees, in groups that have the same output, for at most BITMAP_ROWS rows."""
        cdef uint8_t leaf_indices[TREES_PER_GROUP * BITMAP_ROWS]
        cdef const TreeProgram* group = self.program.trees
        cdef const TreeProgram* end = group + self.program.n_trees
        cdef Py_ssize_t n_trees, index
        while group < end:
            n_trees = 1
            while (
                n_trees < TREES_PER_GROUP and group + n_trees < end and group[n_trees].output == group.output
            ):
                n_trees += 1
            compute_leaf_indices(group, n_trees, self.program.instructions, bitmaps, leaf_indices)
            for index in range(self.leaf_values.shape[0]):
                if self.linear_leaves is None:
                    add_leaf_values(
                        group, n_trees, &self.leaf_values[index, 0], leaf_indices, n_rows,
                        out + group.output + index, self.n_outputs,
                    )
                else:
                    self.add_linear_leaves(
                        group, n_trees, index, leaf_indices, rows, n_rows, out + group.output + index
                    )
            group += n_trees

    cdef void add_linear_leaves(
        self, const TreeProgram* trees, Py_ssize_t n_trees, Py_ssize_t column, const uint8_t* leaf_indices,
        DenseRows rows, Py_ssize_t n_rows, double* out,
    ) noexcept nogil:
        """Add one column of the leaf values and their terms. Trees without terms may be among `trees`."""
        cdef LinearLeafArrays leaves = self.linear_leaves.arrays
        cdef const double* values = &self.leaf_values[0, 0]
        cdef Py_ssize_t tree, row, cell, first_cell, stride = self.n_outputs
        for tree in range(n_trees):
            first_cell = column * self.leaf_values.shape[1] + trees[tree].leaf_offset
            if leaves.term_start[first_cell] == leaves.term_start[first_cell + 1]:
                add_leaf_values(
                    trees + tree, 1, &self.leaf_values[column, 0], leaf_indices, n_rows, out, stride
                )
            else:
                for row in range(n_rows):
                    cell = first_cell + leaf_indices[row]
                    out[row * stride] += add_leaf_terms(
                        values[cell], leaves, cell, rows.values + row * rows.row_stride, rows.column_stride,
                        rows.is_double,
                    )
            leaf_indices += BITMAP_ROWS


cdef void add_leaf_values(
    const TreeProgram* trees, Py_ssize_t n_trees, const double* leaf_values, const uint8_t* leaf_indices,
    Py_ssize_t n_rows, double* out, Py_ssize_t stride,
) noexcept nogil:
    cdef const double* tree_values[TREES_PER_GROUP]
    cdef Py_ssize_t tree, row = 0
    for tree in range(n_trees):
        tree_values[tree] = leaf_values + trees[tree].leaf_offset
    while row + N_ACCUMULATORS <= n_rows:
        accumulate_rows(tree_values, n_trees, leaf_indices + row, N_ACCUMULATORS, out + row * stride, stride)
        row += N_ACCUMULATORS
    for row in range(row, n_rows):
        accumulate_rows(tree_values, n_trees, leaf_indices + row, 1, out + row * stride, stride)


cdef inline inline_void accumulate_rows(
    const double** tree_values, Py_ssize_t n_trees, const uint8_t* leaf_indices, Py_ssize_t n_rows,
    double* out, Py_ssize_t stride,
) noexcept nogil:
    """Add the trees for 1 or N_ACCUMULATORS rows. Loads limit this loop, so one load fetches four indices."""
    cdef double sums[N_ACCUMULATORS]
    cdef Py_ssize_t tree, row
    cdef uint32_t packed_indices = 0
    for row in range(n_rows):
        sums[row] = out[row * stride]
    for tree in range(n_trees):
        for row in range(n_rows):
            if row % 4 == 0:
                memcpy(&packed_indices, leaf_indices + tree * BITMAP_ROWS + row, min(n_rows, 4))
            sums[row] += tree_values[tree][packed_indices >> 8 * (row % 4) & 255]
    for row in range(n_rows):
        out[row * stride] = sums[row]
