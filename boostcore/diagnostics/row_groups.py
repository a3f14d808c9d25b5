"""Partitioning rows into a few named groups, by category, calendar period or numeric range."""

from typing import Any

import numpy as np

from boostcore.data.ingest.schema_reader import as_table, infer_schema
from boostcore.data.table_views import read_column

PERIOD_UNITS = ("D", "W", "M", "Y")
MONDAY_OFFSET = np.timedelta64(4, "D")  # NumPy's weeks start on Thursday
MAX_MONTHS_PER_GROUP = 6


def group_rows(groups: Any, n_rows: int, max_groups: int = 8) -> dict[str, np.ndarray]:
    """Partition rows by a categorical, datetime or numeric value.

    The least frequent categories are merged, datetimes become calendar periods in UTC, and numbers with
    many distinct values become quantile ranges. Missing values form a separate group.

    Parameters
    ----------
    groups : array-like of shape (n_rows,)
        The value of each row.
    n_rows : int
        The expected length of `groups`.
    max_groups : int, default=8
        The maximum number of groups.

    Returns
    -------
    rows_by_group : dict of str to ndarray of int
        The row indices of each non-empty group, by display name.
    """
    requirement = f"groups must have one value for each of the {n_rows} rows"
    if isinstance(groups, str) or not hasattr(groups, "__len__"):
        raise ValueError(f"{requirement}; got an object of type {type(groups).__name__}.")
    if len(groups) != n_rows:
        raise ValueError(f"{requirement}; got {len(groups)} value(s).")
    schema = infer_schema({"groups": groups}, string_options=None)
    column = schema.columns[0]
    values = read_column(as_table({"groups": groups}, schema), 0)
    missing_rows = np.flatnonzero(np.isnan(values))
    non_missing_rows = np.flatnonzero(~np.isnan(values))
    values = values[non_missing_rows]
    if len(missing_rows):
        max_groups -= 1
    if column.labels is not None:
        names, group_indices = _group_by_category(column.labels, values.astype(np.intp), max_groups)
    elif column.kind == "datetime":
        timestamps = (np.floor(values).astype(np.int64) + column.origin).astype("M8[s]")
        names, group_indices = _group_by_period(timestamps, max_groups)
    else:
        names, group_indices = _group_by_range(values + float(column.origin), max_groups)
    named_groups = [(name, non_missing_rows[group_indices == index]) for index, name in enumerate(names)]
    named_groups.append(("(missing)", missing_rows))
    rows_by_group: dict[str, np.ndarray] = {}
    for name, rows in named_groups:
        if len(rows):
            unique_name = f"{name} ({len(rows_by_group) + 1})" if name in rows_by_group else name
            rows_by_group[unique_name] = rows
    return rows_by_group


def _group_by_category(
    labels: np.ndarray, codes: np.ndarray, max_groups: int
) -> tuple[list[str], np.ndarray]:
    """Return the group names and each row's group index. The last group has the merged categories."""
    retained_codes = np.arange(len(labels))
    if len(labels) > max_groups:
        retained_codes = np.argsort(-np.bincount(codes), kind="stable")[: max_groups - 1]
    code_to_group = np.full(len(labels), len(retained_codes))
    code_to_group[retained_codes] = np.arange(len(retained_codes))
    return [*map(str, labels[retained_codes]), "(others)"], code_to_group[codes]


def _group_by_period(timestamps: np.ndarray, max_groups: int) -> tuple[list[str], np.ndarray]:
    """Group by the shortest period that gives at most `max_groups`, or else by ranges of months or years."""
    for unit in PERIOD_UNITS:
        if unit == "W":
            period_starts = (timestamps - MONDAY_OFFSET).astype("M8[W]") + MONDAY_OFFSET
        else:
            period_starts = timestamps.astype(f"M8[{unit}]")
        periods, period_indices = np.unique(period_starts, return_inverse=True)
        periods_per_group = -(-len(periods) // max_groups)
        if periods_per_group == 1 or (unit == "M" and periods_per_group <= MAX_MONTHS_PER_GROUP):
            break
    period_names = [f"week of {period}" if unit == "W" else str(period) for period in periods]
    group_names = []
    for start in range(0, len(periods), periods_per_group):
        names = period_names[start : start + periods_per_group]
        group_names.append(names[0] if len(names) == 1 else f"{names[0]} to {names[-1]}")
    return group_names, period_indices // periods_per_group


def _group_by_range(values: np.ndarray, max_groups: int) -> tuple[list[str], np.ndarray]:
    """Group by distinct value, or by quantile range if there are more than `max_groups` distinct values."""
    maxima = np.unique(values)
    if len(maxima) > max_groups:
        maxima = np.unique(np.quantile(values, np.arange(1, max_groups + 1) / max_groups, method="lower"))
    group_indices = np.searchsorted(maxima, values)
    minima = [values[group_indices == index].min() for index in range(len(maxima))]
    names = [
        f"{high:.12g}" if low == high else f"{low:g} to {high:g}"
        for low, high in zip(minima, maxima, strict=True)
    ]
    return names, group_indices
