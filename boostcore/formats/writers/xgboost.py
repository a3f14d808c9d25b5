"""Writer for XGBoost's JSON format. Splits are exact for float32 inputs; XGBoost casts all inputs to that."""

import json
import re
from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import accumulate
from typing import Any

import numpy as np

from boostcore.data.column import Column
from boostcore.formats import float32
from boostcore.formats.readers.xgboost import BYTE_OFFSETS_VERSION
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
from boostcore.formats.writers.xgboost_checks import (
    MAX_FLOAT32,
    check_score_range,
    check_sparse_routing,
    check_thresholds,
)
from boostcore.model.forest import LEAF, NUMERIC, Forest
from boostcore.model.model import Model
from boostcore.model.validation import check_condition

NO_PARENT = 2**31 - 1
INT64_TYPE_CODE = 15  # XGBoost's type code for int64 category labels
REGRESSION_PARAMS = {"reg_loss_param": {"scale_pos_weight": "1"}}


def to_bytes(model: Model) -> bytes:
    """Return the contents of an XGBoost model file. Raise ValueError if it cannot represent the model."""
    check_exportable(model, "XGBoost")
    check_condition(
        model.forest.linear_terms is None, f"XGBoost's format does not support linear_leaves. {ONNX_HINT}"
    )
    model = normalize_categories(model, "XGBoost")
    check_score_range(model.forest)
    check_thresholds(model)
    check_sparse_routing(model)
    forest = model.forest
    columns = model.schema.columns
    objective = _build_objective(model)
    # XGBoost's base_margin replaces its base score, so an offset is added only if the first trees include it.
    base_score = forest.base_score * model.offset_replaces_base_score
    trees = to_scalar_trees(replace(forest, base_score=forest.base_score - base_score))
    categorical_features = get_categorical_features(forest)
    # With any labels in the file, XGBoost rejects unknown labels in all columns, including unused ones.
    writes_labels = any(columns[index].n_categories for index in categorical_features) or not any(
        column.n_omitted_labels for column in columns
    )
    is_softmax = model.link == "softmax"
    learner = {
        "attributes": {},
        "feature_names": _get_feature_names(model),
        "feature_types": [
            "c" if index in categorical_features or column.n_categories else "float"
            for index, column in enumerate(columns)
        ],
        "gradient_booster": {
            "name": "gbtree",
            "model": {
                "cats": encode_categories(columns if writes_labels else ()),
                "gbtree_model_param": {"num_parallel_tree": "1", "num_trees": str(len(trees))},
                "iteration_indptr": np.arange(0, len(trees) + 1, forest.n_outputs),
                "tree_info": np.arange(len(trees)) % forest.n_outputs,
                "trees": None,
            },
        },
        "learner_model_param": {
            "base_score": _format_base_score(base_score, objective["name"]),
            "boost_from_average": "0",
            "num_class": str(forest.n_outputs if is_softmax else 0),
            "num_feature": str(forest.n_features),
            "num_target": str(1 if is_softmax else forest.n_outputs),
        },
        "objective": objective,
    }
    document = {"learner": learner, "version": BYTE_OFFSETS_VERSION}
    text = json.dumps(document, ensure_ascii=False, separators=(",", ":"), default=np.ndarray.tolist)
    # No column name can match, because JSON escapes the quotes within a string.
    return text.replace('"trees":null', f'"trees":[{",".join(_format_trees(model, trees))}]').encode()


def _build_objective(model: Model) -> dict[str, Any]:
    """Return the objective's configuration."""
    link = get_effective_link(model)
    n_outputs = str(model.forest.n_outputs)
    logistic_name = "reg:logistic" if model.task == "regression" else "binary:logistic"
    objectives: dict[str, dict[str, Any]] = {
        "identity": {"name": "reg:squarederror", **REGRESSION_PARAMS},
        "logistic": {"name": logistic_name, **REGRESSION_PARAMS},
        "exp": {"name": "count:poisson", "poisson_regression_param": {"max_delta_step": "0.7"}},
        "softmax": {"name": "multi:softprob", "softmax_multiclass_param": {"num_class": n_outputs}},
    }
    check_condition(link in objectives, f"XGBoost's format does not support the {link!r} link. {ONNX_HINT}")
    return objectives[link]


def _format_base_score(raw_scores: np.ndarray, objective_name: str) -> str:
    """Return XGBoost's `base_score`: a prediction, except for softmax. Versions before 3.1 read no vector."""
    values = raw_scores
    if objective_name.endswith(":logistic"):
        values = 1 / (1 + np.exp(-raw_scores))
    elif objective_name == "count:poisson":
        values = np.exp(raw_scores)
    texts = [f"{value + 0.0:.9g}" for value in values]
    return texts[0] if len(set(texts)) == 1 else f"[{','.join(texts)}]"


def _get_feature_names(model: Model) -> list[str]:
    for name in model.schema.names:
        check_condition(
            not re.search(r"[\0-\x1f\[\]<]", name),
            f"XGBoost column names must not contain '[', ']', '<' or control characters; got {name!r}.",
        )
    return list(model.schema.names) if model.schema.has_names else []


def encode_categories(columns: Sequence[Column]) -> dict[str, list[Any]]:
    """Return the "cats" section, which has the labels of the categorical columns."""
    label_lists: list[list[Any]] = [
        [] if column.labels is None else column.labels.tolist() for column in columns
    ]
    if not any(label_lists):
        return {"enc": [], "feature_segments": [], "sorted_idx": []}
    return {
        "enc": [
            _encode_labels(column.name, labels) for column, labels in zip(columns, label_lists, strict=True)
        ],
        "feature_segments": list(accumulate(map(len, label_lists), initial=0)),
        "sorted_idx": [code for labels in label_lists for code in _argsort_labels(labels)],
    }


def _argsort_labels(labels: list[Any]) -> list[int]:
    """Return the codes in the order of XGBoost's binary search, which compares strings as signed bytes."""
    keys = [
        np.frombuffer(label.encode(), np.int8).tolist() if type(label) is str else label for label in labels
    ]
    return sorted(range(len(keys)), key=keys.__getitem__)


def _encode_labels(column_name: str, labels: list[Any]) -> dict[str, Any]:
    if not labels:
        return {"offsets": [], "values": []}
    if all(type(label) is int for label in labels):
        return {"type": INT64_TYPE_CODE, "values": labels}
    check_condition(
        all(type(label) is str for label in labels),
        f"XGBoost's format requires the category labels of column {column_name!r} to be all strings or all "
        f"integers. {ONNX_HINT}",
    )
    encoded_labels = [label.encode() for label in labels]
    return {
        "offsets": list(accumulate(map(len, encoded_labels), initial=0)),
        "values": np.frombuffer(b"".join(encoded_labels), np.int8),
    }


def _format_trees(model: Model, trees: list[ScalarTree]) -> Iterator[str]:
    """Yield the JSON object of each tree."""
    node_counts = np.array([len(tree.value) for tree in trees])
    texts = {
        key: format_by_tree(values, counts, ",")
        for key, (values, counts) in _build_tree_arrays(model, trees, node_counts).items()
    }
    for index, n_nodes in enumerate(node_counts.tolist()):
        arrays = "".join(f'"{key}":[{tree_texts[index]}],' for key, tree_texts in texts.items())
        yield (
            f'{{"id":{index},{arrays.replace("inf", "Infinity")}"tree_param":{{"num_deleted":"0",'
            f'"num_feature":"{model.forest.n_features}","num_nodes":"{n_nodes}","size_leaf_vector":"1"}}}}'
        )


def _build_tree_arrays(
    model: Model, trees: list[ScalarTree], node_counts: np.ndarray
) -> dict[str, tuple[np.ndarray, np.ndarray]]:
    """Return, by XGBoost's key, the values of all trees and the number of values of each tree."""
    forest = model.forest
    padding_node = len(forest.feature)
    input_nodes = np.concatenate([tree.nodes if len(tree.nodes) else [padding_node] for tree in trees])
    nodes = np.append(order_breadth_first(forest), padding_node)[input_nodes]
    value = np.concatenate([tree.value for tree in trees])[np.arange(len(nodes)) + nodes - input_nodes]

    def gather_nodes(values: np.ndarray, padding_value: float) -> np.ndarray:
        return np.append(values, values.dtype.type(padding_value))[nodes]

    feature = gather_nodes(forest.feature, LEAF)
    is_split = feature != LEAF
    is_categorical = gather_nodes(forest.category_set, NUMERIC) != NUMERIC
    _, node_ids = sum_by_tree(np.ones(len(nodes), bool), node_counts)
    left = np.where(is_split, 2 * sum_by_tree(is_split, node_counts)[1] + 1, LEAF)
    parents = np.full(len(nodes), NO_PARENT)
    parents[node_ids > 0] = node_ids[is_split].repeat(2)
    limits = float32.to_strict_limits(gather_nodes(forest.threshold, 0))
    category_sets = [_get_category_set(model, node) for node in nodes[is_categorical]]
    set_counts, _ = sum_by_tree(is_categorical, node_counts)
    set_sizes = np.array([len(codes) for codes in category_sets], int)
    code_counts, set_offsets = sum_by_tree(set_sizes, set_counts)
    return {
        "base_weights": (value, node_counts),
        "categories": (np.concatenate([np.empty(0, int), *category_sets]), code_counts),
        "categories_nodes": (node_ids[is_categorical], set_counts),
        "categories_segments": (set_offsets, set_counts),
        "categories_sizes": (set_sizes, set_counts),
        "default_left": ((gather_nodes(forest.missing_left, 0) ^ is_categorical).astype(int), node_counts),
        "left_children": (left, node_counts),
        "loss_changes": (gather_nodes(forest.gain, 0).clip(-MAX_FLOAT32, MAX_FLOAT32), node_counts),
        "parents": (parents, node_counts),
        "right_children": (left + is_split, node_counts),
        "split_conditions": (np.where(is_split, limits, value), node_counts),
        "split_indices": (feature.clip(0), node_counts),
        "split_type": (is_categorical.astype(int), node_counts),
        "sum_hessian": (gather_nodes(forest.cover, 1).clip(0, MAX_FLOAT32), node_counts),
    }


def _get_category_set(model: Model, node: int) -> np.ndarray:
    """Return a split's category codes. XGBoost forbids an empty set, so that gets the first unused code."""
    codes = model.forest.categories(node)
    if len(codes):
        return codes
    column = model.schema.columns[model.forest.feature[node]]
    check_condition(
        column.kind == "category",
        f"XGBoost's format cannot separate only the missing values of column {column.name!r}, because the "
        f"column has category codes without labels. {ONNX_HINT}",
    )
    return np.array([column.n_categories])


def order_breadth_first(forest: Forest) -> np.ndarray:
    """Return the node indices, breadth-first in each tree, with the children of categorical splits swapped.

    XGBoost assumes that a right child directly follows its sibling, and sends the members of a set right.
    """
    node_roots = forest.tree_start[:-1].repeat(np.diff(forest.tree_start))
    child_pairs = np.column_stack([forest.left, forest.right]) + node_roots[:, None]
    children = np.where(forest.category_set[:, None] == NUMERIC, child_pairs, child_pairs[:, ::-1])
    nodes_by_depth = [forest.tree_start[:-1]]
    while len(parents := nodes_by_depth[-1]):
        nodes_by_depth.append(children[parents[forest.feature[parents] != LEAF]].ravel())
    nodes = np.concatenate(nodes_by_depth)
    return nodes[np.argsort(node_roots[nodes], kind="stable")]
