"""An order of a forest's nodes in which siblings are adjacent, so that a traversal step is one addition."""

import numpy as np

from boostcore.model.forest import LEAF, Forest

TILE_ROWS = 256
MAX_TILES_PER_BLOCK = 64


class NodeOrder:
    """Indexes the nodes of the whole forest so that a right child directly follows its left sibling."""

    forest_indices: slice | np.ndarray  # selects the nodes from the forest's arrays, in this order
    roots: np.ndarray  # by tree
    left: np.ndarray  # by node: the index of the left child; at a leaf, the index of the leaf
    is_split: np.ndarray  # by node

    def __init__(self, forest: Forest) -> None:
        self.roots = forest.tree_start[:-1].astype(np.uint32)
        self.is_split = forest.feature != LEAF
        node_roots = np.repeat(self.roots, np.diff(forest.tree_start))
        has_adjacent_siblings = np.array_equal(forest.right - forest.left, self.is_split)
        if has_adjacent_siblings:
            self.forest_indices = slice(None)
            self.left = np.arange(len(node_roots), dtype=np.uint32)
            left_or_root = np.add(node_roots, np.maximum(forest.left, 0).view(np.uint32), out=node_roots)
            np.maximum(self.left, left_or_root, out=self.left)  # a child's index exceeds its parent's
        else:
            children = np.column_stack([node_roots + forest.left, node_roots + forest.right])[self.is_split]
            self.forest_indices = np.concatenate([self.roots, children.ravel()])
            self.roots = np.arange(forest.n_trees, dtype=np.uint32)
            left = (forest.n_trees - 2 + 2 * np.cumsum(self.is_split)).astype(np.uint32)[self.forest_indices]
            self.is_split = self.is_split[self.forest_indices]
            self.left = np.where(self.is_split, left, np.arange(len(left), dtype=np.uint32))


def compute_balanced_depth(forest: Forest) -> int:
    """Return the depth that the average tree would have if it were balanced."""
    return (_count_nodes_per_tree(forest) // 2).bit_length()


def compute_rows_per_block(forest: Forest) -> int:
    """Return how many rows must traverse a tree to amortize loading it into the cache."""
    return TILE_ROWS * min(_count_nodes_per_tree(forest) // TILE_ROWS + 1, MAX_TILES_PER_BLOCK)


def _count_nodes_per_tree(forest: Forest) -> int:
    return len(forest.feature) // max(forest.n_trees, 1)
