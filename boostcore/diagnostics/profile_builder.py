"""Construction of a Profile from the run-length encoding of sorted columns, dense or sparse."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from boostcore.data.schema import Schema
from boostcore.data.table import Block
from boostcore.diagnostics.clustering import MAX_CLUSTERED_COLUMNS, estimate_design_effects, to_dense_sample
from boostcore.model.profile import POOLED_LABELS_EDGE, Profile, encode_omitted_label

N_QUANTILES = 16
# A value is frequent, and so no identifier, if it is in at least this many and this fraction of the rows.
MIN_FREQUENT_ROWS = 10
MIN_FREQUENT_FRACTION = 0.01
MAX_ROUNDING_FRACTION = 1 / 8  # of the distance to the nearest other edge


class ValueRuns(NamedTuple):
    """The distinct non-NaN values of all columns, sorted by column and then by value; shapes (n_runs,)."""

    columns: np.ndarray
    values: np.ndarray
    cumulative_counts: np.ndarray  # the number of entries up to and including the run, across all columns


def build_profile(
    schema: Schema,
    sample: Block,
    scores: np.ndarray,
    n_training_rows: int | None = None,
    autocorrelation_times: np.ndarray | None = None,
) -> Profile:
    """Summarize a random sample of the training rows.

    Parameters
    ----------
    schema : Schema
        The columns of `sample`.
    sample : ndarray or CSR array of shape (n_rows, n_columns)
        The converted values of the sampled rows.
    scores : ndarray of shape (n_rows, n_outputs)
        The raw scores of the sampled rows, without the offset.
    n_training_rows : int, default=None
        The size of the training set. None means that `sample` is the whole training set.
    autocorrelation_times : ndarray of shape (n_columns,), default=None
        From `estimate_autocorrelation_times`.

    Returns
    -------
    profile : Profile
    """
    n_rows, n_columns = sample.shape
    runs = find_value_runs(sample)
    is_categorical = np.zeros(n_columns, bool)
    is_categorical[
        [index for index, column in schema.encoded_columns.items() if column.labels is not None]
    ] = True
    edge_runs = np.flatnonzero(_mark_bin_edges(runs, n_columns) | is_categorical[runs.columns])
    is_rare = ~_is_frequent(np.diff(runs.cumulative_counts, prepend=0)[edge_runs], n_rows)
    columns = runs.columns[edge_runs]
    columns, edges = _round_edges(columns, runs.values[edge_runs], is_rare & ~is_categorical[columns])
    n_runs_below = np.searchsorted(
        make_sort_keys(runs.columns, runs.values), make_sort_keys(columns, edges), "right"
    )
    design_effects = None
    if n_columns <= MAX_CLUSTERED_COLUMNS:
        identifiers = {
            index for index, column in schema.encoded_columns.items() if column.n_categories > n_rows
        }
        design_effects = estimate_design_effects(to_dense_sample(sample), n_rows, identifiers)
    with np.errstate(over="ignore"):
        float64_columns = np.unique(runs.columns[runs.values.astype(np.float32) != runs.values]).astype(
            np.int64
        )
    return Profile(
        n_rows=n_rows,
        n_training_rows=int(n_training_rows or n_rows),
        bin_offsets=np.searchsorted(columns, np.arange(n_columns + 1)).astype(np.int64),
        edge=edges + 0.0,  # -0.0 becomes 0.0, as in a sparse table
        count=np.diff(np.append(0, runs.cumulative_counts)[n_runs_below], prepend=0).astype(np.int32),
        score_mean=scores.mean(axis=0),
        score_std=scores.std(axis=0),
        design_effects=design_effects if design_effects is not None and design_effects.max() > 1 else None,
        autocorrelation_times=autocorrelation_times,
        float64_columns=float64_columns if len(float64_columns) else None,
    )


def recode_profile(profile: Profile, schema: Schema, code_maps: dict[int, np.ndarray]) -> Profile:
    """Return the profile for a schema that omits some labels of `schema`.

    `code_maps` has, by column index, the new code of each label, or -1 if it is omitted.
    """
    edges = profile.edge.copy()
    for column, code_map in code_maps.items():
        bins = slice(*profile.bin_offsets[column : column + 2])
        codes = profile.edge[bins].astype(np.intp)
        new_edges = np.where(code_map[codes] < 0, POOLED_LABELS_EDGE, code_map[codes])
        is_hashed = (code_map[codes] < 0) & _is_frequent(profile.count[bins], profile.n_rows)
        labels = np.asarray(schema.columns[column].labels)[codes[is_hashed]]
        new_edges[is_hashed] = list(map(encode_omitted_label, labels))
        edges[bins] = new_edges
    keys, bin_indices = np.unique(make_sort_keys(profile.bin_columns, edges), return_inverse=True)
    return replace(
        profile,
        bin_offsets=np.searchsorted(keys.real, np.arange(profile.n_columns + 1)).astype(np.int64),
        edge=keys.imag.copy(),
        count=np.bincount(bin_indices, profile.count).astype(np.int32),
    )


def make_sort_keys(columns: np.ndarray, values: np.ndarray) -> np.ndarray:
    """Return complex keys, which NumPy sorts lexicographically: by column and then by value."""
    keys = columns.astype(np.complex128)
    keys.imag = values
    return keys


def _is_frequent(counts: np.ndarray, n_rows: int) -> np.ndarray:
    return counts >= max(MIN_FREQUENT_ROWS, MIN_FREQUENT_FRACTION * n_rows)


def _round_edges(
    columns: np.ndarray, edges: np.ndarray, is_rare: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Round the rare edges up, and precede a rare minimum with an edge that is rounded down.

    Returns the column and value of each edge. The grid's step is irrational, so no edge is an integer.
    """
    edges = edges.astype(np.float64)
    is_first = np.diff(columns, prepend=-1) > 0
    with np.errstate(all="ignore"):
        spacings = np.where(is_first, np.inf, np.diff(edges, prepend=0))
        spacings = np.fmin(spacings, np.roll(spacings, -1))
        spacings = np.where(np.isfinite(spacings), spacings, np.abs(edges))
        steps = np.exp(np.floor(np.log(spacings * MAX_ROUNDING_FRACTION)) - 0.5)
        lower_edges = (np.floor(edges / steps - 0.5) + 0.5) * steps
        upper_edges = lower_edges + steps
        # At the limits of float64, rounding can fail to bracket the value.
        is_rare = is_rare & (lower_edges < edges) & (edges <= upper_edges) & (upper_edges - edges < spacings)
    minima = np.flatnonzero(is_rare & is_first)
    edges = np.where(is_rare, upper_edges, edges)
    return np.insert(columns, minima, columns[minima]), np.insert(edges, minima, lower_edges[minima])


def find_value_runs(block: Block) -> ValueRuns:
    """Run-length encode the sorted columns of a dense or CSR block of shape (n_rows, n_columns)."""
    return _find_dense_runs(block) if isinstance(block, np.ndarray) else _find_sparse_runs(block)


def _find_dense_runs(block: np.ndarray) -> ValueRuns:
    n_rows, n_columns = block.shape
    sorted_values = np.array(block.T, order="C")
    sorted_values.sort(axis=1)
    is_non_missing = ~np.isnan(sorted_values)
    is_run_end = is_non_missing.copy()
    is_run_end[:, :-1] &= sorted_values[:, :-1] != sorted_values[:, 1:]
    run_counts = is_run_end.sum(axis=1)
    missing_counts = n_rows - is_non_missing.sum(axis=1)
    run_ends = np.flatnonzero(is_run_end)
    # NaN sorts last, so a flat index includes the missing values of the preceding columns.
    n_preceding_missing = np.cumsum(missing_counts) - missing_counts
    return ValueRuns(
        columns=np.repeat(np.arange(n_columns), run_counts),
        values=sorted_values.ravel()[run_ends],
        cumulative_counts=run_ends + np.repeat(1 - n_preceding_missing, run_counts),
    )


def _find_sparse_runs(block: Block) -> ValueRuns:
    n_rows, n_columns = block.shape
    # One extra entry per column represents all of its implicit zeros.
    implicit_zero_counts = n_rows - np.bincount(block.indices, minlength=n_columns)
    columns = np.append(block.indices, np.arange(n_columns))
    values = np.append(block.data, np.zeros(n_columns))
    counts = np.append(np.ones(len(block.data), np.int64), implicit_zero_counts)
    order = np.lexsort((values, columns))
    order = order[(counts[order] > 0) & ~np.isnan(values[order])]
    columns = columns[order]
    values = values[order]
    is_run_end = np.ones(len(order), bool)
    is_run_end[:-1] = (columns[:-1] != columns[1:]) | (values[:-1] != values[1:])
    return ValueRuns(columns[is_run_end], values[is_run_end], np.cumsum(counts[order])[is_run_end])


def _mark_bin_edges(runs: ValueRuns, n_columns: int) -> np.ndarray:
    """Return a mask of the runs that contain a column's minimum, maximum or one of its quantiles.

    In a column with at most N_QUANTILES distinct values, every run is marked.
    """
    run_offsets = np.searchsorted(runs.columns, np.arange(n_columns + 1))
    entry_offsets = np.append(0, runs.cumulative_counts)[run_offsets]
    run_counts = np.diff(run_offsets)
    is_edge = np.repeat(run_counts <= N_QUANTILES, run_counts)
    quantile_columns = np.flatnonzero(run_counts > N_QUANTILES)
    ranks = (np.diff(entry_offsets)[quantile_columns, None] - 1) * np.arange(N_QUANTILES + 1) // N_QUANTILES
    entry_indices = entry_offsets[quantile_columns, None] + ranks
    is_edge[np.searchsorted(runs.cumulative_counts, entry_indices, side="right")] = True
    return is_edge
