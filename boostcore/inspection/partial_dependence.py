"""The prediction as a function of one or two columns, with all others as they are in the given rows."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from numbers import Integral
from typing import Any

import numpy as np

from boostcore.data.column import Column
from boostcore.data.dataset import get_model_table
from boostcore.data.ingest.column_indices import resolve_column_indices
from boostcore.data.ingest.schema_reader import as_table
from boostcore.data.ingest.targets import read_weights
from boostcore.data.schema import Schema
from boostcore.data.table import Table
from boostcore.data.table_views import ArrayTable, read_column, take_rows
from boostcore.explain.input_values import decode_values
from boostcore.explain.shap import get_output_labels
from boostcore.inference.forest_predictor import ForestPredictor
from boostcore.inference.model_predictor import ModelPredictor
from boostcore.inspection.column_scorer import ColumnScorer, DependentFeatures, read_features
from boostcore.inspection.grid_forest import build_grid_forest
from boostcore.inspection.inputs import get_fitted_model
from boostcore.model.tree_selection import compact_features, take_trees
from boostcore.runtime.thread_count import resolve_thread_count

DEFAULT_GRID_SIZES = {1: 100, 2: 20}  # for each column, by the number of columns
GRID_QUANTILE_RANGE = 0.01, 0.99
MAX_BLOCK_ELEMENTS = 1 << 21  # rows times points times outputs
MIN_BLOCK_ROWS = 512


@dataclass(frozen=True, eq=False, kw_only=True)
class PartialDependence:
    """The result of `partial_dependence`. The output axis exists only for more than one output.

    Attributes
    ----------
    columns : tuple of str
        One or two names.
    grid : tuple of ndarray
        For each column, its numbers, labels or times.
    is_categorical : tuple of bool
        For each column, whether it has labels.
    average : ndarray of shape (*grid_lengths[, n_outputs])
        The weighted mean over the rows.
    individual : ndarray of shape (n_rows, *grid_lengths[, n_outputs]), or None
        The individual conditional expectation (ICE) curve of each row of nonzero weight, if requested.
    response : {"probability", "prediction", "raw score"}
        The scale of the values. A binary classifier has the probability of `classes_[1]`.
    output_names : list of str or None
        The name of each output; None for a single output.
    """

    columns: tuple[str, ...]
    grid: tuple[np.ndarray, ...]
    is_categorical: tuple[bool, ...]
    average: np.ndarray
    individual: np.ndarray | None
    response: str
    output_names: list[str] | None


def partial_dependence(
    model: Any,
    X: Any,
    column: Any,
    *,
    grid: Any = None,
    ice: bool = False,
    raw: bool = False,
    sample_weight: Any = None,
    offset: Any = None,
) -> PartialDependence:
    """Average the predictions for X, with a column set to each value of a grid in turn.

    Parameters
    ----------
    model : boostcore estimator
        A fitted estimator.
    X : table of shape (n_rows, n_columns)
    column : str or int, or a pair of them
        The name or index of a numeric, time or categorical column.
    grid : int or sequence, optional
        The values, or their maximum number: by default 100, or 20 for each column of a pair. A number selects
        quantiles from 1% to 99%, or the most frequent labels. A pair takes one number, or two entries.
    ice : bool, default=False
        Whether to return the curve of each row too.
    raw : bool, default=False
        Whether to average raw scores, instead of probabilities or predictions.
    sample_weight : array-like of shape (n_rows,), optional
    offset : float or array-like of shape (n_rows,) or (n_rows, n_outputs), optional
        Required if the model was fitted with one. For a log exposure, 0 gives the rate per unit of exposure.

    Returns
    -------
    PartialDependence
    """
    schema = get_fitted_model(model).schema
    predictor = model.predictor_
    columns = resolve_column_indices(
        column if isinstance(column, list | tuple) else [column], schema.names, "column"
    )
    if len(columns) not in DEFAULT_GRID_SIZES or len(set(columns)) < len(columns):
        raise ValueError(f"column must be one column or a pair of different columns; got {column!r}.")
    table = get_model_table(X, schema)
    if not table.n_rows:
        raise ValueError("X must have at least one row; got 0.")
    offset = predictor.read_offset(offset, table.n_rows)
    weight, rows = read_weights(sample_weight, table.n_rows)
    table = take_rows(table, rows)
    offset = offset if offset is None or rows is None else offset[rows]
    weight = np.ones(table.n_rows) if weight is None else weight
    points, grid_values = _create_grid(table, schema, columns, grid)

    n_outputs = predictor.model.forest.n_outputs
    shape = tuple(map(len, grid_values)) + (n_outputs,) * (n_outputs > 1)
    individual = np.empty((table.n_rows, *shape)) if ice else None
    total = np.zeros(shape)
    for block_rows, scores in _score_grid(
        predictor, table, columns, points, resolve_thread_count(model.n_jobs)
    ):
        if offset is not None:
            scores += offset[block_rows, None]
        values = scores if raw else predictor.convert_to_values(scores.reshape(-1, n_outputs))
        values = values.reshape(-1, *shape)
        total += np.einsum("r,r...->...", weight[block_rows], values)
        if individual is not None:
            individual[block_rows] = values
    return PartialDependence(
        columns=tuple(schema.columns[index].name for index in columns),
        grid=grid_values,
        is_categorical=tuple(schema.columns[index].labels is not None for index in columns),
        average=total / weight.sum(),
        individual=individual,
        response="raw score" if raw else "probability" if predictor.model.is_classifier else "prediction",
        output_names=get_output_labels(predictor.model),
    )


def has_grid(column: Column) -> bool:
    """Return whether `partial_dependence` supports a column."""
    return not column.has_raw_values and column.kind != "hashed_category"


def _create_grid(
    table: Table, schema: Schema, columns: list[int], grid: Any
) -> tuple[np.ndarray, tuple[np.ndarray, ...]]:
    """Return the encoded points, (n_points, len(columns)), and each column's values in the user's units."""
    grid = DEFAULT_GRID_SIZES[len(columns)] if grid is None else grid
    grids = [grid] * len(columns) if len(columns) == 1 or isinstance(grid, Integral) else list(grid)
    if len(grids) != len(columns):
        raise ValueError(
            f"For a pair of columns, grid must be a number or have two entries; got {len(grids)}."
        )
    axes = (
        _create_axis(table, index, schema.columns[index], item)
        for index, item in zip(columns, grids, strict=True)
    )
    encoded, values = zip(*axes, strict=True)
    return np.stack(np.meshgrid(*encoded, indexing="ij"), axis=-1).reshape(-1, len(columns)), values


def _create_axis(table: Table, index: int, column: Column, grid: Any) -> tuple[np.ndarray, np.ndarray]:
    if not has_grid(column):
        raise ValueError(
            f"partial_dependence has no grid for column {column.name!r}, which has text, vectors or hashes."
        )
    if isinstance(grid, Integral) and int(grid) >= 2:
        encoded = _select_grid_values(read_column(table, index).astype(np.float64), column, int(grid))
    elif np.ndim(grid) != 1 or not len(grid):
        raise ValueError(f"grid must be an integer of at least 2, or a sequence of values; got {grid!r}.")
    else:
        schema = Schema(columns=(column,), has_names=True, rejects_unseen_labels=not column.n_omitted_labels)
        encoded = read_column(as_table({column.name: grid}, schema), 0).astype(np.float64)
        if column.labels is not None:
            return encoded, np.array(list(grid), object)
    return encoded, encoded + column.origin if column.kind == "number" else decode_values(encoded, column)


def _select_grid_values(values: np.ndarray, column: Column, max_size: int) -> np.ndarray:
    values = values[np.isfinite(values)]
    distinct, counts = np.unique(values, return_counts=True)
    if len(distinct) <= max_size:
        return distinct if len(distinct) else np.array([np.nan])
    if column.n_categories:
        return np.sort(distinct[np.argsort(-counts, kind="stable")[:max_size]])
    return np.unique(np.quantile(values, np.linspace(*GRID_QUANTILE_RANGE, max_size), method="inverted_cdf"))


def _score_grid(
    predictor: ModelPredictor, table: Table, columns: Sequence[int], points: np.ndarray, n_threads: int
) -> Iterator[tuple[slice, np.ndarray]]:
    """Yield ranges of rows, and their raw scores of shape (n_rows, n_points, n_outputs)."""
    model, forest = predictor.model, predictor.model.forest
    dependent = DependentFeatures(model, columns)
    # A tree runs at every point if it reads a feature that differs between rows, or may have linear leaves.
    has_constant_leaves = forest.linear_terms is None
    feature_mask = dependent.has_other_sources if has_constant_leaves else dependent.is_dependent
    scorer = ColumnScorer(model, dependent, feature_mask, n_threads)
    grid_forest = take_trees(forest, np.setdiff1d(np.arange(forest.n_trees), scorer.trees))
    if has_constant_leaves:
        is_constant = (dependent.is_dependent & ~dependent.has_other_sources)[dependent.features]
        source_values = np.pad(points, ((0, 0), (0, len(dependent.sources) - len(columns))))
        grid_values = dependent.compute_values(source_values, {})[:, is_constant]
        grid_forest = build_grid_forest(grid_forest, dependent.features[is_constant], grid_values)
    grid_forest, features = compact_features(grid_forest)
    grid_predictor = ForestPredictor(grid_forest)
    is_input = features < forest.n_features
    feature_table = predictor.to_table(table)
    block_size = max(MIN_BLOCK_ROWS, MAX_BLOCK_ELEMENTS // max(len(points) * forest.n_outputs, len(features)))
    for start in range(0, table.n_rows, block_size):
        rows = slice(start, min(start + block_size, table.n_rows))
        block = feature_table.read(rows)
        values = np.zeros((block.shape[0], len(features)), order="F")
        values[:, is_input] = read_features(block, features[is_input])
        changes = grid_predictor.predict_raw_scores(ArrayTable(values), n_threads)
        changes = changes.reshape(len(values), -1, forest.n_outputs)
        scores = np.cumsum(changes, axis=1) if has_constant_leaves else changes.repeat(len(points), axis=1)
        if len(scorer.trees):
            scorer.set_rows(block)
            for index in range(len(points)):
                scorer.update_columns(points[index : index + 1], {})
                scores[:, index] += scorer.sum_trees()
        yield rows, scores
