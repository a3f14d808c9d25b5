"""Writer for LightGBM's text format."""

import json
import re
from collections.abc import Iterator
from itertools import islice
from typing import Any

import numpy as np

from boostcore.formats.readers.lightgbm import CATEGORICAL, DEFAULT_LEFT, NAN_IS_MISSING, ZERO_THRESHOLD
from boostcore.formats.writers.categories import normalize_categories
from boostcore.formats.writers.common import (
    ONNX_HINT,
    ScalarTree,
    check_exportable,
    format_by_tree,
    get_categorical_features,
    get_effective_link,
    sum_by_tree,
    to_scalar_trees,
)
from boostcore.model.forest import LEAF, NUMERIC, Forest, pack_bitsets
from boostcore.model.model import Model
from boostcore.model.validation import check_condition

ROOT_COUNT = 2**30  # LightGBM's SHAP weights nodes by 32-bit row counts, so cover is rescaled to this range


def to_bytes(model: Model) -> bytes:
    """Return the contents of a LightGBM model file. Raise ValueError if it cannot represent the model."""
    check_exportable(model, "LightGBM")
    _check_thresholds(model)
    model = normalize_categories(model, "LightGBM")
    _check_category_sets(model)
    forest = model.forest
    columns = model.schema.columns
    labels_by_column = {
        index: column.labels.tolist() for index, column in enumerate(columns) if column.labels is not None
    }
    categorical_features = get_categorical_features(forest) | set(labels_by_column)
    tree_blocks = [f"Tree={index}\n{text}\n\n" for index, text in enumerate(_format_trees(forest))]
    header = {
        "version": "v4",
        "num_class": forest.n_outputs,
        "num_tree_per_iteration": forest.n_outputs,
        "label_index": 0,
        "max_feature_idx": forest.n_features - 1,
        **_build_objective_entry(model),
        "feature_names": _get_feature_names(model),
        "feature_infos": [
            "-1:0" if feature in categorical_features else "[-inf:inf]"
            for feature in range(forest.n_features)
        ],
        "tree_sizes": [len(block) for block in tree_blocks],
    }
    return (
        f"tree\n{_format_block(header)}\n{''.join(tree_blocks)}end of trees\n\n"
        f"parameters:\n[categorical_feature: {','.join(map(str, sorted(categorical_features)))}]\n\n"
        "end of parameters\n\n"
        f"pandas_categorical:{json.dumps(list(labels_by_column.values()))}\n"
    ).encode()


def _check_thresholds(model: Model) -> None:
    """Raise ValueError if a nonzero threshold is in the range that LightGBM reads as 0."""
    forest = model.forest
    magnitudes = abs(forest.threshold)
    nodes = np.flatnonzero((magnitudes > 0) & (magnitudes < ZERO_THRESHOLD) & (forest.feature != LEAF))
    if len(nodes):
        name = model.schema.names[forest.feature[nodes[0]]]
        raise ValueError(
            f"LightGBM reads values of magnitude below {ZERO_THRESHOLD:.0e} as 0, but column {name!r} has "
            f"the threshold {forest.threshold[nodes[0]]:g}. {ONNX_HINT}"
        )


def _check_category_sets(model: Model) -> None:
    """Raise ValueError if a missing category goes left, because LightGBM always sends it right."""
    forest = model.forest
    features = forest.feature[(forest.category_set != NUMERIC) & forest.missing_left]
    if len(features):
        raise ValueError(
            f"LightGBM's format cannot route missing values of column {model.schema.names[features[0]]!r} "
            f"left, because the column has category codes without labels. {ONNX_HINT}"
        )


def _build_objective_entry(model: Model) -> dict[str, str]:
    link = get_effective_link(model)
    n_outputs = model.forest.n_outputs
    if n_outputs == 1:
        objectives = {
            "identity": "lambdarank" if model.task == "ranking" else "regression",
            "logistic": "binary sigmoid:1" if model.task == "binary" else "cross_entropy",
            "exp": "poisson",
        }
    elif link == "identity":
        return {}  # without an objective, LightGBM returns the raw scores
    else:
        objectives = {
            "softmax": f"multiclass num_class:{n_outputs}",
            "logistic": f"multiclassova num_class:{n_outputs} sigmoid:1",
        }
    check_condition(
        link in objectives,
        f"LightGBM's format does not support the {link!r} link with {n_outputs} output(s). {ONNX_HINT}",
    )
    return {"objective": objectives[link]}


def _get_feature_names(model: Model) -> list[str]:
    """Return names without whitespace or JSON punctuation. LightGBM matches columns by index, not by name."""
    names = [re.sub(r'[\s\0\ud800-\udfff",:=\[\]{}]', "_", name) for name in model.schema.names]
    if model.schema.has_names and all(names) and len(set(names)) == len(names):
        return names
    return [f"Column_{index}" for index in range(len(names))]


def _format_trees(forest: Forest) -> Iterator[str]:
    trees = to_scalar_trees(forest)
    texts = _format_trees_with_splits(forest, [tree for tree in trees if len(tree.nodes) > 1])
    for tree in trees:
        if len(tree.nodes) > 1:
            yield next(texts)
        else:
            yield _format_block({"num_leaves": 1, "num_cat": 0, "leaf_value": tree.value, "leaf_count": 1})


def _format_trees_with_splits(forest: Forest, trees: list[ScalarTree]) -> Iterator[str]:
    """Yield the text of each tree. The arrays have the nodes of all trees, to save NumPy calls."""
    nodes = np.concatenate([tree.nodes for tree in trees])
    node_counts = np.array([len(tree.nodes) for tree in trees])
    root_indices = np.cumsum(node_counts) - node_counts
    is_split = forest.feature[nodes] != LEAF
    splits = nodes[is_split]
    split_counts, split_ids = sum_by_tree(is_split, node_counts)
    leaf_counts, leaf_ids = sum_by_tree(~is_split, node_counts)
    node_ids = np.where(is_split, split_ids, ~leaf_ids)  # LightGBM indexes splits and leaves separately
    split_roots = root_indices.repeat(split_counts)
    is_categorical = forest.category_set[splits] != NUMERIC
    set_counts, set_ids = sum_by_tree(is_categorical, split_counts)
    decision_flags = np.where(is_categorical, CATEGORICAL, DEFAULT_LEFT * forest.missing_left[splits])
    cover = forest.cover[nodes]
    max_cover = np.maximum.reduceat(cover, root_indices).repeat(node_counts)
    row_counts = np.rint(cover / np.where(max_cover, max_cover, 1) * ROOT_COUNT).astype(int).clip(1)
    arrays = {
        "split_feature": forest.feature[splits],
        "split_gain": forest.gain[splits],
        "threshold": np.where(is_categorical, set_ids, forest.threshold[splits]),
        "decision_type": NAN_IS_MISSING + decision_flags,
        "left_child": node_ids[split_roots + forest.left[splits]],
        "right_child": node_ids[split_roots + forest.right[splits]],
        "leaf_value": np.concatenate([tree.value for tree in trees])[~is_split],
        "leaf_weight": cover[~is_split],
        "leaf_count": row_counts[~is_split],
        "internal_value": np.zeros(len(splits)),
        "internal_weight": cover[is_split],
        "internal_count": row_counts[is_split],
    }
    texts = {
        key: format_by_tree(values, leaf_counts if key.startswith("leaf") else split_counts, " ")
        for key, values in arrays.items()
    }
    category_sets = map(forest.categories, splits[is_categorical])
    for index, (n_leaves, n_sets) in enumerate(zip(leaf_counts.tolist(), set_counts.tolist(), strict=True)):
        lines = [f"{key}={tree_texts[index]}\n" for key, tree_texts in texts.items()]
        if n_sets:
            offsets, words = pack_bitsets(list(islice(category_sets, n_sets)))
            lines.append(_format_block({"cat_boundaries": offsets, "cat_threshold": words}))
        lines.append(_format_linear_leaves(forest, trees[index]))
        yield f"num_leaves={n_leaves}\nnum_cat={n_sets}\n{''.join(lines)}shrinkage=1\n"


def _format_linear_leaves(forest: Forest, tree: ScalarTree) -> str:
    """Return the lines from is_linear on. If the feature is missing, LightGBM uses leaf_value."""
    if tree.terms is None or forest.linear_terms is None:
        return "is_linear=0\n"
    is_leaf = forest.feature[tree.nodes] == LEAF
    term_nodes = forest.linear_terms.node[tree.terms] - tree.nodes[0]
    slopes = forest.linear_terms.slope[tree.terms]
    intercepts = tree.value.copy()
    intercepts[term_nodes] -= slopes * forest.linear_terms.center[tree.terms]
    entries = {
        "is_linear": 1,
        "leaf_const": intercepts[is_leaf],
        "num_features": np.bincount(term_nodes, minlength=len(is_leaf))[is_leaf],
        "leaf_features": forest.linear_terms.feature[tree.terms],
        "leaf_coeff": slopes,
    }
    return _format_block(entries)


def _format_block(entries: dict[str, Any]) -> str:
    return "".join(
        f"{key}={' '.join(map(str, np.ravel(value).tolist()))}\n" for key, value in entries.items()
    )
