"""The unbinned feature values, which linear leaves read twice per tree."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from boostcore.data.table import Block, Table
from boostcore.inference.block_view import BlockView
from boostcore.runtime.collective import Collective
from boostcore.runtime.memory import Allocator
from boostcore.runtime.thread_pool import ThreadPool
from boostcore.training.linear_leaves.row_kernels import add_leaf_models
from boostcore.tree.tree import Tree

ROWS_PER_TASK = 1 << 14


class RowBlock(NamedTuple):
    rows: slice
    values: Block
    view: BlockView


class FeatureValues:
    """The blocks of a table, converted once. The blocks of a float array are views of it.

    Parameters
    ----------
    table : Table
        The input columns and the derived features.
    allocate : Allocator
        Allocates the copy of a stream, which is therefore memory-mapped if its bins are.
    """

    def __init__(self, table: Table, allocate: Allocator) -> None:
        self.n_features = table.n_columns
        self.blocks: list[RowBlock] = []
        stream_copy = None
        if table.is_streamed and not table.is_sparse:
            stream_copy = allocate((table.n_rows, table.n_columns), np.dtype(np.float64))
        block_size = min(table.get_block_size(), ROWS_PER_TASK)
        for start in range(0, table.n_rows, block_size):
            rows = slice(start, min(start + block_size, table.n_rows))
            values = table.read(rows)
            if stream_copy is not None:
                stream_copy[rows] = values
                values = stream_copy[rows]
            self.blocks.append(RowBlock(rows, values, BlockView(values, self.n_features)))

    def map_blocks(self, function: Callable[[RowBlock, int], None], thread_pool: ThreadPool) -> None:
        """Call `function(block, thread_index)` for each block."""
        thread_pool.map(function, self.blocks)

    def add_tree_scores(
        self, tree: Tree, leaf_indices: np.ndarray, scores: np.ndarray, thread_pool: ThreadPool
    ) -> None:
        """Add a tree with `terms` to `scores`, shape (n_outputs, n_rows), given each row's leaf."""
        assert tree.terms is not None
        leaf_models = list(zip(tree.terms, tree.values.T, scores[tree.output :], strict=False))

        def add_block(block: RowBlock, _: int) -> None:
            leaves = leaf_indices[block.rows]
            for terms, values, output_scores in leaf_models:
                add_leaf_models(block.view, self.n_features, leaves, terms, values, output_scores[block.rows])

        self.map_blocks(add_block, thread_pool)

    def compute_ranges(self, collective: Collective) -> tuple[np.ndarray, np.ndarray]:
        """Scan the rows of all workers.

        Returns
        -------
        ranges : ndarray of float64, shape (n_features, 2)
            The minimum and the maximum finite value of each feature.
        is_finite : ndarray of bool, shape (n_features,)
            Whether all its values are finite.
        """
        maxima = np.full((3, self.n_features), -np.inf)
        for block in self.blocks:
            np.maximum(maxima, _compute_block_maxima(block.values), out=maxima)
        negated_minimum, maximum, has_non_finite = collective.allreduce(maxima, np.maximum)
        return np.column_stack([-negated_minimum, maximum]), has_non_finite < 1


def _compute_block_maxima(block: Block) -> np.ndarray:
    """Return each column's maximum of the finite -x, of the finite x, and of "x is not finite"."""
    if isinstance(block, np.ndarray):
        is_finite = np.isfinite(block)
        values = block if is_finite.all() else np.where(is_finite, block, np.nan)
        extremes = np.array([-np.fmin.reduce(values), np.fmax.reduce(values), ~is_finite.all(axis=0)])
        return np.fmax(extremes, -np.inf)
    has_zeros = np.bincount(block.indices, minlength=block.shape[1]) < block.shape[0]
    maxima = np.tile(np.where(has_zeros, 0.0, -np.inf), (3, 1))
    is_finite = np.isfinite(block.data)
    np.maximum.at(maxima[0], block.indices[is_finite], -block.data[is_finite].astype(np.float64))
    np.maximum.at(maxima[1], block.indices[is_finite], block.data[is_finite].astype(np.float64))
    maxima[2, block.indices[~is_finite]] = 1
    return maxima
