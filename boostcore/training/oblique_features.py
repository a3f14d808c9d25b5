"""Draws the random projections and arithmetic features of `oblique_features`."""

from collections.abc import Sequence

import numpy as np

from boostcore.data.derived.arithmetic import ArithmeticTransform
from boostcore.data.derived.features import DerivedFeatures, StoredTransform
from boostcore.data.derived.oblique import CompoundArithmetic, Projection
from boostcore.data.row_sample import RowSample, get_profile_sample_size
from boostcore.data.table import to_dense
from boostcore.runtime.random import derive_key, draw_row_uniforms
from boostcore.training.problem import TrainingProblem

MAX_PROJECTION_COLUMNS = 4
MIN_BINS_FOR_OPERAND = 5  # a column with fewer is a flag or a code, which only projections use
THREE_COLUMN_FRACTION = 0.6  # of the arithmetic features
RANK_OFFSET = 3  # a column is drawn with a weight of 1 / (RANK_OFFSET + rank)
MAX_CANDIDATE_COLUMNS = 256  # bounds the dense sample of a wide, sparse table
CLIPPED_QUANTILES = 0.01, 0.99  # outliers beyond these do not inflate a column's scale
OPERATION_PAIRS = (
    ("product", "ratio"),
    ("product", "product"),
    ("ratio", "ratio"),
    ("difference", "ratio"),
    ("difference", "product"),
)


def get_combinable_columns(problem: TrainingProblem) -> list[int]:
    """Return the numeric columns that have no constraint or role that a derived feature would bypass."""
    if problem.interactions is not None:
        return []
    data, structure = problem.data, problem.structure
    excluded = {structure.time_column, *(structure.entity_columns if structure.is_identifier else ())}
    return [
        index
        for index, column in enumerate(data.schema.columns)
        if column.kind == "number"
        and data.binned.bin_edges.is_usable[index]
        and index not in excluded
        and (problem.monotone is None or not problem.monotone[index])
    ]


def create_oblique_features(
    problem: TrainingProblem, n_features: int, ranked_columns: Sequence[int] = (), seed: int | None = None
) -> DerivedFeatures:
    """Draw sparse projections of standardized columns and arithmetic features, in alternation.

    Parameters
    ----------
    problem : TrainingProblem
        All workers must make this call. The targets are not read.
    n_features : int
        The number of draws. Duplicates are removed.
    ranked_columns : sequence of int, optional
        Columns in descending order of importance, the first of which are drawn more often. By default all
        columns are equally likely.
    seed : int, optional
        By default that of `problem`.

    Returns
    -------
    DerivedFeatures
        Empty if fewer than two columns can be combined.
    """
    columns = np.array(get_combinable_columns(problem) if n_features else [], np.intp)
    if len(columns) < 2:
        return DerivedFeatures()
    key = derive_key(problem.seed if seed is None else seed, "oblique")
    ranks = {column: rank for rank, column in enumerate(ranked_columns)}
    weights = np.array([1 / (RANK_OFFSET + ranks.get(column, len(ranks))) for column in columns.tolist()])
    candidates = np.sort(_sample_indices(weights, derive_key(key, "columns"))[:MAX_CANDIDATE_COLUMNS])
    columns, weights = columns[candidates], weights[candidates]
    centers, scales = _measure_columns(problem, columns)
    is_quantity = problem.data.binned.bin_edges.n_bins[columns] >= MIN_BINS_FOR_OPERAND
    features: dict[object, StoredTransform] = {}
    for index in range(n_features):
        order = _sample_indices(weights, derive_key(key, f"sources {index}"))
        uniforms = draw_row_uniforms(derive_key(key, f"terms {index}"), 0, 1 + MAX_PROJECTION_COLUMNS)
        quantities = columns[order[is_quantity[order]]]
        feature: StoredTransform
        if index % 2 and len(quantities) >= 2:
            feature = _draw_arithmetic(tuple(quantities[:3].tolist()), uniforms)
        else:
            terms = np.sort(order[: 2 + int(uniforms[0] * (MAX_PROJECTION_COLUMNS - 1))])
            signed = 2 * uniforms[1 : 1 + len(terms)].astype(np.float64) - 1
            factors = (signed + np.copysign(1, signed)) / scales[terms]
            coefficients = np.array([factors, factors * centers[terms]])
            feature = Projection(sources=tuple(columns[terms].tolist()), coefficients=coefficients)
        features.setdefault(feature.get_cache_key(), feature)
    return DerivedFeatures(transforms=tuple(features.values()))


def _sample_indices(weights: np.ndarray, key: int) -> np.ndarray:
    """Return a random permutation in which the indices of larger weights tend to come first."""
    return np.argsort(draw_row_uniforms(key, 0, len(weights)) / weights, kind="stable")


def _draw_arithmetic(sources: tuple[int, ...], uniforms: np.ndarray) -> StoredTransform:
    operations = OPERATION_PAIRS[int(uniforms[0] * len(OPERATION_PAIRS))]
    if len(sources) == 3 and uniforms[1] < THREE_COLUMN_FRACTION:
        return CompoundArithmetic(sources=sources, operations=operations)
    return ArithmeticTransform(operation=operations[int(uniforms[2] * 2)], sources=tuple(sorted(sources[:2])))


def _measure_columns(problem: TrainingProblem, columns: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return each column's median and robust standard deviation, in a sample of all workers' rows."""
    data = problem.data
    sample_size = get_profile_sample_size(data.n_columns, is_sparse=False)
    sample = RowSample(data.table, sample_size, problem.collective).read()[:, columns]
    sample = np.asarray(to_dense(sample), np.float64)
    centers, scales = np.zeros(len(columns)), np.ones(len(columns))
    for index, values in enumerate(sample.T):
        values = values[np.abs(values) < 1e150]  # whose squares are finite
        if len(values):
            centers[index] = np.median(values)
            clipped = np.clip(values, *np.quantile(values, CLIPPED_QUANTILES))
            scales[index] = (clipped if np.ptp(clipped) else values).std() or 1.0
    return centers, scales
