"""Validation of objective-specific parameters."""

import math
from collections.abc import Callable, Mapping
from numbers import Real
from typing import Any

import numpy as np


def get_number_option(
    options: Mapping[str, Any],
    name: str,
    requirement: str = "above 0",
    is_valid: Callable[[float], bool] = lambda value: value > 0,
) -> float:
    """Return `options[name]`, a finite number that satisfies `is_valid`, which `requirement` describes."""
    value = options[name]
    if isinstance(value, bool) or not isinstance(value, Real):
        raise TypeError(f"{name} must be a number {requirement}; got {value!r}.")
    if not (math.isfinite(value) and is_valid(float(value))):
        raise ValueError(f"{name} must be a number {requirement}; got {value!r}.")
    return float(value)


def parse_quantile_levels(quantile: Any) -> np.ndarray:
    """Return the `quantile` parameter as a strictly increasing float64 array with values in (0, 1)."""
    levels = np.atleast_1d(quantile)
    if levels.dtype.kind not in "fiu" or levels.ndim != 1 or not len(levels):
        raise TypeError(f"quantile must be a level or a list of levels; got {quantile!r}.")
    if not np.all(np.diff([0, *levels, 1]) > 0):
        raise ValueError(
            f"quantile must contain levels between 0 and 1, in increasing order; got {quantile!r}."
        )
    return levels.astype(np.float64)
