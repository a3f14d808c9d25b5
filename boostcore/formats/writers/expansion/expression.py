"""A graph of scalar float64 operations on one row, with IEEE 754 arithmetic and NaN for a missing value."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from typing import Any, TypeAlias

import numpy as np

Operand: TypeAlias = "Expression | float"


@dataclass(frozen=True, eq=False, repr=False)
class Expression:
    """One operation. Expressions compare by identity, and one that is used twice is computed once.

    Every writer translates these operators:

    - "input": a value that the writer supplies and identifies by `data`.
    - "constant": the float `data`.
    - "add", "subtract", "multiply", "divide", "floor", "exp", "log": the divisor is never 0.
    - "minimum", "maximum": unspecified if an operand is NaN.
    - "less", "equal", "is_missing": conditions, which are only the first operand of "where".
    - "where": the second operand if the condition holds, else the third.
    - "find": the index of the operand in the increasing array `data`, or `len(data)` if it is absent.
    - "search": the number of elements of the increasing array `data` that are at most the operand.
    - "take": the element of the array `data` at an index from "find" or "search".
    """

    operator: str
    operands: tuple["Expression", ...] = ()
    data: Any = None

    def __add__(self, other: Operand) -> "Expression":
        return apply_operator("add", self, other)

    def __sub__(self, other: Operand) -> "Expression":
        return apply_operator("subtract", self, other)

    def __rsub__(self, other: float) -> "Expression":
        return apply_operator("subtract", other, self)

    def __mul__(self, other: Operand) -> "Expression":
        return apply_operator("multiply", self, other)

    def __truediv__(self, other: Operand) -> "Expression":
        return apply_operator("divide", self, other)

    def __rtruediv__(self, other: float) -> "Expression":
        return apply_operator("divide", other, self)

    def __lt__(self, other: Operand) -> "Expression":
        return apply_operator("less", self, other)

    def __gt__(self, other: Operand) -> "Expression":
        return apply_operator("less", other, self)


def apply_operator(operator: str, *operands: Operand, data: Any = None) -> Expression:
    """Return the expression of `operator`. An operand that is a number becomes a constant."""
    return Expression(operator, tuple(map(to_expression, operands)), data)


def to_expression(operand: Operand) -> Expression:
    return operand if isinstance(operand, Expression) else Expression("constant", data=float(operand))


def create_input(data: Any) -> Expression:
    return Expression("input", data=data)


def where(condition: Expression, if_true: Operand, if_false: Operand) -> Expression:
    return apply_operator("where", condition, if_true, if_false)


def floor(value: Expression) -> Expression:
    return apply_operator("floor", value)


def replace_missing(source: Expression, replacement: Operand, value: Operand) -> Expression:
    """Return `replacement` if `source` is NaN, else `value`."""
    return where(apply_operator("is_missing", source), replacement, value)


def replace_infinite(value: Expression) -> Expression:
    """Return `value` if it is finite, else NaN."""
    return where(value < np.inf, where(value > -np.inf, value, np.nan), np.nan)


def take(values: np.ndarray, index: Expression) -> Expression:
    return apply_operator("take", index, data=np.asarray(values, np.float64))


def look_up(key: Expression, keys: np.ndarray, values: np.ndarray) -> list[Expression]:
    """Return the row of `values`, of shape (n_keys + 1, n_columns), for `key`. The last is the default."""
    if not len(keys):
        return list(map(to_expression, values[-1]))
    index = apply_operator("find", key, data=np.asarray(keys, np.float64))
    return [take(column, index) for column in values.T]


def reduce_pairwise(operator: str, values: Sequence[Expression]) -> Expression:
    """Combine `values` with a binary operator, in a graph of logarithmic depth."""
    if len(values) == 1:
        return values[0]
    halves = values[: len(values) // 2], values[len(values) // 2 :]
    return apply_operator(operator, *(reduce_pairwise(operator, half) for half in halves))


def sort_topologically(outputs: Iterable[Expression]) -> list[Expression]:
    """Return `outputs` and all that they depend on, each once and after its operands."""
    ordered: dict[Expression, None] = {}
    stack = list(outputs)[::-1]
    while stack:
        pending = [operand for operand in stack[-1].operands if operand not in ordered]
        if pending:
            stack.extend(reversed(pending))
        else:
            ordered[stack.pop()] = None
    return list(ordered)


def translate_expressions(
    outputs: Sequence[Expression], translate: Callable[[Expression, list[str]], str]
) -> list[str]:
    """Call `translate(expression, translated_operands)` once per expression; return those of `outputs`."""
    results: dict[Expression, str] = {}
    for expression in sort_topologically(outputs):
        results[expression] = translate(expression, [results[operand] for operand in expression.operands])
    return [results[output] for output in outputs]
