"""Floating-point sums that are independent of the row order and of the sharding."""

import numpy as np

from boostcore.runtime.collective import SINGLE_PROCESS, Collective

BLOCK_SIZE = 1 << 16
DIGIT_BITS = 30  # a digit summed over 2^32 rows still fits in an int64
N_DIGITS = 3


def compute_exact_sums(
    values: np.ndarray,
    groups: np.ndarray | None = None,
    n_groups: int = 1,
    collective: Collective = SINGLE_PROCESS,
) -> np.ndarray:
    """Sum `values` by group over all workers, in fixed point with 90 bits below the maximum magnitude.

    Parameters
    ----------
    values : ndarray of shape (n_rows,)
        The local terms, all finite.
    groups : ndarray of int, shape (n_rows,), optional
        The group index of each term, in [0, n_groups). None means a single group.
    n_groups : int, default=1
        The number of groups, the same on all workers.
    collective : Collective
        The workers that hold the rows.

    Returns
    -------
    ndarray of float64, shape (n_groups,)
    """
    max_magnitude = np.array([max(values.max(initial=0), -float(values.min(initial=0)))], np.float64)
    exponent = int(np.frexp(collective.allreduce(max_magnitude, np.maximum)[0])[1])
    digit_sums = np.zeros((N_DIGITS, n_groups), np.int64)
    for start in range(0, len(values), BLOCK_SIZE):
        block = slice(start, start + BLOCK_SIZE)
        remainders = np.ldexp(np.asarray(values[block], np.float64), -exponent)
        for group_sums in digit_sums:
            remainders *= 2.0**DIGIT_BITS
            digits = np.rint(remainders)
            remainders -= digits
            if groups is None:
                group_sums += int(digits.sum())
            else:
                np.add.at(group_sums, groups[block], digits.astype(np.int64))
    totals = np.zeros(n_groups)
    for group_sums in collective.allreduce(digit_sums)[::-1]:
        totals = (totals + group_sums) / 2.0**DIGIT_BITS
    return np.ldexp(totals, exponent)


def compute_exact_mean(
    values: np.ndarray, weight: np.ndarray | None = None, collective: Collective = SINGLE_PROCESS
) -> float:
    """Compute the weighted mean of `values` over all workers, using `compute_exact_sums`.

    Parameters
    ----------
    values : ndarray of shape (n_rows,)
        The local values, all finite.
    weight : ndarray of shape (n_rows,), optional
        The sample weights. None means equal weights.
    collective : Collective
        The workers that hold the rows.

    Returns
    -------
    float
    """
    if weight is None:
        total = compute_exact_sums(values, collective=collective)[0]
        _, n_total_rows = collective.get_row_offset_and_total(len(values))
        return float(total / n_total_rows)
    weighted_total = compute_exact_sums(values * weight, collective=collective)[0]
    return float(weighted_total / compute_exact_sums(weight, collective=collective)[0])
