"""Code shared by the XGBoost and LightGBM writers.

Both formats have unprocessed input columns, and one scalar-leaf tree per output in each round.
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import pairwise

import numpy as np

from boostcore.model.forest import LEAF, NUMERIC, Forest
from boostcore.model.model import Model
from boostcore.model.validation import check_condition

ONNX_HINT = "format='onnx' has no such limit."
PROBABILITY_TOLERANCE = 1e-9


@dataclass(frozen=True)
class ScalarTree:
    """One output of one tree of a Forest."""

    nodes: np.ndarray  # indices into the Forest's node arrays; empty for a single-leaf tree that pads a round
    value: np.ndarray  # (max(n_nodes, 1),)
    terms: np.ndarray | None = None  # indices into Forest.linear_terms, at most one for each leaf


def check_exportable(model: Model, library_name: str) -> None:
    """Raise ValueError if the model needs more than trees over numeric values and category codes."""
    converted_columns = [
        column.name
        for column in model.schema.columns
        if column.kind in ("datetime", "duration") or column.origin
    ]
    unsupported = []
    if len(model.derived):
        names = model.derived.get_feature_names(model.schema)[:3]
        unsupported.append(f"derived features {names}, which derived_features=False avoids")
    if converted_columns:
        unsupported.append(f"datetimes, durations or integers above 2**53 (columns {converted_columns[:3]})")
    terms = model.forest.linear_terms
    for feature in () if terms is None else np.unique(terms.feature[terms.feature < len(model.schema)]):
        if (column := model.schema.columns[feature]).kind == "ordinal":
            unsupported.append(f"linear leaves on the ordered categories of column {column.name!r}")
    if model.calibration is not None:
        unsupported.append("a calibration or a decision threshold")
    check_condition(
        not unsupported, f"{library_name}'s format does not support: {'; '.join(unsupported)}. {ONNX_HINT}"
    )


def get_effective_link(model: Model) -> str:
    """Return the name of the model's link, or "identity" if the link never changes a raw score."""
    if model.link_traits.has_probability_scores and model.forest.linear_terms is None:
        min_score = _compute_score_bound(model.forest, np.minimum, np.inf).min()
        max_score = _compute_score_bound(model.forest, np.maximum, -np.inf).max()
        if min_score > -PROBABILITY_TOLERANCE and max_score < 1 + PROBABILITY_TOLERANCE:
            return "identity"
    if model.link_traits.predicts_quantiles and model.forest.n_outputs == 1:
        return "identity"
    return model.link


def _compute_score_bound(forest: Forest, reduction: np.ufunc, identity: float) -> np.ndarray:
    """Return, per output, the base score plus each tree's extreme leaf value under `reduction`."""
    leaf_values = np.where((forest.feature == LEAF)[:, None], forest.value, identity)
    outputs = forest.tree_output[:, None] + np.arange(forest.value.shape[1])
    bound = forest.base_score.copy()
    np.add.at(bound, outputs, reduction.reduceat(leaf_values, forest.tree_start[:-1]))
    return bound


def to_scalar_trees(forest: Forest) -> list[ScalarTree]:
    """Return trees that cycle through the outputs. Each output's first tree includes its base score."""
    trees_by_output: list[list[ScalarTree]] = [[] for _ in range(forest.n_outputs)]
    for tree_index, first_output in enumerate(forest.tree_output):
        nodes = np.arange(*forest.tree_start[tree_index : tree_index + 2])
        for column, value in enumerate(forest.value[nodes].T):
            trees_by_output[first_output + column] += _separate_terms(
                forest, ScalarTree(nodes, value), column
            )
    n_rounds = max(1, *map(len, trees_by_output))
    padding_tree = ScalarTree(np.empty(0, np.int64), np.zeros(1))
    for trees, base_score in zip(trees_by_output, forest.base_score, strict=True):
        trees.extend([padding_tree] * (n_rounds - len(trees)))
        trees[0] = replace(trees[0], value=trees[0].value + base_score)
    return [tree for round_trees in zip(*trees_by_output, strict=True) for tree in round_trees]


def _separate_terms(forest: Forest, tree: ScalarTree, column: int) -> Iterator[ScalarTree]:
    """Yield trees with at most one linear term per leaf, whose sum is `tree` with the terms of `column`.

    LightGBM omits all terms of a leaf if the feature of one is missing.
    """
    if forest.linear_terms is None:
        yield tree
        return
    terms = np.arange(*np.searchsorted(forest.linear_terms.node, [tree.nodes[0], tree.nodes[-1] + 1]))
    terms = terms[forest.linear_terms.column[terms] == column]
    leaves = forest.linear_terms.node[terms]
    positions = np.arange(len(terms)) - np.searchsorted(leaves, leaves)
    yield replace(tree, terms=terms[positions == 0]) if len(terms) else tree
    for position in range(1, positions.max(initial=0) + 1):
        yield ScalarTree(tree.nodes, np.zeros_like(tree.value), terms[positions == position])


def format_by_tree(values: np.ndarray, counts: np.ndarray, separator: str) -> list[str]:
    """Return each tree's values as text, where tree `i` has the next `counts[i]` of `values`.

    Formatting dominates an export, so each distinct value is formatted once.
    """
    distinct_bits, inverse = np.unique(values.view(f"i{values.itemsize}"), return_inverse=True)
    texts = np.array(list(map(str, distinct_bits.view(values.dtype).tolist())), object)[inverse].tolist()
    return [separator.join(texts[start:stop]) for start, stop in pairwise([0, *np.cumsum(counts).tolist()])]


def sum_by_tree(values: np.ndarray, counts: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return each tree's sum, and the sum before each value in its tree, which has `counts[i]` values."""
    totals = np.append(0, np.cumsum(values))
    boundaries = totals[np.append(0, np.cumsum(counts))]
    return np.diff(boundaries), totals[:-1] - boundaries[:-1].repeat(counts)


def get_categorical_features(forest: Forest) -> set[int]:
    """Return the indices of the features that have a categorical split."""
    return set(forest.feature[forest.category_set != NUMERIC].tolist())
