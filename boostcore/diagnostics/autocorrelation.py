"""How much autocorrelation in row order inflates the variance of a histogram."""

import numpy as np

from boostcore.data.row_sample import RowSample, stack_rows, to_local_rows
from boostcore.diagnostics.clustering import MAX_CLUSTERED_COLUMNS, to_dense_sample

MIN_TRAINING_Z_SCORE = 4.0  # of the autocorrelation at lag 1
MIN_CURRENT_Z_SCORE = 2.0
# A column with fewer effective training rows is sorted or has a trend, so it is not a stationary series.
MIN_EFFECTIVE_ROWS = 8


def estimate_autocorrelation_times(row_sample: RowSample) -> np.ndarray | None:
    """Return, for each column, the number of consecutive rows that are equivalent to one independent row.

    Short correlations are measured on the last rows, and long ones on `row_sample`. The result is None if
    no column is autocorrelated. All workers must make this call.
    """
    table, collective = row_sample.table, row_sample.collective
    if table.n_columns > MAX_CLUSTERED_COLUMNS:
        return None
    row_offset, n_rows = collective.get_row_offset_and_total(table.n_rows)
    times = _integrate_autocorrelation(to_dense_sample(row_sample.read()))
    times[times > 1] *= n_rows / row_sample.size
    if not row_sample.has_all_rows:
        last_rows = to_local_rows(np.arange(n_rows - row_sample.size, n_rows), row_offset, table.n_rows)
        window = stack_rows(collective.allgather(table.read(last_rows)))
        times = np.maximum(times, _integrate_autocorrelation(to_dense_sample(window)))
    times[times > n_rows / MIN_EFFECTIVE_ROWS] = 1
    return times if times.max() > 1 else None


def mark_autocorrelated_columns(window: np.ndarray) -> np.ndarray:
    """Return a mask of the columns of consecutive rows that are autocorrelated or constant."""
    return _test_first_lag(_compute_centered_signs(window), MIN_CURRENT_Z_SCORE)


def _compute_centered_signs(values: np.ndarray) -> np.ndarray:
    """Return the side of the column's median that each value is on, which no outlier dominates."""
    values = np.where(np.isnan(values), -np.inf, values)
    medians = np.partition(values, len(values) // 2, axis=0)[len(values) // 2]
    signs = (values > medians).astype(np.float64) - (values < medians)
    return signs - signs.mean(axis=0)


def _test_first_lag(signs: np.ndarray, min_z_score: float) -> np.ndarray:
    covariances = (signs[1:] * signs[:-1]).sum(axis=0)
    return covariances * np.sqrt(len(signs)) >= min_z_score * (signs * signs).sum(axis=0)


def _integrate_autocorrelation(values: np.ndarray) -> np.ndarray:
    """Return 1 plus twice the sum of each column's autocorrelations, up to the first negative one."""
    signs = _compute_centered_signs(values)
    columns = np.flatnonzero(_test_first_lag(signs, MIN_TRAINING_Z_SCORE) & signs.any(axis=0))
    times = np.ones(values.shape[1])
    if len(columns):
        spectra = np.fft.rfft(signs[:, columns], 2 * len(signs), axis=0)
        covariances = np.fft.irfft(abs(spectra) ** 2, axis=0)[: len(signs)]
        is_included = np.logical_and.accumulate(covariances > 0, axis=0)
        times[columns] = 2 * (covariances * is_included).sum(axis=0) / covariances[0] - 1
    return np.maximum(times.round(1), 1)
