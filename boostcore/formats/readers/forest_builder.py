"""Construction of a Forest from trees in another library's node order."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from itertools import accumulate, chain, pairwise
from typing import Any

import numpy as np

from boostcore.model.forest import LEAF, NUMERIC, Forest, pack_bitsets
from boostcore.model.linear_terms import LinearTerms, concatenate_linear_terms
from boostcore.model.validation import check_condition

NODE_ARRAYS = ("feature", "threshold", "missing_left", "left", "right", "gain", "cover", "value")
MAX_COPIED_NODES = 2**23
MAX_CATEGORY_CODE = 2**24  # XGBoost's limit; a bitset has one bit per code up to its largest


@dataclass(frozen=True, eq=False, kw_only=True)
class ImportedTree:
    """The node arrays of one tree, with a Forest's split semantics. The root is 0; the order is arbitrary.

    A node is a leaf if `left` is negative. `build_forest` drops unreachable nodes, and copies a node that
    has several parents once per parent, dividing its gain and cover equally among the copies.
    """

    feature: np.ndarray
    threshold: np.ndarray
    missing_left: np.ndarray
    left: np.ndarray
    right: np.ndarray
    gain: np.ndarray
    cover: np.ndarray
    value: np.ndarray  # (n_nodes, 1) or (n_nodes, n_outputs)
    left_categories: dict[int, np.ndarray] = field(default_factory=dict)  # the codes that go left, by node
    linear_terms: LinearTerms | None = None
    output: int = 0
    round: int = 0

    def __post_init__(self) -> None:
        n_nodes = len(self.left)
        lengths = {name: len(getattr(self, name)) for name in NODE_ARRAYS}
        if not n_nodes or set(lengths.values()) != {n_nodes}:
            raise ValueError(f"A tree's node arrays must have the same nonzero length; got {lengths}.")
        for node, codes in self.left_categories.items():
            check_condition(
                0 <= node < n_nodes, f"A category set's node index must be in [0, {n_nodes}); got {node}."
            )
            check_condition(
                (codes >= 0) & (codes <= MAX_CATEGORY_CODE),
                f"The category codes of node {node} must be between 0 and {MAX_CATEGORY_CODE:,}.",
            )


def concatenate_tree_values(
    values_by_tree: Sequence[Sequence[Any]], expected_lengths: list[int], name: str, dtype: type
) -> np.ndarray:
    """Convert the field `name` of all trees to one array. A NumPy call per tree would dominate an import."""
    for values, expected in zip(values_by_tree, expected_lengths, strict=True):
        if len(values) != expected:
            raise ValueError(f"A tree's {name} must have {expected} values; got {len(values)}.")
    if all(isinstance(values, np.ndarray) for values in values_by_tree):
        return np.concatenate(values_by_tree).astype(dtype)
    return np.array(list(chain.from_iterable(values_by_tree)), dtype)


def slice_by_tree(node_arrays: dict[str, np.ndarray], node_counts: list[int]) -> list[dict[str, Any]]:
    """Return each tree's views of arrays that have the nodes of all trees."""
    return [
        {name: values[start:stop] for name, values in node_arrays.items()}
        for start, stop in pairwise(accumulate(node_counts, initial=0))
    ]


def treat_range_as_missing(
    tree: ImportedTree, split_mask: np.ndarray, low: float, high: float
) -> ImportedTree:
    """Route values in (low, high] in the default direction, at the numeric splits in `split_mask`.

    If a split's threshold would route part of the range to the other child, that child is replaced with
    two new splits, at `low` and `high`, that isolate the range. They share the original subtrees.
    """
    is_misrouted = np.where(tree.missing_left, tree.threshold < high, tree.threshold > low)
    nodes = np.flatnonzero(split_mask & is_misrouted & (tree.left >= 0))
    if not len(nodes):
        return tree
    n_nodes = len(tree.left)
    _check_children(tree.left, tree.right, n_nodes)
    arrays = {name: getattr(tree, name)[np.r_[:n_nodes, nodes, nodes]] for name in NODE_ARRAYS}
    low_splits, high_splits = n_nodes + np.arange(2 * len(nodes)).reshape(2, -1)
    default_left = tree.missing_left[nodes].astype(bool)
    default_child = np.where(default_left, tree.left[nodes], tree.right[nodes])
    other_child = np.where(default_left, tree.right[nodes], tree.left[nodes])
    arrays["right"][nodes[default_left]] = low_splits[default_left]
    arrays["left"][nodes[~default_left]] = low_splits[~default_left]

    new_nodes = slice(n_nodes, None)
    half_cover = tree.cover / 2
    arrays["threshold"][new_nodes] = np.repeat([low, high], len(nodes))
    arrays["left"][new_nodes] = np.r_[other_child, default_child]
    arrays["right"][new_nodes] = np.r_[high_splits, other_child]
    arrays["gain"][new_nodes] = 0
    arrays["cover"][new_nodes] = np.r_[
        tree.cover[other_child] + half_cover[default_child],
        half_cover[other_child] + half_cover[default_child],
    ]
    return replace(tree, **arrays)


def build_forest(trees: Sequence[ImportedTree], n_features: int, base_score: np.ndarray) -> Forest:
    """Convert `trees`, which must be sorted by round, to a Forest with nodes in breadth-first order."""
    check_condition(len(trees) > 0, "The model has no trees.")
    input_offsets = np.cumsum([0, *(len(tree.left) for tree in trees)])
    input_nodes = {name: np.concatenate([getattr(tree, name) for tree in trees]) for name in NODE_ARRAYS}
    node_tree = np.repeat(np.arange(len(trees)), np.diff(input_offsets))
    _check_children(input_nodes["left"], input_nodes["right"], np.diff(input_offsets)[node_tree])
    children = np.column_stack([input_nodes["left"], input_nodes["right"]]) + input_offsets[node_tree, None]
    source_nodes, fractions = _expand_shared_subtrees(children, input_nodes["left"] >= 0, input_offsets)
    order = np.argsort(node_tree[source_nodes], kind="stable")
    source_nodes = source_nodes[order]
    fractions = fractions[order]

    nodes = {name: values[source_nodes] for name, values in input_nodes.items()}
    is_split = nodes["left"] >= 0
    tree_start = np.searchsorted(node_tree[source_nodes], np.arange(len(trees) + 1))
    left = _compute_left_children(is_split, tree_start)
    bitset_indices = _assign_bitset_indices(trees, input_offsets)[source_nodes]
    set_start, set_words = pack_bitsets([codes for tree in trees for codes in tree.left_categories.values()])
    terms = concatenate_linear_terms([tree.linear_terms for tree in trees], np.diff(input_offsets).tolist())
    return Forest(
        n_features=n_features,
        base_score=base_score,
        tree_start=tree_start,
        tree_output=np.array([tree.output for tree in trees]),
        tree_round=np.array([tree.round for tree in trees]),
        feature=np.where(is_split, nodes["feature"], LEAF),
        threshold=np.where(is_split & (bitset_indices == NUMERIC), nodes["threshold"], 0),
        missing_left=is_split & (nodes["missing_left"] != 0),
        category_set=np.where(is_split, bitset_indices, NUMERIC),
        left=left,
        right=left + is_split,
        gain=np.where(is_split, nodes["gain"] * fractions, 0),
        cover=nodes["cover"] * fractions,
        value=np.where(is_split[:, None], 0, nodes["value"]),
        set_start=set_start,
        set_words=set_words,
        linear_terms=terms and terms.take_nodes(source_nodes),
    )


def _check_children(left: np.ndarray, right: np.ndarray, tree_sizes: np.ndarray | int) -> None:
    is_in_range = (left < tree_sizes) & (right >= 0) & (right < tree_sizes)
    check_condition((left < 0) | is_in_range, "A tree has a child index outside the range of its nodes.")


def _assign_bitset_indices(trees: Sequence[ImportedTree], tree_offsets: np.ndarray) -> np.ndarray:
    """Number the category sets of all trees, and return the index for each input node, or NUMERIC."""
    categorical_nodes = [
        offset + node
        for offset, tree in zip(tree_offsets[:-1], trees, strict=True)
        for node in tree.left_categories
    ]
    bitset_indices = np.full(tree_offsets[-1], NUMERIC)
    bitset_indices[categorical_nodes] = np.arange(len(categorical_nodes))
    return bitset_indices


def _expand_shared_subtrees(
    children: np.ndarray, is_split: np.ndarray, tree_offsets: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Traverse all trees breadth-first, and emit a node once for each path to it.

    `children` has shape (n_input_nodes, 2). Returns the input index of each emitted node, and the fraction
    of the input node's gain and cover that it receives.
    """
    n_parents = np.bincount(children[is_split].ravel(), minlength=len(is_split))
    nodes_by_depth = [tree_offsets[:-1]]
    fractions_by_depth = [np.ones(len(tree_offsets) - 1)]
    remaining_capacity = len(is_split) + MAX_COPIED_NODES
    max_depth = np.diff(tree_offsets).max()
    while len(nodes_by_depth[-1]):
        nodes = nodes_by_depth[-1]
        remaining_capacity -= len(nodes)
        check_condition(len(nodes_by_depth) <= max_depth, "A tree has a cycle.")
        check_condition(
            remaining_capacity >= 0,
            f"Treating a numeric value as missing would add more than {MAX_COPIED_NODES:,} nodes.",
        )
        has_children = is_split[nodes]
        child_nodes = children[nodes[has_children]].ravel()
        nodes_by_depth.append(child_nodes)
        fractions_by_depth.append(fractions_by_depth[-1][has_children].repeat(2) / n_parents[child_nodes])
    return np.concatenate(nodes_by_depth), np.concatenate(fractions_by_depth)


def _compute_left_children(is_split: np.ndarray, tree_start: np.ndarray) -> np.ndarray:
    """Return each node's left child: in breadth-first order, split k has children 2k + 1 and 2k + 2."""
    n_preceding_splits = np.cumsum(is_split) - is_split
    split_indices = n_preceding_splits - np.repeat(n_preceding_splits[tree_start[:-1]], np.diff(tree_start))
    return np.where(is_split, 2 * split_indices + 1, LEAF)
