"""The exact quantile or Huber center of the residuals in each leaf, over the rows of all workers."""

import math

import numpy as np

from boostcore.objectives.leaf_refit_kernel import TIE_TOLERANCE, LeafResiduals
from boostcore.runtime.collective import Collective
from boostcore.runtime.fixed_point_sum import compute_fixed_point_sum

SIGN_BIT = np.uint64(1 << 63)
MAX_HUBER_STEPS = 60
HUBER_TOLERANCE = 1e-8  # relative to delta


def quantize_weights(weight: np.ndarray, collective: Collective) -> np.ndarray:
    """Scale and round weights to integer values whose total is below 2**53. Only 0 is mapped to 0."""
    exponent = math.frexp(compute_fixed_point_sum(weight.ravel(), collective))[1]
    return np.maximum(np.rint(np.ldexp(weight, 52 - exponent)), weight > 0)


def compute_leaf_quantiles(residuals: LeafResiduals, level: float, collective: Collective) -> np.ndarray:
    """Return the weighted quantile of each leaf: the midpoint, if an interval minimizes the loss."""
    if collective.world_size == 1:
        return residuals.compute_quantiles(level)
    values, weight, leaf_indices = residuals.to_arrays()
    if weight is None:
        weight = np.ones(len(values))
    total_weight = _sum_weights_by_index(leaf_indices, weight, residuals.n_leaves, collective)
    target_weight = level * total_weight
    quantiles, cumulative_weight = _radix_select(
        values, weight, leaf_indices, target_weight * (1 - TIE_TOLERANCE), collective
    )
    is_tied = (cumulative_weight <= target_weight * (1 + TIE_TOLERANCE)) & (cumulative_weight < total_weight)
    if is_tied.any():
        is_above = is_tied[leaf_indices] & (values > quantiles[leaf_indices])
        next_values = np.full(len(total_weight), np.inf)
        np.minimum.at(next_values, leaf_indices[is_above], values[is_above])
        next_values = collective.allreduce(next_values, np.minimum)
        quantiles[is_tied] = 0.5 * quantiles[is_tied] + 0.5 * next_values[is_tied]
    return np.where(total_weight > 0, quantiles, 0.0)


def _sum_weights_by_index(
    indices: np.ndarray, weight: np.ndarray, n_bins: int, collective: Collective
) -> np.ndarray:
    return collective.allreduce(np.bincount(indices, weight, n_bins).astype(np.int64))


def _radix_select(
    values: np.ndarray,
    weight: np.ndarray,
    leaf_indices: np.ndarray,
    target_weight: np.ndarray,
    collective: Collective,
) -> tuple[np.ndarray, np.ndarray]:
    """Return each leaf's smallest value whose cumulative weight reaches `target_weight`, and that weight.

    Each pass determines one byte of the value, from a histogram of the rows that match the previous bytes.
    """
    bits = (values + 0.0).view(np.uint64)  # adding 0 converts -0 to 0
    keys = np.where(bits < SIGN_BIT, bits | SIGN_BIT, ~bits)  # in the same order as the values
    n_leaves = len(target_weight)
    leaves = np.arange(n_leaves)
    selected_keys = np.zeros(n_leaves, np.uint64)
    weight_below = np.zeros(n_leaves, np.int64)
    for shift in range(56, -1, -8):
        digits = (keys >> np.uint64(shift)).astype(np.uint8)
        histograms = _sum_weights_by_index(leaf_indices * 256 + digits, weight, n_leaves * 256, collective)
        histograms = histograms.reshape(-1, 256)
        prefix_sums = weight_below[:, None] + histograms.cumsum(axis=1)
        selected_digits = np.argmax(prefix_sums >= target_weight[:, None], axis=1)
        cumulative_weight = prefix_sums[leaves, selected_digits]
        weight_below = cumulative_weight - histograms[leaves, selected_digits]
        selected_keys |= selected_digits.astype(np.uint64) << np.uint64(shift)
        matching_rows = np.flatnonzero(digits == selected_digits[leaf_indices])
        keys, weight, leaf_indices = keys[matching_rows], weight[matching_rows], leaf_indices[matching_rows]
    selected_bits = np.where(selected_keys < SIGN_BIT, ~selected_keys, selected_keys ^ SIGN_BIT)
    return selected_bits.view(np.float64), cumulative_weight


def compute_leaf_huber_centers(residuals: LeafResiduals, delta: float, collective: Collective) -> np.ndarray:
    """Return each leaf's root of the sum of clipped residuals, which is within `delta` of the median.

    The sum is piecewise linear, so Newton's method is exact once it reaches the segment with the root.
    Bisection prevents cycles.
    """
    median = compute_leaf_quantiles(residuals, 0.5, collective)
    shift = np.zeros(len(median))  # from the median, in units of delta
    low, high = shift - 1, shift + 1
    for _ in range(MAX_HUBER_STEPS):
        local_sums = residuals.compute_huber_sums(median + delta * shift, delta)
        clipped_sum, unclipped_weight = collective.allreduce(local_sums)
        low = np.where(clipped_sum > 0, shift, low)
        high = np.where(clipped_sum < 0, shift, high)
        step = clipped_sum / np.maximum(unclipped_weight, 1)
        has_converged = (abs(step) < HUBER_TOLERANCE) | (high - low < HUBER_TOLERANCE)
        if has_converged.all():
            break
        newton_shift = shift + step
        is_bracketed = (low < newton_shift) & (newton_shift < high)
        next_shift = np.where(is_bracketed, newton_shift, (low + high) / 2)
        shift = np.where(has_converged, shift, next_shift)
    return median + delta * shift
