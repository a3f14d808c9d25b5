"""The methods that calibrate and monitor a fitted estimator."""

from collections.abc import Mapping
from typing import Any, Self

import numpy as np

from boostcore.data.dataset import get_model_table
from boostcore.data.ingest.targets import read_weights
from boostcore.diagnostics.calibration import NO_HOLDOUT_MESSAGE, calibrate_model
from boostcore.diagnostics.drift import measure_drift
from boostcore.diagnostics.drift_table import DriftTable
from boostcore.diagnostics.holdout_summary import attach_holdout
from boostcore.diagnostics.intervals import predict_interval
from boostcore.diagnostics.target_check import check_target_shape
from boostcore.estimators.fitted import FittedEstimator
from boostcore.inference.model_predictor import ModelPredictor
from boostcore.model.evaluation_target import read_evaluation_target
from boostcore.model.history import Holdout
from boostcore.runtime.thread_count import resolve_thread_count


def _score_holdout(
    predictor: ModelPredictor, X: Any, y: Any, sample_weight: Any, offset: Any, n_jobs: int | None
) -> Holdout | None:
    """Return the raw scores and targets of the rows with nonzero weight, or None if no rows are passed."""
    if all(argument is None for argument in (X, y, sample_weight, offset)):
        return None
    if X is None or y is None:
        raise ValueError("calibrate needs both X and y, or no rows at all to use those that fit held out.")
    scores = predictor.predict_raw_scores(X, offset, n_jobs)
    target = read_evaluation_target(predictor.model, y)
    check_target_shape(predictor.model, target, len(scores))
    weight, nonzero_weight_rows = read_weights(sample_weight, len(scores))
    rows = slice(None) if nonzero_weight_rows is None else nonzero_weight_rows
    return Holdout(scores=scores[rows], y=target.y[rows], weight=weight)


class CalibrationMixin(FittedEstimator):
    def calibrate(
        self,
        X: Any = None,
        y: Any = None,
        method: str | None = "sigmoid",
        *,
        costs: Mapping[str, float] | None = None,
        sample_weight: Any = None,
        offset: Any = None,
    ) -> Self:
        """Calibrate the probabilities, replacing any previous calibration and threshold.

        The raw scores do not change.

        Parameters
        ----------
        X : table of shape (n_rows, n_columns), optional
            Rows that the model was not fitted on. By default, the held-out scores from `fit` are used.
        y : array-like of shape (n_rows,) or (n_rows, n_labels), optional
        method : {"sigmoid", "temperature", "isotonic"} or None, default="sigmoid"
            "sigmoid" fits a slope and intercepts, and so undoes class weights. "temperature" fits only a
            slope. "isotonic" fits any non-decreasing curve, and needs a few thousand rows. None leaves the
            probabilities unchanged.
        costs : dict, optional
            The costs of a "false_positive" and of a "false_negative". `predict` then returns the positive
            class where that has the lower expected cost. For binary and multilabel models.
        sample_weight, offset : array-like of shape (n_rows,), optional
            For the rows of X.

        Returns
        -------
        self
        """
        predictor = self.predictor_
        holdout = _score_holdout(predictor, X, y, sample_weight, offset, self.n_jobs)
        return self.set_model(calibrate_model(predictor.model, holdout, method, costs))


class IntervalMixin(FittedEstimator):
    def calibrate(
        self, X: Any = None, y: Any = None, *, sample_weight: Any = None, offset: Any = None
    ) -> Self:
        """Base `predict_interval` on these rows, instead of those that `fit` held out.

        Predictions do not change. Without rows, this only checks that the model has held-out scores.

        Parameters
        ----------
        X : table of shape (n_rows, n_columns), optional
            Rows that the model was not fitted on.
        y : array-like of shape (n_rows,) or (n_rows, n_targets), optional
        sample_weight, offset : array-like of shape (n_rows,), optional
            For the rows of X.

        Returns
        -------
        self
        """
        predictor = self.predictor_
        holdout = _score_holdout(predictor, X, y, sample_weight, offset, self.n_jobs)
        if holdout is not None:
            return self.set_model(attach_holdout(predictor.model, holdout))
        if predictor.model.holdout_summary is None and predictor.model.stored_holdout is None:
            raise ValueError(NO_HOLDOUT_MESSAGE)
        return self

    def predict_interval(self, X: Any, coverage: float = 0.9, *, offset: Any = None) -> np.ndarray:
        """Return conformal prediction intervals.

        The width adapts to each row for quantile, distribution and log-link models. The model needs held-out
        scores: from n_estimators="auto", an eval_set or `calibrate`.

        Parameters
        ----------
        X : table of shape (n_rows, n_columns)
        coverage : float, default=0.9
            The fraction of new rows whose target the interval should contain.
        offset : array-like, optional
            As in `predict_raw`.

        Returns
        -------
        ndarray of shape (n_rows, 2), or (n_rows, n_targets, 2) for several targets
            The lower and upper bounds.
        """
        predictor = self.predictor_
        return predict_interval(
            predictor.model, predictor.predict_raw_scores(X, offset, self.n_jobs), coverage
        )


class DriftMixin(FittedEstimator):
    def drift(self, X: Any) -> DriftTable:
        """Compare X with the training data, column by column and in its mean score. No targets are needed.

        Parameters
        ----------
        X : table of shape (n_rows, n_columns)

        Returns
        -------
        DriftTable
            Each column's missing rate, unseen labels, fraction outside the training range and shift in
            distribution. Statistically significant changes are flagged, and ranked by effect on predictions.
        """
        model = self.model_
        # Unseen labels are measured here, so they are not an error.
        table = get_model_table(X, model.schema.with_unseen_label_policy("missing"))
        return measure_drift(model, X, model.derived.extend_table(table), resolve_thread_count(self.n_jobs))
