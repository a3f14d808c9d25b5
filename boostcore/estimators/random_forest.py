"""The random forest estimators."""

import copy
from collections.abc import Iterator, Mapping
from dataclasses import replace
from numbers import Integral
from typing import Any, ClassVar, Self

import numpy as np

from boostcore.estimators.base import TreeEnsemble
from boostcore.estimators.task_mixins import Classifier, Regressor
from boostcore.inference.model_predictor import ModelPredictor, squeeze_single_output
from boostcore.model.model import Model
from boostcore.parameters.declaration import AUTO, is_auto, parameter, parameters
from boostcore.parameters.definitions import CommonParameters, ConstraintParameters, TreeParameters
from boostcore.parameters.validators import (
    BOOLEAN,
    FRACTION,
    LIST,
    NON_NEGATIVE,
    NONE,
    POSITIVE,
    Validator,
    finite_number,
    instance_of,
    integer_in_range,
    one_of,
)
from boostcore.training.fit_inputs import FitInputs
from boostcore.training.fixed_rounds import OUT_OF_BAG_SCORE_KEY
from boostcore.training.params import ResolvedParams, TaskFamily
from boostcore.training.schemes.bagging import OUT_OF_BAG_KEY
from boostcore.tree.gradient_quantization import MAX_OUTPUTS

FLOAT_FRACTION = Validator(
    "a fraction of the rows", lambda value: FRACTION.is_valid(value) and not isinstance(value, Integral)
)


def _get_out_of_bag_score(model: Model) -> float:
    if not model.parameters.get("bootstrap", True):
        raise AttributeError("This forest has no out-of-bag results, because bootstrap=False.")
    if OUT_OF_BAG_SCORE_KEY not in model.arrays:
        raise AttributeError(
            "This forest has no out-of-bag results: an imported forest does not record its samples."
        )
    return float(model.arrays[OUT_OF_BAG_SCORE_KEY][0])


def _get_out_of_bag_scores(model: Model) -> np.ndarray:
    scores = model.arrays.get(OUT_OF_BAG_KEY, model.out_of_bag_scores)  # older files store them
    if scores is None or not model.parameters.get("bootstrap", True):
        score = _get_out_of_bag_score(model)
        raise AttributeError(
            "The out-of-bag predictions describe single training rows, so a model file, a pickle and a fit "
            f"on a cluster omit them. Only their summary remains: oob_score_={score:.4g}."
        )
    return scores


@parameters
class RandomForest(TreeEnsemble, ConstraintParameters, TreeParameters, CommonParameters):
    _fixed_settings: ClassVar[Mapping[str, Any]] = {
        "boosting": "bagging",
        "resample_columns": True,
        "use_power_of_two_scale": True,  # or a node of one class would split on rounding errors
        "reg_lambda": 0.0,
        "min_child_weight": 1e-4,  # of a mean row, so that rows of negligible weight get no separate leaf
        "sketch_size": MAX_OUTPUTS,
    }

    n_estimators: int = parameter(
        default=100, validator=integer_in_range(1), doc="The number of trees.", kw_only=False
    )
    max_depth: int | None = parameter(
        default=None,
        validator=integer_in_range(1) | NONE,
        doc="Maximum depth of a tree, or None for no limit.",
    )
    max_leaves: int | None = parameter(
        default=None,
        validator=integer_in_range(2) | NONE,
        doc="Maximum leaves in a tree, or None for no limit.",
    )
    colsample_bynode: float = parameter(
        default=AUTO,
        validator=FRACTION,
        doc="The fraction of columns for each node (their square root in classification, else a third).",
    )
    min_samples_leaf: Any = parameter(
        default=AUTO,
        validator=integer_in_range(1) | FLOAT_FRACTION,
        doc="Minimum number of distinct sampled rows in a leaf (1).",
    )
    min_samples_split: Any = parameter(
        default=2,
        validator=integer_in_range(2) | FLOAT_FRACTION,
        doc="Minimum number of distinct sampled rows in a node that is split.",
    )
    min_weight_fraction_leaf: float = parameter(
        default=0.0,
        validator=finite_number("from 0 to 0.5", lambda value: 0 <= value <= 0.5),
        doc="Minimum fraction of the total weight in a leaf.",
    )
    min_impurity_decrease: float = parameter(
        default=0.0,
        validator=NON_NEGATIVE,
        doc="Decrease of the impurity, times the node's fraction of the rows, that a split must exceed.",
    )
    max_features: Any = parameter(
        default=AUTO,
        validator=one_of("sqrt", "log2") | integer_in_range(1) | FRACTION | NONE,
        doc="scikit-learn's form of colsample_bynode: a number or fraction of the columns, or None for all.",
    )
    max_leaf_nodes: int | None = parameter(
        default=None, validator=integer_in_range(2) | NONE, doc="scikit-learn's name of max_leaves."
    )
    monotonic_cst: Any = parameter(
        default=None,
        validator=LIST | instance_of("a dict", Mapping) | NONE,
        doc="scikit-learn's name of monotone_constraints.",
    )
    bootstrap: bool = parameter(
        default=True, validator=BOOLEAN, doc="Grow each tree on a bootstrap sample, instead of on all rows."
    )
    max_samples: Any = parameter(
        default=None,
        validator=POSITIVE | NONE,
        doc="""Expected size of a bootstrap sample: a number of rows if it is an integer, and otherwise a
        multiple of all rows. None is all rows.""",
    )
    oob_score: Any = parameter(
        default=False,
        validator=BOOLEAN | Validator("a function", callable),
        doc="""A function of (y_true, y_pred) replaces the metric of `oob_score_`, which every forest with
        bootstrap samples has.""",
    )

    def resolve_params(self) -> ResolvedParams:
        params = super().resolve_params()
        for name, sklearn_name, is_ambiguous in (
            (
                "colsample_bynode",
                "max_features",
                not is_auto(self.colsample_bynode) and not is_auto(self.max_features),
            ),
            ("max_leaves", "max_leaf_nodes", self.max_leaves and self.max_leaf_nodes),
            (
                "monotone_constraints",
                "monotonic_cst",
                self.monotone_constraints is not None and self.monotonic_cst is not None,
            ),
        ):
            if is_ambiguous:
                raise ValueError(f"Set either {name} or {sklearn_name}, not both.")
        if not self.bootstrap and (self.oob_score or self.max_samples is not None):
            raise ValueError(f"{'oob_score' if self.oob_score else 'max_samples'} requires bootstrap=True.")
        if self.max_leaf_nodes is not None:
            max_leaves = params.saved_parameters["max_leaf_nodes"]
            params = replace(params, explicit_settings={**params.explicit_settings, "max_leaves": max_leaves})
        if self.monotonic_cst is None:
            return params
        fitted_model = params.initial_model
        if (
            fitted_model
            and fitted_model.parameters.get("monotonic_cst") != params.saved_parameters["monotonic_cst"]
        ):
            raise ValueError(
                "warm_start cannot change monotonic_cst: the fitted trees were grown without it."
            )
        return replace(params, monotone_constraints=self.monotonic_cst)

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Train a forest.

        Parameters
        ----------
        X, sample_weight
            As in `BoostClassifier.fit`.
        y : array-like of shape (n_rows,), or (n_rows, n_targets) in regression

        Returns
        -------
        self
        """
        return self._fit(FitInputs(X, y, sample_weight))

    def _iterate_staged_scores(self, predictor: ModelPredictor, X: Any, offset: Any) -> Iterator[np.ndarray]:
        """Rescale each stage to the mean of its trees, which are stored divided by the total number."""
        forest = predictor.model.forest
        for n_trees, scores in enumerate(super()._iterate_staged_scores(predictor, X, offset), 1):
            row_offsets = predictor.read_offset(offset, len(scores))
            initial_scores = forest.base_score if row_offsets is None else forest.base_score + row_offsets
            yield scores + (scores - initial_scores) * (forest.n_rounds / n_trees - 1)

    @property
    def estimators_(self) -> list[Self]:
        """Each tree as a forest of one tree, which predicts from the same columns."""
        predictor = self.predictor_
        models = (predictor.select_rounds(1, index).model for index in range(predictor.model.forest.n_rounds))
        return [copy.copy(self).set_model(replace(model, calibration=None)) for model in models]

    @property
    def n_outputs_(self) -> int:
        """The number of columns of y."""
        return self.model_.n_targets

    @property
    def oob_score_(self) -> float:
        """The accuracy or R² of the out-of-bag predictions, or the result of the function `oob_score`."""
        return _get_out_of_bag_score(self.model_)


@parameters
class RandomForestClassifier(Classifier, RandomForest):
    """Deep trees on bootstrap samples, whose class frequencies are averaged.

    {parameters}
    """

    _task_family: ClassVar[TaskFamily] = "single_label"

    criterion: str = parameter(
        default="gini",
        validator=one_of("gini", "entropy", "log_loss"),
        doc='The impurity that splits decrease. "entropy" equals "log_loss", and supports up to 8 classes.',
    )

    @property
    def oob_decision_function_(self) -> np.ndarray:
        """The out-of-bag probabilities, of shape (n_rows, n_classes), of the rows with nonzero weight.

        NaN for a row that is in every tree's sample. Absent after `load` or unpickling.
        """
        predictor = self.predictor_
        return predictor.convert_to_probabilities(_get_out_of_bag_scores(predictor.model).copy())


@parameters
class RandomForestRegressor(Regressor, RandomForest):
    """Deep trees on bootstrap samples, whose leaf means are averaged.

    {parameters}
    """

    criterion: str = parameter(
        default="squared_error",
        validator=one_of("squared_error", "friedman_mse", "poisson"),
        doc='The impurity that splits decrease. "friedman_mse" equals "squared_error".',
    )

    @property
    def oob_prediction_(self) -> np.ndarray:
        """The out-of-bag predictions, (n_rows,) or (n_rows, n_targets), of the rows with nonzero weight.

        NaN for a row that is in every tree's sample. Absent after `load` or unpickling.
        """
        return squeeze_single_output(_get_out_of_bag_scores(self.model_))
