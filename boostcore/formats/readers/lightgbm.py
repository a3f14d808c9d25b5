"""Reader for LightGBM's text format.

In LightGBM, a row goes left if its value is at most the threshold or is in the category set.
"""

import json
import re
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from boostcore.formats.readers.forest_builder import (
    ImportedTree,
    build_forest,
    concatenate_tree_values,
    slice_by_tree,
    treat_range_as_missing,
)
from boostcore.formats.readers.lightgbm_linear import add_linear_leaves, read_feature_ranges
from boostcore.formats.readers.model_builder import build_model, get_estimator_type, resolve_task
from boostcore.model.forest import unpack_bitset
from boostcore.model.model import Model, Task
from boostcore.model.validation import check_condition

ZERO_THRESHOLD = float(np.float32(1e-35))  # LightGBM reads any value of at most this magnitude as 0
MAX_NEGATIVE_VALUE = float(np.nextafter(-ZERO_THRESHOLD, -1))  # the largest value read as negative
CATEGORICAL, DEFAULT_LEFT, ZERO_IS_MISSING, NAN_IS_MISSING = 1, 2, 4, 8  # bits of decision_type
OBJECTIVES: dict[str, tuple[Task, str, str]] = {  # (task, link, boostcore objective)
    "custom": ("regression", "identity", "custom"),
    "regression": ("regression", "identity", "squared_error"),
    "regression_l1": ("regression", "identity", "absolute_error"),
    "mape": ("regression", "identity", "absolute_error"),
    "huber": ("regression", "identity", "huber"),
    "fair": ("regression", "identity", "huber"),
    "quantile": ("regression", "identity", "quantile"),
    "poisson": ("regression", "exp", "poisson"),
    "gamma": ("regression", "exp", "gamma"),
    "tweedie": ("regression", "exp", "tweedie"),
    "cross_entropy": ("regression", "logistic", "logloss"),
    "xentropy": ("regression", "logistic", "logloss"),  # the name before version 2.3
    "binary": ("binary", "logistic", "logloss"),
    "multiclass": ("multiclass", "softmax", "logloss"),
    "multiclassova": ("multiclass", "logistic", "logloss"),
    "lambdarank": ("ranking", "identity", "lambdarank"),
    "rank_xendcg": ("ranking", "identity", "lambdarank"),
}


def read_object(source: Any) -> Model:
    """Convert a LightGBM Booster or scikit-learn-style estimator, up to its best iteration."""
    booster = source.booster_ if hasattr(source, "fit") else source
    return read_text(booster.model_to_string(), getattr(source, "classes_", None), get_estimator_type(source))


def read_text(text: str, classes: np.ndarray | None = None, estimator_type: str | None = None) -> Model:
    """Convert the contents of a model file. It records neither `classes` nor `estimator_type`."""
    # Old files have no "end of trees" line.
    body, *footers = re.split(
        r"\n(?:end of trees|feature importances:)", text.replace("\r\n", "\n"), maxsplit=1
    )
    check_condition(bool(footers), "The LightGBM file is truncated: no section follows its trees.")
    header, *tree_blocks = map(_parse_block, re.split(r"\nTree=\d+\n", body))
    check_condition(bool(tree_blocks), "The model has no trees.")
    objective_name, *options = header.get("objective", "custom").split()
    check_condition(
        objective_name in OBJECTIVES, f"LightGBM's objective {objective_name!r} is not supported."
    )
    check_condition("sqrt" not in options, "LightGBM's reg_sqrt is not supported.")
    task, link, objective = OBJECTIVES[objective_name]
    if objective_name != "custom":  # with a custom objective, even LightGBM's classifier predicts raw scores
        task = resolve_task(task, link, estimator_type, objective_name)
    n_outputs = int(header.get("num_tree_per_iteration") or header["num_class"])
    default_scale = header.get("sigmoid", 1) if objective_name == "binary" else 1  # a line of old files
    scale = float(dict(option.split(":") for option in options).get("sigmoid", default_scale))
    if "average_output" in header:
        scale *= n_outputs / len(tree_blocks)
    feature_infos = header.get("feature_infos", "").split()
    trees = _read_trees(tree_blocks, scale, n_outputs, feature_infos)
    names = header["feature_names"].split(" ")
    has_names = names != [f"Column_{index}" for index in range(len(names))]
    model = build_model(
        build_forest(trees, int(header["max_feature_idx"]) + 1, np.zeros(n_outputs)),
        task=task,
        link=link,
        objective=objective,
        feature_names=names if has_names else None,
        category_labels=_read_category_labels(footers[0], feature_infos),
        classes=classes,
    )
    return replace(model, schema=replace(model.schema, spaces_as_underscores=has_names))


def _parse_block(text: str) -> dict[str, str]:
    """Parse lines of the form key=value."""
    return {key: value for key, _, value in (line.partition("=") for line in text.split("\n"))}


def _read_trees(
    blocks: list[dict[str, str]], scale: float, n_outputs: int, feature_infos: list[str]
) -> list[ImportedTree]:
    check_condition(
        not any(_parse_array(block, "default_value").any() for block in blocks if "default_value" in block),
        "LightGBM 2.0's replacement of zeros by a default_value is not supported.",
    )
    node_arrays, node_counts = _read_nodes(blocks, scale)
    is_linear = [block.get("is_linear", "0") != "0" for block in blocks]
    feature_ranges = read_feature_ranges(feature_infos) if any(is_linear) else {}
    trees = []
    for index, (block, nodes) in enumerate(zip(blocks, slice_by_tree(node_arrays, node_counts), strict=True)):
        is_categorical, zero_is_missing = nodes.pop("is_categorical"), nodes.pop("zero_is_missing")
        if np.count_nonzero(is_categorical):
            bitset_indices = nodes["threshold"][is_categorical].astype(int)
            nodes["left_categories"] = _read_category_sets(
                block, np.flatnonzero(is_categorical), bitset_indices
            )
        tree = ImportedTree(**nodes, output=index % n_outputs, round=index // n_outputs)
        if is_linear[index]:  # LightGBM does not allow zero_as_missing with linear trees
            tree = add_linear_leaves(tree, block, scale, feature_ranges)
        elif np.count_nonzero(zero_is_missing):
            tree = treat_range_as_missing(tree, zero_is_missing, MAX_NEGATIVE_VALUE, ZERO_THRESHOLD)
        trees.append(tree)
    return trees


def _read_nodes(blocks: list[dict[str, str]], scale: float) -> tuple[dict[str, np.ndarray], list[int]]:
    """Return the node arrays of all trees, and each tree's node count.

    LightGBM indexes splits and leaves separately; here a tree's leaves follow its splits.
    """
    leaf_values = [block.get("leaf_value", "").split() for block in blocks]
    leaf_counts = list(map(len, leaf_values))
    check_condition(min(leaf_counts) > 0, "A tree has no leaf_value.")
    split_counts = [count - 1 for count in leaf_counts]
    node_counts = [2 * count - 1 for count in leaf_counts]
    is_split = np.tile([True, False], len(blocks)).repeat(
        np.column_stack([split_counts, leaf_counts]).ravel()
    )

    def read_split_array(name: str, dtype: type = float) -> np.ndarray:
        values: np.ndarray = np.zeros(len(is_split), dtype)
        tokens = [block.get(name, "").split() for block in blocks]
        values[is_split] = concatenate_tree_values(tokens, split_counts, name, dtype)
        return values

    def read_children(name: str) -> np.ndarray:
        children = read_split_array(name, int)  # leaf i is stored as ~i
        first_leaves = np.repeat(split_counts, node_counts)
        return np.where(is_split, np.where(children < 0, first_leaves + ~children, children), -1)

    decision_type = read_split_array("decision_type", int)
    is_categorical = (decision_type & CATEGORICAL) > 0
    has_default_direction = (decision_type & (ZERO_IS_MISSING | NAN_IS_MISSING)) > 0
    threshold = read_split_array("threshold")
    # Without a default direction, NaN is read as 0.
    missing_left = np.where(has_default_direction, (decision_type & DEFAULT_LEFT) > 0, threshold >= 0)
    # All values that are read as 0 must go to the same child.
    near_zero_threshold = np.where(threshold < 0, MAX_NEGATIVE_VALUE, ZERO_THRESHOLD)
    cover = read_split_array("internal_count")
    row_counts = [
        block.get("leaf_count", "").split() if n_splits else ["1"]
        for block, n_splits in zip(blocks, split_counts, strict=True)
    ]
    cover[~is_split] = concatenate_tree_values(row_counts, leaf_counts, "leaf_count", float)
    value = np.zeros(len(is_split))
    value[~is_split] = concatenate_tree_values(leaf_values, leaf_counts, "leaf_value", float)
    node_arrays = {
        "feature": read_split_array("split_feature", int),
        "threshold": np.where(abs(threshold) <= ZERO_THRESHOLD, near_zero_threshold, threshold),
        "missing_left": ~is_categorical & missing_left,
        "left": read_children("left_child"),
        "right": read_children("right_child"),
        "gain": read_split_array("split_gain"),
        "cover": cover,
        "value": scale * value[:, None],
        "is_categorical": is_categorical,
        "zero_is_missing": ~is_categorical & ((decision_type & ZERO_IS_MISSING) > 0),
    }
    return node_arrays, node_counts


def _read_category_sets(
    block: dict[str, str], nodes: np.ndarray, bitset_indices: np.ndarray
) -> dict[int, np.ndarray]:
    if "num_cat" not in block:  # in old files, the threshold is the one category that goes left
        return {node: np.array([code]) for node, code in zip(nodes, bitset_indices, strict=True)}
    bitset_words = _parse_array(block, "cat_threshold", int)
    offsets = _parse_array(block, "cat_boundaries", int)
    return {
        node: unpack_bitset(bitset_words[offsets[index] : offsets[index + 1]])
        for node, index in zip(nodes, bitset_indices, strict=True)
    }


def _parse_array(block: dict[str, str], name: str, dtype: type = float) -> np.ndarray:
    return np.array(block.get(name, "").split(), dtype)


def _read_category_labels(footer: str, feature_infos: list[str]) -> dict[int, list[Any]]:
    """Return the category labels by column index.

    The file lists the labels of each pandas categorical column, but not the indices of those columns. An
    entry of `feature_infos` is "[min:max]" for a numeric feature, the codes for a categorical feature, or
    "none" for a constant one.
    """
    labels_match = re.search(r"^pandas_categorical:(.*)$", footer, re.MULTILINE)
    label_lists = json.loads(labels_match[1]) if labels_match else None
    if not label_lists:
        return {}
    if columns_match := re.search(r"^\[categorical_feature: ([\d,]+)\]$", footer, re.MULTILINE):
        columns = sorted(map(int, columns_match[1].split(",")))
    else:
        columns = [index for index, info in enumerate(feature_infos) if info[0] != "[" and info != "none"]
    check_condition(
        len(columns) == len(label_lists)
        and all(map(partial(_are_labels_of_column, feature_infos), columns, label_lists)),
        f"The LightGBM model has pandas_categorical labels for {len(label_lists)} column(s) and "
        f"{len(columns)} categorical feature(s), and the labels cannot be matched to columns. "
        "categorical_feature must be exactly the pandas categorical columns, including the ordered ones.",
    )
    return dict(zip(columns, label_lists, strict=True))


def _are_labels_of_column(feature_infos: list[str], column: int, labels: list[Any]) -> bool:
    """Return False if `labels` may instead describe a pandas categorical that LightGBM split as numbers."""
    if labels and any(
        int(code) >= len(labels) for code in re.findall(r"(?:^|:)(\d+)", feature_infos[column])
    ):
        return False
    # If the labels are strings, the numbers of a mismatched column raise an error at prediction.
    if labels == list(range(len(labels))) or isinstance(labels[0], str):
        return True
    return f"[0:{len(labels) - 1}]" not in feature_infos
