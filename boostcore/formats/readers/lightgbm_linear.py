"""The linear leaves of LightGBM's `linear_tree`.

LightGBM replaces a leaf's whole linear model by its constant if any of its features is missing, whereas a
Forest omits only the missing terms. So each linear leaf becomes a chain of splits that test its features for
missing values, with the linear model at the end and the constant on every other branch.
"""

import re
from dataclasses import replace

import numpy as np

from boostcore.formats.readers.forest_builder import NODE_ARRAYS, ImportedTree, concatenate_tree_values
from boostcore.model.linear_terms import create_linear_terms
from boostcore.model.validation import check_condition


def read_feature_ranges(feature_infos: list[str]) -> dict[int, tuple[float, float]]:
    """Return the training minimum and maximum of the features whose entry is "[min:max]"."""
    matches = (re.fullmatch(r"\[(.+):(.+)\]", info) for info in feature_infos)
    return {index: (float(match[1]), float(match[2])) for index, match in enumerate(matches) if match}


def add_linear_leaves(
    tree: ImportedTree, block: dict[str, str], scale: float, ranges: dict[int, tuple[float, float]]
) -> ImportedTree:
    """Return `tree`, whose leaves follow its splits, with the linear models of its `block` of the file.

    The existing nodes keep their indices. `scale` multiplies the scores.
    """

    def read_array(name: str, length: int, dtype: type) -> np.ndarray:
        return concatenate_tree_values([block.get(name, "").split()], [length], name, dtype)

    n_nodes = len(tree.left)
    leaves = np.arange(n_nodes // 2, n_nodes)
    counts = read_array("num_features", len(leaves), int)
    features = read_array("leaf_features", counts.sum(), int)
    slopes = scale * read_array("leaf_coeff", counts.sum(), float)
    term_leaves = leaves.repeat(counts)
    centers = _compute_centers(tree, term_leaves, features, ranges)
    intercepts = scale * read_array("leaf_const", len(leaves), float)
    intercepts += np.bincount(term_leaves - leaves[0], slopes * centers, len(leaves))

    # Term i adds the nodes `present[i]` and `present[i] + 1`, the children of the test of its feature.
    present = n_nodes + 2 * np.arange(len(features))
    is_first = np.diff(term_leaves, prepend=-1) > 0
    tests = np.where(is_first, term_leaves, present - 2)
    linear_leaves = np.where(counts > 0, n_nodes + 2 * (np.cumsum(counts) - 1), leaves)
    arrays = {name: getattr(tree, name)[np.r_[:n_nodes, term_leaves.repeat(2)]] for name in NODE_ARRAYS}
    arrays["feature"][tests] = features
    arrays["threshold"][tests] = np.inf
    arrays["missing_left"][tests] = False
    arrays["left"][tests] = present
    arrays["right"][tests] = present + 1
    arrays["cover"][present + 1] = 0
    arrays["value"][linear_leaves, 0] = intercepts
    terms = create_linear_terms(
        node=linear_leaves.repeat(counts),
        column=np.zeros_like(features),
        feature=features,
        center=centers,
        slope=slopes,
    )
    return replace(tree, **arrays, linear_terms=terms)


def _compute_centers(
    tree: ImportedTree, leaves: np.ndarray, features: np.ndarray, ranges: dict[int, tuple[float, float]]
) -> np.ndarray:
    """Return the middle of each feature's range in its leaf, which SHAP uses in place of the unknown mean."""
    splits = np.flatnonzero(tree.left >= 0)
    children = np.r_[tree.left[splits], tree.right[splits]]
    check_condition(
        np.array_equal(np.sort(children), np.arange(1, len(tree.left))),
        "In a linear tree, every node but the root must be the child of one split.",
    )
    parents = np.zeros(len(tree.left), int)
    parents[children] = np.tile(splits, 2)
    bounds = np.array([ranges.get(feature, (-np.inf, np.inf)) for feature in features.tolist()]).reshape(
        -1, 2
    )
    nodes = leaves
    for _ in splits:
        if not nodes.any():
            break
        thresholds = tree.threshold[parents[nodes]]
        is_bound = (nodes > 0) & (tree.feature[parents[nodes]] == features)
        is_bound &= (bounds[:, 0] < thresholds) & (thresholds < bounds[:, 1])
        is_left = tree.left[parents[nodes]] == nodes
        bounds[is_bound, is_left[is_bound].astype(int)] = thresholds[is_bound]
        nodes = parents[nodes]
    is_known = abs(bounds) < 1e100  # LightGBM writes an infinite value as 1e300
    return np.where(is_known, bounds, 0).sum(axis=1) / np.maximum(is_known.sum(axis=1), 1)
