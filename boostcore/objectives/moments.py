"""Means, standard deviations and ranges over the rows of all workers, independent of the row order."""

import math

import numpy as np

from boostcore.data.derived.target_statistics import compute_inlier_range
from boostcore.data.target import Target
from boostcore.runtime.collective import Collective
from boostcore.runtime.fixed_point_sum import compute_fixed_point_sum

# In multiples of the range of the central 99% of y. Heavy tails, such as insurance claims, are far below it.
OUTLIER_RANGE_FACTOR = 1e4


def get_per_output_arrays(target: Target) -> tuple[np.ndarray, np.ndarray | None]:
    """Return the targets and weights with the output as the first axis.

    Parameters
    ----------
    target : Target
        The local rows.

    Returns
    -------
    y : ndarray of shape (n_targets, n_rows)
        C-contiguous, with a finite placeholder for each missing value.
    weight : ndarray of float64, shape (1 or n_targets, n_rows), or None
        0 where y is missing. None if y is one-dimensional and unweighted.
    """
    y = np.ascontiguousarray(np.atleast_2d(target.y.T))
    weight = None if target.weight is None else target.weight[None]
    if target.y.ndim == 1:
        return y, weight
    missing_mask = np.isnan(y)
    # The placeholder is a value of the same output, so that nothing overflows before it is weighted.
    placeholder = np.nan_to_num(np.fmax.reduce(y, axis=1, initial=np.nan, keepdims=True), nan=0.0)
    masked_weight = np.ascontiguousarray(~missing_mask * (1.0 if weight is None else weight))
    return np.where(missing_mask, placeholder, y), masked_weight


def get_output_weight(weight: np.ndarray | None, output: int) -> np.ndarray | None:
    """Return the weights of one output, from an array of shape (1 or n_outputs, n_rows)."""
    return None if weight is None else weight[output % len(weight)]


def compute_total_weight(weight: np.ndarray | None, n_values: int, collective: Collective) -> float:
    """Return the sum over all workers of `weight`, or of `n_values` if `weight` is None."""
    if weight is None:
        return collective.get_row_offset_and_total(n_values)[1]
    return compute_fixed_point_sum(weight.ravel(), collective)


def compute_weighted_mean(values: np.ndarray, weight: np.ndarray | None, collective: Collective) -> float:
    terms = np.ascontiguousarray(values if weight is None else values * weight, np.float64)
    return compute_fixed_point_sum(terms.ravel(), collective) / compute_total_weight(
        weight, values.size, collective
    )


def compute_min_max(values: np.ndarray, collective: Collective) -> tuple[float, float]:
    local_bounds = np.array([-values.min(initial=np.inf), values.max(initial=-np.inf)], np.float64)
    negated_min, max_value = collective.allreduce(local_bounds, np.maximum)
    return -float(negated_min), float(max_value)


def zero_outlier_weights(
    values: np.ndarray, weight: np.ndarray | None, collective: Collective
) -> np.ndarray | None:
    """Return new weights that are 0 for extreme outliers, or the object `weight` itself if there are none.

    Base scores and scales are computed with these weights. Otherwise many rounds would be spent on moving
    the inliers back from the distorted mean, and with a log link their hessians would be too small to split.
    """
    observed = values if weight is None else values[weight > 0]
    low, high = compute_inlier_range(observed, collective, OUTLIER_RANGE_FACTOR)
    if (low, high) == compute_min_max(observed, collective):
        return weight
    return ((values >= low) & (values <= high)) * (1.0 if weight is None else weight)


def compute_mean_and_std(
    values: np.ndarray, weight: np.ndarray | None, collective: Collective
) -> tuple[float, float]:
    """Return the weighted mean and standard deviation, exactly for a constant and without overflow."""
    min_value, max_value = compute_min_max(values if weight is None else values[weight > 0], collective)
    if min_value == max_value:
        return min_value, 0.0
    value_range = max_value - min_value
    if not value_range < 1e300:
        raise ValueError(
            f"The range of y is too wide: it must be below 1e300; got [{min_value:g}, {max_value:g}]. "
            "Rescale y."
        )
    mean = compute_weighted_mean(values, weight, collective)
    deviations = np.clip(values, min_value, max_value)
    deviations -= mean
    deviations /= value_range
    deviations *= deviations
    return mean, value_range * math.sqrt(compute_weighted_mean(deviations, weight, collective))
