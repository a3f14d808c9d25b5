"""Metrics that are weighted means over the rows, or over the non-missing values of a multi-output y."""

import math
from abc import abstractmethod
from dataclasses import replace

import numpy as np

from boostcore.metrics.base import Metric
from boostcore.objectives.base import Loss
from boostcore.objectives.cross_entropy import zero_observed_targets
from boostcore.objectives.moments import compute_min_max, compute_total_weight, get_per_output_arrays
from boostcore.objectives.pointwise import Formula, PointwiseLoss
from boostcore.objectives.pointwise_kernel import LossType
from boostcore.runtime.fixed_point_sum import compute_fixed_point_sum
from boostcore.runtime.thread_pool import ThreadPool

MIN_PROBABILITY = 1e-15  # a random forest can predict a probability of exactly 0


class MeanLoss(Metric):
    """The weighted mean of a compiled formula."""

    @abstractmethod
    def create_formula(self, loss: Loss) -> Formula:
        """Return the formula to average, for a model that is trained with `loss`."""

    def transform_scores(self, scores: np.ndarray) -> np.ndarray:
        """Convert raw scores, of shape (n_outputs, n_rows), to the input of the formula."""
        return scores

    def prepare(self, loss: Loss) -> None:
        self.kernel = self.create_formula(loss).create_kernel(self.target)
        self.losses = np.empty(self.kernel.losses_shape)
        self.flat_losses = self.losses.reshape(-1)
        y, weight = get_per_output_arrays(self.target)
        # Several quantiles share one column of y, and their losses are averaged.
        self.total_weight = compute_total_weight(weight, y.size, self.collective) * len(self.losses) / len(y)

    def evaluate(self, scores: np.ndarray, thread_pool: ThreadPool) -> float:
        self.kernel.compute_losses(self.transform_scores(scores), self.losses, thread_pool)
        return compute_fixed_point_sum(self.flat_losses, self.collective) / self.total_weight


class ObjectiveMetric(MeanLoss):
    """The loss of the objective, with the constants that it fitted on the training rows."""

    def create_formula(self, loss: Loss) -> Formula:
        assert isinstance(loss, PointwiseLoss)  # narrows the type; the registry guarantees it
        return loss.formula

    def transform_scores(self, scores: np.ndarray) -> np.ndarray:
        return self.apply_link(scores) if self.link_traits.predicts_quantiles else scores


class LogLossMetric(MeanLoss):
    def create_formula(self, loss: Loss) -> Formula:
        loss_type = LossType.SOFTMAX if self.task == "multiclass" else LossType.LOGLOSS
        return Formula(loss_type, np.zeros(loss.n_outputs))

    def transform_scores(self, scores: np.ndarray) -> np.ndarray:
        if not self.link_traits.has_probability_scores:
            return scores
        probabilities = np.clip(scores, MIN_PROBABILITY, 1 - MIN_PROBABILITY)
        return np.log(probabilities if self.task == "multiclass" else probabilities / (1 - probabilities))


class CrossEntropyMetric(MeanLoss):
    """The log loss of targets between 0 and 1: that of the label 0, minus y times the raw score."""

    def prepare(self, loss: Loss) -> None:
        y, weight = get_per_output_arrays(self.target)
        self.weighted_y = y if weight is None else y * weight
        self.target = zero_observed_targets(self.target)
        super().prepare(loss)

    def create_formula(self, loss: Loss) -> Formula:
        return Formula(LossType.LOGLOSS, np.zeros(loss.n_outputs))

    def evaluate(self, scores: np.ndarray, thread_pool: ThreadPool) -> float:
        linear_term = compute_fixed_point_sum((self.weighted_y * scores).ravel(), self.collective)
        return super().evaluate(scores, thread_pool) - linear_term / self.total_weight


class Deviance(MeanLoss):
    """The mean Poisson or gamma deviance, according to `name`."""

    def create_formula(self, loss: Loss) -> Formula:
        return Formula(LossType[self.name.upper()], np.zeros(loss.n_outputs))


class MeanAbsoluteError(MeanLoss):
    def create_formula(self, loss: Loss) -> Formula:
        n_targets = len(np.atleast_2d(self.target.y.T))
        return Formula(LossType.ABSOLUTE, np.zeros(n_targets))

    def transform_scores(self, scores: np.ndarray) -> np.ndarray:
        return scores[:1] if self.link_traits.predicts_mean_and_std else self.apply_link(scores)


class RootMeanSquaredError(MeanAbsoluteError):
    def create_formula(self, loss: Loss) -> Formula:
        max_magnitude = compute_min_max(abs(np.nan_to_num(self.target.y)), self.collective)[1]
        # Dividing by a power of two is exact, and keeps the squares from overflowing.
        self.scale = math.ldexp(1, math.frexp(max_magnitude)[1] - 1)
        return replace(super().create_formula(loss), loss_type=LossType.SQUARED, scale=self.scale)

    def evaluate(self, scores: np.ndarray, thread_pool: ThreadPool) -> float:
        return self.scale * math.sqrt(super().evaluate(scores, thread_pool))


class BrierScore(MeanLoss):
    """For more than two classes, the squared errors are summed over the classes."""

    def prepare(self, loss: Loss) -> None:
        if self.task == "multiclass":
            one_hot = np.equal.outer(self.target.y, range(loss.n_outputs)) * 1.0
            self.target = replace(self.target, y=one_hot)
        super().prepare(loss)
        if self.task == "multiclass":
            self.total_weight /= loss.n_outputs

    def create_formula(self, loss: Loss) -> Formula:
        return Formula(LossType.SQUARED, np.zeros(loss.n_outputs))

    def transform_scores(self, scores: np.ndarray) -> np.ndarray:
        return self.apply_link(scores)


class ErrorRate(Metric):
    def prepare(self, loss: Loss) -> None:
        self.y_true, weight = get_per_output_arrays(self.target)
        self.weight = 1.0 if weight is None else weight
        self.total_weight = compute_total_weight(weight, self.y_true.size, self.collective)
        self.threshold = 0.5 if loss.link_traits.has_probability_scores else 0.0

    def predict_classes(self, scores: np.ndarray) -> np.ndarray:
        return scores.argmax(axis=0) if self.task == "multiclass" else scores > self.threshold

    def evaluate(self, scores: np.ndarray, thread_pool: ThreadPool) -> float:
        weighted_errors = (self.predict_classes(scores) != self.y_true) * self.weight
        return compute_fixed_point_sum(weighted_errors.ravel(), self.collective) / self.total_weight
