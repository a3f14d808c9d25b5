"""The gradient-boosting estimators."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any, ClassVar, Self

import numpy as np
from sklearn.base import clone

from boostcore.data.ingest.survival_targets import read_times
from boostcore.estimators.base import TreeEnsemble
from boostcore.estimators.task_mixins import LogOddsClassifier, NumericPredictor, Regressor
from boostcore.metrics.registry import make_metrics
from boostcore.objectives.registry import make_loss
from boostcore.objectives.survival import compute_survival_curves
from boostcore.parameters.declaration import parameters
from boostcore.parameters.definitions import (
    BoostingParameters,
    ClassificationOptions,
    RegressionOptions,
    SurvivalOptions,
    declare_objective,
)
from boostcore.runtime.thread_pool import get_thread_pool
from boostcore.training.auto.retraining import get_retraining_parameters
from boostcore.training.callbacks import Progress
from boostcore.training.fit_inputs import FitInputs, parse_eval_set
from boostcore.training.fixed_rounds import FixedRoundsTrainer
from boostcore.training.folds import KeptFolds
from boostcore.training.params import ResolvedParams, TaskFamily
from boostcore.training.train import start_training, train


@parameters
class Booster(TreeEnsemble, BoostingParameters):
    def fit(
        self,
        X: Any,
        y: Any,
        sample_weight: Any = None,
        *,
        eval_set: Any = None,
        offset: Any = None,
        groups: Any = None,
    ) -> Self:
        """Train a model. If this raises or is interrupted, the estimator is unchanged.

        Parameters
        ----------
        X : table of shape (n_rows, n_columns)
            A dataframe, array, sparse matrix, list of dicts or Dataset. It may contain missing values,
            strings and dates.
        y : array-like of shape (n_rows,) or (n_rows, n_targets)
            The target of each row.
        sample_weight : array-like of shape (n_rows,), optional
            Only relative weights matter, and a row of weight 0 is dropped.
        eval_set : list, optional
            Rows to evaluate after each round: `(X, y)` or `(X, y, {"sample_weight": ..., "offset": ...})`.
        offset : array-like of shape (n_rows,) or (n_rows, n_outputs), optional
            Added to the raw scores, such as the log of an exposure. Prediction then needs one too.
        groups : array-like of shape (n_rows,), optional
            Labels of rows that the folds of n_estimators="auto" must keep together.

        Returns
        -------
        self
        """
        return self._fit(FitInputs(X, y, sample_weight, offset, groups=groups), eval_set)

    def start(self, X: Any, y: Any, *, eval_set: Any = None, **fit_arguments: Any) -> "Training":
        """Begin a fit that the caller advances one round at a time. n_estimators must be a number.

        Parameters
        ----------
        X, y, eval_set
            As in `fit`.
        **fit_arguments
            The other arguments of `fit`.

        Returns
        -------
        Training
        """
        eval_sets = parse_eval_set(eval_set, is_ranking=self._task_family == "ranking")
        return Training(
            self, start_training(self.resolve_params(), FitInputs(X, y, **fit_arguments), eval_sets)
        )

    def retrain(self, X: Any, y: Any, sample_weight: Any = None, **fit_arguments: Any) -> Self:
        """Fit this model's configuration on other rows, with no search and no early stopping.

        The new model has the same members, weights, settings and numbers of rounds. It has no calibration,
        and it has held-out scores only if there is an `eval_set`.

        Parameters
        ----------
        X, y, sample_weight
            As in `fit`. X must have the columns of the fitted model.
        **fit_arguments
            The other arguments of `fit`.

        Returns
        -------
        estimator
            A new one. This one is unchanged.

        Raises
        ------
        ValueError
            If the model was imported from another library, X has other columns, or a setting of the members
            was changed since the fit.
        """
        model = self.model_
        if "n_estimators" not in model.resolved_params:
            raise ValueError("retrain needs a model that boostcore trained; this one was imported.")
        estimator = clone(self).set_params(**get_retraining_parameters(model))
        eval_sets = parse_eval_set(
            fit_arguments.pop("eval_set", None), is_ranking=self._task_family == "ranking"
        )
        inputs = FitInputs(X, y, sample_weight, **fit_arguments)
        params = replace(estimator.resolve_params(), retrained_model=model)
        return estimator.set_model(train(params, inputs, eval_sets))

    def resolve_params(self) -> ResolvedParams:
        if isinstance(self.cv, Iterator):  # reading exhausts an iterator, so the parameter changes either way
            self.cv = KeptFolds(self.cv)
        return super().resolve_params()

    def _compute_metric(self, metric_name: str, objective: str, inputs: FitInputs) -> float:
        predictor = self.predictor_
        scores = predictor.predict_raw_scores(inputs.X, inputs.offset, self.n_jobs)
        target, task, _, rows = inputs.read_target(predictor.model.task, None, len(scores))
        if rows is not None:
            scores = scores[rows]
        (metric,) = make_metrics(metric_name, make_loss(objective, target, task=task), target)
        return metric.evaluate(np.ascontiguousarray(scores.T), get_thread_pool(1))


class Training:
    """A fit in progress, from an estimator's `start`. It applies neither callbacks nor time_limit."""

    def __init__(self, estimator: Booster, trainer: FixedRoundsTrainer) -> None:
        self._estimator = estimator
        self._trainer = trainer

    def step(self) -> Progress | None:
        """Add a round.

        Returns
        -------
        Progress or None
            None once n_estimators or early stopping has ended training.

        Raises
        ------
        RuntimeError
            If an exception, such as KeyboardInterrupt, interrupted a previous step.
        """
        return self._trainer.step()

    def finish(self) -> Booster:
        """Give the estimator the model of the rounds so far. Training may continue afterwards.

        Returns
        -------
        estimator
            The one whose `start` was called, now fitted.
        """
        return self._estimator.set_model(self._trainer.build_model())


@parameters
class BoostClassifier(ClassificationOptions, LogOddsClassifier, Booster):
    """Gradient-boosted trees for binary, multiclass and multilabel classification.

    {parameters}
    """

    objective: Any = declare_objective(
        "logloss", '"logloss", "exponential", "focal", "ordinal" (for ordered classes) or an Objective.'
    )


@parameters
class BoostRegressor(RegressionOptions, Regressor, Booster):
    """Gradient-boosted trees for regression, with one or several targets.

    {parameters}
    """

    objective: Any = declare_objective(
        "squared_error",
        """"squared_error", "absolute_error", "huber", "quantile", "poisson", "gamma", "tweedie", "normal",
        "logloss" (for y from 0 to 1) or an Objective.""",
    )


@parameters
class BoostRanker(NumericPredictor, Booster):
    """Gradient-boosted trees that order the rows of each query by relevance.

    {parameters}
    """

    _task_family: ClassVar[TaskFamily] = "ranking"

    objective: Any = declare_objective("lambdamart", '"lambdamart", "pairwise" or an Objective.')

    def fit(
        self,
        X: Any,
        y: Any,
        sample_weight: Any = None,
        *,
        qid: Any = None,
        eval_set: Any = None,
        offset: Any = None,
        groups: Any = None,
    ) -> Self:
        """Train a ranking model.

        Parameters
        ----------
        X, sample_weight, offset, groups
            As in `BoostRegressor.fit`.
        y : array-like of shape (n_rows,)
            The relevance of each row.
        qid : array-like of shape (n_rows,)
            The query of each row. Required unless X is a Dataset that has it.
        eval_set : list, optional
            Entries are `(X, y, qid)`.

        Returns
        -------
        self
        """
        return self._fit(FitInputs(X, y, sample_weight, offset, qid, groups), eval_set)

    def score(self, X: Any, y: Any, *, qid: Any = None, offset: Any = None) -> float:
        """Return the mean NDCG@10 of the queries.

        Parameters
        ----------
        X : table of shape (n_rows, n_columns)
        y, qid, offset : array-like of shape (n_rows,)
            As in `fit`.

        Returns
        -------
        float
        """
        return self._compute_metric("ndcg@10", "pairwise", FitInputs(X, y, offset=offset, qid=qid))


@parameters
class BoostSurvival(SurvivalOptions, NumericPredictor, Booster):
    """Gradient-boosted trees for the time to an event. `y` has two columns: time, and event or censoring.

    `predict` returns the hazard ratio for "cox", and the typical time for "aft".

    {parameters}
    """

    _task_family: ClassVar[TaskFamily] = "survival"

    objective: Any = declare_objective("cox", '"cox" or "aft", for accelerated failure time.')

    def predict_survival(self, X: Any, times: Any, *, offset: Any = None) -> np.ndarray:
        """Return each row's probability of surviving beyond each time.

        Parameters
        ----------
        X, offset
            As in `predict`.
        times : float, timedelta or array-like of shape (n_times,)
            Numbers in the unit of the training times. A timedelta, here or in `y`, counts as its seconds.

        Returns
        -------
        ndarray of shape (n_rows, n_times)
        """
        predictor = self.predictor_
        scores = predictor.predict_raw_scores(X, offset, self.n_jobs)
        return compute_survival_curves(predictor.model.arrays, scores, read_times(times, "times"))

    def score(self, X: Any, y: Any, sample_weight: Any = None, *, offset: Any = None) -> float:
        """Return Harrell's concordance index.

        Parameters
        ----------
        X, offset
            As in `predict`.
        y : array-like of shape (n_rows, 2)
            Time and event.
        sample_weight : array-like of shape (n_rows,), optional

        Returns
        -------
        float
        """
        return self._compute_metric(
            "concordance", self.model_.objective, FitInputs(X, y, sample_weight, offset)
        )
