"""Human-readable dumps of the trees, as a dataframe or as text."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from boostcore.data.column import Column
from boostcore.model.forest import LEAF, NUMERIC
from boostcore.model.model import Model

MAX_TIMESTAMP_SECONDS = 2**37  # a datetime threshold of larger magnitude is printed as a number


def trees_to_frame(model: Model) -> Any:
    """Return the nodes of all trees as a dataframe.

    Parameters
    ----------
    model : Model
        The `model_` attribute of a fitted estimator.

    Returns
    -------
    nodes : pandas.DataFrame
        One row per node, with the columns `tree`, `round`, `output`, `node`, `feature`, `threshold`,
        `categories`, `missing_left`, `left`, `right`, `gain`, `cover` and `value`. Vector leaves have
        `value_0`, `value_1` and so on instead of `value`. Linear leaves add `terms`.
        docs/import-export.md describes the columns.
    """
    import pandas as pd

    forest = model.forest
    features = model.derived.get_feature_columns(model.schema)
    node_tree = np.repeat(np.arange(forest.n_trees), np.diff(forest.tree_start))
    n_nodes = len(node_tree)
    is_leaf = forest.feature == LEAF
    is_categorical = forest.category_set != NUMERIC
    # LEAF is -1, so it selects the appended entry.
    names = np.array([*(feature.name for feature in features), None], object)[forest.feature]
    origins = np.array([*(feature.origin for feature in features), 0], float)[forest.feature]
    leaf_width = forest.value.shape[1]
    value_names = ["value"] if leaf_width == 1 else [f"value_{output}" for output in range(leaf_width)]
    leaf_values = np.where(is_leaf[:, None], forest.value, np.nan)
    frame = pd.DataFrame(
        {
            "tree": node_tree,
            "round": forest.tree_round[node_tree],
            "output": forest.tree_output[node_tree],
            "node": np.arange(n_nodes) - forest.tree_start[node_tree],
            "feature": names,
            "threshold": np.where(is_leaf | is_categorical, np.nan, forest.threshold + origins),
            "categories": [
                _get_left_categories(model, features, node) if is_categorical[node] else None
                for node in range(n_nodes)
            ],
            "missing_left": pd.arrays.BooleanArray(forest.missing_left.copy(), is_leaf),
            "left": pd.arrays.IntegerArray(forest.left.copy(), is_leaf),
            "right": pd.arrays.IntegerArray(forest.right.copy(), is_leaf),
            "gain": np.where(is_leaf, np.nan, forest.gain),
            "cover": forest.cover,
            **dict(zip(value_names, leaf_values.T, strict=True)),
        }
    )
    if forest.linear_terms is not None:
        for column, name in enumerate(value_names):
            terms = [_list_terms(model, features, node, column) for node in range(n_nodes)]
            frame[name.replace("value", "terms")] = pd.Series(terms).where(is_leaf, None)
    return frame


def trees_to_text(model: Model) -> str:
    """Return all trees as indented if/else statements.

    Parameters
    ----------
    model : Model
        The `model_` attribute of a fitted estimator.

    Returns
    -------
    text : str
        The base score, followed by the trees in order.
    """
    forest = model.forest
    features = model.derived.get_feature_columns(model.schema)
    has_tree_per_output = forest.n_outputs > forest.value.shape[1]
    lines = [f"start at {_format_values(forest.base_score)}"]
    for tree in range(forest.n_trees):
        output = f", output {forest.tree_output[tree]}" if has_tree_per_output else ""
        lines.append(f"tree {tree} (round {forest.tree_round[tree]}{output})")
        lines.extend(_format_tree(model, features, tree))
    return "\n".join(lines) + "\n"


def _list_terms(
    model: Model, features: list[Column], node: int, column: int
) -> list[tuple[str, float, float]]:
    """Return the feature name, the slope and the center of each linear term of one leaf value."""
    terms = model.forest.linear_terms
    if terms is None:
        return []
    indices = terms.get_leaf_terms(node, column)
    return [
        (features[feature].name, float(slope), float(features[feature].origin + center))
        for feature, slope, center in zip(
            terms.feature[indices], terms.slope[indices], terms.center[indices], strict=True
        )
    ]


def _get_left_categories(model: Model, features: list[Column], node: int) -> list[Any]:
    """Return the labels that go left at a categorical split, or their codes if the column has no labels."""
    codes = model.forest.categories(node)
    labels = features[model.forest.feature[node]].labels
    return (codes if labels is None else labels[codes[codes < len(labels)]]).tolist()


def _format_tree(model: Model, features: list[Column], tree: int) -> Iterator[str]:
    forest = model.forest
    root = forest.tree_start[tree]
    stack = [(root, "  ", False)]
    while stack:
        node, indent, is_right_child = stack.pop()
        if is_right_child:
            yield f"{indent[2:]}else"
        if forest.feature[node] == LEAF:
            yield f"{indent}add {_format_leaf(model, features, node)} (cover {forest.cover[node]:.6g})"
        else:
            missing_clause = " or missing" if forest.missing_left[node] else ""
            yield f"{indent}if {_format_split(model, features, node)}{missing_clause}"
            stack.append((root + forest.right[node], indent + "  ", True))
            stack.append((root + forest.left[node], indent + "  ", False))


def _format_leaf(model: Model, features: list[Column], node: int) -> str:
    texts = []
    for column, value in enumerate(model.forest.value[node]):
        terms = _list_terms(model, features, node, column)
        summands = (f"{slope:.6g} * ({name!r} - {center:.12g})" for name, slope, center in terms)
        texts.append(" + ".join([f"{value:.6g}", *summands]))
    return ", ".join(texts)


def _format_split(model: Model, features: list[Column], node: int) -> str:
    feature = features[model.forest.feature[node]]
    if model.forest.category_set[node] != NUMERIC:
        return f"{feature.name!r} in {_get_left_categories(model, features, node)}"
    threshold = float(model.forest.threshold[node])
    if feature.labels is not None:  # an ordinal column
        return f"{feature.name!r} in {feature.labels[np.arange(len(feature.labels)) <= threshold].tolist()}"
    if feature.kind == "datetime" and abs(feature.origin + threshold) < MAX_TIMESTAMP_SECONDS:
        return f"{feature.name!r} <= {np.datetime64(round(1e6 * (feature.origin + threshold)), 'us')} UTC"
    origin = f"{feature.origin} + " if feature.origin else ""
    unit = " s" if feature.kind in ("datetime", "duration") else ""
    return f"{feature.name!r} <= {origin}{threshold}{unit}"


def _format_values(values: np.ndarray) -> str:
    return ", ".join(f"{value:.6g}" for value in values)
