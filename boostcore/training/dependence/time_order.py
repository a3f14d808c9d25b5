"""Finds a time column, or a row order, along which the targets are autocorrelated."""

import re
from collections.abc import Iterator

import numpy as np

from boostcore.runtime.random import draw_row_uniforms
from boostcore.training.dependence.residuals import RowPairs, compute_pair_correlation, compute_residuals
from boostcore.training.dependence.sample import DependenceSample, compute_ranks

MIN_DISTINCT_TIMES = 8
MIN_TIME_CORRELATION = 0.05
MIN_SERIES_CORRELATION = 0.2  # within a category, where cohorts of other categories also cause some
MIN_ROW_ORDER_CORRELATION = 0.15  # without a time column, the evidence must be stronger
MIN_FEATURE_AUTOCORRELATION = 0.5
MIN_SORTED_FRACTION = 0.9  # of the changes between adjacent rows; concatenated series restart
MAX_SERIES_COLUMNS = 3
EPOCH_SECONDS_RANGE = 3e8, 4e9  # about 1980 to 2096
TIME_NAME = re.compile(
    r"time|date|epoch|period|(?<![a-z])(t|ts|step|second|minute|hour|day|week|month|year)s?(?![a-z])"
)
BIRTH_DATE_NAME = re.compile(r"birth|born|(?<![a-z])dob(?![a-z])")  # an attribute of a row, not its time


def find_time_column(sample: DependenceSample) -> int | None:
    """Return the sample's column along which residuals are autocorrelated, or None.

    Sorted columns are tried first, and then the one with the latest values: an event follows its other dates.
    """
    candidates = [index for index in range(len(sample.columns)) if _may_be_time(sample, index)]
    if not candidates:
        return None
    candidates.sort(key=lambda index: (not is_nearly_sorted(sample, index), -_get_median(sample, index)))
    residuals = _compute_shuffled_residuals(sample, candidates)
    for index in candidates:
        correlations = _iterate_time_correlations(sample, sample.values[:, index], residuals)
        if next(correlations) >= MIN_TIME_CORRELATION:
            return index
        if any(correlation >= MIN_SERIES_CORRELATION for correlation in correlations):
            return index
    return None


def has_autocorrelated_rows(sample: DependenceSample) -> bool:
    """Return whether the rows look like a time series with no time column.

    Features and residuals must both be autocorrelated. That excludes a table that is only sorted by y, or
    whose features are smooth functions of the row index, such as a grid.
    """
    pairs = RowPairs(sample.adjacent_rows, sample.adjacent_rows + 1)
    centered_targets = sample.targets - sample.targets.mean(axis=0)
    if not compute_pair_correlation(centered_targets, pairs) or _is_sorted_by_target(sample):
        return False
    if not any(_is_autocorrelated_feature(sample, index, pairs) for index in range(len(sample.columns))):
        return False
    residuals = _compute_shuffled_residuals(sample, [])
    return compute_pair_correlation(residuals, pairs) >= MIN_ROW_ORDER_CORRELATION


def is_nearly_sorted(sample: DependenceSample, index: int, allow_descending: bool = True) -> bool:
    """Return whether a column changes in one direction between adjacent rows, apart from a few restarts."""
    changes = _get_changes(sample, sample.values[:, index])
    n_increases, n_decreases = np.count_nonzero(changes > 0), np.count_nonzero(changes < 0)
    n_sorted = max(n_increases, n_decreases) if allow_descending else n_increases
    return bool(n_sorted > MIN_SORTED_FRACTION * (n_increases + n_decreases))


def _get_changes(sample: DependenceSample, values: np.ndarray) -> np.ndarray:
    with np.errstate(invalid="ignore", over="ignore"):
        return values[sample.adjacent_rows + 1] - values[sample.adjacent_rows]


def _get_median(sample: DependenceSample, index: int) -> float:
    return float(np.nanmedian(sample.values[:, index])) + sample.columns[index].origin


def _may_be_time(sample: DependenceSample, index: int) -> bool:
    """Return True for a datetime, and for a number with a time's name that is sorted or counts from 1970."""
    column = sample.columns[index]
    name = column.name.lower()
    is_candidate = column.kind == "datetime" or (
        column.kind not in ("category", "text", "vector") and TIME_NAME.search(name)
    )
    if not is_candidate or BIRTH_DATE_NAME.search(name):
        return False
    if sample.n_distinct[index] < MIN_DISTINCT_TIMES or np.isnan(sample.values[:, index]).mean() > 0.5:
        return False
    if column.kind == "datetime":
        return True
    low, high = EPOCH_SECONDS_RANGE
    if any(low < _get_median(sample, index) / 1000**power < high for power in range(4)):
        return True
    return is_nearly_sorted(sample, index) and not _is_cyclic(sample, index)


def _is_cyclic(sample: DependenceSample, index: int) -> bool:
    """Return whether a sorted number restarts. It may then be an hour or a month, which orders nothing."""
    changes = np.diff(sample.values[:, index])
    return bool((changes > 0).any() and (changes < 0).any())


def _compute_shuffled_residuals(sample: DependenceSample, excluded_columns: list[int]) -> np.ndarray:
    return compute_residuals(sample, draw_row_uniforms(0, 0, sample.n_rows) < 0.5, excluded_columns)


def _iterate_time_correlations(
    sample: DependenceSample, times: np.ndarray, residuals: np.ndarray
) -> Iterator[float]:
    """Yield the correlation between successive times: over all rows, and within each category's series."""
    rows = np.flatnonzero(~np.isnan(times))
    yield compute_pair_correlation(
        residuals, _pair_successive_times(times, rows, np.zeros(len(times), np.intp))
    )
    series_columns = [
        index
        for index in np.argsort(-sample.n_distinct, kind="stable")
        if sample.columns[index].n_labels and 1 < sample.n_distinct[index] <= len(rows) // 4
    ]
    for index in series_columns[:MAX_SERIES_COLUMNS]:
        series = np.unique(sample.values[:, index], return_inverse=True)[1]
        means = np.column_stack([np.bincount(series, column) for column in residuals.T])
        centered = residuals - (means / np.bincount(series)[:, None])[series]
        yield compute_pair_correlation(centered, _pair_successive_times(times, rows, series))


def _pair_successive_times(times: np.ndarray, rows: np.ndarray, series: np.ndarray) -> RowPairs:
    """Pair each of `rows` with one of the same series at about the next time. Equal times are not paired."""
    rows = rows[np.lexsort((times[rows], series[rows]))]
    n_times = 1 + np.count_nonzero((np.diff(times[rows]) != 0) | (np.diff(series[rows]) != 0))
    lag = round(len(rows) / n_times)
    lhs, rhs = rows[:-lag], rows[lag:]
    is_valid = (series[lhs] == series[rhs]) & (times[lhs] != times[rhs])
    return RowPairs(lhs[is_valid], rhs[is_valid])


def _is_sorted_by_target(sample: DependenceSample) -> bool:
    """Return whether y is monotone, or each class is one block of rows."""
    changes = np.diff(sample.targets, axis=0)
    n_reversals = np.minimum((changes > 0).sum(axis=0), (changes < 0).sum(axis=0))
    return bool((n_reversals <= 1).all())


def _is_autocorrelated_feature(sample: DependenceSample, index: int, pairs: RowPairs) -> bool:
    """Return whether a numeric column resembles a random walk: autocorrelated, with many reversals."""
    if sample.columns[index].kind != "number" or sample.n_distinct[index] < MIN_DISTINCT_TIMES:
        return False
    ranks = compute_ranks(sample.values[:, index])
    if compute_pair_correlation(ranks[:, None] - 0.5, pairs) < MIN_FEATURE_AUTOCORRELATION:
        return False
    directions = np.sign(_get_changes(sample, ranks))
    directions = directions[directions != 0]
    return bool(np.count_nonzero(np.diff(directions)) > 0.25 * len(directions))
