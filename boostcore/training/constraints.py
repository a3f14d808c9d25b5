"""Parsing of monotone and interaction constraints, which refer to columns by index or by name."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from boostcore.data.derived.features import DerivedFeatures
from boostcore.data.ingest.column_chunk import get_ordered_categories
from boostcore.data.ingest.column_indices import resolve_column_indices
from boostcore.data.ingest.scalars import to_label
from boostcore.data.ingest.sources import create_input_adapter
from boostcore.data.schema import Schema
from boostcore.runtime.collective import Collective
from boostcore.training.params import ResolvedParams

MAX_ADDITIVE_COLUMNS = 2048  # the sets of an additive model take time and memory quadratic in this


def parse_monotone_constraints(constraints: Any, schema: Schema) -> np.ndarray | None:
    """Convert the `monotone_constraints` parameter to one direction per column.

    Parameters
    ----------
    constraints : sequence, mapping or None
        One direction (-1, 0 or 1) per column, or a mapping from column name or index to direction.
    schema : Schema
        The input columns.

    Returns
    -------
    ndarray of int8, shape (n_columns,), or None
        None if no column is constrained.
    """
    if constraints is None:
        return None
    directions = _parse_directions(constraints, schema)
    for index in np.flatnonzero(directions):
        if schema.columns[index].has_raw_values:
            raise ValueError(
                f"monotone_constraints must be 0 for column {schema.columns[index].name!r}, which has text "
                f"or vectors; got {directions[index]}."
            )
        if schema.columns[index].kind == "category":
            raise ValueError(
                f"monotone_constraints must be 0 for the categorical column {schema.columns[index].name!r}, "
                f"because its categories have no order; got {directions[index]}. To define one, pass a "
                "dataframe in which the column is an ordered Categorical or an Enum."
            )
    return directions if directions.any() else None


def convert_to_ordinal(constraints: Any, schema: Schema, X: Any, collective: Collective) -> Schema:
    """Return `schema` with the kind "ordinal" for each ordered categorical column that is constrained.

    Parameters
    ----------
    constraints : sequence, mapping or None
        The `monotone_constraints` parameter.
    schema : Schema
        The result of `infer_schema` for X.
    X : table of shape (n_rows, n_columns)
        The local rows, whose dtypes define the orders.
    collective : Collective
        The workers that hold the rows. All of them must make this call.

    Returns
    -------
    Schema
        An ordinal column has all categories of its dtype, also those that no row has.
    """
    if constraints is None:
        return schema
    columns = list(schema.columns)
    adapter = create_input_adapter(X)
    for index in np.flatnonzero(_parse_directions(constraints, schema)).tolist():
        column = columns[index]
        if column.kind != "category":
            continue
        input_index = index if adapter.names is None else adapter.names.index(column.name)
        local_orders = []
        if adapter.n_rows:
            categories = get_ordered_categories(adapter.get_column(input_index))
            local_orders = [
                categories and [to_label(value, f"column {column.name!r}") for value in categories]
            ]
        first, *others = (order for orders in collective.allgather(local_orders) for order in orders)
        if first is not None and all(order == first for order in others):
            columns[index] = replace(column, kind="ordinal", labels=np.array(first, object))
    return replace(schema, columns=tuple(columns))


def _parse_directions(constraints: Any, schema: Schema) -> np.ndarray:
    if not isinstance(constraints, Mapping):
        if len(constraints) != len(schema):
            raise ValueError(
                "monotone_constraints must have one entry per column; "
                f"got {len(constraints)} entries for {len(schema)} columns."
            )
        constraints = dict(zip(schema.names, constraints, strict=True))
    directions = np.zeros(len(schema), np.int8)
    column_indices = resolve_column_indices(constraints, schema.names, "monotone_constraints")
    for column_index, direction in zip(column_indices, constraints.values(), strict=True):
        column = schema.columns[column_index]
        if direction not in (-1, 0, 1):
            raise ValueError(
                f"monotone_constraints must be -1, 0 or 1; got {direction!r} for column {column.name!r}."
            )
        directions[column_index] = direction
    return directions


def grows_stumps(settings: Mapping[str, Any]) -> bool:
    """Return whether every tree has at most one split, given fields of TrainingSettings."""
    return settings.get("max_depth") == 1 or settings.get("max_leaves") == 2


def is_pairwise(params: ResolvedParams) -> bool:
    return isinstance(params.interaction_constraints, str) and params.interaction_constraints == "pairwise"


def is_additive(params: ResolvedParams) -> bool:
    """Return whether the raw score must be a sum of functions of single columns, or of selected pairs."""
    settings = params.explicit_settings
    requests_interactions = settings.get("category_pairs") or settings.get("oblique_features")
    return isinstance(params.interaction_constraints, str) or (
        grows_stumps(settings) and not requests_interactions
    )


def _check_additive_constraint(params: ResolvedParams, n_columns: int) -> None:
    parameter = f"interaction_constraints={params.interaction_constraints!r}"
    if params.explicit_settings.get("category_pairs"):
        raise ValueError(f"category_pairs cannot be combined with {parameter}.")
    if is_pairwise(params) and grows_stumps(params.explicit_settings):
        raise ValueError(f"{parameter} needs two splits on a path; got max_depth=1 or max_leaves=2.")
    if n_columns > MAX_ADDITIVE_COLUMNS:
        raise ValueError(
            f"{parameter} supports at most {MAX_ADDITIVE_COLUMNS:,} columns; got {n_columns:,}. "
            "max_depth=1 gives an additive model of any number of columns."
        )


def parse_interaction_constraints(params: ResolvedParams, schema: Schema) -> np.ndarray | None:
    """Convert the `interaction_constraints` parameter to one column mask per set.

    Parameters
    ----------
    params : ResolvedParams
        Its `interaction_constraints` may list the names or indices of the columns in each set.
    schema : Schema
        The input columns.

    Returns
    -------
    ndarray of bool, shape (n_sets, n_columns), or None
        The last set contains the columns that are in no other set. An additive model has no sets, which
        excludes derived features of several columns. None if there is no constraint.
    """
    constraints = params.interaction_constraints
    if isinstance(constraints, str):
        _check_additive_constraint(params, len(schema))
    no_sets = np.zeros((0, len(schema)), bool)
    if constraints is None or isinstance(constraints, str):
        return no_sets if is_additive(params) else None
    column_masks = np.zeros((len(constraints) + 1, len(schema)), bool)
    for set_index, columns in enumerate(constraints):
        if isinstance(columns, str) or not isinstance(columns, Iterable):
            raise ValueError(
                f"interaction_constraints must be a list of lists of columns; got the entry {columns!r}."
            )
        column_indices = resolve_column_indices(columns, schema.names, "interaction_constraints")
        column_masks[set_index, column_indices] = True
    column_masks[-1] = ~column_masks.any(axis=0)
    return no_sets if is_additive(params) else column_masks


def create_additive_sets(
    schema: Schema, derived: DerivedFeatures, pairs: Sequence[tuple[str, str]]
) -> np.ndarray:
    """Return the features of each variable and of each pair of variables: bool, (n_sets, n_features)."""
    variables = derived.get_variables(schema)
    names = np.array([*schema.names, *derived.get_feature_names(schema)], object)[variables]
    pair_sets = [(names == first) | (names == second) for first, second in pairs]
    return np.vstack([np.unique(variables)[:, None] == variables, *pair_sets])
