"""The weighted sum of several forests."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from boostcore.model.forest import LEAF, NODE_FIELDS, NUMERIC, Forest
from boostcore.model.linear_terms import concatenate_linear_terms


def add_forests(
    forests: Sequence[Forest],
    weights: Sequence[float] | np.ndarray,
    feature_maps: Sequence[np.ndarray] | None = None,
    interleave: bool = False,
) -> Forest:
    """Return the forest whose raw scores are the weighted sum of the raw scores of `forests`.

    Parameters
    ----------
    forests : sequence of Forest
        At least one forest; all must have the same `n_outputs`.
    weights : array-like of shape (n_forests,)
        The weight of each forest.
    feature_maps : sequence of ndarray of int, default=None
        `feature_maps[i][f]` is the index in the result of feature `f` of forest `i`. None keeps the indices.
    interleave : bool, default=False
        If True, distribute each forest's rounds evenly over the rounds of the longest forest. If False,
        concatenate the rounds.

    Returns
    -------
    forest : Forest
    """
    output_counts = {forest.n_outputs for forest in forests}
    if len(output_counts) != 1:
        raise ValueError(
            f"forests must be non-empty and have the same n_outputs; got n_outputs {sorted(output_counts)}."
        )
    if feature_maps is None:
        feature_maps = [np.arange(forest.n_features) for forest in forests]
    leaf_width = max(forest.value.shape[1] for forest in forests)
    members = []
    for forest, weight, feature_map in zip(forests, weights, feature_maps, strict=True):
        scaled = _scale_forest(_expand_leaf_width(forest, leaf_width), weight)
        members.append(_remap_features(scaled, np.asarray(feature_map, np.int32)))
    tree_round = _interleave_rounds(forests) if interleave else _concatenate_rounds(forests)
    return _concatenate_forests(members, tree_round)


def _scale_forest(forest: Forest, weight: float) -> Forest:
    terms = forest.linear_terms
    return replace(
        forest,
        base_score=weight * forest.base_score,
        value=weight * forest.value,
        linear_terms=terms and replace(terms, slope=weight * terms.slope),
    )


def _expand_leaf_width(forest: Forest, leaf_width: int) -> Forest:
    """Convert scalar leaves to vector leaves that are 0 for all outputs except the tree's output."""
    if forest.value.shape[1] == leaf_width:
        return forest
    node_output = np.repeat(forest.tree_output, np.diff(forest.tree_start))
    value = np.where(node_output[:, None] == np.arange(leaf_width), forest.value, 0.0)
    terms = forest.linear_terms and replace(forest.linear_terms, column=node_output[forest.linear_terms.node])
    return replace(forest, value=value, tree_output=np.zeros_like(forest.tree_output), linear_terms=terms)


def renumber_features(forest: Forest, feature_map: np.ndarray, n_features: int) -> Forest:
    """Return the forest that reads `feature_map[feature]` instead of each feature."""
    lookup = np.append(feature_map, np.int32(LEAF))  # LEAF is -1, so lookup[LEAF] is LEAF
    terms = forest.linear_terms and replace(forest.linear_terms, feature=lookup[forest.linear_terms.feature])
    return replace(forest, n_features=n_features, feature=lookup[forest.feature], linear_terms=terms)


def _remap_features(forest: Forest, feature_map: np.ndarray) -> Forest:
    if feature_map.shape != (forest.n_features,) or (feature_map < 0).any():
        raise ValueError(
            f"Each entry of feature_maps must have {forest.n_features} non-negative indices; "
            f"got {feature_map!r}."
        )
    return renumber_features(forest, feature_map, int(feature_map.max(initial=LEAF)) + 1)


def _concatenate_rounds(forests: Sequence[Forest]) -> np.ndarray:
    return _concatenate_indices(
        [forest.tree_round for forest in forests], [forest.n_rounds for forest in forests]
    )


def _interleave_rounds(forests: Sequence[Forest]) -> np.ndarray:
    max_rounds = np.int64(max(forest.n_rounds for forest in forests))
    return np.concatenate([forest.tree_round * max_rounds // max(forest.n_rounds, 1) for forest in forests])


def _concatenate_indices(index_arrays: Sequence[np.ndarray], lengths: Sequence[int]) -> np.ndarray:
    """Convert indices into arrays of the given `lengths` to indices into the concatenation of the arrays."""
    offsets = np.cumsum([0, *lengths[:-1]])
    return np.concatenate([indices + offset for indices, offset in zip(index_arrays, offsets, strict=True)])


def _concatenate_forests(forests: Sequence[Forest], tree_round: np.ndarray) -> Forest:
    """Concatenate forests of equal leaf width, and sort the trees by their new round, `tree_round`."""
    nodes = {name: np.concatenate([getattr(forest, name) for forest in forests]) for name in NODE_FIELDS}
    bitset_indices = _concatenate_indices(
        [forest.category_set for forest in forests], [len(forest.set_start) - 1 for forest in forests]
    )
    nodes["category_set"] = np.where(nodes["category_set"] == NUMERIC, NUMERIC, bitset_indices)
    tree_sizes = np.concatenate([np.diff(forest.tree_start) for forest in forests])
    tree_order = np.argsort(tree_round, kind="stable")
    node_order = np.argsort(np.repeat(tree_round, tree_sizes), kind="stable")
    terms = concatenate_linear_terms(
        [forest.linear_terms for forest in forests], [len(forest.feature) for forest in forests]
    )
    return Forest(
        n_features=max(forest.n_features for forest in forests),
        base_score=np.sum([forest.base_score for forest in forests], axis=0),
        tree_start=np.cumsum(np.append(0, tree_sizes[tree_order])),
        tree_output=np.concatenate([forest.tree_output for forest in forests])[tree_order],
        tree_round=tree_round[tree_order],
        set_start=np.cumsum(np.concatenate([[0], *(np.diff(forest.set_start) for forest in forests)])),
        set_words=np.concatenate([forest.set_words for forest in forests]),
        linear_terms=terms and terms.take_nodes(node_order),
        **{name: values[node_order] for name, values in nodes.items()},
    )
