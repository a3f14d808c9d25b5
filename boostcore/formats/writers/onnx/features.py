"""The subgraph from the inputs to the float64 feature matrix that the trees read."""

import numpy as np

from boostcore.data.column import Column
from boostcore.formats.writers.expansion.columns import check_column_kind, get_label_keys
from boostcore.formats.writers.expansion.features import expand_features
from boostcore.formats.writers.onnx.expressions import add_expressions, split_columns
from boostcore.formats.writers.onnx.graph import GraphBuilder, make_input_names
from boostcore.model.model import Model

MIN_INT64 = -(2**63)  # marks a missing value in an int64 input; the bit pattern of NumPy's NaT
NANOSECONDS_PER_SECOND = 10**9


def add_features(graph: GraphBuilder, model: Model) -> str:
    """Add the graph's inputs, and return the feature matrix of shape (n_rows, n_features)."""
    columns = model.schema.columns
    if all(column.kind == "number" and not column.origin for column in columns):
        table = graph.add_input("X", float, len(columns))
    else:
        named_columns = zip(make_input_names(model.schema.names), columns, strict=True)
        table = graph.concatenate_columns(
            [_add_column(graph, name, column) for name, column in named_columns]
        )
    features = expand_features(model, split_columns(table, len(columns)), "onnx")
    return graph.concatenate_columns([table, add_expressions(graph, features, table)]) if features else table


def _add_column(graph: GraphBuilder, input_name: str, column: Column) -> str:
    """Add the input for one column, and return it converted to float64, with NaN for missing values."""
    check_column_kind(column, "onnx")
    if column.labels is not None:
        keys = get_label_keys(column)
        codes = np.append(np.arange(len(keys)), np.nan)[:, None]
        return graph.add_lookup(graph.add_input(input_name, keys.dtype, 1), keys, codes)
    if column.kind == "number" and not column.origin:
        return graph.add_input(input_name, float, 1)
    integers = graph.add_input(input_name, np.int64, 1)
    if column.kind == "number":
        # A uint64 input is reinterpreted as int64, so the origin wraps around in the same way.
        origin = (column.origin - MIN_INT64) % 2**64 + MIN_INT64
        values = graph.add_cast(graph.add_node("Sub", integers, origin), float)
    else:
        values = _convert_to_seconds(graph, integers, column.origin)
    return graph.add_node("Where", graph.add_node("Equal", integers, MIN_INT64), np.nan, values)


def _convert_to_seconds(graph: GraphBuilder, nanoseconds: str, origin: int) -> str:
    """Compute (integer seconds - origin) + fractional seconds, which rounds exactly as data.ingest does."""
    remainder = graph.add_node("Mod", nanoseconds, NANOSECONDS_PER_SECOND)
    truncated = graph.add_node("Sub", nanoseconds, remainder)
    seconds = graph.add_cast(graph.add_node("Div", truncated, NANOSECONDS_PER_SECOND), float)
    fraction = graph.add_node("Div", graph.add_cast(remainder, float), float(NANOSECONDS_PER_SECOND))
    return graph.add_node("Add", graph.add_node("Sub", seconds, float(origin)), fraction)
