"""The translation of expressions to ONNX nodes, each of which yields a tensor of shape (n_rows, 1)."""

from collections.abc import Sequence
from functools import partial

import numpy as np

from boostcore.formats.writers.expansion.expression import Expression, create_input, translate_expressions
from boostcore.formats.writers.onnx.graph import GraphBuilder

OPERATORS = {
    "add": "Add",
    "subtract": "Sub",
    "multiply": "Mul",
    "divide": "Div",
    "floor": "Floor",
    "exp": "Exp",
    "log": "Log",
    "minimum": "Min",
    "maximum": "Max",
    "less": "Less",
    "equal": "Equal",
    "is_missing": "IsNaN",
    "where": "Where",
}


def split_columns(matrix: str, n_columns: int) -> list[Expression]:
    """Return an input expression for each column of a float64 tensor."""
    return [create_input((matrix, index)) for index in range(n_columns)]


def add_expressions(graph: GraphBuilder, expressions: Sequence[Expression], matrix: str) -> str:
    """Return a tensor with one column per expression, and as many rows as `matrix`."""
    tensors = translate_expressions(expressions, partial(_add_expression, graph))
    shape = graph.add_node("Concat", graph.add_node("Shape", matrix, end=1), [1], axis=0)
    return graph.concatenate_columns([graph.add_node("Expand", tensor, shape) for tensor in tensors])


def _add_expression(graph: GraphBuilder, expression: Expression, operands: list[str]) -> str:
    operator, data = expression.operator, expression.data
    if operator == "input":
        return graph.select_column(*data)
    if operator == "constant":
        return graph.add_node("Identity", data)
    if operator == "find":
        return graph.add_lookup(operands[0], data, np.arange(len(data) + 1)[:, None])
    if operator == "search":
        is_at_least = graph.add_cast(graph.add_node("GreaterOrEqual", operands[0], data), np.int64)
        return graph.add_node("ReduceSum", is_at_least, [1])
    if operator == "take":
        return graph.add_node("Gather", data, operands[0])
    return graph.add_node(OPERATORS[operator], *operands)
