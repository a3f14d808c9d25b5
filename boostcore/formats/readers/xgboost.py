"""Reader for XGBoost models.

In XGBoost, a row goes left if its value, cast to float32, is less than the split condition or is not in
the category set.
"""

import json
from dataclasses import replace
from itertools import pairwise
from typing import Any

import numpy as np

from boostcore.formats import float32
from boostcore.formats.readers.forest_builder import (
    ImportedTree,
    build_forest,
    concatenate_tree_values,
    slice_by_tree,
    treat_range_as_missing,
)
from boostcore.formats.readers.model_builder import build_model, get_estimator_type, resolve_task
from boostcore.model.forest import LEAF
from boostcore.model.model import Model, Task
from boostcore.model.validation import check_condition

OBJECTIVES: dict[str, tuple[Task, str, str]] = {  # (task, link, boostcore objective)
    "reg:squarederror": ("regression", "identity", "squared_error"),
    "reg:squaredlogerror": ("regression", "identity", "squared_error"),
    "reg:pseudohubererror": ("regression", "identity", "huber"),
    "reg:absoluteerror": ("regression", "identity", "absolute_error"),
    "reg:quantileerror": ("regression", "identity", "quantile"),
    "reg:expectileerror": ("regression", "identity", "squared_error"),
    "reg:logistic": ("regression", "logistic", "logloss"),
    "reg:gamma": ("regression", "exp", "gamma"),
    "reg:tweedie": ("regression", "exp", "tweedie"),
    "count:poisson": ("regression", "exp", "poisson"),
    "survival:cox": ("regression", "exp", "cox"),
    "survival:aft": ("regression", "exp", "aft"),
    "binary:logistic": ("binary", "logistic", "logloss"),
    "binary:logitraw": ("regression", "identity", "logloss"),
    "multi:softprob": ("multiclass", "softmax", "logloss"),
    "multi:softmax": ("multiclass", "softmax", "logloss"),
    "rank:pairwise": ("ranking", "identity", "lambdarank"),
    "rank:ndcg": ("ranking", "identity", "lambdarank"),
    "rank:map": ("ranking", "identity", "lambdarank"),
}
MIN_BASE_PROBABILITY = np.float32(1e-6)  # XGBoost clips a logistic base score before it takes the logit
UNSIGNED_LABEL_DTYPES = {10: np.uint8, 12: np.uint16, 14: np.uint32, 16: np.uint64}  # by XGBoost's type code
BYTE_OFFSETS_VERSION = [3, 4, 0]  # earlier versions count the characters of labels, and truncate their bytes


def read_object(source: Any) -> Model:
    """Convert an XGBoost Booster or scikit-learn-style estimator."""
    is_estimator = hasattr(source, "get_booster")
    booster = source.get_booster() if is_estimator else source
    estimator_type = (get_estimator_type(source) or "regressor") if is_estimator else None
    missing_value = getattr(source, "missing", None)
    document = json.loads(booster.save_raw("json"))
    return read_document(document, estimator_type, np.nan if missing_value is None else missing_value)


def read_document(
    document: dict[str, Any], estimator_type: str | None = None, missing_value: float = np.nan
) -> Model:
    """Convert a parsed JSON or UBJSON model.

    As in XGBoost, an estimator uses the trees up to its best iteration and a Booster uses all of them.
    """
    learner = document["learner"]
    objective_name = learner["objective"]["name"]
    check_condition(objective_name in OBJECTIVES, f"XGBoost's objective {objective_name!r} is not supported.")
    attributes = learner["attributes"]
    is_estimator = estimator_type is not None or "scikit_learn" in attributes
    estimator_type = estimator_type or json.loads(attributes.get("scikit_learn", "{}")).get("_estimator_type")
    task, link, objective = OBJECTIVES[objective_name]
    task = resolve_task(task, link, estimator_type, objective_name)
    check_condition(
        objective_name != "multi:softmax" or task == "multiclass",
        f"XGBoost's objective 'multi:softmax' is supported only in a classifier; got a {estimator_type}.",
    )
    if objective_name == "reg:quantileerror" and list(document["version"]) >= [3, 4]:
        link = "sort"
    booster = learner["gradient_booster"]
    check_condition(booster["name"] != "gblinear", "XGBoost's booster='gblinear' is not supported.")
    tree_model = booster.get("gbtree", booster)["model"]
    base_score = _read_base_score(learner["learner_model_param"], link)
    check_condition(
        objective_name != "reg:expectileerror" or len(base_score) == 1,
        f"XGBoost's 'reg:expectileerror' is supported with one expectile_alpha; got {len(base_score)}.",
    )
    dart_weights = booster.get("weight_drop", tree_model.get("weight_drop"))
    trees = _read_trees(tree_model, dart_weights, len(base_score))
    if "best_iteration" in attributes and is_estimator:
        trees = [tree for tree in trees if tree.round <= int(attributes["best_iteration"])]
    if not np.isnan(missing_value):
        trees = [_treat_value_as_missing(tree, missing_value) for tree in trees]
    encodings = tree_model.get("cats", {}).get("enc", ())
    model = build_model(
        build_forest(trees, int(learner["learner_model_param"]["num_feature"]), base_score),
        task=task,
        link=link,
        objective=objective,
        feature_names=learner.get("feature_names") or None,
        category_labels={
            column: _decode_labels(encoding, list(document["version"]))
            for column, encoding in enumerate(encodings)
            if len(encoding["values"])
        },
    )
    split_features = np.setdiff1d(model.forest.feature, LEAF).tolist()
    schema = replace(model.schema, missing_if_absent=tuple(split_features))
    return replace(model, schema=schema, offset_replaces_base_score=True)


def _read_base_score(parameters: dict[str, str], link: str) -> np.ndarray:
    n_outputs = max(int(parameters["num_class"]), int(parameters.get("num_target", 1)), 1)
    stored = np.broadcast_to(_parse_float32(parameters["base_score"].strip("[]").split(",")), n_outputs)
    return convert_base_score(stored, link)


@np.errstate(divide="ignore", invalid="ignore")
def convert_base_score(stored: np.ndarray, link: str) -> np.ndarray:
    """Return the base score as raw scores. XGBoost stores it as a prediction, except for softmax."""
    if link == "logistic":
        clipped = stored.clip(MIN_BASE_PROBABILITY, 1 - MIN_BASE_PROBABILITY)
        return np.log(clipped / (1 - clipped))
    return np.log(stored) if link == "exp" else stored


def _read_trees(tree_model: dict[str, Any], dart_weights: Any, n_outputs: int) -> list[ImportedTree]:
    n_trees = len(tree_model["trees"])
    check_condition(n_trees > 0, "The model has no trees.")
    trees_per_round = int(tree_model["gbtree_model_param"].get("num_parallel_tree", 1)) * n_outputs
    round_offsets = tree_model.get("iteration_indptr", range(0, n_trees, trees_per_round))
    rounds = np.searchsorted(round_offsets, range(n_trees), "right") - 1
    weights = np.ones(n_trees) if dart_weights is None else _parse_float32(dart_weights)
    nodes_by_tree = _read_nodes(tree_model["trees"])
    return [
        ImportedTree(**_read_tree(stored_tree, nodes, weight), output=int(output), round=int(round_index))
        for stored_tree, nodes, weight, output, round_index in zip(
            tree_model["trees"], nodes_by_tree, weights, tree_model["tree_info"], rounds, strict=True
        )
    ]


def _read_nodes(stored_trees: list[dict[str, Any]]) -> list[dict[str, Any]]:
    """Return each tree's node arrays, as if all splits were numeric and all leaves scalar."""
    node_counts = [len(stored_tree["left_children"]) for stored_tree in stored_trees]

    def read_array(name: str, dtype: type) -> np.ndarray:
        return concatenate_tree_values([tree[name] for tree in stored_trees], node_counts, name, dtype)

    conditions = read_array("split_conditions", np.float32)  # a scalar leaf stores its value here
    node_arrays = {
        "feature": read_array("split_indices", np.int64),
        "threshold": float32.from_strict_limits(conditions),
        "missing_left": read_array("default_left", bool),
        "left": read_array("left_children", np.int64),
        "right": read_array("right_children", np.int64),
        "gain": read_array("loss_changes", np.float32).astype(np.float64),
        "cover": read_array("sum_hessian", np.float32).astype(np.float64),
        "value": conditions.astype(np.float64)[:, None],
    }
    return slice_by_tree(node_arrays, node_counts)


def _read_tree(stored_tree: dict[str, Any], nodes: dict[str, Any], weight: float) -> dict[str, Any]:
    """Return the fields of an ImportedTree: `nodes`, with the weight, vector leaves and category sets."""
    left, right = nodes["left"], nodes["right"]
    leaf_width = int(stored_tree["tree_param"]["size_leaf_vector"])
    value = nodes["value"] if leaf_width <= 1 else _read_vector_leaves(stored_tree, leaf_width, left, right)
    fields = {**nodes, "value": weight * value}
    if len(stored_tree.get("categories_nodes", ())):
        fields["left_categories"] = _read_category_sets(stored_tree)
        # XGBoost sends the members of a category set right, so the children of these splits are swapped.
        is_categorical = np.isin(np.arange(len(left)), list(fields["left_categories"])) & (left >= 0)
        fields["missing_left"] = nodes["missing_left"] ^ is_categorical
        fields["left"], fields["right"] = np.where(is_categorical, [right, left], [left, right])
    return fields


def _read_category_sets(stored_tree: dict[str, Any]) -> dict[int, np.ndarray]:
    codes = np.array(stored_tree.get("categories", ()), np.int64)
    segments = zip(
        stored_tree.get("categories_nodes", ()),
        stored_tree.get("categories_segments", ()),
        stored_tree.get("categories_sizes", ()),
        strict=True,
    )
    return {int(node): codes[start : start + size] for node, start, size in segments}


def _read_vector_leaves(
    stored_tree: dict[str, Any], leaf_width: int, left: np.ndarray, right: np.ndarray
) -> np.ndarray:
    """Return values of shape (n_nodes, leaf_width). A leaf's right child is its row in `leaf_weights`."""
    check_condition(
        "leaf_weights" in stored_tree,
        "Vector leaves are supported only in models trained by XGBoost 3.2 or later.",
    )
    return _parse_float32(stored_tree["leaf_weights"]).reshape(-1, leaf_width)[np.where(left < 0, right, 0)]


def _treat_value_as_missing(tree: ImportedTree, missing_value: float) -> ImportedTree:
    """Route every value that rounds to `missing_value` in float32 in the default direction."""
    check_condition(
        not tree.left_categories,
        f"XGBoost's missing={missing_value} is not supported together with categorical splits.",
    )
    limit = _parse_float32([missing_value])
    low = float32.from_strict_limits(limit)[0]
    high = float32.from_inclusive_limits(limit)[0]
    return treat_range_as_missing(tree, tree.left >= 0, low, high)


def _decode_labels(encoding: dict[str, Any], version: list[int]) -> list[Any]:
    """Return one column's category labels: integers, or strings stored as UTF-8 bytes with offsets."""
    values = np.asarray(encoding["values"])
    if values.dtype.kind == "f":  # JSON integers on both sides of 2**63
        return list(encoding["values"])
    if "offsets" not in encoding:
        # UBJSON has no unsigned types, so it stores their bits in the signed type of the same width.
        return values.astype(UNSIGNED_LABEL_DTYPES.get(encoding.get("type", 0), np.int64)).tolist()
    utf8_bytes = values.astype(np.uint8).tobytes()
    check_condition(
        utf8_bytes.isascii() or version >= BYTE_OFFSETS_VERSION,
        f"XGBoost {'.'.join(map(str, version))} truncates non-ASCII category labels when it stores them. "
        "Train the model with XGBoost 3.4 or later.",
    )
    return [utf8_bytes[start:stop].decode() for start, stop in pairwise(encoding["offsets"])]


def _parse_float32(values: Any) -> np.ndarray:
    """Round `values` to float32, the precision that XGBoost stores, and return them as float64."""
    return np.array(values, np.float32).astype(np.float64)
