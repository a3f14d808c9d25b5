"""Forests that consist of some trees of another forest."""

from dataclasses import replace

import numpy as np

from boostcore.model.combine import renumber_features
from boostcore.model.forest import LEAF, NODE_FIELDS, Forest
from boostcore.model.linear_terms import concatenate_ranges


def get_node_trees(forest: Forest) -> np.ndarray:
    """Return the tree of each node, of shape (n_nodes,)."""
    return np.repeat(np.arange(forest.n_trees), np.diff(forest.tree_start))


def find_trees(forest: Forest, node_mask: np.ndarray) -> np.ndarray:
    """Return the indices of the trees that have a node in `node_mask`, of shape (n_nodes,)."""
    return np.flatnonzero(np.logical_or.reduceat(node_mask, forest.tree_start[:-1]))


def get_tree_nodes(forest: Forest, trees: np.ndarray) -> np.ndarray:
    """Return the concatenated node indices of `trees`, which may have any order and repeat."""
    return concatenate_ranges(forest.tree_start[trees], np.diff(forest.tree_start)[trees])


def take_trees(forest: Forest, trees: np.ndarray) -> Forest:
    """Return a forest of one round that has the base score and the trees of the indices `trees`."""
    nodes = get_tree_nodes(forest, trees)
    return replace(
        forest,
        tree_start=np.append(0, np.cumsum(np.diff(forest.tree_start)[trees])),
        tree_output=forest.tree_output[trees],
        tree_round=np.zeros(len(trees), np.int32),
        linear_terms=forest.linear_terms and forest.linear_terms.take_nodes(nodes),
        **{name: getattr(forest, name)[nodes] for name in NODE_FIELDS},
    )


def compact_features(forest: Forest) -> tuple[Forest, np.ndarray]:
    """Return the forest with only the features that it splits on, and their increasing original indices."""
    features = np.flatnonzero(np.bincount(forest.feature - LEAF, minlength=1)[1:])
    feature_map = np.searchsorted(features, np.arange(forest.n_features))
    return renumber_features(forest, feature_map, len(features)), features
