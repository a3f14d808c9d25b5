"""The raw score of an additive model as a sum of tables.

A variable is an input column, or a derived feature other than a lookup by one category. A leaf is its value
times one indicator per variable on its path. Writing each indicator as its mean plus a remainder, and
expanding the product, divides the leaf exactly among the intercept, the variables and their pair. The means
are those of path-dependent SHAP, so a table of one column has that column's SHAP values.
"""

import itertools
import math
from collections import defaultdict
from dataclasses import replace
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from boostcore.data.column import Column
from boostcore.data.derived.features import DerivedFeatures
from boostcore.data.table_views import ALL, ArrayTable
from boostcore.model.forest import NUMERIC
from boostcore.model.leaf_paths import (
    PathEdge,
    get_interval_values,
    get_leaf_values,
    iterate_leaf_paths,
    route_left,
)
from boostcore.model.model import Model
from boostcore.model.output_names import get_output_names

INTERCEPT_KEY = "(intercept)"
MAX_TABLE_ROWS = 4_000_000
MAX_INDICATOR_ELEMENTS = 1 << 22  # that are in memory at once
# Times have no infinity. These bounds, in seconds, fit datetime64[ns] and datetime64[us].
MAX_NANOSECOND_TIME = 9e9
MAX_TIME = 9e12

Term = tuple[int, ...]  # no, one or two variables


class LeafPart(NamedTuple):
    """The part of a leaf that belongs to one term."""

    values: np.ndarray  # (n_outputs,)
    edges: tuple[list[PathEdge], ...]  # for each variable of the term


class Axis:
    """The values of a variable that a table distinguishes: its labels or intervals, and then NaN."""

    def __init__(self, model: Model, variable: int, column: Column, nodes: set[int]) -> None:
        self.model = model
        self.variable = variable
        self.column = column
        if column.labels is not None:
            self.values = np.append(np.arange(len(column.labels)), np.nan)
        elif (model.forest.category_set[list(nodes)] != NUMERIC).any() or column.kind == "hashed_category":
            raise ValueError(
                f"shape_functions needs the labels of column {column.name!r}; the model has none."
            )
        else:
            self.values = get_interval_values(model.forest, nodes)

    @cached_property
    def _feature_values(self) -> dict[int, np.ndarray]:
        """The values on this axis of the variable itself, and of each lookup by it."""
        schema, derived = self.model.schema, self.model.derived
        features = np.flatnonzero(derived.get_variables(schema) == self.variable).tolist()
        starts = itertools.accumulate(map(len, derived.transforms), initial=len(schema))
        lookups = tuple(
            replace(transform, sources=(0,))
            for transform, start in zip(derived.transforms, starts, strict=False)
            if self.column.labels is not None and start in features
        )
        block = DerivedFeatures(transforms=lookups).extend_table(ArrayTable(self.values[:, None])).read(ALL)
        return dict(zip(features, block.T, strict=True))

    def compute_centered_indicator(self, edges: list[PathEdge]) -> np.ndarray:
        """Return 1 for each value that takes all `edges` and 0 for the others, minus the mean of that."""
        forest = self.model.forest
        is_on_path = np.ones(len(self.values), bool)
        for node, is_left, _ in edges:
            is_on_path &= route_left(forest, node, self._feature_values[forest.feature[node]]) == is_left
        return is_on_path - _compute_probability(edges)

    def describe_values(self) -> dict[str, np.ndarray]:
        """Return the table columns that identify each value, in the units of the input."""
        is_missing = np.isnan(self.values)
        if self.column.labels is not None:
            return {"category": np.append(self.column.labels, np.array([None])), "missing": is_missing}
        bounds = np.append(-np.inf, self.values) + float(self.column.origin)
        if self.column.kind in ("datetime", "duration"):
            limit = min(
                max(MAX_NANOSECOND_TIME, 2 * abs(bounds[np.isfinite(bounds)]).max(initial=0)), MAX_TIME
            )
            microseconds = np.floor(bounds.clip(-limit, limit) * 1e6)
            bounds = microseconds.astype("M8[us]" if self.column.kind == "datetime" else "m8[us]")
        return {"lower": np.delete(bounds, -2), "upper": bounds[1:], "missing": is_missing}


def compute_shape_functions(model: Model) -> dict[Any, Any]:
    """Return the result of an estimator's `shape_functions`."""
    import pandas as pd

    return {key: pd.DataFrame(table) for key, table in compute_shape_columns(model).items()}


def compute_shape_columns(model: Model) -> dict[Any, dict[str, np.ndarray]]:
    """Return each table of `shape_functions` as its columns."""
    if model.forest.linear_terms is not None:
        raise ValueError(
            "shape_functions needs constant leaves, but the model has linear_leaves. Use partial_dependence."
        )
    columns = model.derived.get_feature_columns(model.schema)
    parts_by_term = _divide_leaves(model, columns)
    n_outputs = model.forest.n_outputs
    score_names = ["score"] if n_outputs == 1 else get_output_names(model, "score", n_outputs)
    intercept = sum((part.values for part in parts_by_term.pop((), [])), model.forest.base_score)
    intercept_key = INTERCEPT_KEY
    while intercept_key in model.schema.names:
        intercept_key = f"({intercept_key})"
    tables: dict[Any, Any] = {intercept_key: dict(zip(score_names, intercept[:, None], strict=True))}
    for term in sorted(parts_by_term, key=lambda term: (len(term), term)):
        parts = parts_by_term[term]
        axes = [
            Axis(
                model,
                variable,
                columns[variable],
                {edge.node for part in parts for edge in part.edges[index]},
            )
            for index, variable in enumerate(term)
        ]
        scores = _sum_parts(parts, axes).reshape(-1, n_outputs)
        names = tuple(axis.column.name for axis in axes)
        table = _describe_rows(axes) | dict(zip(score_names, scores.T, strict=True))
        tables[names if len(names) > 1 else names[0]] = table
    return tables


def _compute_probability(edges: list[PathEdge]) -> float:
    return math.prod(edge.cover_fraction for edge in edges)


def _divide_leaves(model: Model, columns: list[Column]) -> dict[Term, list[LeafPart]]:
    forest = model.forest
    variables = model.derived.get_variables(model.schema).tolist()
    parts_by_term = defaultdict(list)
    for tree in range(forest.n_trees):
        for leaf, path in iterate_leaf_paths(forest, tree):
            edges = defaultdict(list)
            for edge in path:
                edges[variables[forest.feature[edge.node]]].append(edge)
            if len(edges) > 2:
                raise ValueError(
                    "shape_functions needs a model in which at most two columns interact, but tree "
                    f"{tree} combines {[columns[variable].name for variable in edges][:3]}. Fit with "
                    'interaction_constraints="no_interactions" or "pairwise", or use partial_dependence.'
                )
            values = get_leaf_values(forest, tree, leaf)
            for size in range(len(edges) + 1):
                for term in itertools.combinations(sorted(edges), size):
                    other_edges = [
                        edge for variable in edges if variable not in term for edge in edges[variable]
                    ]
                    part = LeafPart(values * _compute_probability(other_edges), tuple(edges[v] for v in term))
                    parts_by_term[term].append(part)
    return parts_by_term


def _sum_parts(parts: list[LeafPart], axes: list[Axis]) -> np.ndarray:
    """Return the table of a term, of shape (*axis_lengths, n_outputs)."""
    lengths = [len(axis.values) for axis in axes]
    if math.prod(lengths) > MAX_TABLE_ROWS:
        raise ValueError(
            f"The shape function of {[axis.column.name for axis in axes]} has {math.prod(lengths):,} rows; "
            f"the maximum is {MAX_TABLE_ROWS:,}."
        )
    n_outputs = len(parts[0].values)
    scores = np.zeros((*lengths, n_outputs))
    batch_size = max(1, MAX_INDICATOR_ELEMENTS // (max(lengths) * n_outputs))
    for start in range(0, len(parts), batch_size):
        batch = parts[start : start + batch_size]
        first, *others = (
            np.array([axis.compute_centered_indicator(part.edges[index]) for part in batch])
            for index, axis in enumerate(axes)
        )
        values = np.array([part.values for part in batch])
        scores += np.tensordot(first, others[0][:, :, None] * values[:, None] if others else values, (0, 0))
    return scores


def _describe_rows(axes: list[Axis]) -> dict[str, np.ndarray]:
    """Return the columns that identify each row of a table. The last axis varies fastest."""
    if len(axes) == 1:
        return axes[0].describe_values()
    indices = np.indices([len(axis.values) for axis in axes]).reshape(len(axes), -1)
    return {
        f"{name}_{number}": values[axis_indices]
        for number, (axis, axis_indices) in enumerate(zip(axes, indices, strict=True), 1)
        for name, values in axis.describe_values().items()
    }
