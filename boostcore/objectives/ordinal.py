"""The adjacent-category logit model for ordered classes.

Class k has the raw score `intercept[k] + position[k] * f(x)`, and the probabilities are their softmax. The
trees therefore learn one latent score f from all classes, and a higher f moves probability to higher classes.
The model is an ordinary multiclass forest, which needs no link function or export code of its own.
"""

from collections.abc import Mapping
from statistics import NormalDist
from typing import Any

import numpy as np

from boostcore.objectives.base import OutputGradientFunction
from boostcore.objectives.classification import LogLoss, sum_class_weights
from boostcore.runtime.fixed_point_sum import compute_fixed_point_sum
from boostcore.runtime.thread_pool import ThreadPool

MIN_HESSIAN = 1e-12


class Ordinal(LogLoss):
    """The option "class_order" has the class codes in ascending order. Two classes give the log loss."""

    name = "ordinal"
    tasks = ("binary", "multiclass")
    options: Mapping[str, Any] = {"class_order": None}
    prefers_vector_leaves = True

    def prepare(self, options: Mapping[str, Any]) -> None:
        super().prepare(options)
        self._unordered = LogLoss(self.target, self.collective, self.task, self.n_classes)
        self._unordered.n_outputs = self.n_outputs
        self._unordered.prepare({})
        if self.task != "multiclass":
            return
        order = list(options["class_order"] or range(self.n_classes))
        self._positions = np.empty(self.n_classes)
        self._positions[order] = _compute_positions(sum_class_weights(self)[0, order])
        self._is_true_class = self.target.y == np.arange(self.n_classes)[:, None]

    def compute_base_score(self) -> np.ndarray:
        return self._unordered.compute_base_score()

    def get_per_output_gradient_function(
        self, scores: np.ndarray, thread_pool: ThreadPool
    ) -> OutputGradientFunction | None:
        return None

    def compute_gradients(self, scores: np.ndarray, out: np.ndarray, thread_pool: ThreadPool) -> None:
        """Write pairs whose Newton step in any leaf is a step of f, plus one of the intercepts."""
        if self.task != "multiclass":
            return super().compute_gradients(scores, out, thread_pool)
        weight = 1.0 if self.target.weight is None else self.target.weight
        positions = self._positions[:, None]
        probabilities = np.ascontiguousarray(self.link_traits.apply(scores.T).T)
        mean_positions = sum(positions * probabilities)  # the built-in sum adds in a fixed order
        hessians = (sum(np.square(positions - mean_positions) * probabilities) + MIN_HESSIAN) * weight
        gradients = (mean_positions - sum(positions * self._is_true_class)) * weight
        class_gradients = self._sum_rows((probabilities - self._is_true_class) * weight)
        class_hessians = self._sum_rows(probabilities * (1 - probabilities) * weight)
        intercept_steps = np.clip(class_gradients / (class_hessians + 1), -1, 1)
        out[..., 0] = positions * gradients + intercept_steps[:, None] * hessians
        out[..., 1] = hessians
        return None

    def _sum_rows(self, values: np.ndarray) -> np.ndarray:
        return np.array([compute_fixed_point_sum(row, self.collective) for row in values])


def _compute_positions(class_weights: np.ndarray) -> list[float]:
    """Return the median of each class on a standard normal scale that is cut at the cumulative priors."""
    counts = class_weights + 0.5  # a fold may lack a class
    return list(map(NormalDist().inv_cdf, (np.cumsum(counts) - counts / 2) / counts.sum()))
