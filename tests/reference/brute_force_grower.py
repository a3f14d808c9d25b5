"""A reference tree grower that evaluates every split directly on the rows, in float64.

`gradients` and `hessians` have shape (n_rows,) or (n_rows, n_outputs). A node is a boolean mask of its rows,
and a split is a boolean mask of the rows that go left.
"""

import itertools
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np


@dataclass
class ReferenceParams:
    grow_policy: str = "lossguide"
    max_leaves: int | None = None
    max_depth: int | None = None
    min_child_weight: float = 1.0
    min_samples_leaf: int = 1
    reg_lambda: float = 1.0
    reg_alpha: float = 0.0
    gamma: float = 0.0


class ReferenceLeaf(NamedTuple):
    row_mask: np.ndarray
    depth: int
    gain: float
    split: np.ndarray


def soft_threshold_sum(gradients, params):
    total = gradients.sum(axis=0)
    return np.sign(total) * np.maximum(abs(total) - params.reg_alpha, 0)


def compute_leaf_values(leaf_masks, gradients, hessians, params):
    """Return the value of each row's leaf."""
    values = np.zeros(gradients.shape)
    for row_mask in leaf_masks:
        denominator = hessians[row_mask].sum(axis=0) + params.reg_lambda
        values[row_mask] = -soft_threshold_sum(gradients[row_mask], params) / denominator
    return values


def compute_score(gradients, hessians, params):
    return np.sum(soft_threshold_sum(gradients, params) ** 2 / (hessians.sum(axis=0) + params.reg_lambda))


def compute_gain(gradients, hessians, row_mask, split, params):
    """Return the gain of applying `split` to the node `row_mask`, or 0 if a child is too small."""
    left, right = row_mask & split, row_mask & ~split
    for child in (left, right):
        if child.sum() < params.min_samples_leaf or hessians[child].sum() < params.min_child_weight:
            return 0.0
    left_score, right_score, parent_score = (
        compute_score(gradients[node], hessians[node], params) for node in (left, right, row_mask)
    )
    return (left_score + right_score - parent_score) / 2


def generate_numeric_splits(X):
    for column in X.T:
        is_missing = np.isnan(column)
        for missing_left, threshold in itertools.product((False, True), np.unique(column[~is_missing])):
            yield np.where(is_missing, missing_left, column <= threshold)


def generate_categorical_splits(codes, gradients, hessians, row_mask, smoothing):
    """Yield a split for each prefix of the node's categories, sorted by G / (H + smoothing)."""
    categories = np.unique(codes[row_mask & ~np.isnan(codes)])
    category_masks = [row_mask & (codes == category) for category in categories]
    ratios = [gradients[mask].sum() / (hessians[mask].sum() + smoothing) for mask in category_masks]
    sorted_categories = categories[np.argsort(ratios)]
    for missing_left, n_left in itertools.product((False, True), range(1, len(categories) + 1)):
        yield np.where(np.isnan(codes), missing_left, np.isin(codes, sorted_categories[:n_left]))


def grow_tree(X, gradients, hessians, params, categorical=()):
    """Grow a lossguide or depthwise tree, and return each row's leaf value."""
    numeric_splits = list(generate_numeric_splits(np.delete(X, categorical, axis=1)))
    null_split_gain = abs(gradients).mean() ** 2 / hessians.mean() / 2
    smoothing = 50 * hessians.mean()

    def create_leaf(row_mask, depth):
        """Return a leaf with the split that has the maximum gain after the category penalty."""
        splits = list(numeric_splits)
        penalties = [0] * len(splits)
        for codes in X.T[list(categorical)]:
            n_categories = len(np.unique(codes[row_mask & ~np.isnan(codes)]))
            for split in generate_categorical_splits(codes, gradients, hessians, row_mask, smoothing):
                splits.append(split)
                penalties.append(null_split_gain * max(0, n_categories - 2))
        gains = [compute_gain(gradients, hessians, row_mask, split, params) for split in splits]
        penalized_gains = [
            gain**2 / (gain + penalty) if gain > 0 else 0
            for gain, penalty in zip(gains, penalties, strict=True)
        ]
        best_index = np.argmax(penalized_gains)
        return ReferenceLeaf(row_mask, depth, gains[best_index], splits[best_index])

    def get_sort_key(index):
        return leaves[index].depth if params.grow_policy == "depthwise" else 0, -leaves[index].gain

    leaves = [create_leaf(np.ones(len(X), bool), 0)]
    while len(leaves) < (params.max_leaves or np.inf):
        expandable_indices = [
            index
            for index, leaf in enumerate(leaves)
            if leaf.gain > params.gamma + 1e-9 and leaf.depth < (params.max_depth or np.inf)
        ]
        if not expandable_indices:
            break
        parent = leaves.pop(min(expandable_indices, key=get_sort_key))
        leaves.append(create_leaf(parent.row_mask & parent.split, parent.depth + 1))
        leaves.append(create_leaf(parent.row_mask & ~parent.split, parent.depth + 1))
    return compute_leaf_values([leaf.row_mask for leaf in leaves], gradients, hessians, params)


def grow_symmetric_tree(X, gradients, hessians, params):
    """Grow a symmetric tree of depth `max_depth`, and return each row's leaf value."""
    splits = list(generate_numeric_splits(X))
    leaf_masks = [np.ones(len(X), bool)]

    def compute_level_gain(split):
        return sum(max(0, compute_gain(gradients, hessians, mask, split, params)) for mask in leaf_masks)

    for _ in range(params.max_depth):
        split = max(splits, key=compute_level_gain)
        leaf_masks = [child for mask in leaf_masks for child in (mask & split, mask & ~split) if child.any()]
    return compute_leaf_values(leaf_masks, gradients, hessians, params)
