"""Cross-validation that bins the table once."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from sklearn.base import clone

from boostcore.data.recoding import recode_table
from boostcore.data.target import Target
from boostcore.estimators.base import TreeEnsemble
from boostcore.inference.model_predictor import ModelPredictor, squeeze_single_output
from boostcore.metrics.registry import make_metrics
from boostcore.model.model import Model
from boostcore.runtime.thread_count import resolve_thread_count
from boostcore.runtime.thread_pool import ThreadPool, get_thread_pool
from boostcore.training.callbacks import CallbackRunner
from boostcore.training.dependence.detection import apply_row_structure
from boostcore.training.fit_inputs import FitInputs
from boostcore.training.folds import create_folds, has_row_indices, is_fold_count
from boostcore.training.params import ResolvedParams
from boostcore.training.problem import EvaluationSet, TrainingProblem
from boostcore.training.problem_reader import read_problem
from boostcore.training.train import prepare_rows, train_prepared


@dataclass(frozen=True, eq=False)
class CrossValidation:
    """The result of `cross_validate`.

    Attributes
    ----------
    scores : dict of ndarray, shape (n_folds,)
        By metric, on the held-out rows.
    predictions : ndarray of shape (n_rows,) or (n_rows, n_outputs)
        Each row's probabilities or predictions when it was held out, or NaN if it never was.
    curves : list of dict of ndarray, shape (n_rounds,)
        For each fold, by metric.
    best_rounds : list of int
        For each fold, from 0.
    estimators : list
        The fitted estimator of each fold.
    """

    scores: dict[str, np.ndarray]
    predictions: np.ndarray
    curves: list[dict[str, np.ndarray]]
    best_rounds: list[int]
    estimators: list[Any]


def cross_validate(
    estimator: TreeEnsemble,
    X: Any,
    y: Any,
    *,
    cv: Any = 5,
    groups: Any = None,
    sample_weight: Any = None,
    offset: Any = None,
    qid: Any = None,
) -> CrossValidation:
    """Fit a copy of the estimator on each fold, and score it on the held-out rows.

    The scores use sample_weight, but not class_weight. With early_stopping_rounds and a fixed n_estimators,
    the held-out rows also select each fold's best round, which gives a slightly optimistic estimate.

    Parameters
    ----------
    estimator : boostcore estimator
        It is not modified.
    X : table of shape (n_rows, n_columns)
    y : array-like of shape (n_rows,) or (n_rows, n_targets)
    cv : int, splitter or iterable of (train, test) pairs, default=5
        A number gives the folds that a default fit would use: forward in time, by groups, queries or
        repeated entities, or else shuffled and stratified by class.
    groups, sample_weight, offset, qid : array-like of shape (n_rows,), optional
        As in `fit`.

    Returns
    -------
    CrossValidation
    """
    if not isinstance(estimator, TreeEnsemble):
        raise TypeError(f"cross_validate needs one of boostcore's estimators; got {estimator!r}.")
    params = replace(estimator.resolve_params(), initial_model=None)
    if params.checkpoint is not None:
        raise ValueError("checkpoint works with fit, and not with cross_validate.")
    if has_row_indices(params.cv):
        raise ValueError("The estimator's cv lists rows of the complete table: make it a splitter.")
    thread_pool = get_thread_pool(resolve_thread_count(params.n_jobs))
    problem = read_problem(params, FitInputs(X, y, sample_weight, offset, qid, groups), (), thread_pool)
    structured = apply_row_structure(
        params, problem, thread_pool, needs_folds=is_fold_count(cv), needs_order=False
    )
    folds = create_folds(structured, cv)
    # Each fold detects its own structure, but on the rows of `structured`, which lacks interpolated rows.
    problem = replace(structured, structure=problem.structure, groups=problem.groups, time_quantiles=None)
    if not folds:
        raise ValueError("cross_validate needs at least one fold with both training and test rows.")

    estimators, fold_predictions, fold_scores = [], [], []
    for train, test in folds:
        fold_problem = problem.take_fold(train, test)
        target = replace(problem.target, weight=problem.sample_weight).take(test)
        held_out = fold_problem.evaluation_sets[0]._replace(target=target)
        fitted = clone(estimator).set_model(_train_fold(params, fold_problem, held_out, thread_pool))
        table = recode_table(held_out.table, problem.data.schema, fitted.model_.schema)
        raw_scores = fitted.predictor_.predict_raw_scores(table, target.offset, thread_pool.n_threads)
        estimators.append(fitted)
        fold_predictions.append(_convert_scores(fitted.predictor_, raw_scores.copy()))
        fold_scores.append(
            _compute_metrics(params, fold_problem, fitted.model_, raw_scores, target, thread_pool)
        )
    return CrossValidation(
        scores={metric: np.array([scores[metric] for scores in fold_scores]) for metric in fold_scores[0]},
        predictions=_average_predictions(problem, [test for _, test in folds], fold_predictions),
        curves=[next(iter(fitted.model_.history.curves.values()), {}) for fitted in estimators],
        best_rounds=[fitted.best_iteration_ for fitted in estimators],
        estimators=estimators,
    )


def _train_fold(
    params: ResolvedParams, problem: TrainingProblem, held_out: EvaluationSet, thread_pool: ThreadPool
) -> Model:
    if params.is_auto or params.boosting == "bagging":  # the former validates itself; a forest has no curve
        problem = replace(problem, evaluation_sets=())
    else:
        problem = replace(problem, groups=None, evaluation_sets=(held_out,))
    with CallbackRunner(params.callbacks, params.verbose, params.time_limit) as callbacks:
        return train_prepared(params, prepare_rows(params, problem, thread_pool), thread_pool, callbacks)


def _convert_scores(predictor: ModelPredictor, raw_scores: np.ndarray) -> np.ndarray:
    if predictor.model.is_classifier:
        return predictor.convert_to_probabilities(raw_scores)
    return predictor.convert_to_values(raw_scores)


def _compute_metrics(
    params: ResolvedParams,
    problem: TrainingProblem,
    model: Model,
    raw_scores: np.ndarray,
    target: Target,
    thread_pool: ThreadPool,
) -> dict[str, float]:
    """Evaluate `raw_scores`, of shape (n_rows, n_outputs), by the estimator's metrics."""
    if model.link_traits.has_probability_scores:  # the metrics take log odds
        probabilities = np.clip(raw_scores, 1e-15, 1 - 1e-15)
        raw_scores = np.log(
            probabilities if model.task == "multiclass" else probabilities / (1 - probabilities)
        )
    scores = np.ascontiguousarray(raw_scores.T)
    metrics = make_metrics(params.eval_metric, problem.create_loss(), target)
    return {metric.name: metric.evaluate(scores, thread_pool) for metric in metrics}


def _average_predictions(
    problem: TrainingProblem, test_rows: list[np.ndarray], fold_predictions: list[np.ndarray]
) -> np.ndarray:
    """Return each input row's mean prediction over the folds that hold it out, or NaN if none does."""
    input_mask = np.ones(problem.data.n_rows, bool) if problem.input_mask is None else problem.input_mask
    input_rows = np.flatnonzero(input_mask)
    totals = np.zeros((len(input_mask), fold_predictions[0].shape[1]))
    counts = np.zeros((len(input_mask), 1))
    for test, predictions in zip(test_rows, fold_predictions, strict=True):
        totals[input_rows[test]] += predictions
        counts[input_rows[test]] += 1
    return squeeze_single_output(totals / np.where(counts, counts, np.nan))
