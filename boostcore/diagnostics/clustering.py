"""Design effects: how much repeated entities, such as customers, inflate the variance of a histogram."""

from collections.abc import Container

import numpy as np

from boostcore.data.table import Block, to_dense

MAX_CLUSTERED_COLUMNS = 2048  # the rows of a wider table are assumed to be independent
MIN_CLUSTERS = 20
MIN_CLUSTER_SIZE = 1.25
MAX_CLUSTER_FRACTION = 0.25  # of the rows; a larger run of equal values is a default value, not an entity
MAX_SCANNED_COLUMNS = 64
MAX_KEY_CANDIDATES = 8
MIN_CONSTANT_AGREEMENT = 0.9  # the agreement above which a column is an attribute of the entity
MIN_DIRECTION_FRACTION = 0.2


def to_dense_sample(block: Block) -> np.ndarray:
    """Return a writable, column-major float64 copy of a dense or sparse block."""
    return np.array(to_dense(block), np.float64, order="F")


def estimate_design_effects(
    sample: np.ndarray,
    n_rows: int,
    identifier_columns: Container[int] = (),
    recurring_columns: Container[int] = (),
) -> np.ndarray:
    """Return the factor by which clustering reduces the effective number of rows of each column.

    This is Kish's design effect, `1 + (cluster_size - 1) * intraclass_correlation`. The clusters are the
    equal values of a key column: an identifier, or a column that determines another, non-monotonically.

    Parameters
    ----------
    sample : ndarray of shape (n_sampled_rows, n_columns)
        A random sample of the rows, with a number for each category and NaN for a missing value.
    n_rows : int
        The number of rows whose histograms are tested.
    identifier_columns : container of int
        Columns that are known to identify entities.
    recurring_columns : container of int
        Columns with the same values in both compared samples. Their clusters are not randomly sampled.

    Returns
    -------
    design_effects : ndarray of shape (n_columns,)
        At least 1.
    """
    design_effects = np.ones(sample.shape[1])
    for key, cluster_size in _find_key_candidates(sample, identifier_columns):
        rows = np.flatnonzero(~np.isnan(sample[:, key]))
        sorted_rows = np.nan_to_num(sample[rows[np.argsort(sample[rows, key], kind="stable")]], nan=-np.inf)
        agreement = _compute_agreement(sorted_rows, key)
        attributes = np.flatnonzero(agreement > MIN_CONSTANT_AGREEMENT)
        if key not in identifier_columns and not _has_non_monotonic_column(sorted_rows[:, attributes]):
            continue
        if key in recurring_columns:
            return np.ones(sample.shape[1])
        n_other_rows = (cluster_size - 1) * (n_rows - 1) / (len(sample) - 1)
        design_effects = np.maximum(design_effects, 1 + n_other_rows * agreement)
    return design_effects


def _find_key_candidates(sample: np.ndarray, identifier_columns: Container[int]) -> list[tuple[int, float]]:
    """Return the index and row-weighted mean cluster size of the columns with many repeated values."""
    columns = [
        column
        for column in range(sample.shape[1])
        if column < MAX_SCANNED_COLUMNS or column in identifier_columns
    ]
    sorted_columns = np.sort(sample.T[columns], axis=1)
    is_run_start = np.ones((len(columns), len(sample) + 1), bool)
    is_run_start[:, 1:-1] = sorted_columns[:, 1:] != sorted_columns[:, :-1]
    n_repeats = len(sample) + 1 - np.count_nonzero(is_run_start, axis=1)
    candidates = []
    for index in np.flatnonzero(n_repeats >= MIN_CLUSTERS / 2).tolist():
        column, counts = columns[index], np.diff(np.flatnonzero(is_run_start[index]))
        cluster_size = float(counts @ counts / len(sample))
        has_small_clusters = len(counts) >= MIN_CLUSTERS and counts.max() <= MAX_CLUSTER_FRACTION * len(
            sample
        )
        if has_small_clusters and cluster_size >= MIN_CLUSTER_SIZE and (counts > 1).sum() >= MIN_CLUSTERS / 2:
            candidates.append((column, cluster_size))
    candidates.sort(key=lambda candidate: (candidate[0] not in identifier_columns, candidate[1]))
    return candidates[:MAX_KEY_CANDIDATES]


def _compute_agreement(sorted_rows: np.ndarray, key: int) -> np.ndarray:
    """Return each column's intraclass correlation, from the adjacent rows that have the same key.

    It is the larger of Cohen's kappa for equal values, and that for being on the same side of the median.
    """
    is_same_cluster = sorted_rows[1:, key] == sorted_rows[:-1, key]
    sorted_values = np.sort(sorted_rows, axis=0)
    shuffled_rows = np.random.default_rng(0).permutation(sorted_rows)
    medians = sorted_values[len(sorted_rows) // 2]

    def compute_kappa(values: np.ndarray, shuffled_values: np.ndarray) -> np.ndarray:
        within = (values[1:] != values[:-1])[is_same_cluster].mean(axis=0)
        overall = (shuffled_values[1:] != shuffled_values[:-1]).mean(axis=0)
        expected_count = overall * is_same_cluster.sum()
        kappa = 1 - within / np.maximum(overall, 1e-12)
        return np.where(kappa * np.sqrt(expected_count) > 3, kappa, 0)  # otherwise within sampling noise

    return np.maximum(
        compute_kappa(sorted_rows, shuffled_rows),
        compute_kappa(sorted_rows > medians, shuffled_rows > medians),
    )


def _has_non_monotonic_column(values: np.ndarray) -> bool:
    """Return whether a column both increases and decreases often, unlike an age group sorted by age."""
    n_increases = (values[1:] > values[:-1]).sum(axis=0)
    n_decreases = (values[1:] < values[:-1]).sum(axis=0)
    min_count = np.maximum(MIN_DIRECTION_FRACTION * (n_increases + n_decreases), 3)
    return bool((np.minimum(n_increases, n_decreases) >= min_count).any())
