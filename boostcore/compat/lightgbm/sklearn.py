"""LightGBM's scikit-learn estimators."""

import inspect
import warnings
from collections.abc import Callable, Mapping
from functools import partial
from typing import Any, ClassVar, Self

import numpy as np
from sklearn.base import ClassifierMixin, RegressorMixin
from sklearn.preprocessing import LabelEncoder
from sklearn.utils.class_weight import compute_sample_weight
from sklearn.utils.multiclass import check_classification_targets

from boostcore.compat.estimator import KeywordEstimator, get_entry, stack_class_probabilities
from boostcore.compat.lightgbm.booster import Booster
from boostcore.compat.lightgbm.callback import record_evaluation
from boostcore.compat.lightgbm.dataset import Dataset
from boostcore.compat.lightgbm.engine import train
from boostcore.compat.lightgbm.tables import PARAMETERS
from boostcore.compat.parameters import split_values
from boostcore.compat.session import multiply_weights


def _call_user_function(function: Callable[..., Any], predictions: np.ndarray, rows: Dataset) -> Any:
    """Call an objective or metric with as many of (y_true, y_pred, weight, group) as it takes."""
    n_arguments = len(inspect.signature(function).parameters)
    if not 2 <= n_arguments <= 4:
        raise TypeError(f"A custom objective or metric must take 2, 3 or 4 arguments; got {n_arguments}.")
    return function(*(rows.label, predictions, rows.weight, rows.group_sizes)[:n_arguments])


class LGBMModel(KeywordEstimator):
    """The base of the estimators, with the parameters of `lightgbm.LGBMModel` and any of `train`."""

    _defaults: ClassVar[Mapping[str, Any]] = {
        "boosting_type": "gbdt",
        "num_leaves": 31,
        "max_depth": -1,
        "learning_rate": 0.1,
        "n_estimators": 100,
        "subsample_for_bin": 200_000,
        "objective": None,
        "class_weight": None,
        "min_split_gain": 0.0,
        "min_child_weight": 1e-3,
        "min_child_samples": 20,
        "subsample": 1.0,
        "subsample_freq": 0,
        "colsample_bytree": 1.0,
        "reg_alpha": 0.0,
        "reg_lambda": 0.0,
        "random_state": None,
        "n_jobs": None,
        "importance_type": "split",
    }
    class_weight: Any
    importance_type: str

    def _get_default_objective(self) -> str:
        return "regression"

    def _encode_labels(self, y: Any) -> Any:
        return y

    def _convert_metric_name(self, name: str) -> str:
        return name

    def _get_task_params(self) -> dict[str, Any]:
        return {}

    def fit(
        self,
        X: Any,
        y: Any,
        sample_weight: Any = None,
        init_score: Any = None,
        *,
        group: Any = None,
        eval_set: Any = None,
        eval_X: Any = None,
        eval_y: Any = None,
        eval_names: Any = None,
        eval_sample_weight: Any = None,
        eval_class_weight: Any = None,
        eval_init_score: Any = None,
        eval_group: Any = None,
        eval_metric: Any = None,
        feature_name: Any = "auto",
        categorical_feature: Any = "auto",
        callbacks: Any = None,
        init_model: Any = None,
    ) -> Self:
        """Train a model, with the arguments of LightGBM's `fit`."""
        if y is None:
            raise ValueError(f"{type(self).__name__} requires y to be passed, but the target y is None.")
        train_set = self._create_dataset(X, y, sample_weight, self.class_weight, group, init_score)
        train_set.set_categorical_feature(categorical_feature)
        if not isinstance(feature_name, str):
            train_set.set_feature_name(feature_name)
        per_set_arguments = eval_sample_weight, eval_class_weight, eval_group, eval_init_score
        valid_sets = [
            train_set
            if valid_X is X and valid_y is y
            else self._create_dataset(
                valid_X, valid_y, *(get_entry(item, index) for item in per_set_arguments)
            )
            for index, (valid_X, valid_y) in enumerate(_list_evaluation_sets(eval_set, eval_X, eval_y))
        ]
        metrics = eval_metric if isinstance(eval_metric, list) else [eval_metric]
        history: dict[str, dict[str, list[float]]] = {}
        params = self._create_params(
            [self._convert_metric_name(name) for name in metrics if isinstance(name, str)]
        )
        objective = params["objective"]
        self._Booster = train(
            {**params, "objective": partial(_call_user_function, objective)}
            if callable(objective)
            else params,
            train_set,
            valid_sets=valid_sets,
            valid_names=eval_names,
            feval=[partial(_call_user_function, metric) for metric in metrics if callable(metric)],
            init_model=init_model.booster_ if isinstance(init_model, LGBMModel) else init_model,
            callbacks=[*(callbacks or ()), record_evaluation(history)],
        )
        self.objective_ = objective
        self.evals_result_ = history
        self.best_iteration_ = self._Booster.best_iteration
        self.best_score_ = self._Booster.best_score
        self.n_estimators_ = self.n_iter_ = self._Booster.current_iteration()
        self.n_features_ = self._Booster.num_feature()
        self.feature_name_ = self._Booster.feature_name()
        return self

    def _create_dataset(
        self, X: Any, y: Any, weight: Any, class_weight: Any, group: Any, init_score: Any
    ) -> Dataset:
        rows = Dataset(X, self._encode_labels(y), weight=weight, group=group, init_score=init_score)
        if class_weight is not None:
            rows.set_weight(multiply_weights(rows.weight, compute_sample_weight(class_weight, np.ravel(y))))
        return rows

    def _create_params(self, metric_names: list[str]) -> dict[str, Any]:
        params = PARAMETERS.resolve_aliases(self._get_training_params(("class_weight", "importance_type")))
        default_objective = self._get_default_objective()
        objective = params.setdefault("objective", default_objective)
        metrics = split_values(params.get("metric", default_objective if callable(objective) else objective))
        metrics = [name for name in metric_names if name not in metrics] + metrics
        return {**params, **self._get_task_params(), "metric": metrics}

    def predict(
        self,
        X: Any,
        raw_score: bool = False,
        start_iteration: int = 0,
        num_iteration: int | None = None,
        pred_leaf: bool = False,
        pred_contrib: bool = False,
        **kwargs: Any,
    ) -> Any:
        """Return the result of `Booster.predict`."""
        return self.booster_.predict(
            X, start_iteration, num_iteration, raw_score, pred_leaf, pred_contrib, **kwargs
        )

    @property
    def booster_(self) -> Booster:
        return self._get_fitted_booster()

    @property
    def feature_importances_(self) -> np.ndarray:
        """The importances of `importance_type`, of shape (n_columns,)."""
        return self.booster_.feature_importance(self.importance_type)


def _list_evaluation_sets(eval_set: Any, eval_X: Any, eval_y: Any) -> list[tuple[Any, Any]]:
    if (eval_X is None) != (eval_y is None) or (eval_X is not None and eval_set is not None):
        raise ValueError("Pass either eval_set, or both eval_X and eval_y.")
    if eval_X is not None:
        return list(zip(eval_X, eval_y, strict=True)) if isinstance(eval_X, tuple) else [(eval_X, eval_y)]
    return [eval_set] if isinstance(eval_set, tuple) else eval_set or []


class LGBMRegressor(RegressorMixin, LGBMModel):
    """A regressor with the parameters of `lightgbm.LGBMRegressor`."""


class LGBMClassifier(ClassifierMixin, LGBMModel):
    """A classifier with the parameters of `lightgbm.LGBMClassifier`."""

    def fit(self, X: Any, y: Any, sample_weight: Any = None, init_score: Any = None, **kwargs: Any) -> Self:
        """Train a model, with the arguments of `LGBMModel.fit`."""
        if y is not None:
            check_classification_targets(y)
            self._label_encoder = LabelEncoder().fit(y)
            self.classes_ = self._label_encoder.classes_
            self.n_classes_ = len(self.classes_)
        return super().fit(X, y, sample_weight, init_score, **kwargs)

    def _get_default_objective(self) -> str:
        return "multiclass" if self.n_classes_ > 2 else "binary"

    def _encode_labels(self, y: Any) -> Any:
        return self._label_encoder.transform(y)

    def _convert_metric_name(self, name: str) -> str:
        suffix = name.removeprefix("binary_").removeprefix("multi_")
        return (
            f"{'multi' if self.n_classes_ > 2 else 'binary'}_{suffix}"
            if suffix in ("logloss", "error")
            else name
        )

    def _get_task_params(self) -> dict[str, Any]:
        return {"num_class": self.n_classes_} if self.n_classes_ > 2 else {}

    def _predict_outputs(self, *args: Any, **kwargs: Any) -> tuple[Any, bool]:
        """Return the result of `LGBMModel.predict`, and whether it consists of probabilities."""
        arguments = inspect.signature(LGBMModel.predict).bind(self, *args, **kwargs).arguments
        result = super().predict(*args, **kwargs)
        if any(map(arguments.get, ("raw_score", "pred_leaf", "pred_contrib"))):
            return result, False
        if callable(self.objective_):
            warnings.warn(
                "A custom objective has no probabilities or labels; returning raw scores.", stacklevel=3
            )
            return result, False
        return stack_class_probabilities(result), True

    def predict_proba(self, X: Any, *args: Any, **kwargs: Any) -> Any:
        """Return the probabilities, (n_rows, n_classes), with the arguments of `LGBMModel.predict`."""
        return self._predict_outputs(X, *args, **kwargs)[0]

    def predict(self, X: Any, *args: Any, **kwargs: Any) -> Any:
        """Return the most probable classes, with the arguments of `LGBMModel.predict`."""
        result, is_probability = self._predict_outputs(X, *args, **kwargs)
        return self.classes_[result[:, : self.n_classes_].argmax(axis=1)] if is_probability else result

    def decision_function(self, X: Any, **kwargs: Any) -> np.ndarray:
        """Return the raw scores, of shape (n_rows,) for two classes, else (n_rows, n_classes)."""
        return super().predict(X, raw_score=True, **kwargs)


class LGBMRanker(LGBMModel):
    """A ranker with the parameters of `lightgbm.LGBMRanker`."""

    def fit(self, X: Any, y: Any, sample_weight: Any = None, init_score: Any = None, **kwargs: Any) -> Self:
        """Train a model, with the arguments of `LGBMModel.fit` and `eval_at`. `group` is required."""
        if kwargs.get("group") is None:
            raise ValueError("LGBMRanker.fit requires group, the number of rows of each query.")
        self._eval_at = kwargs.pop("eval_at", None)
        return super().fit(X, y, sample_weight, init_score, **kwargs)

    def _get_default_objective(self) -> str:
        return "lambdarank"

    def _create_params(self, metric_names: list[str]) -> dict[str, Any]:
        return {"eval_at": self._eval_at, **super()._create_params(metric_names)}
