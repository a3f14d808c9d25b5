"""The prediction and scoring methods of classifiers and regressors."""

from collections.abc import Iterator
from functools import partial
from typing import Any, ClassVar

import numpy as np
from sklearn.base import ClassifierMixin, RegressorMixin
from sklearn.utils import Tags

from boostcore.data.ingest.class_targets import get_class_codes
from boostcore.data.ingest.targets import read_numbers, read_weights
from boostcore.data.ingest.task_targets import read_task_target
from boostcore.estimators.base import TreeEnsemble
from boostcore.estimators.diagnostic_mixins import CalibrationMixin, IntervalMixin
from boostcore.inference.model_predictor import squeeze_single_output
from boostcore.model.class_labels import select_labels
from boostcore.parameters.declaration import parameters
from boostcore.parameters.definitions import ClassWeightParameters
from boostcore.training.params import TaskFamily


def _check_target_count(y_true: np.ndarray, y_pred: np.ndarray) -> None:
    if y_true.shape[1] != y_pred.shape[1]:
        raise ValueError(f"y has {y_true.shape[1]} column(s), and the model {y_pred.shape[1]}.")


@parameters
class Classifier(ClassifierMixin, TreeEnsemble, CalibrationMixin, ClassWeightParameters):
    _task_family: ClassVar[TaskFamily] = "classification"

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.classifier_tags.multi_label = self._task_family == "classification"
        return tags

    @property
    def classes_(self) -> np.ndarray:
        """The class labels, of shape (n_classes,); for a multilabel model, the label indices."""
        return self.predictor_.classes_

    @property
    def n_classes_(self) -> int:
        """The length of `classes_`."""
        return len(self.classes_)

    def predict_proba(self, X: Any, *, offset: Any = None, n_rounds: int | None = None) -> np.ndarray:
        """Return the probability of each class in `classes_`, or of each label.

        Parameters
        ----------
        X : table of shape (n_rows, n_columns), or one row as a dict
        offset : array-like of shape (n_rows,) or (n_rows, n_outputs), optional
            Added to the raw scores. Required if the model was fitted with one.
        n_rounds : int, optional
            Use only the first `n_rounds` rounds. By default, all.

        Returns
        -------
        ndarray of shape (n_rows, n_classes) or (n_rows, n_labels)
        """
        predictor = self.predictor_ if n_rounds is None else self.predictor_.select_rounds(n_rounds)
        return predictor.predict_probabilities(X, offset, self.n_jobs)

    def predict(self, X: Any, *, offset: Any = None, n_rounds: int | None = None) -> np.ndarray:
        """Return the most probable class, or the one of lowest expected cost if `calibrate` had costs.

        Parameters
        ----------
        X, offset, n_rounds
            As in `predict_proba`.

        Returns
        -------
        ndarray of shape (n_rows,), or (n_rows, n_labels) for a multilabel model
        """
        predictor = self.predictor_ if n_rounds is None else self.predictor_.select_rounds(n_rounds)
        return predictor.predict(X, offset, self.n_jobs)

    def score(self, X: Any, y: Any, sample_weight: Any = None, *, offset: Any = None) -> float:
        """Return the accuracy. A multilabel row is correct if all its non-missing labels are.

        Parameters
        ----------
        X, offset
            As in `predict_proba`.
        y : array-like of shape (n_rows,) or (n_rows, n_labels)
        sample_weight : array-like of shape (n_rows,), optional

        Returns
        -------
        float
        """
        predictor = self.predictor_
        classes = predictor.model.classes
        y_pred = predictor.predict(X, offset, self.n_jobs)
        n_rows = len(y_pred)
        weight, rows = read_weights(sample_weight, n_rows)
        if rows is not None:
            y_pred = y_pred[rows]
        if classes is None:
            y_true = read_numbers(y, "y", n_rows, allow_missing=True, ndim=2, rows=rows)
            _check_target_count(y_true, y_pred)
            is_correct = ((y_true == y_pred) | np.isnan(y_true)).all(axis=1)
        else:
            codes = get_class_codes(y, classes, "y", n_rows, rows, allow_unseen=True)
            is_correct = codes == get_class_codes(y_pred, classes)
        return float(np.average(is_correct, weights=weight))

    def predict_log_proba(self, X: Any, *, offset: Any = None, n_rounds: int | None = None) -> np.ndarray:
        """Return the natural logarithm of `predict_proba`.

        Parameters
        ----------
        X, offset, n_rounds
            As in `predict_proba`.

        Returns
        -------
        ndarray of shape (n_rows, n_classes) or (n_rows, n_labels)
        """
        with np.errstate(divide="ignore"):
            return np.log(self.predict_proba(X, offset=offset, n_rounds=n_rounds))

    def staged_predict_proba(self, X: Any, *, offset: Any = None) -> Iterator[np.ndarray]:
        """Yield the result of `predict_proba` after each round.

        Parameters
        ----------
        X, offset
            As in `predict_proba`.

        Yields
        ------
        ndarray of shape (n_rows, n_classes) or (n_rows, n_labels)
        """
        predictor = self.predictor_
        return map(predictor.convert_to_probabilities, self._iterate_staged_scores(predictor, X, offset))

    def staged_predict(self, X: Any, *, offset: Any = None) -> Iterator[np.ndarray]:
        """Yield the result of `predict` after each round.

        Parameters
        ----------
        X, offset
            As in `predict_proba`.

        Yields
        ------
        ndarray of shape (n_rows,), or (n_rows, n_labels) for a multilabel model
        """
        predictor = self.predictor_
        stages = map(predictor.convert_to_probabilities, self._iterate_staged_scores(predictor, X, offset))
        return map(partial(select_labels, predictor.model), stages)


class LogOddsClassifier(Classifier):
    """A classifier whose raw scores are log odds."""

    def decision_function(self, X: Any, *, offset: Any = None, n_rounds: int | None = None) -> np.ndarray:
        """Return the raw scores: for two classes, the log odds of the second.

        Parameters
        ----------
        X, offset, n_rounds
            As in `predict_proba`.

        Returns
        -------
        ndarray of shape (n_rows,) for two classes, else (n_rows, n_classes)
        """
        return self.predict_raw(X, offset=offset, n_rounds=n_rounds)

    def staged_decision_function(self, X: Any, *, offset: Any = None) -> Iterator[np.ndarray]:
        """Yield the result of `decision_function` after each round.

        Parameters
        ----------
        X, offset
            As in `predict_proba`.

        Yields
        ------
        ndarray of shape (n_rows,) for two classes, else (n_rows, n_classes)
        """
        return self.staged_predict_raw(X, offset=offset)


class NumericPredictor(TreeEnsemble):
    """An estimator whose predictions are numbers: a regressor, a ranker or a survival model."""

    def predict(self, X: Any, *, offset: Any = None, n_rounds: int | None = None) -> np.ndarray:
        """Return the predictions: the raw scores after the inverse link function.

        Parameters
        ----------
        X : table of shape (n_rows, n_columns), or one row as a dict
        offset : array-like of shape (n_rows,) or (n_rows, n_outputs), optional
            Added to the raw scores. Required if the model was fitted with one.
        n_rounds : int, optional
            Use only the first `n_rounds` rounds. By default, all.

        Returns
        -------
        ndarray of shape (n_rows,), or (n_rows, n_outputs) for several outputs
        """
        predictor = self.predictor_ if n_rounds is None else self.predictor_.select_rounds(n_rounds)
        return predictor.predict(X, offset, self.n_jobs)

    def staged_predict(self, X: Any, *, offset: Any = None) -> Iterator[np.ndarray]:
        """Yield the result of `predict` after each round.

        Parameters
        ----------
        X, offset
            As in `predict`.

        Yields
        ------
        ndarray of shape (n_rows,), or (n_rows, n_outputs) for several outputs
        """
        predictor = self.predictor_
        stages = map(predictor.convert_to_values, self._iterate_staged_scores(predictor, X, offset))
        return map(squeeze_single_output, stages)


class Regressor(RegressorMixin, NumericPredictor, IntervalMixin):
    _task_family: ClassVar[TaskFamily] = "regression"

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.target_tags.multi_output = True
        return tags

    def score(self, X: Any, y: Any, sample_weight: Any = None, *, offset: Any = None) -> float:
        """Return R², averaged over the targets and ignoring missing ones. For "normal", that of the mean.

        Parameters
        ----------
        X, offset
            As in `predict`.
        y : array-like of shape (n_rows,) or (n_rows, n_targets)
        sample_weight : array-like of shape (n_rows,), optional

        Returns
        -------
        float
        """
        predictor = self.predictor_
        link = predictor.model.link_traits
        if link.predicts_quantiles:
            raise ValueError("R² has no meaning for several quantiles: score them by the pinball loss.")
        y_pred = predictor.predict_values(X, offset, self.n_jobs)
        if link.predicts_mean_and_std:
            y_pred = y_pred[:, :1]
        target, _, _, rows = read_task_target("regression", y, len(y_pred), sample_weight=sample_weight)
        if rows is not None:
            y_pred = y_pred[rows]
        y_true = target.y.reshape(len(target), -1)
        _check_target_count(y_true, y_pred)
        from sklearn.metrics import r2_score  # deferred: a fit does not need this slow import

        scores = []
        for true_column, predicted_column in zip(y_true.T, y_pred.T, strict=True):
            is_observed = ~np.isnan(true_column)
            weight = None if target.weight is None else target.weight[is_observed]
            scores.append(
                r2_score(true_column[is_observed], predicted_column[is_observed], sample_weight=weight)
            )
        return float(np.mean(scores))
