"""Conversion of a model to the dict of trees that `shap.TreeExplainer` accepts from any library."""

from typing import Any

import numpy as np

from boostcore.model.forest import LEAF, NUMERIC, Forest
from boostcore.model.model import Model

# By link: shap's names for the unit of the raw scores and for the loss.
OUTPUT_NAMES = {
    "identity": {"tree_output": "raw_value", "objective": "squared_error"},
    "logistic": {"tree_output": "log_odds", "objective": "binary_crossentropy"},
    "probability": {"tree_output": "probability"},
}


def convert_model(estimator: Any) -> dict[str, Any]:
    """Return the first argument of `shap.TreeExplainer` for a model whose splits are on numeric columns.

    Parameters
    ----------
    estimator : estimator
        Fitted. shap matches the columns of X by index.

    Returns
    -------
    dict
        The trees, whose sum is the raw score without any offset.

    Raises
    ------
    ValueError
        If shap's trees cannot represent the model. `estimator.explain(X).to_shap()` supports every model.
    """
    model = estimator.model_
    _check_model(model)
    forest = model.forest
    return {
        "trees": [_convert_tree(forest, index) for index in range(forest.n_trees)],
        "base_offset": forest.base_score.copy(),
        **OUTPUT_NAMES.get(model.link, {}),
    }


def _check_model(model: Model) -> None:
    forest = model.forest
    for description, is_present in (
        ("derived features, which derived_features=False disables", len(model.derived)),
        ("linear leaves", forest.linear_terms is not None),
        ("categorical splits", (forest.category_set != NUMERIC).any()),
        (
            "columns that are not read as plain numbers",
            any(column.kind != "number" or column.origin for column in model.schema.columns),
        ),
    ):
        if is_present:
            raise ValueError(
                f"shap.TreeExplainer does not support {description}. Use estimator.explain(X).to_shap(), "
                "which returns the same type of result."
            )


def _convert_tree(forest: Forest, index: int) -> dict[str, np.ndarray]:
    nodes = slice(*forest.tree_start[index : index + 2])
    left, right, leaf_values = forest.left[nodes], forest.right[nodes], forest.value[nodes]
    values = np.zeros((len(left), forest.n_outputs))
    values[:, forest.tree_output[index] :][:, : leaf_values.shape[1]] = leaf_values
    # shap requires positive covers, and that of a split to be the sum of its children's.
    cover = np.maximum(forest.cover[nodes], 1e-12 * (forest.cover[nodes][0] or 1.0))
    for node in np.flatnonzero(left != LEAF)[::-1]:
        cover[node] = cover[left[node]] + cover[right[node]]
    return {
        "children_left": left,
        "children_right": right,
        "children_default": np.where(forest.missing_left[nodes], left, right),
        "features": forest.feature[nodes],
        "thresholds": forest.threshold[nodes],
        "values": values,
        "node_sample_weight": cover,
    }
