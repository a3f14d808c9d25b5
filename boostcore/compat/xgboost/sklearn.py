"""XGBoost's scikit-learn estimators."""

import json
import os
from collections.abc import Callable, Mapping
from functools import partial
from typing import Any, ClassVar, Self

import numpy as np
from scipy.special import softmax
from sklearn.base import ClassifierMixin, RegressorMixin

from boostcore.compat.estimator import KeywordEstimator, get_entry, stack_class_probabilities
from boostcore.compat.xgboost.booster import Booster
from boostcore.compat.xgboost.callback import EvalsLog
from boostcore.compat.xgboost.dmatrix import DMatrix, create_default_names
from boostcore.compat.xgboost.training import train

ESTIMATOR_PARAMETERS = (  # those that `train` does not take in `params`
    *("n_estimators", "importance_type", "early_stopping_rounds", "callbacks"),
    *("missing", "enable_categorical", "feature_types"),
)
BOOSTER_PARAMETERS = """objective base_score booster colsample_bylevel colsample_bynode colsample_bytree
device eval_metric feature_weights gamma grow_policy interaction_constraints learning_rate max_bin
max_cat_threshold max_cat_to_onehot max_delta_step max_depth max_leaves min_child_weight
monotone_constraints multi_strategy n_jobs num_parallel_tree random_state reg_alpha reg_lambda sampling_method
scale_pos_weight subsample tree_method validate_parameters verbosity"""
DEFAULT_N_ESTIMATORS = 100


def _call_user_function(function: Callable[..., Any], predictions: np.ndarray, rows: DMatrix) -> Any:
    """Call an objective or metric with (y_true, y_pred), and `sample_weight` if the rows have weights."""
    keywords = {} if rows.weight is None else {"sample_weight": rows.get_weight()}
    return function(rows.get_label(), predictions, **keywords)


class XGBModel(KeywordEstimator):
    """The base of the estimators, with the parameters of `xgboost.XGBModel` and any of `train`."""

    _defaults: ClassVar[Mapping[str, Any]] = {
        **dict.fromkeys([*BOOSTER_PARAMETERS.split(), *ESTIMATOR_PARAMETERS]),
        "objective": "reg:squarederror",
        "missing": np.nan,
        "enable_categorical": True,
    }
    _file_type: ClassVar[str] = "regressor"  # the estimator type that a model file records
    objective: Any
    n_estimators: int | None
    importance_type: str | None
    early_stopping_rounds: int | None
    callbacks: Any
    missing: float
    enable_categorical: bool
    feature_types: Any

    def get_xgb_params(self) -> dict[str, Any]:
        """Return the parameters for `train`, without functions."""
        params = self._get_training_params(ESTIMATOR_PARAMETERS)
        return {name: value for name, value in params.items() if not callable(value)}

    def get_num_boosting_rounds(self) -> int:
        return DEFAULT_N_ESTIMATORS if self.n_estimators is None else self.n_estimators

    def get_booster(self) -> Booster:
        return self._get_fitted_booster()

    def _create_dmatrix(self, X: Any, y: Any = None, **arrays: Any) -> DMatrix:
        options = {name: getattr(self, name) for name in ("missing", "enable_categorical", "feature_types")}
        return DMatrix(X, y, **options, **arrays)

    def _get_task_params(self, rows: DMatrix) -> dict[str, Any]:
        return {}

    def _call_metric(self, metric: Callable[..., Any], predictions: np.ndarray, rows: DMatrix) -> float:
        return _call_user_function(metric, predictions, rows)

    def fit(
        self,
        X: Any,
        y: Any,
        *,
        sample_weight: Any = None,
        base_margin: Any = None,
        group: Any = None,
        qid: Any = None,
        eval_set: Any = None,
        sample_weight_eval_set: Any = None,
        base_margin_eval_set: Any = None,
        eval_group: Any = None,
        eval_qid: Any = None,
        verbose: bool | int | None = True,
        xgb_model: Any = None,
    ) -> Self:
        """Train a model, with the arguments of XGBoost's `fit`."""
        if y is None:
            raise ValueError(f"{type(self).__name__} requires y to be passed, but the target y is None.")
        arrays = {"weight": sample_weight, "base_margin": base_margin, "group": group, "qid": qid}
        rows = self._create_dmatrix(X, y, **arrays)
        evals = []
        for index, (eval_X, eval_y) in enumerate(eval_set or ()):
            lists = sample_weight_eval_set, base_margin_eval_set, eval_group, eval_qid
            eval_arrays = {name: get_entry(values, index) for name, values in zip(arrays, lists, strict=True)}
            is_same = (
                eval_X is X and eval_y is y and all(eval_arrays[name] is arrays[name] for name in arrays)
            )
            eval_rows = rows if is_same else self._create_dmatrix(eval_X, eval_y, **eval_arrays)
            evals.append((eval_rows, f"validation_{index}"))
        metrics = self.get_params()["eval_metric"] or []
        metrics = [metrics] if isinstance(metrics, str) or callable(metrics) else metrics
        functions = [metric for metric in metrics if callable(metric)]

        def evaluate(predictions: np.ndarray, rows: DMatrix) -> list[tuple[str, float]]:
            return [(metric.__name__, self._call_metric(metric, predictions, rows)) for metric in functions]

        history: EvalsLog = {}
        self._Booster = train(
            {
                **self.get_xgb_params(),
                **self._get_task_params(rows),
                "eval_metric": [metric for metric in metrics if not callable(metric)],
            },
            rows,
            self.get_num_boosting_rounds(),
            evals,
            partial(_call_user_function, self.objective) if callable(self.objective) else None,
            early_stopping_rounds=self.early_stopping_rounds,
            evals_result=history,
            verbose_eval=verbose,
            xgb_model=xgb_model.get_booster() if isinstance(xgb_model, XGBModel) else xgb_model,
            callbacks=self.callbacks,
            custom_metric=evaluate if functions else None,
        )
        self.evals_result_ = history
        return self

    def _predict_with_booster(
        self, X: Any, base_margin: Any, iteration_range: Any, **options: Any
    ) -> np.ndarray:
        booster = self.get_booster()
        if iteration_range is None or iteration_range[1] == 0:
            iteration_range = (0, getattr(booster, "best_iteration", -1) + 1)
        rows = self._create_dmatrix(X, base_margin=base_margin)
        return booster.predict(rows, iteration_range=iteration_range, **options)

    def predict(
        self,
        X: Any,
        *,
        output_margin: bool = False,
        validate_features: bool = True,
        base_margin: Any = None,
        iteration_range: Any = None,
    ) -> np.ndarray:
        """Return the result of `Booster.predict`, by default up to the best iteration."""
        return self._predict_with_booster(
            X, base_margin, iteration_range, output_margin=output_margin, validate_features=validate_features
        )

    def apply(self, X: Any, iteration_range: Any = None) -> np.ndarray:
        """Return the leaf that each row reaches in each tree, of shape (n_rows, n_trees)."""
        return self._predict_with_booster(X, None, iteration_range, pred_leaf=True)

    def evals_result(self) -> EvalsLog:
        if not getattr(self, "evals_result_", None):
            raise ValueError("There are no evaluation results, because fit had no eval_set.")
        return self.evals_result_

    @property
    def best_iteration(self) -> int:
        return self.get_booster().best_iteration

    @property
    def best_score(self) -> float:
        return self.get_booster().best_score

    @property
    def intercept_(self) -> np.ndarray:
        """The base score as XGBoost stores it: a prediction, except for softmax."""
        booster = self.get_booster()
        scores = booster._get_forest().base_score
        return (scores if booster._link == "softmax" else booster._apply_link(scores[:, None])).astype(
            np.float32
        )

    @property
    def feature_importances_(self) -> np.ndarray:
        """Each column's fraction of the importances of `importance_type`, by default "gain"."""
        booster = self.get_booster()
        scores = booster.get_score(importance_type=self.importance_type or "gain")
        names = booster.feature_names or create_default_names(self.n_features_in_)
        values = np.array([scores.get(name, 0) for name in names], np.float32)
        return values / (values.sum() or 1)

    def save_model(self, fname: str | os.PathLike[str]) -> None:
        booster = self.get_booster().copy()
        booster.set_attr(scikit_learn=json.dumps({"_estimator_type": self._file_type}))
        booster.save_model(fname)

    def load_model(self, fname: Any) -> None:
        booster = Booster({"nthread": self.get_params()["n_jobs"]}, model_file=fname)
        file_type = json.loads(booster.attr("scikit_learn") or "{}").get("_estimator_type")
        if file_type not in (None, self._file_type):
            raise TypeError(f"Expected the file of a {self._file_type}; got that of a {file_type}.")
        booster.set_attr(scikit_learn=None)
        self._Booster = booster
        self.objective = booster._values["objective"]


class XGBRegressor(RegressorMixin, XGBModel):
    """A regressor with the parameters of `xgboost.XGBRegressor`."""


class XGBClassifier(ClassifierMixin, XGBModel):
    """A classifier with the parameters of `xgboost.XGBClassifier`. The classes are 0, 1, ..."""

    _defaults: ClassVar[Mapping[str, Any]] = {**XGBModel._defaults, "objective": "binary:logistic"}
    _file_type = "classifier"

    def _get_task_params(self, rows: DMatrix) -> dict[str, Any]:
        classes = np.unique(rows.label)
        if not np.array_equal(classes, np.arange(len(classes))):
            raise ValueError(f"The classes of y must be 0 to {len(classes) - 1}; got {classes}.")
        if len(classes) > 2:
            objective = "multi:softmax" if self.objective == "multi:softmax" else "multi:softprob"
            return {"objective": objective, "num_class": len(classes)}
        return {"objective": "binary:logistic"} if callable(self.objective) or self.objective is None else {}

    @property
    def n_classes_(self) -> int:
        return max(2, self.get_booster()._values["num_class"])

    @property
    def classes_(self) -> np.ndarray:
        return np.arange(self.n_classes_)

    def predict_proba(self, X: Any, **options: Any) -> np.ndarray:
        """Return the probabilities, of shape (n_rows, n_classes), with the options of `XGBModel.predict`."""
        if self.get_booster()._values["objective"] == "multi:softmax":
            return softmax(super().predict(X, output_margin=True, **options), axis=1)
        return stack_class_probabilities(super().predict(X, **options))

    def predict(self, X: Any, *, output_margin: bool = False, **options: Any) -> np.ndarray:
        """Return the most probable classes, or for a multilabel model the indicators."""
        values = super().predict(X, output_margin=output_margin, **options)
        objective = self.get_booster()._values["objective"]
        if output_margin:
            return values
        if objective == "multi:softprob":
            return values.argmax(axis=1)
        return (values if objective == "multi:softmax" else values > 0.5).astype(np.int64)


class XGBRanker(XGBModel):
    """A ranker with the parameters of `xgboost.XGBRanker`. A column "qid" of X gives the queries."""

    _defaults: ClassVar[Mapping[str, Any]] = {**XGBModel._defaults, "objective": "rank:ndcg"}
    _file_type = "ranker"

    def _create_dmatrix(self, X: Any, y: Any = None, **arrays: Any) -> DMatrix:
        if hasattr(X, "iloc") and "qid" in X.columns:
            if arrays.get("qid") is not None:
                raise ValueError('Pass qid either as an argument or as the column "qid" of X, not both.')
            X, arrays["qid"] = X.drop(columns="qid"), None if y is None else X["qid"]
        return super()._create_dmatrix(X, y, **arrays)

    def _call_metric(self, metric: Callable[..., Any], predictions: np.ndarray, rows: DMatrix) -> float:
        """Return the mean over the queries. A query of one row scores 1."""
        boundaries = np.cumsum(rows.group_sizes)[:-1]
        queries = zip(np.split(rows.get_label(), boundaries), np.split(predictions, boundaries), strict=True)
        return float(np.mean([metric(y, scores) if len(y) > 1 else 1.0 for y, scores in queries]))

    def score(self, X: Any, y: Any) -> float:
        """Return the last built-in metric. X must have the column "qid"."""
        return self.get_booster()._evaluate_sets([(self._create_dmatrix(X, y), "eval")], None, False)[-1][2]
