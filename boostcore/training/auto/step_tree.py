"""A tree that computes a given step function of one feature."""

from dataclasses import replace

import numpy as np

from boostcore.model.combine import add_forests
from boostcore.model.forest import LEAF, NUMERIC, Forest


def build_step_tree(
    feature: int, output: int, n_outputs: int, thresholds: np.ndarray, values: np.ndarray, covers: np.ndarray
) -> Forest:
    """Return a forest of one tree, a binary search over the steps. A missing value gets the first step.

    Parameters
    ----------
    feature : int
    output : int
        The raw score that the tree adds to.
    n_outputs : int
    thresholds : ndarray of shape (n_steps - 1,)
        The increasing, inclusive upper bounds of the steps.
    values : ndarray of shape (n_steps,)
    covers : ndarray of shape (n_steps,)
        The hessian sum of the training rows on each step.
    """
    n_nodes = 2 * len(values) - 1
    ranges = [(0, len(values))]  # of the steps below each node, in breadth-first order
    left = np.full(n_nodes, LEAF, np.int32)
    threshold = np.zeros(n_nodes)
    for node in range(n_nodes):
        start, stop = ranges[node]
        if stop - start > 1:
            middle = (start + stop) // 2
            left[node] = len(ranges)
            threshold[node] = thresholds[middle - 1]
            ranges += [(start, middle), (middle, stop)]
    is_leaf = left == LEAF
    cover = np.array([covers[start:stop].sum() for start, stop in ranges])
    weighted_sums = np.array([(covers[start:stop] * values[start:stop]).sum() for start, stop in ranges])
    with np.errstate(over="ignore"):
        node_scores = np.minimum(weighted_sums * (weighted_sums / np.where(cover > 0, cover, 1)), 1e300)
    gain = np.maximum(node_scores[left] + node_scores[left + 1] - node_scores, 0) / 2
    return Forest(
        n_features=feature + 1,
        base_score=np.zeros(n_outputs),
        tree_start=np.array([0, n_nodes]),
        tree_output=np.array([output], np.int32),
        tree_round=np.zeros(1, np.int32),
        feature=np.where(is_leaf, LEAF, feature).astype(np.int32),
        threshold=threshold,
        missing_left=~is_leaf,
        category_set=np.full(n_nodes, NUMERIC, np.int32),
        left=left,
        right=np.where(is_leaf, LEAF, left + 1).astype(np.int32),
        gain=np.where(is_leaf, 0.0, gain),
        cover=cover,
        value=np.where(is_leaf, values[[start for start, _ in ranges]], 0.0)[:, None],
        set_start=np.zeros(1, np.int64),
        set_words=np.zeros(0, np.uint32),
    )


def append_to_last_round(forest: Forest, trees: list[Forest]) -> Forest:
    """Add trees to a forest without adding rounds, so that its validation curves still match it."""
    combined = add_forests([forest, *trees], np.ones(1 + len(trees)))
    return replace(combined, tree_round=np.minimum(combined.tree_round, forest.n_rounds - 1))
