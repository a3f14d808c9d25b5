"""Construction of a Model from an imported Forest."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from boostcore.data.column import Column
from boostcore.data.derived.features import DerivedFeatures
from boostcore.data.ingest.scalars import is_any_label_converted, to_label
from boostcore.data.schema import Schema
from boostcore.model.forest import Forest
from boostcore.model.links import LINKS
from boostcore.model.model import CLASSIFICATION_TASKS, SINGLE_LABEL_TASKS, Model, Task
from boostcore.model.validation import check_condition

ESTIMATOR_NAMES = {
    "regression": "BoostRegressor",
    "ranking": "BoostRanker",
    **dict.fromkeys(CLASSIFICATION_TASKS, "BoostClassifier"),
}
ESTIMATOR_TYPES = ("classifier", "ranker", "regressor")


def get_estimator_type(source: Any) -> str | None:
    """Return the entry of ESTIMATOR_TYPES that a class of `source` is named for, or None for a booster."""
    class_names = [base_class.__name__.lower() for base_class in type(source).__mro__]
    return next((suffix for name in class_names for suffix in ESTIMATOR_TYPES if name.endswith(suffix)), None)


def resolve_task(objective_task: Task, link: str, estimator_type: str | None, objective_name: str) -> Task:
    """Return the task of the source's estimator type, which decides what its `predict` returns."""
    if estimator_type is None:
        return objective_task
    if estimator_type != "classifier":
        return "ranking" if estimator_type == "ranker" else "regression"
    check_condition(
        LINKS[link].predicts_probabilities,
        f"A classifier with the objective {objective_name!r} predicts no probabilities, which is not "
        "supported. To import its scores as a regressor, pass its booster.",
    )
    return objective_task if objective_task in CLASSIFICATION_TASKS else "binary"


def build_model(
    forest: Forest,
    *,
    task: Task,
    link: str,
    objective: str,
    feature_names: Sequence[str] | None,
    category_labels: Mapping[int, Sequence[Any]],
    classes: np.ndarray | None = None,
    derived: DerivedFeatures | None = None,
) -> Model:
    """Build the Model for an imported forest.

    Parameters
    ----------
    forest : Forest
        The imported trees.
    task, link, objective : str
        The `Model` fields of these names. "binary" with several outputs becomes "multilabel".
    feature_names : sequence of str, or None
        The column names, or None if the source model has none.
    category_labels : mapping of int to sequence
        The labels of each categorical column in code order, by column index.
    classes : ndarray of shape (n_classes,), default=None
        A classifier's class labels. None uses the class indices.
    derived : DerivedFeatures, default=None
        The features of `forest` that follow the columns.

    Returns
    -------
    model : Model
    """
    if task == "binary" and forest.n_outputs > 1:
        task = "multilabel"
    if task not in SINGLE_LABEL_TASKS:
        classes = None
    elif classes is None:
        classes = np.arange(max(forest.n_outputs, 2))
    derived = derived or DerivedFeatures()
    schema = Schema.create_numeric(forest.n_features - len(derived), feature_names)
    columns = tuple(
        _build_category_column(column.name, category_labels[index]) if index in category_labels else column
        for index, column in enumerate(schema.columns)
    )
    return Model(
        schema=replace(schema, columns=columns),
        derived=derived,
        forest=forest,
        task=task,
        objective=objective,
        link=link,
        classes=classes,
        estimator=ESTIMATOR_NAMES[task],
    )


def _build_category_column(name: str, values: Sequence[Any]) -> Column:
    """Convert the labels to the form in which prediction compares them with the input."""
    labels = [to_label(value, f"column {name!r}") for value in values]
    check_condition(None not in labels, f"Column {name!r} has a missing value as a category label.")
    return Column(
        name=name,
        kind="category",
        labels=np.array(labels, object),
        has_converted_labels=is_any_label_converted(values),
    )
