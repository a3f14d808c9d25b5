"""Extends the schema of a fitted model with the labels of the rows of a warm start."""

import math
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from boostcore.data.column import Column
from boostcore.data.ingest.converters import create_converter
from boostcore.data.ingest.scalars import sort_labels
from boostcore.data.ingest.schema_reader import SchemaReader, infer_schema
from boostcore.data.ingest.sources import InputAdapter, create_input_adapter
from boostcore.data.schema import Schema
from boostcore.runtime.collective import Collective


def extend_schema(
    schema: Schema, X: Any, categorical_features: Any, rows: np.ndarray | None, collective: Collective
) -> Schema:
    """Add the labels of X to `schema`, and infer the columns that had no values at the previous fit.

    Parameters
    ----------
    schema : Schema
        The schema of the fitted model.
    X, categorical_features, rows, collective
        As in `infer_schema`.

    Returns
    -------
    Schema
        A column with added labels has them in the order of a new fit, so its codes differ from `schema`.
    """
    columns = list(schema.columns)
    adapter = create_input_adapter(X)
    input_indices = SchemaReader(schema).find_input_indices(adapter)

    def infer_columns(indices: Sequence[int], categorical_features: Any) -> Sequence[Column]:
        selection = InputAdapter(
            adapter.n_rows,
            len(indices),
            lambda position: adapter.get_column(input_indices[indices[position]]),
            [columns[index].name for index in indices],
        )
        return infer_schema(selection, categorical_features, rows, collective, text_features=False).columns

    if indices := [index for index, column in enumerate(columns) if column.labels is not None]:
        for index, inferred in zip(indices, infer_columns(indices, [True] * len(indices)), strict=True):
            columns[index] = _add_labels(columns[index], inferred)
    if any(column.is_all_missing for column in columns):
        for index, inferred in enumerate(infer_columns(range(len(columns)), categorical_features)):
            if columns[index].is_all_missing:
                columns[index] = inferred
    return replace(schema, columns=tuple(columns))


def _add_labels(column: Column, inferred: Column) -> Column:
    """Return `column` with the labels of `inferred`. Raise ValueError if the type of its labels changed."""
    convert_value = create_converter(column).convert_value
    new_labels = [label for label in inferred.retained_labels if math.isnan(convert_value(label))]
    if not new_labels:
        return column
    if column.kind == "ordinal":
        raise ValueError(
            f"warm_start cannot add the label {new_labels[0]!r} to the ordered column {column.name!r}, which "
            "has a monotone constraint. Declare all its categories at the first fit."
        )
    return replace(
        column,
        labels=np.array(sort_labels({*column.retained_labels, *new_labels}), object),
        n_omitted_labels=0,
        has_converted_labels=column.has_converted_labels or inferred.has_converted_labels,
    )
