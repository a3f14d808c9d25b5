"""Relative errors and R² of point predictions. Several targets are pooled, except that R² is averaged."""

import math

import numpy as np

from boostcore.metrics.base import Metric
from boostcore.objectives.base import Loss
from boostcore.objectives.moments import compute_mean_and_std, compute_total_weight, get_per_output_arrays
from boostcore.runtime.fixed_point_sum import compute_fixed_point_sum
from boostcore.runtime.thread_pool import ThreadPool


class PointMetric(Metric):
    """A metric of the predicted means. `y` and `weight` are (n_targets, n_rows), and 0 where y is missing."""

    def prepare(self, loss: Loss) -> None:
        self.y, weight = get_per_output_arrays(self.target)
        self.weight = np.broadcast_to(1.0 if weight is None else weight, self.y.shape)
        self.total_weight = compute_total_weight(weight, self.y.size, self.collective)

    def compute_predictions(self, scores: np.ndarray) -> np.ndarray:
        return self.apply_link(scores)[: len(self.y)]

    def compute_mean(self, values: np.ndarray) -> float:
        return compute_fixed_point_sum((values * self.weight).ravel(), self.collective) / self.total_weight

    def check_domain(self, is_invalid: np.ndarray, requirement: str) -> None:
        (n_invalid,) = self.collective.allreduce(np.array([np.count_nonzero(is_invalid & (self.weight > 0))]))
        if n_invalid:
            raise ValueError(
                f"The metric {self.name!r} requires {requirement}; y has {n_invalid} other value(s)."
            )


class MeanAbsolutePercentageError(PointMetric):
    """The mean of |error / y|, as a fraction."""

    def prepare(self, loss: Loss) -> None:
        super().prepare(loss)
        self.check_domain(self.y == 0, "y != 0")
        self.denominators = np.where(self.y == 0, 1, abs(self.y))

    def evaluate(self, scores: np.ndarray, thread_pool: ThreadPool) -> float:
        return self.compute_mean(abs(self.compute_predictions(scores) - self.y) / self.denominators)


class RootMeanSquaredLogError(PointMetric):
    """The RMSE of log(1 + y). A negative prediction counts as 0."""

    def prepare(self, loss: Loss) -> None:
        super().prepare(loss)
        self.check_domain(self.y < 0, "y >= 0")
        self.log_y = np.log1p(self.y)

    def evaluate(self, scores: np.ndarray, thread_pool: ThreadPool) -> float:
        errors = np.log1p(np.maximum(self.compute_predictions(scores), 0)) - self.log_y
        return math.sqrt(self.compute_mean(np.square(errors)))


class RSquared(PointMetric):
    higher_is_better = True

    def prepare(self, loss: Loss) -> None:
        super().prepare(loss)
        totals = [compute_fixed_point_sum(np.array(weight), self.collective) for weight in self.weight]
        stds = [
            compute_mean_and_std(y[weight > 0], weight[weight > 0], self.collective)[1] if total else 0.0
            for y, weight, total in zip(self.y, self.weight, totals, strict=True)
        ]
        if not all(stds):
            raise ValueError("The metric 'r2' requires more than one distinct value in each column of y.")
        self.std = np.array(stds)[:, None]
        self.weight = self.weight / np.array(totals)[:, None]
        self.total_weight = len(totals)

    def evaluate(self, scores: np.ndarray, thread_pool: ThreadPool) -> float:
        return 1 - self.compute_mean(np.square((self.compute_predictions(scores) - self.y) / self.std))
