"""Two-sample tests of a reference sample against a current sample, vectorized over columns."""

from typing import Any

import numpy as np

MIN_BIN_COUNT = 4  # over both samples; smaller bins are pooled


def compare_histograms(
    bin_columns: np.ndarray,
    reference_counts: np.ndarray,
    current_counts: np.ndarray,
    n_reference: int,
    n_current: int,
    design_effects: np.ndarray | float = 1.0,
) -> tuple[np.ndarray, np.ndarray]:
    """Compare each column's histogram between two samples.

    This uses a G-test, whose tail probabilities remain accurate at small counts, unlike those of Pearson's
    chi-squared test.

    Parameters
    ----------
    bin_columns : ndarray of int, shape (n_bins,)
        The column index of each bin.
    reference_counts, current_counts : ndarray of shape (n_bins,)
        The number of rows of each sample in each bin.
    n_reference, n_current : int
        The sample sizes.
    design_effects : ndarray of shape (n_columns,), or float
        The variance inflation due to clustered rows, by which the statistic is divided (Rao and Scott).

    Returns
    -------
    shifts : ndarray of shape (n_columns,)
        The total variation distance, corrected for its expected value under sampling noise.
    p_values : ndarray of shape (n_columns,)
    """
    from scipy.special import chdtrc, rel_entr

    current_fraction = n_current / (n_reference + n_current)
    reference_fraction = 1 - current_fraction
    bin_columns, reference_counts, current_counts = _pool_rare_bins(
        bin_columns, reference_counts, current_counts, min(current_fraction, reference_fraction)
    )
    total_counts = reference_counts + current_counts

    deviance = 2 * (
        rel_entr(current_counts, total_counts * current_fraction)
        + rel_entr(reference_counts, total_counts * reference_fraction)
    )
    # Small-sample correction: the expected deviance of a small bin is greater than 1.
    deviance /= 1 + np.minimum(0.25, 1 / (3 * total_counts * current_fraction * reference_fraction))
    degrees_of_freedom = np.maximum(np.bincount(bin_columns) - 1, 1)
    p_values = chdtrc(degrees_of_freedom, np.maximum(np.bincount(bin_columns, deviance), 0) / design_effects)

    pooled = total_counts / (n_reference + n_current)
    expected_differences = np.sqrt(2 / np.pi * pooled * (1 - pooled) * (1 / n_reference + 1 / n_current))
    differences = np.abs(current_counts / n_current - reference_counts / n_reference)
    null_distance = np.bincount(bin_columns, expected_differences) / 2 * np.sqrt(design_effects)
    distance = np.bincount(bin_columns, differences) / 2
    # Noise adds to a real shift in quadrature, so subtracting it linearly would underestimate large shifts.
    return np.sqrt(np.maximum(distance**2 - null_distance**2, 0)), p_values


def _pool_rare_bins(
    bin_columns: np.ndarray,
    reference_counts: np.ndarray,
    current_counts: np.ndarray,
    smaller_sample_fraction: float,
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Merge the bins that are too small for the test into one bin per column, and drop empty bins."""
    is_rare = reference_counts + current_counts < max(MIN_BIN_COUNT, 1 / smaller_sample_fraction)
    n_columns = bin_columns.max() + 1
    reference_counts, current_counts = (
        np.append(counts[~is_rare], np.bincount(bin_columns[is_rare], counts[is_rare], n_columns))
        for counts in (reference_counts, current_counts)
    )
    bin_columns = np.append(bin_columns[~is_rare], np.arange(n_columns))
    is_nonempty = reference_counts + current_counts > 0
    return bin_columns[is_nonempty], reference_counts[is_nonempty], current_counts[is_nonempty]


def compute_exceedance_p_values(
    n_events: np.ndarray, n_reference_events: Any, n_reference: Any, n_current: Any
) -> np.ndarray:
    """Return the p-value of `n_events` current events, given `n_reference_events` in the reference sample.

    This is the probability that, in a random permutation of both samples, `n_events` current rows occur
    before `n_reference_events` reference rows do. With `n_reference_events=2`, the minimum and the maximum,
    it tests the number of current values outside the reference range.
    All arguments broadcast to shape (n_columns,).
    """
    from scipy.special import betainc

    current_fraction = n_current / np.maximum(n_reference + n_current, 1)
    return np.where(n_events > 0, betainc(np.maximum(n_events, 1), n_reference_events, current_fraction), 1.0)
