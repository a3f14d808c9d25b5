"""Reader for scikit-learn's tree ensembles.

A row goes left if its value is at most the threshold or is in the category set. HistGradientBoosting
compares in float64; the other estimators cast the value to float32 first.
"""

from dataclasses import replace
from typing import Any

import numpy as np

from boostcore.formats import float32
from boostcore.formats.readers.forest_builder import ImportedTree, build_forest
from boostcore.formats.readers.model_builder import build_model
from boostcore.model.forest import unpack_bitset
from boostcore.model.model import Model, Task
from boostcore.model.validation import check_condition

BITSET_SPLIT, HASH_SPLIT = 1, 2  # values of a node's split_kind
PROBABILITY_STEP = 2.0**-53
CategoryLabels = dict[int, list[Any]]  # by column index


def read_object(source: Any) -> Model:
    """Convert a fitted scikit-learn tree ensemble."""
    from sklearn import ensemble
    from sklearn.utils.validation import check_is_fitted

    readers = {
        "RandomForest": _read_forest,
        "ExtraTrees": _read_forest,
        "GradientBoosting": _read_gradient_boosting,
        "HistGradientBoosting": _read_hist_gradient_boosting,
    }
    for prefix, reader in readers.items():
        estimator_classes = tuple(
            getattr(ensemble, prefix + suffix) for suffix in ("Classifier", "Regressor")
        )
        if isinstance(source, estimator_classes):
            check_is_fitted(source)
            return reader(source)
    raise ValueError(
        f"The supported scikit-learn estimators are {', '.join(readers)}; got {type(source).__name__}."
    )


def _read_forest(source: Any) -> Model:
    is_classifier = hasattr(source, "classes_")
    check_condition(
        not is_classifier or source.n_outputs_ == 1,
        f"A multi-output forest classifier is not supported; got n_outputs_={source.n_outputs_}.",
    )
    category_labels = _read_category_labels(source)
    trees = []
    for index, estimator in enumerate(source.estimators_):
        tree = _read_tree(estimator.tree_, 1 / len(source.estimators_), category_labels)
        if is_classifier and source.n_classes_ == 2:
            tree = replace(tree, value=tree.value[:, 1:])
        if is_classifier:
            # Sums of these multiples are exact and never too large, so a tie selects the first class.
            tree = replace(tree, value=np.floor(tree.value / PROBABILITY_STEP) * PROBABILITY_STEP)
        trees.append(replace(tree, round=index))
    base_score = np.zeros(trees[0].value.shape[1])
    if not is_classifier:
        return _build_imported_model(source, trees, base_score, "identity", source.criterion)
    model = _build_imported_model(source, trees, base_score, "probability", "logloss")
    return replace(model, estimator="RandomForestClassifier")  # its raw scores are not log odds


def _read_gradient_boosting(source: Any) -> Model:
    check_condition(
        source.init in (None, "zero"),
        f"GradientBoosting's init must be None or 'zero'; got {type(source.init).__name__}.",
    )
    scale = 2 if source.loss == "exponential" else 1  # the exponential loss fits half the log odds
    base_score = source._raw_predict_init(np.zeros((1, source.n_features_in_), np.float32))[0]
    trees = [
        replace(_read_tree(estimator.tree_, scale * source.learning_rate, {}), round=index, output=output)
        for (index, output), estimator in np.ndenumerate(source.estimators_)
    ]
    return _build_imported_model(source, trees, scale * base_score, *_get_link_and_objective(source))


def _read_hist_gradient_boosting(source: Any) -> Model:
    column_indices = np.arange(source.n_features_in_)
    if source.is_categorical_ is not None:  # the trees index the categorical columns first
        column_indices = np.argsort(~source.is_categorical_, kind="stable")
    trees = [
        replace(_read_tree_predictor(predictor, column_indices), round=index, output=output)
        for index, predictors in enumerate(source._predictors)
        for output, predictor in enumerate(predictors)
    ]
    base_score = source._baseline_prediction[0]
    return _build_imported_model(source, trees, base_score, *_get_link_and_objective(source))


def _get_link_and_objective(source: Any) -> tuple[str, str]:
    check_condition(isinstance(source.loss, str), f"loss must be a string; got {type(source.loss).__name__}.")
    if hasattr(source, "classes_"):
        link = "softmax" if len(source.classes_) > 2 else "logistic"
        return link, "logloss"
    link = "exp" if source.loss in ("poisson", "gamma") else "identity"
    return link, source.loss


def _build_imported_model(
    source: Any, trees: list[ImportedTree], base_score: np.ndarray, link: str, objective: str
) -> Model:
    classes = getattr(source, "classes_", None)
    task: Task = "regression"
    if classes is not None:
        task = "binary" if len(classes) == 2 else "multiclass"
    return build_model(
        build_forest(trees, source.n_features_in_, base_score),
        task=task,
        link=link,
        objective=objective,
        feature_names=list(getattr(source, "feature_names_in_", ())) or None,
        category_labels=_read_category_labels(source),
        classes=classes,
    )


def _read_category_labels(source: Any) -> CategoryLabels:
    if getattr(source, "is_categorical_", None) is None:
        return {}
    _, encoder, _ = source._preprocessor.transformers_[0]
    columns = np.flatnonzero(source.is_categorical_).tolist()
    category_labels = {}
    for column, categories in zip(columns, encoder.categories_, strict=True):
        labels = list(categories)  # tolist() would convert nanosecond datetimes to integers
        check_condition(
            all(label is not None for label in labels),
            f"Column {column} has the category None, which is not supported.",
        )
        # NaN is always the last category, so removing it does not change the other codes.
        category_labels[column] = [label for label in labels if label == label]
    return category_labels


def _read_tree(stored_tree: Any, scale: float, category_labels: CategoryLabels) -> ImportedTree:
    """Convert the `tree_` attribute of a decision tree."""
    left = stored_tree.children_left
    right = stored_tree.children_right
    weighted_impurity = stored_tree.impurity * stored_tree.weighted_n_node_samples
    return ImportedTree(
        feature=stored_tree.feature,
        threshold=float32.from_inclusive_limits(stored_tree.threshold),
        missing_left=stored_tree.missing_go_to_left,
        left=left,
        right=right,
        gain=weighted_impurity - weighted_impurity[left] - weighted_impurity[right],
        cover=stored_tree.weighted_n_node_samples,
        value=scale * stored_tree.value.reshape(len(left), -1),
        left_categories=_read_category_sets(stored_tree, category_labels) if category_labels else {},
    )


def _read_category_sets(stored_tree: Any, category_labels: CategoryLabels) -> dict[int, np.ndarray]:
    nodes = stored_tree.__getstate__()["nodes"]
    bitsets = nodes["left_cat_bitset"]
    category_sets = {
        node: unpack_bitset(bitsets[node])
        for node in np.flatnonzero(nodes["split_kind"] == BITSET_SPLIT).tolist()
    }
    for node in np.flatnonzero(nodes["split_kind"] == HASH_SPLIT).tolist():
        codes = np.arange(len(category_labels[nodes["feature"][node]]), dtype=np.uint32)
        category_sets[node] = np.flatnonzero(_hash_lowbias32(codes ^ bitsets[node, 0]) & 1)
    return category_sets


def _hash_lowbias32(values: np.ndarray) -> np.ndarray:
    """Compute the hash that ExtraTrees uses to route categories left or right."""
    for shift, factor in ((16, 0x7FEB352D), (15, 0x846CA68B), (16, 1)):
        values = (values ^ (values >> shift)) * np.uint32(factor)
    return values


def _read_tree_predictor(predictor: Any, column_indices: np.ndarray) -> ImportedTree:
    """Convert a HistGradientBoosting tree. `column_indices` maps its feature indices to input columns."""
    nodes = predictor.nodes
    bitsets = predictor.raw_left_cat_bitsets
    categorical_nodes = np.flatnonzero(nodes["is_categorical"]).tolist()
    return ImportedTree(
        feature=column_indices[nodes["feature_idx"]],
        threshold=nodes["num_threshold"],
        missing_left=nodes["missing_go_to_left"],
        left=np.where(nodes["is_leaf"], -1, nodes["left"].astype(np.int64)),
        right=nodes["right"].astype(np.int64),
        gain=nodes["gain"],
        cover=nodes["count"],
        value=nodes["value"][:, None],
        left_categories={
            node: unpack_bitset(bitsets[nodes["bitset_idx"][node]]) for node in categorical_nodes
        },
    )
