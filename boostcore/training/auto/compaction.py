"""Reduces the size of a merged forest: it removes negligible subtrees, and rounds the node values."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from boostcore.model.forest import LEAF, NODE_FIELDS, NUMERIC, Forest

NEGLIGIBLE_SPLIT_FRACTION = 0.5  # of the mean effect of a split in one of the weakest trees
WEAKEST_TREES_QUANTILE = 0.1
# With these numbers of significant bits, a model file stores a value in 4 bytes and a gain in 2.
VALUE_BITS = 21
GAIN_BITS = 9
LEAF_FIELDS = {
    "feature": LEAF,
    "threshold": 0.0,
    "missing_left": False,
    "category_set": NUMERIC,
    "left": LEAF,
    "right": LEAF,
    "gain": 0.0,
}


class Level(NamedTuple):
    """The splits at one depth of all trees, and their children, as indices into the node arrays."""

    splits: np.ndarray
    left: np.ndarray
    right: np.ndarray


def prune_forest(forest: Forest) -> Forest:
    """Replace each subtree of a boosting run whose leaves are nearly equal with one leaf of their mean.

    The effect of a subtree is the cover-weighted sum of its leaves' squared deviations from that mean. The
    threshold is relative to the weakest trees, whose effects are about those of noise, so it adapts to the
    remaining error. Most removed splits are those that a symmetric tree imposes on a complete level.
    """
    levels = _list_levels(forest)
    if not levels or forest.linear_terms is not None:
        return forest
    means, effects = _compute_subtree_moments(forest, levels)
    node_counts = np.diff(forest.tree_start)
    split_effects = effects[forest.tree_start[:-1]] / np.maximum(node_counts // 2, 1)
    reference = np.minimum(split_effects, np.quantile(split_effects, WEAKEST_TREES_QUANTILE))
    is_leaf = effects <= np.repeat(NEGLIGIBLE_SPLIT_FRACTION * reference, node_counts)
    return _collapse_subtrees(forest, levels, is_leaf, means)


def round_forest(forest: Forest) -> Forest:
    """Round the leaf values and covers to VALUE_BITS significant bits, and the gains to GAIN_BITS."""
    return replace(
        forest,
        value=_round_to_bits(forest.value, VALUE_BITS),
        cover=_round_to_bits(forest.cover, VALUE_BITS),
        gain=_round_to_bits(forest.gain, GAIN_BITS),
    )


def _round_to_bits(values: np.ndarray, n_bits: int) -> np.ndarray:
    """Round towards 0, which cannot overflow, by clearing the lowest bits of each float64."""
    n_cleared_bits = np.finfo(np.float64).nmant + 1 - n_bits
    return (values.view(np.int64) & -(1 << n_cleared_bits)).view(np.float64)


def _list_levels(forest: Forest) -> list[Level]:
    levels = []
    nodes = roots = forest.tree_start[:-1]
    while (is_split := forest.feature[nodes] != LEAF).any():
        splits, roots = nodes[is_split], roots[is_split]
        levels.append(Level(splits, roots + forest.left[splits], roots + forest.right[splits]))
        nodes, roots = np.concatenate(levels[-1][1:]), np.tile(roots, 2)
    return levels


def _compute_subtree_moments(forest: Forest, levels: list[Level]) -> tuple[np.ndarray, np.ndarray]:
    """Return the cover-weighted mean of each node's leaves, and the effect of its subtree."""
    means, cover = forest.value.copy(), forest.cover
    scales = np.maximum(np.abs(means).max(axis=0), np.finfo(float).tiny)  # outputs may differ in their units
    effects = np.zeros(len(means))
    for splits, left, right in reversed(levels):
        total = cover[left] + cover[right]
        fraction = np.divide(cover[right], total, out=np.full(len(total), 0.5), where=total > 0)
        difference = means[right] - means[left]
        means[splits] = means[left] + fraction[:, None] * difference
        between = cover[left] * fraction * np.square(difference / scales).sum(axis=1)
        effects[splits] = effects[left] + effects[right] + between
    return means, effects


def _collapse_subtrees(forest: Forest, levels: list[Level], is_leaf: np.ndarray, means: np.ndarray) -> Forest:
    """Replace the subtree of each node in `is_leaf`, which includes its descendants, with its mean."""
    is_retained = np.ones(len(is_leaf), bool)
    for splits, left, right in levels:
        is_retained[left] = is_retained[right] = ~is_leaf[splits]
    new_indices = np.append(0, np.cumsum(is_retained))
    roots = np.repeat(forest.tree_start[:-1], np.diff(forest.tree_start))
    fields = {name: getattr(forest, name) for name in NODE_FIELDS}
    for name in ("left", "right"):
        fields[name] = new_indices[roots + fields[name]] - new_indices[roots]
    for name, leaf_value in LEAF_FIELDS.items():
        fields[name] = np.where(is_leaf, leaf_value, fields[name])
    fields["value"] = np.where(is_leaf[:, None], means, 0.0)
    fields = {name: values[is_retained] for name, values in fields.items()}
    return replace(forest, tree_start=new_indices[forest.tree_start], **fields)
