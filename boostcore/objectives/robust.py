"""Losses whose hessian is zero on most rows. Trees fit the gradients, and the leaves are refitted exactly."""

from abc import abstractmethod
from collections.abc import Mapping
from typing import Any

import numpy as np

from boostcore.data.row_sample import sample_rows_stratified, to_local_rows
from boostcore.objectives.leaf_refit import (
    compute_leaf_huber_centers,
    compute_leaf_quantiles,
    quantize_weights,
)
from boostcore.objectives.leaf_refit_kernel import LeafResiduals
from boostcore.objectives.moments import (
    compute_weighted_mean,
    get_output_weight,
    get_per_output_arrays,
    zero_outlier_weights,
)
from boostcore.objectives.options import get_number_option, parse_quantile_levels
from boostcore.objectives.pointwise import PointwiseLoss
from boostcore.objectives.pointwise_kernel import LossType
from boostcore.objectives.regression import check_single_target, choose_common_scale
from boostcore.runtime.thread_pool import ThreadPool, get_thread_pool

STD_PER_MAD = 1.4826  # of a normal distribution; MAD is the median absolute deviation
HUBER_DELTA_PER_STD = 1.345  # gives 95% of the efficiency of the mean under normal noise
TIE_BREAK_EPSILON = 1e-7  # the relative perturbation of a quantile level that resolves a tie
SMOOTHING_SAMPLE_SIZE = 2048  # the rows from which the median absolute residual is estimated
SMOOTHING_BANDWIDTH = 2.0  # in multiples of the median absolute residual


def _create_single_leaf(values: np.ndarray, weight: np.ndarray | None) -> LeafResiduals:
    """Return `values` as the residuals of one leaf. `weight` must be quantized."""
    n_rows = len(values)
    return LeafResiduals(values, np.zeros(n_rows), weight, np.zeros(n_rows, np.int32), 1, get_thread_pool(1))


class RobustLoss(PointwiseLoss):
    """`gradient_scale` is a robust standard deviation of y, so a gradient step has the magnitude of y."""

    link = "identity"
    tasks = ("regression",)
    needs_leaf_refit = True

    @abstractmethod
    def compute_leaf_values(self, residuals: LeafResiduals, output: int) -> np.ndarray:
        """Return the value that minimizes the loss in each leaf, of shape (n_leaves,)."""

    def prepare_leaf_refit(self) -> list[float]:
        """Cache the targets and weights, and return the robust standard deviation of each column of y."""
        self.y, weight = get_per_output_arrays(self.target)
        self.quantized_weight = None if weight is None else quantize_weights(weight, self.collective)
        columns = self.compute_residuals()[: len(self.y)]
        stds = [
            self._compute_robust_std(values, output_weight, output)
            for output, (values, output_weight) in enumerate(columns)
        ]
        self.gradient_scale = choose_common_scale(stds)
        self.has_outliers = any(
            zero_outlier_weights(values, output_weight, self.collective) is not output_weight
            for values, output_weight in columns
        )
        return stds

    def _compute_robust_std(self, values: np.ndarray, weight: np.ndarray | None, output: int) -> float:
        """Estimate the standard deviation from the median absolute deviation, or the mean one if it is 0."""
        deviations = abs(values - self._compute_median(values, output))
        deviation = self._compute_median(deviations, output)
        if not deviation:
            deviation = compute_weighted_mean(deviations, weight, self.collective)
        return STD_PER_MAD * float(deviation)

    def _compute_median(self, values: np.ndarray, output: int) -> float:
        return compute_leaf_quantiles(self._create_root_leaf(values, output), 0.5, self.collective)[0]

    def _create_root_leaf(self, values: np.ndarray, output: int) -> LeafResiduals:
        """Return `values`, one per training row, as the residuals of one leaf with that output's weights."""
        return _create_single_leaf(values, get_output_weight(self.quantized_weight, output))

    def compute_base_score(self) -> np.ndarray:
        base_score = [
            self.compute_leaf_values(self._create_root_leaf(values, output), output)[0]
            for output, (values, _) in enumerate(self.compute_residuals())
        ]
        return np.array(base_score)

    def refit_leaves(
        self,
        scores: np.ndarray,
        output: int,
        leaf_indices: np.ndarray,
        n_leaves: int,
        thread_pool: ThreadPool,
    ) -> np.ndarray:
        y = self.y[output % len(self.y)]
        weight = get_output_weight(self.quantized_weight, output)
        residuals = LeafResiduals(y, scores[output], weight, leaf_indices, n_leaves, thread_pool)
        return self.compute_leaf_values(residuals, output)


class PiecewiseLinearLoss(RobustLoss):
    """The exact gradient is only a sign, which is noise for well-fitted rows, so it is smoothed near 0."""

    def prepare_leaf_refit(self) -> list[float]:
        n_rows = len(self.target)
        row_offset, n_total_rows = self.collective.get_row_offset_and_total(n_rows)
        global_rows = sample_rows_stratified(n_total_rows, min(n_total_rows, SMOOTHING_SAMPLE_SIZE))
        self.smoothing_rows = to_local_rows(global_rows, row_offset, n_rows)
        return super().prepare_leaf_refit()

    def compute_leaf_values(self, residuals: LeafResiduals, output: int) -> np.ndarray:
        """Return the quantile of each leaf.

        If y has outliers, a tie resolves to the minimizer closest to 0: the midpoint between an inlier and
        an outlier would shift the inlier by a large step.
        """
        level = self.formula.parameters[output]
        if not self.has_outliers:
            return compute_leaf_quantiles(residuals, level, self.collective)
        epsilon = TIE_BREAK_EPSILON * min(level, 1 - level)
        lower = compute_leaf_quantiles(residuals, level - epsilon, self.collective)
        upper = compute_leaf_quantiles(residuals, level + epsilon, self.collective)
        return np.clip(0.0, lower, upper)

    def update_smoothing(self, scores: np.ndarray) -> None:
        rows = self.smoothing_rows
        residuals = scores.take(rows, axis=1) - self.y.take(rows, axis=1)
        weight = None if self.quantized_weight is None else self._gather_rows(self.quantized_weight[:, rows])
        for output, magnitudes in enumerate(self._gather_rows(abs(residuals))):
            median = _create_single_leaf(magnitudes, get_output_weight(weight, output)).compute_quantiles(0.5)
            # Smoothing biases the gradients at levels far from 0.5, so the bandwidth decreases there.
            level = self.formula.parameters[output]
            bandwidth = SMOOTHING_BANDWIDTH * (2 * min(level, 1 - level)) ** 2 * median[0]
            self.kernel.set_smoothing_bandwidth(output, bandwidth)

    def _gather_rows(self, values: np.ndarray) -> np.ndarray:
        """Concatenate arrays of shape (n_outputs, n_local_rows) from all workers along the last axis."""
        return np.ascontiguousarray(self.collective.concatenate(values.T).T)


class AbsoluteError(PiecewiseLinearLoss):
    name = "absolute_error"
    default_metric = "mae"

    def prepare(self, options: Mapping[str, Any]) -> None:
        self.prepare_leaf_refit()
        self.set_formula(LossType.ABSOLUTE, 0.5)


class Quantile(PiecewiseLinearLoss):
    name = default_metric = "quantile"
    options: Mapping[str, Any] = {"quantile": 0.5}

    def prepare(self, options: Mapping[str, Any]) -> None:
        levels = parse_quantile_levels(options["quantile"])
        if len(levels) > 1:
            check_single_target(self)
            self.n_outputs = len(levels)
            self.link = "sort"
        self.prepare_leaf_refit()
        self.set_formula(LossType.PINBALL, levels)


class Huber(RobustLoss):
    name = default_metric = "huber"
    options: Mapping[str, Any] = {"huber_delta": None}

    def prepare(self, options: Mapping[str, Any]) -> None:
        stds = self.prepare_leaf_refit()
        deltas = np.array([HUBER_DELTA_PER_STD * choose_common_scale([std]) for std in stds])
        if options["huber_delta"] is not None:
            deltas[:] = get_number_option(options, "huber_delta")
        self.set_formula(LossType.HUBER, deltas, scale=self.gradient_scale)

    def compute_leaf_values(self, residuals: LeafResiduals, output: int) -> np.ndarray:
        return compute_leaf_huber_centers(residuals, self.formula.parameters[output], self.collective)
