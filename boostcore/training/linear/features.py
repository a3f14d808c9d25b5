"""Fits the linear features of the text and vector columns of one fold.

Each column gets principal components, and two ridge scores for each output. The plain score is fitted on that
column only. The partial score is its term in a model of all columns, so it estimates what the others do not.
A text column also gets its `TextStatistics`.

The rows are divided into blocks, and the score of a training row comes from weights that were fitted without
its block. Every worker fits all weights on the same sample of rows, so they do not depend on the sharding.
"""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
from scipy import sparse

from boostcore.data.derived.features import DerivedFeatures
from boostcore.data.derived.sparse_rows import ROWS_PER_CHUNK
from boostcore.data.derived.target_statistics import normalize_targets
from boostcore.data.derived.text_statistics import STATISTIC_NAMES, TextStatistics
from boostcore.data.row_hashing import mix_keys
from boostcore.data.row_sample import RowSample, get_profile_sample_size
from boostcore.data.table import Table
from boostcore.data.table_views import ArrayTable
from boostcore.runtime.random import derive_key, draw_row_uniforms
from boostcore.runtime.thread_pool import ThreadPool
from boostcore.training.features import get_encoded_targets
from boostcore.training.linear.encoders import EncodedColumn, encode_covariates, encode_texts, encode_vectors
from boostcore.training.linear.solvers import solve_ridge
from boostcore.training.problem import TrainingProblem

N_BLOCKS = 7  # with the model of all rows, that fills one tile of `multiply_rows`
N_TIME_BLOCKS = 15  # more, because the first block has no scores
MAX_COVARIATES = 64
MAX_SAMPLE_ROWS = 200_000
MAX_SAMPLE_ELEMENTS = 1 << 24  # the characters, vector elements and other values of the sampled rows


def fit_linear_features(problem: TrainingProblem, thread_pool: ThreadPool) -> tuple[DerivedFeatures, Table]:
    """Return the features as prediction computes them, and their out-of-fold values for the training rows."""
    data = problem.data
    linear, scores = _fit_linear_transforms(problem, thread_pool)
    statistics = tuple(
        # The value of a column without labels is already its length.
        TextStatistics(sources=(source,), statistic_names=STATISTIC_NAMES[column.kind == "text" :])
        for source, column in enumerate(data.schema.columns)
        if column.has_text
    )
    blocks = [scores, *(_compute_statistics(data.table, transform) for transform in statistics)]
    return linear + DerivedFeatures(transforms=statistics), ArrayTable(np.hstack(blocks))


def _compute_statistics(table: Table, transform: TextStatistics) -> np.ndarray:
    out = np.empty((table.n_rows, len(transform)), np.float32)
    for start in range(0, table.n_rows, MAX_SAMPLE_ROWS):
        rows = slice(start, min(start + MAX_SAMPLE_ROWS, table.n_rows))
        transform.transform_block(table.read_raw(rows, transform.sources[0]), out[rows])
    return out


def _fit_linear_transforms(
    problem: TrainingProblem, thread_pool: ThreadPool
) -> tuple[DerivedFeatures, np.ndarray]:
    """Return the scores and components, and their float32 values for the training rows."""
    data, collective = problem.data, problem.collective
    sample = RowSample(data.table, _choose_sample_size(problem), collective)
    columns = []
    for source in data.schema.raw_columns:
        encode = encode_vectors if data.schema.columns[source].kind == "vector" else encode_texts
        columns.append(encode(source, sample.read_raw(source), thread_pool))
    encoded = [column for column in columns if column is not None]
    features = np.empty((data.n_rows, 0), np.float32)
    if not encoded:
        return DerivedFeatures(), features

    row_blocks, is_visible = _assign_blocks(problem)
    names, targets = normalize_targets(get_encoded_targets(problem), problem.target.weight, collective)
    weight = np.ones(data.n_rows) if problem.target.weight is None else problem.target.weight
    sampled = (collective.concatenate(values[sample.rows]) for values in (targets, weight, row_blocks))
    sample_targets, sample_weight, sample_blocks = sampled
    model_weights = is_visible.T[sample_blocks] * sample_weight[:, None]
    score_weights = _fit_scores(
        encoded, _read_covariates(problem, sample), sample_targets, model_weights, thread_pool
    )

    score_names = [f"{kind}{name}" for kind in ("score", "partial_score") for name in names]
    transforms, blocks = [], []
    for column, weights in zip(encoded, score_weights, strict=True):
        output_names = (*score_names[: weights.shape[2]], *column.transform.output_names)
        transforms.append(
            replace(column.transform, output_names=output_names, score_weights=weights[-1].copy())
        )
        blocks.append(_transform_training_rows(data.table, column, weights, row_blocks, thread_pool))
        blocks[-1][~model_weights.any(axis=0)[row_blocks], : weights.shape[2]] = np.nan
    return DerivedFeatures(transforms=tuple(transforms)), np.hstack(blocks)


def _choose_sample_size(problem: TrainingProblem) -> int:
    """Return the number of rows that have at most about MAX_SAMPLE_ELEMENTS."""
    data = problem.data
    sample = RowSample(
        data.table, get_profile_sample_size(data.n_columns, data.is_sparse), problem.collective
    )
    values = (value for source in data.schema.raw_columns for value in sample.read_raw(source))
    n_elements = sum(len(value) for value in values if value is not None) // sample.size
    n_elements += min(data.n_columns, MAX_COVARIATES)
    return max(16, min(MAX_SAMPLE_ROWS, MAX_SAMPLE_ELEMENTS // n_elements))


def _assign_blocks(problem: TrainingProblem) -> tuple[np.ndarray, np.ndarray]:
    """Return each local row's block, and a mask (n_blocks + 1, n_blocks) of the blocks that each model sees.

    Model b scores the training rows of block b. The last model is for prediction.
    """
    if problem.is_time_ordered:
        return problem.assign_time_blocks(N_TIME_BLOCKS), np.tri(N_TIME_BLOCKS + 1, N_TIME_BLOCKS, -1, bool)
    key = derive_key(problem.seed, "linear features")
    if problem.groups is not None:
        row_blocks = mix_keys(problem.groups, key) % np.uint64(N_BLOCKS)
    else:
        row_blocks = (
            draw_row_uniforms(key, problem.row_offset, problem.data.n_rows).astype(np.float64) * N_BLOCKS
        )
    return row_blocks.astype(np.int64), ~np.eye(N_BLOCKS + 1, N_BLOCKS, dtype=bool)


def _read_covariates(problem: TrainingProblem, sample: RowSample) -> Any:
    """Return indicators for the sampled rows of the first columns that have no raw values, or None."""
    data = problem.data
    n_columns = min(data.n_columns, MAX_COVARIATES)
    columns = data.schema.columns[:n_columns]
    indices = [index for index, column in enumerate(columns) if not column.has_raw_values]
    if not indices:
        return None
    block = sample.read(slice(0, n_columns))[:, indices]
    return encode_covariates(block, [columns[index].kind == "category" for index in indices])


def _fit_scores(
    columns: Sequence[EncodedColumn],
    covariates: Any,
    targets: np.ndarray,
    model_weights: np.ndarray,
    thread_pool: ThreadPool,
) -> list[np.ndarray]:
    """Return the float32 weights of each column, of shape (n_models, n_inputs, n_scores).

    `targets` has shape (n_rows, n_outputs), and `model_weights`, the rows' weights, (n_rows, n_models).
    """
    weights = model_weights.astype(np.float32)
    totals = np.maximum(model_weights.sum(axis=0), np.finfo(float).tiny)
    centered = [
        (y[:, None] - (y[:, None] * model_weights).sum(axis=0) / totals).astype(np.float32) for y in targets.T
    ]
    matrices = [column.matrix for column in columns]
    solutions = [[solve_ridge(matrix, centered, weights, thread_pool)] for matrix in matrices]
    if covariates is not None or len(matrices) > 1:
        joint_matrix = sparse.hstack(matrices + [covariates] * (covariates is not None), format="csr")
        joint = solve_ridge(joint_matrix, centered, weights, thread_pool)
        parts = np.split(joint, np.cumsum([matrix.shape[1] for matrix in matrices]))
        for solution, part in zip(solutions, parts, strict=False):
            solution.append(part)
    return [
        np.ascontiguousarray(np.concatenate(solution, axis=2).swapaxes(0, 1)) * np.float32(column.scale)
        for column, solution in zip(columns, solutions, strict=True)
    ]


def _transform_training_rows(
    table: Table,
    column: EncodedColumn,
    score_weights: np.ndarray,
    row_blocks: np.ndarray,
    thread_pool: ThreadPool,
) -> np.ndarray:
    """Return the scores and components of the local rows, each with the `score_weights` of its block."""
    _, n_inputs, n_scores = score_weights.shape
    all_weights = np.ascontiguousarray(score_weights.swapaxes(0, 1)).reshape(n_inputs, -1)
    out = np.empty((table.n_rows, n_scores + len(column.transform)), np.float32)

    def transform_rows(start: int, _: int) -> None:
        rows = slice(start, min(start + ROWS_PER_CHUNK, table.n_rows))
        values = table.read_raw(rows, column.transform.sources[0])
        matrix, indices = column.transform.vectorize_distinct(values)
        scores = matrix.multiply(all_weights).reshape(-1, len(score_weights), n_scores)
        components = column.round_components(matrix.multiply(column.transform.component_weights))
        out[rows] = np.hstack([scores[indices, row_blocks[rows]], components[indices]])
        out[rows][[value is None for value in values]] = np.nan

    thread_pool.map(transform_rows, range(0, table.n_rows, ROWS_PER_CHUNK))
    return out
