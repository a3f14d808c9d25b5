"""Finds the rows that SMOTE and its variants add to a class, and turns them into weights of the real rows.

Such a row lies on the segment between two rows of its class. The segments connect the whole class, so no
grouping keeps them within one fold. A row is recognized by two of its nearest neighbors, which lie in exactly
opposite directions. Distances are between unscaled values, as in the oversampler.
"""

from dataclasses import replace
from itertools import compress

import numpy as np

from boostcore.data.block_parallel import map_blocks
from boostcore.data.row_sample import sample_rows_stratified, to_local_rows
from boostcore.data.table import Block
from boostcore.runtime.exact_sum import compute_exact_mean
from boostcore.runtime.thread_pool import ThreadPool
from boostcore.training.dependence.nearest_rows import find_nearest_rows
from boostcore.training.dependence.sample import DependenceSample, gather_columns, select_dense_columns
from boostcore.training.problem import TrainingProblem

N_NEIGHBORS = 16
N_PROBE_ROWS = 32
MIN_INTERPOLATED_PROBES = 2
MIN_DISTINCT_FRACTION = 0.2  # of the rows; values on a coarser grid are collinear by chance
MAX_COSINE = -np.cos(3e-4)  # between the two directions; the angle allows for rounding to float32
MIN_OVERSAMPLED_FRACTION = 0.1  # of a class's rows
MAX_VALUES = 1 << 26  # rows times numeric columns, which every worker gathers
ROWS_PER_BLOCK = 128
# The rows of a chunk, the neighbors of a row, and the fraction that a pass must remove to be repeated.
SEARCH_STAGES = ((1 << 12, 16, 0.5), (1 << 14, 16, 0.5), (1 << 16, 64, 0.1))


def merge_interpolated_rows(
    problem: TrainingProblem, sample: DependenceSample, thread_pool: ThreadPool
) -> TrainingProblem:
    """Drop each interpolated row and add its weight to the nearest real row. Return `problem` if none is."""
    columns = np.flatnonzero([column.kind == "number" for column in sample.columns])
    columns = columns[np.isfinite(sample.values[:, columns]).all(axis=0)]
    if problem.classes is None or not 0 < problem.n_total_rows * len(columns) <= MAX_VALUES:
        return problem
    scales = _compute_scales(sample, columns)
    if np.count_nonzero(scales) < 2 or not _has_interpolated_probes(
        problem, sample, columns, scales, thread_pool
    ):
        return problem
    points = np.nan_to_num(
        gather_columns(problem, sample.column_indices[columns], thread_pool), posinf=0, neginf=0
    )
    destinations = _find_destinations(points, problem.collective.concatenate(problem.target.y), scales)
    return problem if (destinations == np.arange(len(points))).all() else _merge_rows(problem, destinations)


def _compute_scales(sample: DependenceSample, columns: np.ndarray) -> np.ndarray:
    """Return the factors that standardize the continuous columns, and 0 for those that may be rounded."""
    values = sample.values[sample_rows_stratified(sample.n_rows, min(sample.n_rows, 256))][:, columns]
    is_continuous = sample.n_distinct[columns] >= MIN_DISTINCT_FRACTION * sample.n_rows
    is_continuous &= (values != np.floor(values)).any(axis=0)
    with np.errstate(all="ignore"):
        return np.nan_to_num(is_continuous / values.std(axis=0), posinf=0)


def _has_interpolated_probes(
    problem: TrainingProblem,
    sample: DependenceSample,
    columns: np.ndarray,
    scales: np.ndarray,
    thread_pool: ThreadPool,
) -> bool:
    """Test a few rows. In a large table, one pass collects their neighbors, which the sample lacks."""
    probes = sample.values[sample_rows_stratified(sample.n_rows, N_PROBE_ROWS)][:, columns]

    def select_neighbors(_rows: slice, block: Block, _thread_index: int) -> np.ndarray:
        values = select_dense_columns(block, sample.column_indices[columns])
        _, neighbors = find_nearest_rows(values, probes, N_NEIGHBORS + 1)
        return values[np.unique(neighbors[neighbors >= 0])]

    blocks = map_blocks(select_neighbors, problem.data.table, thread_pool)
    points = problem.collective.concatenate(np.concatenate([np.empty((0, len(columns))), *blocks]))
    return _test_probes(probes, points, scales).sum() >= MIN_INTERPOLATED_PROBES


def _test_probes(probes: np.ndarray, points: np.ndarray, scales: np.ndarray) -> np.ndarray:
    """Return whether each of a few `probes` is between two of its nearest `points`."""
    if len(points) <= N_NEIGHBORS:
        return np.zeros(len(probes), bool)
    _, neighbors = find_nearest_rows(points, probes, N_NEIGHBORS + 1)
    return _is_between_neighbors(probes, points[neighbors], scales)


def _is_between_neighbors(points: np.ndarray, neighbors: np.ndarray, scales: np.ndarray) -> np.ndarray:
    """Test `points`, (n_rows, n_columns), against their `neighbors`, (n_rows, n_neighbors, n_columns)."""
    with np.errstate(all="ignore"):
        directions = (neighbors - points[:, None]) * scales
        is_oblique = np.count_nonzero(directions, axis=2) >= 2  # rows that differ in one column are collinear
        directions *= (is_oblique / np.linalg.norm(directions, axis=2))[..., None]
        return (directions @ directions.transpose(0, 2, 1) < MAX_COSINE).any(axis=(1, 2))


def _find_destinations(points: np.ndarray, class_codes: np.ndarray, scales: np.ndarray) -> np.ndarray:
    """Return the row that receives each row's weight: itself, unless it is interpolated."""
    from sklearn.metrics import pairwise_distances_argmin

    destinations = np.arange(len(points))
    class_rows = [np.flatnonzero(class_codes == code) for code in np.unique(class_codes)]
    is_oversampled = np.array([_is_oversampled(points[rows], scales) for rows in class_rows])
    if is_oversampled.all():  # oversampling leaves the largest class as it is
        return destinations
    max_real_rows = max(map(len, compress(class_rows, ~is_oversampled)))
    for rows in compress(class_rows, is_oversampled):
        is_real = _has_repeated_values(points[rows][:, scales > 0])
        is_real[_find_real_rows(points[rows], scales)] = True
        real_rows = rows[is_real]
        interpolated = rows[~is_real]
        if len(interpolated) >= MIN_OVERSAMPLED_FRACTION * len(rows) and len(real_rows) < max_real_rows:
            nearest = pairwise_distances_argmin(points[interpolated], points[real_rows])
            destinations[interpolated] = real_rows[nearest]
    return destinations


def _has_repeated_values(values: np.ndarray) -> np.ndarray:
    """Mark the rows without two unique values. Interpolation creates new values, unlike ratios of counts."""
    n_unique_values = np.zeros(len(values), np.int64)
    for column in values.T:
        _, indices, counts = np.unique(column, return_inverse=True, return_counts=True)
        n_unique_values += counts[indices] == 1
    return n_unique_values < 2


def _is_oversampled(points: np.ndarray, scales: np.ndarray) -> bool:
    probes = points[sample_rows_stratified(len(points), min(len(points), 2 * N_PROBE_ROWS))]
    return bool(_test_probes(probes, points, scales).mean() >= MIN_OVERSAMPLED_FRACTION)


def _find_real_rows(points: np.ndarray, scales: np.ndarray) -> np.ndarray:
    """Remove interpolated rows in passes, since the ends of a segment may be beyond the nearest neighbors.

    A pass searches within chunks of the rows. Small chunks remove most of a heavily oversampled class.
    """
    rows = np.arange(len(points))
    for chunk_size, n_neighbors, min_removed_fraction in SEARCH_STAGES:
        removed_fraction = 1.0
        while removed_fraction >= min_removed_fraction and len(rows) > 2:
            n_chunks = -(-len(rows) // chunk_size)
            is_interpolated = np.empty(len(rows), bool)
            for chunk in (slice(first, None, n_chunks) for first in range(n_chunks)):
                is_interpolated[chunk] = _test_all_points(points[rows[chunk]], scales, n_neighbors)
            rows, removed_fraction = rows[~is_interpolated], is_interpolated.mean()
    return rows


def _test_all_points(points: np.ndarray, scales: np.ndarray, n_neighbors: int) -> np.ndarray:
    from sklearn.neighbors import NearestNeighbors

    search = NearestNeighbors(n_neighbors=min(n_neighbors, len(points) - 1), algorithm="brute")
    neighbors = search.fit(points - np.median(points, axis=0)).kneighbors(return_distance=False)
    blocks = [slice(start, start + ROWS_PER_BLOCK) for start in range(0, len(points), ROWS_PER_BLOCK)]
    return np.concatenate(
        [_is_between_neighbors(points[rows], points[neighbors[rows]], scales) for rows in blocks]
    )


def _merge_rows(problem: TrainingProblem, destinations: np.ndarray) -> TrainingProblem:
    """Keep the rows that are their own entry of `destinations`, which indexes the rows of all workers."""
    collective, n_rows = problem.collective, problem.data.n_rows
    rows = to_local_rows(np.unique(destinations), problem.row_offset, n_rows)

    def merge_weights(weight: np.ndarray | None) -> np.ndarray:
        weight = None if weight is None else collective.concatenate(weight)
        merged = np.bincount(destinations, weight)[problem.row_offset + rows].astype(np.float64)
        return merged / compute_exact_mean(merged, None, collective)

    input_mask = np.ones(n_rows, bool) if problem.input_mask is None else problem.input_mask
    return replace(
        problem,
        data=problem.data[rows],
        target=replace(problem.target.take(rows), weight=merge_weights(problem.target.weight)),
        sample_weight=merge_weights(problem.sample_weight),
        input_mask=np.bincount(np.flatnonzero(input_mask)[rows], minlength=len(input_mask)) > 0,
    )
