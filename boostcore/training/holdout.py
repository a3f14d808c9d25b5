"""Collects raw scores of rows that the trees did not see, for calibration and prediction intervals."""

from collections.abc import Sequence

import numpy as np

from boostcore.data.derived.features import DerivedFeatures
from boostcore.data.row_sample import sample_rows_stratified, to_local_rows
from boostcore.data.table_views import take_rows
from boostcore.inference.forest_predictor import ForestPredictor
from boostcore.model.forest import Forest
from boostcore.model.history import Holdout
from boostcore.runtime.collective import Collective
from boostcore.runtime.thread_pool import ThreadPool
from boostcore.training.folds import Fold
from boostcore.training.problem import TrainingProblem

MAX_HOLDOUT_SCORES = 100_000  # rows times outputs
MIN_HOLDOUT_ROWS = 1000  # that the limit on scores leaves, however many outputs there are


def build_out_of_bag_holdout(problem: TrainingProblem, scores: np.ndarray) -> Holdout | None:
    """Sample the rows that have out-of-bag `scores`, of shape (n_total_rows, n_outputs) and NaN if not."""
    y, weight = problem.gather_targets()
    rows = np.flatnonzero(~np.isnan(scores[:, 0]))
    if len(rows) == 0:
        return None
    rows = rows[sample_rows_stratified(len(rows), min(len(rows), _get_max_rows(scores.shape[1])))]
    return Holdout(
        scores=scores[rows], y=y[rows].astype(np.float64), weight=None if weight is None else weight[rows]
    )


def build_eval_set_holdout(
    problem: TrainingProblem, forest: Forest, derived: DerivedFeatures, thread_pool: ThreadPool
) -> Holdout | None:
    """Score a sample of the last evaluation set, unless its targets show that it is the training set."""
    if not problem.evaluation_sets:
        return None
    _, table, target = problem.evaluation_sets[-1]
    collective = problem.collective
    max_rows = _get_max_rows(forest.n_outputs)
    rows = _sample_local_rows(len(target), max_rows, collective)
    target = target.take(rows)
    y = collective.concatenate(target.y)
    training_y = problem.target.y[_sample_local_rows(len(problem.target), max_rows, collective)]
    if len(y) == 0 or np.array_equal(y, collective.concatenate(training_y), equal_nan=True):
        return None
    table = derived.extend_table(take_rows(table, rows))
    scores = ForestPredictor(forest).predict_raw_scores(table, thread_pool.n_threads, target.offset)
    weight = None if target.weight is None else collective.concatenate(target.weight)
    return Holdout(scores=collective.concatenate(scores), y=y.astype(np.float64), weight=weight)


def build_out_of_fold_holdout(
    problem: TrainingProblem, folds: Sequence[Fold], fold_scores: Sequence[np.ndarray]
) -> Holdout:
    """Sample each fold's held-out rows, whose scores have shape (n_outputs, n_held_out_rows)."""
    collective = problem.collective
    max_rows = -(-_get_max_rows(len(fold_scores[0])) // len(folds))
    samples = [_sample_local_rows(len(test), max_rows, collective) for _, test in folds]

    def gather_samples(fold_values: Sequence[np.ndarray]) -> np.ndarray:
        parts = [
            collective.concatenate(values[rows]) for values, rows in zip(fold_values, samples, strict=True)
        ]
        return np.concatenate(parts, dtype=np.float64)

    weight = problem.sample_weight
    return Holdout(
        scores=gather_samples([scores.T for scores in fold_scores]),
        y=gather_samples([problem.target.y[test] for _, test in folds]),
        weight=None if weight is None else gather_samples([weight[test] for _, test in folds]),
    )


def _get_max_rows(n_outputs: int) -> int:
    return max(MIN_HOLDOUT_ROWS, MAX_HOLDOUT_SCORES // n_outputs)


def _sample_local_rows(n_rows: int, max_rows: int, collective: Collective) -> np.ndarray:
    """Return this worker's part of a sample of at most `max_rows` of all workers' rows."""
    row_offset, n_total_rows = collective.get_row_offset_and_total(n_rows)
    return to_local_rows(
        sample_rows_stratified(n_total_rows, min(n_total_rows, max_rows)), row_offset, n_rows
    )
