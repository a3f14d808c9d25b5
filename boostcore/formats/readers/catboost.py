"""Reader for CatBoost models with numeric and categorical features.

In CatBoost, a row goes right if its value, cast to float32, is greater than the border.
"""

import json
import tempfile
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from boostcore.formats import float32
from boostcore.formats.readers.catboost_features import CatBoostFeatures, SplitCondition
from boostcore.formats.readers.forest_builder import ImportedTree, build_forest
from boostcore.formats.readers.model_builder import build_model, get_estimator_type, resolve_task
from boostcore.model.calibration import Calibration
from boostcore.model.model import Model, Task
from boostcore.model.validation import check_condition

RANKING_LOSSES = (
    "YetiRank",
    "YetiRankPairwise",
    "PairLogit",
    "PairLogitPairwise",
    "QueryRMSE",
    "QuerySoftMax",
    "LambdaMart",
)
OBJECTIVES: dict[str, tuple[Task, str, str]] = {  # (task, link, boostcore objective)
    **dict.fromkeys(("RMSE", "MultiRMSE", "Lq", "Expectile"), ("regression", "identity", "squared_error")),
    **dict.fromkeys(("MAE", "MAPE"), ("regression", "identity", "absolute_error")),
    **dict.fromkeys(("Huber", "LogCosh"), ("regression", "identity", "huber")),
    **dict.fromkeys(("Quantile", "MultiQuantile"), ("regression", "identity", "quantile")),
    **dict.fromkeys(("Logloss", "CrossEntropy"), ("binary", "logistic", "logloss")),
    **dict.fromkeys(("MultiLogloss", "MultiCrossEntropy"), ("multilabel", "logistic", "logloss")),
    **dict.fromkeys(RANKING_LOSSES, ("ranking", "identity", "lambdarank")),
    "Poisson": ("regression", "exp", "poisson"),
    "Tweedie": ("regression", "exp", "tweedie"),
    "MultiClass": ("multiclass", "softmax", "logloss"),
    "MultiClassOneVsAll": ("multiclass", "logistic", "logloss"),
}
ABSENT_CLASS_SCORE = -1e4  # of a declared class that no training row had: its probability underflows to 0
LEAF_CONDITION = SplitCondition(feature=0, border=0)


def read_object(source: Any) -> Model:
    """Convert a CatBoost estimator, through a temporary JSON file."""
    check_condition(source.is_fitted(), "The CatBoost model is not fitted.")
    check_condition(
        not (source.get_text_feature_indices() or source.get_embedding_feature_indices()),
        "CatBoost's text and embedding features are not supported.",
    )
    with tempfile.TemporaryDirectory() as directory:
        path = Path(directory, "model.json")
        source.save_model(str(path), format="json")
        return read_document(json.loads(path.read_bytes()), get_estimator_type(source))


def read_binary(data: bytes) -> Model:
    """Convert the contents of a binary model file, which CatBoost itself parses."""
    try:
        import catboost
    except ImportError as error:
        raise ImportError(
            "Reading CatBoost's binary format requires the catboost package. Install it, or save the model "
            "with format='json'."
        ) from error
    try:
        return read_object(catboost.CatBoost().load_model(blob=data))
    except catboost.CatBoostError as error:
        raise ValueError(f"CatBoost cannot read the file ({error}).") from error


def read_document(document: dict[str, Any], estimator_type: str | None = None) -> Model:
    """Convert a parsed JSON model."""
    features = CatBoostFeatures(document)
    model_info = document["model_info"]
    loss_name = _get_loss_name(model_info)
    check_condition(loss_name in OBJECTIVES, f"CatBoost's loss function {loss_name!r} is not supported.")
    task, link, objective = OBJECTIVES[loss_name]
    task = resolve_task(task, link, estimator_type, loss_name)
    scale, bias = document.get("scale_and_bias", (1, 0))
    roots = document.get("trees") or map(_expand_symmetric_tree, document["oblivious_trees"])
    trees = [
        replace(_read_tree(root, features.conditions, scale), round=index) for index, root in enumerate(roots)
    ]
    base_score = np.zeros(trees[0].value.shape[1]) + bias
    class_params = model_info.get("class_params") or model_info.get("multiclass_params") or {}
    classes = class_params.get("class_names") or range(class_params.get("classes_count", 0))
    if task == "multiclass" and len(classes) > len(base_score):
        # Each output is the score of one class; the other classes did not occur in training.
        is_class = np.equal.outer(class_params["class_to_label"], np.arange(len(classes)))
        trees = [replace(tree, value=tree.value @ is_class) for tree in trees]
        base_score = np.where(is_class.any(axis=0), base_score @ is_class, ABSENT_CLASS_SCORE)
    elif not classes:
        classes = class_params.get("class_to_label", ())
    model = build_model(
        build_forest(trees, features.n_columns + len(features.derived), base_score),
        task=task,
        link=link,
        objective=objective,
        feature_names=features.names,
        category_labels={},
        classes=np.array(classes) if classes else None,
        derived=features.derived,
    )
    calibration = _read_decision_threshold(model_info) if task == "binary" else None
    return replace(model, schema=features.mark_hashed_columns(model.schema), calibration=calibration)


def _get_loss_name(model_info: dict[str, Any]) -> str:
    """Return the loss function. The result of `sum_models` has no "params", and may have no loss either."""
    loss = model_info.get("params", {}).get("loss_function") or model_info.get("loss_function")
    if loss is None:
        return "RMSE"  # CatBoost then predicts raw scores
    return (json.loads(loss) if isinstance(loss, str) else loss)["type"]


def _read_decision_threshold(model_info: dict[str, Any]) -> Calibration | None:
    threshold = float(model_info.get("binclass_probability_threshold", 0.5))
    if threshold == 0.5:
        return None
    return Calibration(
        method=None, exclusive=False, slope=np.ones(1), intercept=np.zeros(1), threshold=threshold
    )


def _expand_symmetric_tree(symmetric_tree: dict[str, Any]) -> dict[str, Any]:
    """Convert a symmetric tree to CatBoost's nested format. Split i determines bit i of the leaf index."""
    weights = symmetric_tree["leaf_weights"]
    values = np.reshape(symmetric_tree["leaf_values"], (len(weights), -1))
    nodes = [{"value": value, "weight": weight} for value, weight in zip(values, weights, strict=True)]
    for split in symmetric_tree["splits"] or ():
        siblings = zip(nodes[::2], nodes[1::2], strict=True)
        nodes = [{"split": split, "left": left, "right": right} for left, right in siblings]
    (root,) = nodes
    return root


def _read_tree(root: dict[str, Any], conditions: list[SplitCondition], scale: float) -> ImportedTree:
    """Flatten a nested tree breadth-first. `conditions` is indexed by `split_index`."""
    nodes = [root]
    left_children = []
    for node in nodes:  # the list grows during the iteration
        if "split" in node:
            left_children.append(len(nodes))
            nodes.extend((node["left"], node["right"]))
        else:
            left_children.append(-1)
    left = np.array(left_children)
    cover = np.array([node.get("weight", 0) for node in nodes], float)
    for parent in np.flatnonzero(left > 0)[::-1]:
        cover[parent] = cover[left[parent]] + cover[left[parent] + 1]
    splits = [
        conditions[node["split"]["split_index"]] if "split" in node else LEAF_CONDITION for node in nodes
    ]
    feature, border, missing_left = map(np.array, zip(*splits, strict=True))
    zero_value = np.zeros_like(nodes[-1]["value"])
    values = np.array([node.get("value", zero_value) for node in nodes], float).reshape(len(nodes), -1)
    return ImportedTree(
        feature=feature,
        threshold=float32.from_inclusive_limits(border.astype(np.float32)),
        missing_left=missing_left,
        left=left,
        right=left + 1,
        gain=np.zeros(len(nodes)),  # CatBoost does not store split gains
        cover=cover,
        value=scale * values,
    )
