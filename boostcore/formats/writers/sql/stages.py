"""The translation of expressions to a chain of common table expressions, each of which is a stage."""

import math
import sys
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass

from boostcore.formats.writers.expansion.expression import Expression, sort_topologically
from boostcore.formats.writers.sql.dialects import Dialect
from boostcore.model.validation import check_condition

SOURCE_ALIAS = "source"
MAX_INLINE_DEPTH = 6  # the parser of SQLite has a stack of 100 tokens
CASE_FAN_OUT = 16
MIN_EXPONENT = -700.0  # PostgreSQL raises an error if EXP underflows or overflows
MAX_EXPONENT = math.log(sys.float_info.max)
CONDITIONS = {"less": "{} < {}", "equal": "{} = {}", "is_missing": "{} IS NULL"}
ARITHMETIC = {"add": "({} + {})", "subtract": "({} - {})", "multiply": "({} * {})", "divide": "({} / {})"}
OPERATIONS = {
    **CONDITIONS,
    **ARITHMETIC,
    "log": "LN({})",
    "minimum": "CASE WHEN {0} < {1} THEN {0} ELSE {1} END",
    "maximum": "CASE WHEN {0} > {1} THEN {0} ELSE {1} END",
    "where": "CASE WHEN {} THEN {} ELSE {} END",
}
# These read each operand once, and treat NaN like NULL. The operands of all other operators are columns.
INLINING_OPERATORS = (*ARITHMETIC, "where", "log")


def create_sql_expression(format_sql: Callable[..., str], *operands: Expression) -> Expression:
    """Return an expression whose SQL is `format_sql(*operand_columns)`. With none, it reads the table."""
    return Expression("sql", operands, format_sql)


@dataclass
class _Column:
    name: str
    definition: str
    stage: int
    last_stage: int  # the last stage that must select it


@dataclass(frozen=True)
class _Fragment:
    sql: str
    columns: tuple[_Column, ...] = ()  # those that it reads
    depth: int = 0


def format_query(dialect: Dialect, table: str, outputs: dict[str, Expression]) -> str:
    """Return a SELECT from the quoted `table`, with one column for each name and expression of `outputs`."""
    columns, results = _assign_columns(dialect, list(outputs.values()))
    n_stages = max((column.stage for column in columns), default=-1) + 1
    for result in results:
        for column in result.columns:
            column.last_stage = n_stages - 1
    stages = []
    source = f"{table} AS {SOURCE_ALIAS}"
    for stage in range(n_stages):
        items = [
            f"{column.definition} AS {column.name}" if column.stage == stage else column.name
            for column in columns
            if column.stage <= stage <= column.last_stage
        ]
        check_condition(
            len(items) <= dialect.max_columns,
            f"dialect={dialect.name!r} allows {dialect.max_columns} columns; the model needs {len(items)}.",
        )
        select = _format_select(items, source) + dialect.optimization_barrier
        source = f"boostcore_stage_{stage}"
        stages.append(f"{source} AS (\n{select}\n)")
    items = [
        f"{result.sql} AS {dialect.quote_identifier(name)}"
        for name, result in zip(outputs, results, strict=True)
    ]
    return ("WITH " + ",\n".join(stages) + "\n" if stages else "") + _format_select(items, source) + "\n"


def _format_select(items: list[str], source: str) -> str:
    return "SELECT\n  " + ",\n  ".join(items) + f"\nFROM {source}"


def _assign_columns(dialect: Dialect, outputs: list[Expression]) -> tuple[list[_Column], list[_Fragment]]:
    """Return the columns of all stages, and the SQL of `outputs`. Other expressions are inlined."""
    expressions = sort_topologically(outputs)
    use_counts = Counter(outputs)
    for expression in expressions:
        for operand in expression.operands:
            use_counts[operand] += 1 if expression.operator in INLINING_OPERATORS else 2
    columns: list[_Column] = []
    fragments: dict[Expression, _Fragment] = {}
    for expression in expressions:
        operands = [fragments[operand] for operand in expression.operands]
        sql = _translate_expression(dialect, expression, [operand.sql for operand in operands])
        sources = tuple(column for operand in operands for column in operand.columns)
        depth = max((operand.depth for operand in operands), default=0) + 1
        is_simple = expression.operator in OPERATIONS and use_counts[expression] == 1
        if expression.operator in ("constant", *CONDITIONS) or (is_simple and depth < MAX_INLINE_DEPTH):
            fragments[expression] = _Fragment(sql, sources, depth)
            continue
        stage = max((column.stage for column in sources), default=-1) + 1
        for column in sources:
            column.last_stage = max(column.last_stage, stage - 1)
        if expression.operator in INLINING_OPERATORS:  # engines order NaN above all numbers
            sql = dialect.replace_nan(sql)
        columns.append(_Column(f"v{len(columns)}", sql, stage, stage))
        fragments[expression] = _Fragment(columns[-1].name, (columns[-1],))
    return columns, [fragments[output] for output in outputs]


def _translate_expression(dialect: Dialect, expression: Expression, operands: list[str]) -> str:
    operator, data = expression.operator, expression.data
    if operator in OPERATIONS:
        return OPERATIONS[operator].format(*operands)
    if operator == "sql":
        return data(*operands)
    if operator == "constant":
        return dialect.format_number(data)
    (operand,) = operands
    if operator == "floor":
        return dialect.format_floor(operand)
    if operator == "exp":
        low, high, infinity = map(dialect.format_number, (MIN_EXPONENT, MAX_EXPONENT, math.inf))
        guards = f"WHEN {operand} < {low} THEN 0.0 WHEN {operand} > {high} THEN {infinity}"
        return f"CASE {guards} ELSE EXP({operand}) END"
    literals = list(map(dialect.format_number, data.tolist()))
    indices = list(map(str, range(len(data) + 1)))
    if operator == "take":
        bounds = [dialect.format_comparand(index, operand) for index in indices[1:-1]]
        return format_step_function(operand, bounds, literals)
    literals = [dialect.format_comparand(literal, operand) for literal in literals]
    if operator == "search":
        return format_step_function(operand, literals, indices)
    starts = range(0, len(data), CASE_FAN_OUT)
    groups = [
        format_mapping(operand, literals[start : start + CASE_FAN_OUT], start, indices[-1])
        for start in starts
    ]
    return format_step_function(operand, literals[CASE_FAN_OUT::CASE_FAN_OUT], groups)


def format_mapping(operand: str, keys: Sequence[str], first_index: int, default: str) -> str:
    """Return the index of `operand` in `keys`, counted from `first_index`, or `default`."""
    branches = " ".join(f"WHEN {key} THEN {index}" for index, key in enumerate(keys, first_index))
    return f"CASE {operand} {branches} ELSE {default} END"


def format_step_function(operand: str, bounds: Sequence[str], values: Sequence[str]) -> str:
    """Return `values[k]` if `operand` is at least k of the increasing `bounds`, in logarithmic time."""
    if len(values) == 1:
        return values[0]
    size = math.ceil(len(values) / CASE_FAN_OUT)
    groups = [
        format_step_function(operand, bounds[start : start + size - 1], values[start : start + size])
        for start in range(0, len(values), size)
    ]
    pairs = zip(bounds[size - 1 :: size], groups[:-1], strict=True)
    branches = " ".join(f"WHEN {operand} < {bound} THEN {group}" for bound, group in pairs)
    return f"CASE {branches} ELSE {groups[-1]} END"
