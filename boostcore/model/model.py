"""The complete state of a fitted estimator."""

from dataclasses import dataclass, field
from typing import Any, Literal, get_args

import numpy as np

from boostcore.data.derived.features import DerivedFeatures
from boostcore.data.schema import Schema
from boostcore.model.calibration import Calibration
from boostcore.model.forest import Forest
from boostcore.model.history import History, Holdout
from boostcore.model.holdout_summary import HoldoutSummary
from boostcore.model.links import LINKS, Link
from boostcore.model.profile import Profile
from boostcore.model.validation import check_condition
from boostcore.runtime.stored_types import stored_as

Task = Literal["regression", "binary", "multiclass", "multilabel", "ranking", "survival"]
SINGLE_LABEL_TASKS = ("binary", "multiclass")
CLASSIFICATION_TASKS = (*SINGLE_LABEL_TASKS, "multilabel")


@stored_as("Model")
@dataclass(frozen=True, eq=False, kw_only=True)
class Model:
    """A fitted model. Prediction applies `schema`, `derived`, `forest`, `link` and `calibration` in order."""

    schema: Schema
    derived: DerivedFeatures = field(default_factory=DerivedFeatures)
    forest: Forest  # its features are the schema's columns, followed by the derived features
    task: Task
    objective: str
    link: str  # a key of model.links.LINKS
    classes: np.ndarray | None = None  # the original class labels
    needs_offset: bool = False  # the model was fitted with an offset
    # An offset is used instead of the forest's base score, as XGBoost's base_margin is, and not added to it.
    offset_replaces_base_score: bool = field(default=False, metadata={"omit_default": True})
    calibration: Calibration | None = None

    estimator: str  # the name of the estimator class that wraps the model
    parameters: dict[str, Any] = field(default_factory=dict)  # the constructor parameters, as JSON values
    # The values that training selected, as JSON values; exposed as `chosen_`.
    resolved_params: dict[str, Any] = field(default_factory=dict, metadata={"stored_as": "chosen"})
    arrays: dict[str, np.ndarray] = field(default_factory=dict)  # estimator-specific fitted arrays
    history: History = field(default_factory=History)
    holdout_summary: HoldoutSummary | None = field(default=None, metadata={"omit_default": True})
    # Only older files have this, instead of `holdout_summary`.
    stored_holdout: Holdout | None = field(
        default=None, metadata={"stored_as": "holdout", "omit_default": True}
    )
    profile: Profile | None = None

    # The values of single training rows, which no file or pickle of an estimator contains.
    holdout: Holdout | None = field(default=None, metadata={"transient": True})
    out_of_bag_scores: np.ndarray | None = field(default=None, metadata={"transient": True})

    def __post_init__(self) -> None:
        _check_features(self)
        _check_task(self)
        _check_output_counts(self)

    @property
    def link_traits(self) -> Link:
        """The entry of LINKS that `link` names."""
        return LINKS[self.link]

    @property
    def is_classifier(self) -> bool:
        """Whether the task is binary, multiclass or multilabel classification."""
        return self.task in CLASSIFICATION_TASKS

    @property
    def is_single_label_classifier(self) -> bool:
        """Whether each row has exactly one of `classes`: binary or multiclass classification."""
        return self.task in SINGLE_LABEL_TASKS

    @property
    def n_targets(self) -> int:
        """The number of columns of y. It is 1 when all outputs describe the same target."""
        link = self.link_traits
        if self.is_single_label_classifier or link.predicts_quantiles or link.predicts_mean_and_std:
            return 1
        return self.forest.n_outputs


def _check_features(model: Model) -> None:
    n_columns = len(model.schema.columns)
    n_derived = len(model.derived)
    check_condition(
        model.forest.n_features == n_columns + n_derived,
        f"Model.forest must have {n_columns + n_derived} features ({n_columns} columns and {n_derived} "
        f"derived features); got {model.forest.n_features}.",
    )
    for transform in model.derived.transforms:
        transform.check_schema(model.schema)
    if model.profile is not None:
        check_condition(
            model.profile.n_columns == n_columns,
            f"Model.profile must have {n_columns} columns; got {model.profile.n_columns}.",
        )


def _check_task(model: Model) -> None:
    tasks = get_args(Task)
    check_condition(model.task in tasks, f"Model.task must be one of {tasks}; got {model.task!r}.")
    check_condition(model.link in LINKS, f"Model.link must be one of {tuple(LINKS)}; got {model.link!r}.")
    n_outputs = model.forest.n_outputs
    if model.is_single_label_classifier:
        # A constant target gives a binary model with one class.
        expected_shapes = [(n_outputs,)] if model.task == "multiclass" else [(1,), (2,)]
        actual_shape = None if model.classes is None else model.classes.shape
        check_condition(
            actual_shape in expected_shapes,
            f"Model.classes must have a shape in {expected_shapes} for task={model.task!r} with "
            f"{n_outputs} output(s); got {actual_shape}.",
        )
    if model.task == "binary":
        check_condition(n_outputs == 1, f"Model.task='binary' requires 1 output; got {n_outputs}.")
    if model.link_traits.predicts_mean_and_std:
        check_condition(n_outputs == 2, f"Model.link={model.link!r} requires 2 outputs; got {n_outputs}.")


def _check_output_counts(model: Model) -> None:
    expected = model.forest.n_outputs
    output_counts = {
        "calibration": None if model.calibration is None else model.calibration.n_outputs,
        "holdout": None if model.holdout is None else model.holdout.scores.shape[1],
        "stored_holdout": None if model.stored_holdout is None else model.stored_holdout.scores.shape[1],
        "holdout_summary": None if model.holdout_summary is None else len(model.holdout_summary.score_mean),
        "profile": None if model.profile is None else len(model.profile.score_mean),
    }
    for name, actual in output_counts.items():
        check_condition(
            actual in (None, expected),
            f"Model.{name} must have the forest's {expected} output(s); got {actual}.",
        )
