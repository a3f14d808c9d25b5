"""Detects an evaluation set that bypassed the transformer of the training rows, as in a Pipeline.

A shift alone is legitimate, for example in later rows. So a column counts only if its training values are
evidently the output of a transformer, and the evaluation set is rejected only if most such columns differ.
"""

import numpy as np

from boostcore.data.dataset import Dataset
from boostcore.data.row_sample import RowSample
from boostcore.data.table import Table
from boostcore.data.table_views import read_column
from boostcore.runtime.collective import SINGLE_PROCESS

MAX_CHECKED_COLUMNS = 32
SAMPLE_SIZE = 256
MIN_EVALUATION_ROWS = 5
SCALER_TOLERANCE = 1e-6


def check_eval_set_scale(name: str, table: Table, data: Dataset, has_lost_names: bool) -> None:
    """Raise ValueError if `table` appears not to have been transformed like the training rows.

    Parameters
    ----------
    name : str
        The name of the evaluation set in the error message.
    table : Table
        All rows of the evaluation set.
    data : Dataset
        All training rows.
    has_lost_names : bool
        Whether only the evaluation set has column names. A transformer returns an array by default.
    """
    bin_edges = data.binned.bin_edges
    is_continuous = (bin_edges.n_bins > 3) & ~bin_edges.is_categorical
    columns = np.flatnonzero(is_continuous)[:MAX_CHECKED_COLUMNS]
    if not len(columns) or table.n_rows < MIN_EVALUATION_ROWS or table.is_streamed or data.is_streamed:
        return
    sample = RowSample(table, SAMPLE_SIZE, SINGLE_PROCESS).read(slice(0, columns[-1] + 1))[:, columns]
    sample = sample.toarray() if table.is_sparse else sample
    low = bin_edges.value_ranges[bin_edges.offsets[columns], 0]
    high = bin_edges.value_ranges[bin_edges.offsets[columns + 1] - 1, 1]
    with np.errstate(invalid="ignore", over="ignore"):
        is_distant = (sample < low - (high - low)) | (sample > high + (high - low))
    is_displaced = 2 * is_distant.sum(axis=0) > (~np.isnan(sample)).sum(axis=0)
    if not is_displaced.any():
        return
    is_transformed = np.array(
        [_is_transformed(read_column(data, index), has_lost_names) for index in columns]
    )
    is_displaced &= is_transformed
    if 2 * is_displaced.sum() > is_transformed.sum():
        index = int(is_displaced.argmax())
        raise ValueError(
            f"The eval_set {name!r} is not transformed like X: column {data.schema.names[columns[index]]!r} "
            f"has the median {np.nanmedian(sample[:, index]):.4g}, but its training values are in "
            f"[{low[index]:.4g}, {high[index]:.4g}]. A Pipeline does not transform eval_set: pass "
            'pipeline[:-1].fit(X, y).transform(X_eval), or use n_estimators="auto" without an eval_set.'
        )


def _is_transformed(values: np.ndarray, has_lost_names: bool) -> bool:
    """Return whether a training column is the output of a transformer, and is not sorted like a time."""
    values = values[np.isfinite(values)].astype(np.float64)
    if len(values) < 2 or (values[1:] >= values[:-1]).all():
        return False
    lower_quartile, upper_quartile = np.quantile(values, [0.25, 0.75])
    with np.errstate(invalid="ignore", over="ignore"):
        std = values.std()
        deviations = [
            values.mean() / std,
            std - 1,
            abs(values).max() - 1,
            upper_quartile - lower_quartile - 1,
        ]
    is_integer = (values == np.round(values)).all()  # these can have such statistics without a scaler
    return has_lost_names or (not is_integer and bool((np.abs(deviations) < SCALER_TOLERANCE).any()))
