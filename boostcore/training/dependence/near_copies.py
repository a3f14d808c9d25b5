"""Finds rows that are nearly but not exactly equal, as after augmentation with noise or repeated measurement.

A row has a near copy if its nearest neighbor is far closer than its other neighbors, or if it is closer than
chance allows and has the same target. Distances are between rounded, standardized values, so they are exact
integers and the same on every worker.
"""

from typing import NamedTuple

import numpy as np
from scipy.spatial import KDTree

from boostcore.data.row_sample import sample_rows_stratified
from boostcore.training.dependence.nearest_rows import find_nearest_rows
from boostcore.training.dependence.sample import DependenceSample

MAX_COLUMNS = 12  # those with the most distinct values
MIN_DISTINCT_FRACTION = 0.5  # of the rows, in each of at least MIN_CONTINUOUS_COLUMNS columns
MIN_CONTINUOUS_COLUMNS = 3  # in fewer dimensions, independent rows are often this close
UNITS_PER_STD = 1024
N_PROBE_ROWS = 64
MAX_BRUTE_FORCE_PROBES = 256  # more amortize a k-d tree
QUANTILE_SAMPLE_SIZE = 1024
REFERENCE_NEIGHBOR = 24  # the neighbor that sets the typical distance; a cluster has fewer rows
MAX_DISTANCE_RATIO = 0.12
MIN_PROBE_FRACTION = 0.25  # that must have a near copy
MAX_RANDOM_NEIGHBORS = 0.25  # expected within the radius of noisy copies, if the rows were independent
MIN_NOISY_PROBE_FRACTION = 0.5
MIN_TARGET_AGREEMENT = 0.9
MAX_CLUSTER_FRACTION = 0.1  # of the rows; a larger cluster is a dense region, which folds may divide
MIN_SAMPLING_FRACTION = 1 / 256  # a smaller sample has too few pairs of near copies


class Neighborhood(NamedTuple):
    """The distance within which rows are near copies."""

    columns: np.ndarray  # indices into the sample's columns
    quantiles: np.ndarray  # (3, n_columns): the median, and a standard deviation below and above it
    radius: float
    target_hashes: np.ndarray | None = None  # of all rows of the table, if copies must have equal targets

    def assign_clusters(self, values: np.ndarray) -> np.ndarray:
        """Return the cluster of each row of `values`, (n_rows, n_columns)."""
        from scipy.sparse import coo_array
        from scipy.sparse.csgraph import connected_components

        points = _standardize(values, self.quantiles)
        distances, neighbors = _build_tree(points).query(points, k=4, distance_upper_bound=self.radius)
        rows, ranks = np.nonzero(np.isfinite(distances))
        neighbors = neighbors[rows, ranks]
        if self.target_hashes is not None:
            has_same_target = self.target_hashes[rows] == self.target_hashes[neighbors]
            rows, neighbors = rows[has_same_target], neighbors[has_same_target]
        graph = coo_array((np.ones(len(rows)), (rows, neighbors)), shape=(len(points),) * 2)
        clusters = connected_components(graph, directed=False)[1].astype(np.int64)
        is_dense_region = np.bincount(clusters)[clusters] > MAX_CLUSTER_FRACTION * len(points)
        return np.where(is_dense_region, len(points) + np.arange(len(points)), clusters)


def estimate_neighborhood(sample: DependenceSample) -> Neighborhood | None:
    """Return the neighborhood of near copies, or None if few rows of the table have one."""
    is_continuous = sample.n_distinct >= MIN_DISTINCT_FRACTION * sample.n_rows
    is_continuous &= [column.kind == "number" for column in sample.columns]
    sampling_fraction = sample.sampling_fraction
    if sampling_fraction < MIN_SAMPLING_FRACTION or is_continuous.sum() < MIN_CONTINUOUS_COLUMNS:
        return None
    columns = np.argsort(-sample.n_distinct * is_continuous, kind="stable")
    columns = columns[: min(MAX_COLUMNS, is_continuous.sum())]
    values = sample.values[:, columns]
    quantiles = _estimate_quantiles(values)
    points = _standardize(values, quantiles)

    probes = sample_rows_stratified(sample.n_rows, min(sample.n_rows, N_PROBE_ROWS))
    distances, nearest_rows = _find_neighbors(points, probes)
    if (radius := _find_radius_of_close_copies(points, distances, sampling_fraction)) is not None:
        return Neighborhood(columns, quantiles, radius)
    has_same_target = sample.target_hashes[probes] == sample.target_hashes[nearest_rows]
    if (
        sampling_fraction == 1
        and (radius := _find_radius_of_noisy_copies(distances, has_same_target)) is not None
    ):
        return Neighborhood(columns, quantiles, radius, sample.target_hashes)
    return None


def _estimate_quantiles(values: np.ndarray) -> np.ndarray:
    values = values[sample_rows_stratified(len(values), min(len(values), QUANTILE_SAMPLE_SIZE))]
    values = np.sort(np.where(np.isfinite(values), values, np.nan), axis=0)
    ranks = np.outer([0.16, 0.5, 0.84], np.count_nonzero(~np.isnan(values), axis=0))
    return np.take_along_axis(values, ranks.astype(np.intp), axis=0)


def _find_neighbors(points: np.ndarray, probes: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return each probe's sorted distances to its nearest other rows, and the index of the nearest."""
    squared_distances, neighbors = find_nearest_rows(points, points[probes], REFERENCE_NEIGHBOR + 2)
    nearest_rows = np.where(neighbors[:, 0] == probes, neighbors[:, 1], neighbors[:, 0])
    return np.sqrt(squared_distances[:, 1:]), nearest_rows


def _find_radius_of_close_copies(
    points: np.ndarray, distances: np.ndarray, sampling_fraction: float
) -> float | None:
    # In a sample, the reference neighbor has a lower rank. Below 1, distances scale as in a plane.
    expected_rank = REFERENCE_NEIGHBOR * sampling_fraction
    rank = max(1, round(expected_rank))
    radius = float(MAX_DISTANCE_RATIO * np.median(distances[:, rank - 1]) * np.sqrt(expected_rank / rank))
    if sampling_fraction < 1:  # few copies are in the sample too, so more rows are tested
        n_probes = min(len(points), round(N_PROBE_ROWS / sampling_fraction))
        probes = points[sample_rows_stratified(len(points), n_probes)]
        if n_probes <= MAX_BRUTE_FORCE_PROBES:
            distances = np.sqrt(find_nearest_rows(points, probes, rank + 2)[0][:, 1:])
        else:
            distances, _ = _build_tree(points).query(probes, k=[2, rank + 2], distance_upper_bound=3 * radius)
    has_near_copy = (distances[:, 0] <= radius) & (distances[:, -1] > 3 * radius)  # not in a dense region
    return radius if has_near_copy.mean() >= MIN_PROBE_FRACTION * sampling_fraction else None


def _find_radius_of_noisy_copies(distances: np.ndarray, has_same_target: np.ndarray) -> float | None:
    """The number of rows within a distance grows as a power of it, whose exponent the far neighbors give."""
    half_distance, distance = distances[:, REFERENCE_NEIGHBOR // 2 - 1], distances[:, REFERENCE_NEIGHBOR - 1]
    if not half_distance.all():
        return None
    inverse_exponent = np.median(np.log2(distance / half_distance))
    radius = float(np.median(distance) * (MAX_RANDOM_NEIGHBORS / REFERENCE_NEIGHBOR) ** inverse_exponent)
    is_near = distances[:, 0] <= radius
    is_found = (
        is_near.mean() >= MIN_NOISY_PROBE_FRACTION and has_same_target[is_near].mean() >= MIN_TARGET_AGREEMENT
    )
    return radius if is_found else None


def _build_tree(points: np.ndarray) -> KDTree:
    return KDTree(points, balanced_tree=False)


def _standardize(values: np.ndarray, quantiles: np.ndarray) -> np.ndarray:
    """Scale each column by its quantiles, clip it and round it. A missing value becomes the median."""
    low, median, high = quantiles
    with np.errstate(all="ignore"):
        scaled = (values - median) / ((high - low) / 2)
    return np.rint(np.clip(np.nan_to_num(scaled), -32, 32) * UNITS_PER_STD)
