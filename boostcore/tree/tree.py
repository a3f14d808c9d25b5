"""Trees as the grower returns them, and their conversion to a Forest."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from boostcore.data.binning.bin_edges import BinEdges
from boostcore.model.forest import Forest
from boostcore.model.linear_terms import TERM_DTYPE, LinearTerms, create_linear_terms
from boostcore.runtime.thread_pool import ThreadPool
from boostcore.tree.flatten import NodeArrays

# These must match the structs TreeNode and NodeValue in nodes.pxd.
NODE_DTYPE = np.dtype(
    [
        ("feature", np.int32),
        ("bin", np.uint16),
        ("missing_left", np.uint8),
        ("is_categorical", np.uint8),
        ("categories", np.uint32, 8),
        ("left", np.int32),
        ("uses_parent_value", np.int32),
        ("gain", np.float64),
        ("cover", np.float64),
    ]
)
NODE_VALUE_DTYPE = np.dtype([("value", np.float64), ("lower", np.float64), ("upper", np.float64)])


class Tree(NamedTuple):
    """A tree whose splits compare bin indices.

    Attributes
    ----------
    node_buffer : bytes
        One NODE_DTYPE record per node, starting with the root.
    values : ndarray of float64, shape (n_nodes, 1) or (n_nodes, n_outputs)
        The value that each leaf adds to the raw scores.
    output : int
        The index of the first output that the tree adds to.
    terms : ndarray of TERM_DTYPE, shape (leaf_width, n_nodes, n_terms), or None
        The linear terms that each leaf adds to its values. Unused ones have the slope 0.
    """

    node_buffer: bytes
    values: np.ndarray
    output: int
    terms: np.ndarray | None = None

    def scale_leaves(self, factor: float) -> "Tree":
        """Return a copy that adds `factor` times as much to the raw scores."""
        terms = None
        if self.terms is not None:
            terms = self.terms.copy()
            terms["slope"] *= factor
        return Tree(self.node_buffer, self.values * factor, self.output, terms)


def get_nodes(node_buffer: bytes) -> np.ndarray:
    """Return a read-only view of `node_buffer` as an array of NODE_DTYPE, shape (n_nodes,)."""
    return np.frombuffer(node_buffer, NODE_DTYPE)


def build_forest(
    rounds: Sequence[Sequence[Tree]],
    base_score: np.ndarray,
    bin_edges: BinEdges,
    gain_scale: float,
    thread_pool: ThreadPool,
) -> Forest:
    """Build a Forest, converting bin indices to raw thresholds and category codes.

    Parameters
    ----------
    rounds : sequence of sequences of Tree
        The trees of each boosting round. All have the same number of values per leaf.
    base_score : ndarray of shape (n_outputs,)
        The raw scores before the first tree.
    bin_edges : BinEdges
        The bins that the trees were grown on.
    gain_scale : float
        The factor that converts the trees' gains to the units of the loss.
    thread_pool : ThreadPool

    Returns
    -------
    Forest
    """
    trees = [tree for round_trees in rounds for tree in round_trees]
    leaf_width = trees[0].values.shape[1] if trees else 1
    node_arrays = NodeArrays(bin_edges, gain_scale, leaf_width)
    node_arrays.extend(trees, thread_pool)
    trees_per_round = [len(round_trees) for round_trees in rounds]
    return Forest(
        n_features=len(bin_edges.n_bins),
        base_score=base_score,
        tree_output=np.array([tree.output for tree in trees], np.int32),
        tree_round=np.repeat(np.arange(len(rounds), dtype=np.int32), trees_per_round),
        linear_terms=_collect_linear_terms(trees),
        **node_arrays.get_arrays(len(trees)),
    )


def _collect_linear_terms(trees: Sequence[Tree]) -> LinearTerms | None:
    """Return the terms of `trees`, of which either all or none have them."""
    tree_terms = [tree.terms for tree in trees if tree.terms is not None]
    if not tree_terms:
        return None
    terms = np.concatenate(tree_terms, axis=1)
    column, node, _ = indices = np.nonzero(terms["slope"])
    return create_linear_terms(
        node=node, column=column, **{name: terms[name][indices] for name in TERM_DTYPE.names or ()}
    )
