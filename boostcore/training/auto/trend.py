"""Continues a trend beyond the last training time, if forward validation shows that it helps.

Trees are constant beyond their last threshold. The trend is the slope of the forest's partial dependence on
the time column, with the calendar features and all other columns held fixed, so a season is not mistaken for
it. Step trees add it to the raw score for at most one more span of the training times.
"""

import itertools
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from boostcore.data.derived.features import DerivedFeatures
from boostcore.data.row_sample import RowSample
from boostcore.data.table import to_dense
from boostcore.data.table_views import ArrayTable, read_column
from boostcore.inference.forest_predictor import ForestPredictor
from boostcore.model.forest import Forest
from boostcore.runtime.thread_pool import ThreadPool
from boostcore.training.auto.step_tree import append_to_last_round, build_step_tree
from boostcore.training.evaluation_monitor import EvaluationMonitor
from boostcore.training.problem import TrainingProblem

SLOPE_MULTIPLIERS = (0.5, 1.0, 1.5)  # candidates; other features absorb part of a trend
LAGS = (0.0, 0.02, 0.05, 0.1)  # candidates, in spans; the trees' last leaves average over earlier times
MIN_RELATIVE_IMPROVEMENT = 0.02
N_PROBE_ROWS = 64
N_PROBE_TIMES = 16
MAX_COLUMNS = 4096  # the probe rows are dense
MAX_OUTPUTS = 8
N_TREES = 4
STEPS_PER_TREE = 31
STEP_GROWTH_EXPONENT = 1.5  # steps are shortest just after the last training time


class Trend(NamedTuple):
    last_time: float
    span: float  # of the training times
    rise: np.ndarray  # (n_outputs,): the change of the raw scores over one span
    lag: float = 0.0  # in spans: how far the trees are behind the trend at `last_time`

    def adjust_slope(self, multiplier: float, lag: float) -> "Trend":
        return self._replace(rise=multiplier * self.rise, lag=lag)

    def compute_scores(self, times: np.ndarray) -> np.ndarray:
        """Return what the trend adds at `times`, as (n_outputs, n_rows)."""
        horizons = np.minimum((times - self.last_time) / self.span, 1) + self.lag
        return self.rise[:, None] * np.where(times > self.last_time, horizons, 0.0)


def can_continue_trend(problem: TrainingProblem, n_outputs: int) -> bool:
    column = problem.structure.time_column
    if column is None or problem.data.n_columns > MAX_COLUMNS or n_outputs > MAX_OUTPUTS:
        return False
    return problem.monotone is None or not problem.monotone[column]


def _get_time_column(problem: TrainingProblem) -> int:
    assert problem.structure.time_column is not None
    return problem.structure.time_column


def estimate_trend(problem: TrainingProblem, forest: Forest, derived: DerivedFeatures) -> Trend:
    """Return the linear part of the forest's dependence on the time column, over the problem's rows."""
    column, table = _get_time_column(problem), problem.data.table
    times = read_column(table, column).astype(np.float64)
    times = times[np.isfinite(times)]
    bounds = np.array([(-times).max(initial=-np.inf), times.max(initial=-np.inf)])
    negated_first, last = problem.collective.allreduce(bounds, np.maximum)
    span = last + negated_first
    if not 0 < span < np.inf:
        return Trend(0.0, 1.0, np.zeros(forest.n_outputs))
    sample = RowSample(derived.extend_table(table), N_PROBE_ROWS, problem.collective).read()
    features = to_dense(sample).astype(np.float64)
    positions = np.linspace(-0.5, 0.5, N_PROBE_TIMES)
    probes = np.tile(features, (N_PROBE_TIMES, 1))
    probes[:, column] = np.repeat(last + (positions - 0.5) * span, len(features))
    scores = ForestPredictor(forest).predict_raw_scores(ArrayTable(probes), 1)
    means = scores.reshape(N_PROBE_TIMES, len(features), -1).mean(axis=1)
    return Trend(last, span, (positions[:, None] * means).sum(axis=0) / np.square(positions).sum())


def validate_trend(
    problems: Sequence[TrainingProblem],
    trends: Sequence[Trend],
    fold_scores: list[np.ndarray],
    monitor: EvaluationMonitor,
    thread_pool: ThreadPool,
) -> tuple[tuple[float, float] | None, list[np.ndarray]]:
    """Return the best arguments of `Trend.adjust_slope`, or None for no trend, and the held-out scores."""
    fold_times = [
        read_column(problem.evaluation_sets[-1].table, _get_time_column(problem)) for problem in problems
    ]
    initial_loss = monitor.compute_loss(fold_scores, thread_pool)
    best_loss = initial_loss - MIN_RELATIVE_IMPROVEMENT * monitor.compute_distance_to_optimum(initial_loss)
    best_adjustment, best_scores = None, fold_scores
    for adjustment in itertools.product(SLOPE_MULTIPLIERS, LAGS):
        candidate = [
            scores + trend.adjust_slope(*adjustment).compute_scores(times)
            for scores, trend, times in zip(fold_scores, trends, fold_times, strict=True)
        ]
        loss = monitor.compute_loss(candidate, thread_pool)
        if loss < best_loss:
            best_loss, best_adjustment, best_scores = loss, adjustment, candidate
    return best_adjustment, best_scores


def add_trend(problem: TrainingProblem, forest: Forest, trend: Trend) -> Forest:
    """Return the forest with step trees that are 0 up to the last training time, and then the trend."""
    column = _get_time_column(problem)
    bounds = np.linspace(0, 1, N_TREES * STEPS_PER_TREE + 1) ** STEP_GROWTH_EXPONENT
    thresholds = (trend.last_time + bounds[:-1] * trend.span).reshape(N_TREES, -1)
    increments = np.diff((bounds[:-1] + bounds[1:]) / 2 + trend.lag, prepend=0).reshape(N_TREES, -1)
    covers = np.append(forest.cover[0], np.zeros(STEPS_PER_TREE))  # all training rows are on the first step
    trees = [
        build_step_tree(
            column, output, forest.n_outputs, tree_thresholds, rise * np.append(0, steps.cumsum()), covers
        )
        for output, rise in enumerate(trend.rise)
        for tree_thresholds, steps in zip(thresholds, increments, strict=True)
    ]
    return append_to_last_round(forest, trees)
