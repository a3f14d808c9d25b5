"""Threshold conversion between libraries that compare in float32 and a Forest, which compares in float64."""

import numpy as np

POSITIVE_INFINITY = np.float32(np.inf)
NEGATIVE_INFINITY = np.float32(-np.inf)
OVERFLOW_VALUE = 2.0**128  # the successor of the largest float32, if the exponent were unbounded


@np.errstate(over="ignore")
def round_down(values: np.ndarray) -> np.ndarray:
    """Return, elementwise, the largest float32 that is at most the value."""
    nearest = values.astype(np.float32)
    return np.where(nearest > values, np.nextafter(nearest, NEGATIVE_INFINITY), nearest)


@np.errstate(over="ignore")
def from_inclusive_limits(limits: np.ndarray) -> np.ndarray:
    """Return float64 thresholds such that x <= threshold if and only if float32(x) <= limit."""
    lower = round_down(limits)
    upper = np.nextafter(lower, POSITIVE_INFINITY)
    midpoints = np.array([lower, upper], np.float64).clip(-OVERFLOW_VALUE, OVERFLOW_VALUE).mean(axis=0)
    midpoint_rounds_down = midpoints.astype(np.float32) == lower
    thresholds = np.where(midpoint_rounds_down, midpoints, np.nextafter(midpoints, -np.inf))
    return np.where(lower == POSITIVE_INFINITY, np.inf, thresholds)


@np.errstate(over="ignore")
def from_strict_limits(limits: np.ndarray) -> np.ndarray:
    """Return float64 thresholds such that x <= threshold if and only if float32(x) < float32(limit)."""
    return from_inclusive_limits(np.nextafter(limits.astype(np.float32), NEGATIVE_INFINITY))


@np.errstate(over="ignore")
def to_strict_limits(thresholds: np.ndarray) -> np.ndarray:
    """Return float32 limits such that, for a finite float32 x, x < limit if and only if x <= threshold."""
    return np.nextafter(round_down(thresholds), POSITIVE_INFINITY)
