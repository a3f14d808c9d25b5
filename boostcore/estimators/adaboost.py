"""The AdaBoost estimator."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any, ClassVar, Self

import numpy as np

from boostcore.estimators.task_mixins import LogOddsClassifier
from boostcore.parameters.declaration import is_auto, parameter, parameters
from boostcore.parameters.definitions import CommonParameters, TreeParameters
from boostcore.parameters.validators import NONE, POSITIVE, Validator, integer_in_range
from boostcore.training.fit_inputs import FitInputs
from boostcore.training.params import ResolvedParams, TaskFamily
from boostcore.training.schemes.adaboost import ESTIMATOR_ERRORS_KEY, ESTIMATOR_WEIGHTS_KEY
from boostcore.tree.gradient_quantization import MAX_OUTPUTS

# The parameters of scikit-learn's DecisionTreeClassifier that apply, and their fields of TrainingSettings.
TREE_FIELDS = {
    "max_depth": "max_depth",
    "max_leaf_nodes": "max_leaves",
    "min_samples_leaf": "min_samples_leaf",
    "min_samples_split": "min_samples_split",
}


def _is_decision_tree(value: Any) -> bool:
    from sklearn.tree import DecisionTreeClassifier

    return type(value) is DecisionTreeClassifier


def _read_tree_settings(tree: Any) -> dict[str, Any]:
    """Return the size limits of a DecisionTreeClassifier, or raise ValueError if it sets anything else."""
    values, defaults = tree.get_params(), type(tree)().get_params()
    for name, value in values.items():
        minimum = 2 if name in ("max_leaf_nodes", "min_samples_split") else 1
        is_supported = name == "random_state" or (
            name in TREE_FIELDS and integer_in_range(minimum).is_valid(value)
        )
        if not is_supported and value != defaults[name]:
            raise ValueError(
                f"estimator supports only valid integers for {', '.join(TREE_FIELDS)}; got {name}={value!r}."
            )
    return {field: values[name] for name, field in TREE_FIELDS.items()}


@parameters
class AdaBoostClassifier(LogOddsClassifier, TreeParameters, CommonParameters):
    """Discrete AdaBoost, and SAMME for more than two classes, on trees that are split by Gini gain.

    {parameters}
    """

    _task_family: ClassVar[TaskFamily] = "single_label"
    _fixed_settings: ClassVar[Mapping[str, Any]] = {
        "boosting": "adaboost",
        "reg_lambda": 0.0,
        "min_child_weight": 0.0,
        "sketch_size": MAX_OUTPUTS,
    }

    n_estimators: int = parameter(
        default=50,
        validator=integer_in_range(1),
        doc="Maximum number of rounds. A round without error, or no better than random, ends training.",
    )
    learning_rate: float = parameter(
        default=1.0, validator=POSITIVE, doc="The factor on each round's estimator weight."
    )
    max_depth: int | None = parameter(
        default=1, validator=integer_in_range(1) | NONE, doc="Maximum depth of a tree, or None for no limit."
    )
    max_leaves: int | None = parameter(
        default=None,
        validator=integer_in_range(2) | NONE,
        doc="Maximum leaves in a tree, or None for no limit.",
    )
    estimator: Any = parameter(
        default=None,
        validator=NONE | Validator("a DecisionTreeClassifier", _is_decision_tree),
        doc="scikit-learn's way to set the size of the trees. A model file does not store it.",
        kw_only=False,
    )

    def resolve_params(self) -> ResolvedParams:
        params = super().resolve_params()
        if self.estimator is None:
            return params
        if self.max_depth != 1 or self.max_leaves is not None or not is_auto(self.min_samples_leaf):
            raise ValueError("Set either estimator, or max_depth, max_leaves and min_samples_leaf, not both.")
        return replace(
            params, explicit_settings={**params.explicit_settings, **_read_tree_settings(self.estimator)}
        )

    def fit(self, X: Any, y: Any, sample_weight: Any = None, *, eval_set: Any = None) -> Self:
        """Train a model.

        Parameters
        ----------
        X, sample_weight, eval_set
            As in `BoostClassifier.fit`.
        y : array-like of shape (n_rows,)
            The class of each row.

        Returns
        -------
        self
        """
        return self._fit(FitInputs(X, y, sample_weight), eval_set)

    @property
    def estimator_errors_(self) -> np.ndarray:
        """Each round's weighted error e, of shape (n_rounds,)."""
        return self.model_.arrays[ESTIMATOR_ERRORS_KEY]

    @property
    def estimator_weights_(self) -> np.ndarray:
        """Each round's learning_rate * ln((1 - e) / e * (n_classes - 1)) / 2, of shape (n_rounds,)."""
        return self.model_.arrays[ESTIMATOR_WEIGHTS_KEY]
