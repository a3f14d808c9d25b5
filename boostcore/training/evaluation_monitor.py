"""Metric curves on the evaluation sets, and early stopping."""

import math
from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np

from boostcore.metrics.base import Metric
from boostcore.model.history import History
from boostcore.runtime.thread_pool import ThreadPool

FoldMetrics = Mapping[str, Sequence[Metric]]  # by evaluation set
Curves = dict[str, dict[str, list[float]]]  # by evaluation set and metric


class EarlyStopping(NamedTuple):
    """The rule that selects the best round and ends training."""

    rounds: float  # without improvement, after which training stops; math.inf only selects the best round
    rounds_per_best_round: float = 0.0  # adds this fraction of the best round's index to `rounds`
    tolerance: float = 0.0  # the minimum improvement, as a fraction of the improvement so far
    slack: float = 0.0  # the best round is the last whose loss is within this fraction of the lowest


class MonitorState(NamedTuple):
    curves: Curves
    n_rounds: int
    best_round: int
    best_loss: float


class EvaluationMonitor:
    """Records each metric's mean over the folds after every round.

    The last metric on the last evaluation set is the early-stopping metric. Its "loss" is its value, negated
    if higher is better. Without `early_stopping`, the latest round is always the best.
    """

    def __init__(self, fold_metrics: Sequence[FoldMetrics], early_stopping: EarlyStopping | None) -> None:
        self.fold_metrics = fold_metrics
        self.early_stopping = early_stopping
        self.curves: Curves = {
            set_name: {metric.name: [] for metric in metrics} for set_name, metrics in fold_metrics[0].items()
        }
        self.n_rounds = 0
        self.best_round = -1
        self.best_loss = math.inf
        self.fold_values: list[float] = []  # of the early-stopping metric, in the latest round
        if self.curves:
            self.set_name = list(self.curves)[-1]
            self.metric = fold_metrics[0][self.set_name][-1]
            self.sign = -1 if self.metric.higher_is_better else 1

    def record_round(self, fold_scores: Sequence[Sequence[np.ndarray]], thread_pool: ThreadPool) -> None:
        """Evaluate `fold_scores[fold][set]`, of shape (n_outputs, n_rows), and update `best_round`."""
        # Every metric is evaluated before any state changes, since a user's metric may raise.
        values = [
            [
                metric.evaluate(scores, thread_pool)
                for metrics, scores in zip(set_metrics.values(), set_scores, strict=True)
                for metric in metrics
            ]
            for set_metrics, set_scores in zip(self.fold_metrics, fold_scores, strict=True)
        ]
        means = [sum(metric_values) / len(values) for metric_values in zip(*values, strict=True)]
        if self.early_stopping is None:
            self.best_round = self.n_rounds
        else:
            self.fold_values = [fold_values[-1] for fold_values in values]
            self._update_best_round(self.sign * means[-1], self.early_stopping)
        curves = (curve for set_curves in self.curves.values() for curve in set_curves.values())
        for curve, mean in zip(curves, means, strict=True):
            curve.append(mean)
        self.n_rounds += 1

    def _update_best_round(self, loss: float, rule: EarlyStopping) -> None:
        if math.isnan(loss):
            raise ValueError(
                f"eval_metric={self.metric.name!r} is NaN on the evaluation set {self.set_name!r} "
                f"at round {self.n_rounds}, so it cannot be used for early stopping."
            )
        threshold = self.best_loss
        if rule.tolerance and self.n_rounds:
            first_loss = self.sign * self.curves[self.set_name][self.metric.name][0]
            threshold -= rule.tolerance * (first_loss - self.best_loss)
        if self.best_round < 0 or loss < threshold:
            self.best_round = self.n_rounds
            self.best_loss = loss
        elif rule.slack and loss < self.best_loss + rule.slack * self.compute_distance_to_optimum(
            self.best_loss
        ):
            self.best_round = self.n_rounds

    def compute_distance_to_optimum(self, loss: float) -> float:
        """Return the scale of a loss: its distance from a perfect score, or one nat for a log density."""
        if self.metric.is_log_density:
            return 1.0
        return abs(1 + loss if self.metric.higher_is_better else loss)

    def should_stop_early(self) -> bool:
        rule = self.early_stopping
        if rule is None:
            return False
        max_rounds = rule.rounds + int(rule.rounds_per_best_round * self.best_round)
        return self.n_rounds - 1 - self.best_round >= max_rounds

    def compute_loss(self, fold_scores: Sequence[np.ndarray], thread_pool: ThreadPool) -> float:
        """Return the mean loss of each fold's raw scores on its last evaluation set."""
        values = [
            metrics[self.set_name][-1].evaluate(scores, thread_pool)
            for metrics, scores in zip(self.fold_metrics, fold_scores, strict=True)
        ]
        return self.sign * sum(values) / len(values)

    def continue_history(self, history: History, n_rounds: int, loss: float) -> None:
        """Start after the `n_rounds` of a fitted model whose loss is `loss`. Unrecorded rounds become NaN."""
        self.n_rounds = n_rounds
        self.best_round = n_rounds - 1
        self.best_loss = loss
        for set_name, curves in self.curves.items():
            for metric, curve in curves.items():
                recorded = history.curves.get(set_name, {}).get(metric, np.empty(0))[:n_rounds].tolist()
                curve[:] = recorded + [math.nan] * (n_rounds - len(recorded))

    def get_state(self) -> MonitorState:
        curves = {
            set_name: {metric: curve.copy() for metric, curve in set_curves.items()}
            for set_name, set_curves in self.curves.items()
        }
        return MonitorState(curves, self.n_rounds, self.best_round, self.best_loss)

    def set_state(self, state: MonitorState) -> None:
        self.curves, self.n_rounds, self.best_round, self.best_loss = state

    def get_history(self) -> History:
        curves = {
            set_name: {metric: np.array(curve, np.float64) for metric, curve in set_curves.items()}
            for set_name, set_curves in self.curves.items()
        }
        best_round = self.best_round if self.best_round >= 0 else None
        if self.early_stopping is None:
            return History(curves=curves, best_round=best_round)
        return History(
            curves=curves, deciding_set=self.set_name, deciding_metric=self.metric.name, best_round=best_round
        )
