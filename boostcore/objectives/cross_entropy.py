"""The log loss for regression targets between 0 and 1, such as probabilities and proportions."""

import math
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from boostcore.data.target import Target
from boostcore.objectives.base import Loss
from boostcore.objectives.base_score import find_base_score
from boostcore.objectives.classification import LOG_ODDS_QUANTIZATION_TOLERANCE, MAX_LOG_ODDS_STEP
from boostcore.objectives.moments import get_per_output_arrays
from boostcore.objectives.pointwise import Formula
from boostcore.objectives.pointwise_kernel import LossType
from boostcore.objectives.regression import LOG_EPSILON, compute_output_means
from boostcore.runtime.collective import Collective
from boostcore.runtime.thread_pool import ThreadPool


def zero_observed_targets(target: Target) -> Target:
    """Return `target` with 0 for each value of y that is not missing."""
    return replace(target, y=np.where(np.isnan(target.y), np.nan, 0.0))


class CrossEntropy(Loss):
    """softplus(score) - y * score, whose first term is the compiled log loss of the label 0."""

    name = default_metric = "logloss"
    link = "logistic"
    tasks = ("regression",)
    max_step = MAX_LOG_ODDS_STEP
    quantization_tolerance = LOG_ODDS_QUANTIZATION_TOLERANCE

    def validate_target(self, target: Target, collective: Collective) -> None:
        super().validate_target(target, collective)
        self.check_target_values((target.y < 0) | (target.y > 1), "values of y from 0 to 1", collective)

    def prepare(self, options: Mapping[str, Any]) -> None:
        formula = Formula(LossType.LOGLOSS, np.zeros(self.n_outputs))
        self.kernel = formula.create_kernel(zero_observed_targets(self.target))
        y, weight = get_per_output_arrays(self.target)
        self.weighted_y = (y if weight is None else y * weight).astype(np.float32)

    def compute_base_score(self) -> np.ndarray:
        means = compute_output_means(self)
        clipped_means = np.clip(means, LOG_EPSILON, 1 - LOG_EPSILON)
        log_odds = np.array([math.log(mean / (1 - mean)) for mean in clipped_means])
        if self.target.offset is None:
            return log_odds
        return find_base_score(self, log_odds, is_frozen=means != clipped_means)

    def compute_gradients(self, scores: np.ndarray, out: np.ndarray, thread_pool: ThreadPool) -> None:
        self.kernel.compute_gradients(scores, out, thread_pool)
        out[..., 0] -= self.weighted_y
