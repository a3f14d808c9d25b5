"""C literals, constant arrays, and the translation of expressions to statements."""

import math
import re
from collections.abc import Iterable, Sequence
from itertools import islice

from boostcore.formats.writers.expansion.expression import Expression, translate_expressions

ELEMENTS_PER_LINE = 4
CONDITIONS = {"less": "{} < {}", "equal": "{} == {}", "is_missing": "isnan({})"}
OPERATIONS = {
    "add": "{} + {}",
    "subtract": "{} - {}",
    "multiply": "multiply({}, {})",
    "divide": "{} / {}",
    "floor": "floor({})",
    "exp": "exp({})",
    "log": "log({})",
    "minimum": "fmin({}, {})",
    "maximum": "fmax({}, {})",
    "where": "{} ? {} : {}",
}
SEARCH_FUNCTIONS = {"find": "find_key", "search": "search_sorted"}
# Everything else is escaped, so that no text can end a literal, form a trigraph or depend on the encoding.
ESCAPED_BYTE = re.compile(rb"[^A-Za-z0-9 _.,:+<>=()-]")


def format_number(value: float) -> str:
    if math.isfinite(value):
        return repr(float(value))
    return "NAN" if math.isnan(value) else "INFINITY" if value > 0 else "-INFINITY"


def format_string(text: str) -> str:
    """Return a literal of the UTF-8 bytes of `text`."""
    if "\0" in text:
        raise ValueError(f"format='c' does not support the NUL character in a name or label; got {text!r}.")
    escaped = ESCAPED_BYTE.sub(lambda match: b"\\%03o" % match[0][0], text.encode())
    return f'"{escaped.decode()}"'


def format_array(declaration: str, elements: Iterable[str]) -> str:
    iterator = iter(elements)
    lines = iter(lambda: ", ".join(islice(iterator, ELEMENTS_PER_LINE)), "")
    return f"{declaration}[] = {{\n    " + ",\n    ".join(lines) + "\n};"


class SourceBuilder:
    """Accumulates the constant arrays of a file and the statements of its function."""

    def __init__(self) -> None:
        self.arrays: list[str] = []
        self.statements: list[str] = []

    def add_array(self, element_type: str, elements: Iterable[str]) -> str:
        name = f"table_{len(self.arrays)}"
        self.arrays.append(format_array(f"static const {element_type} {name}", elements))
        return name

    def add_expressions(self, expressions: Sequence[Expression]) -> list[str]:
        """Add the statements that compute `expressions`, and return the variable or literal of each.

        The `data` of an input is a function that returns its C expression.
        """
        return translate_expressions(expressions, self._translate_expression)

    def _translate_expression(self, expression: Expression, operands: list[str]) -> str:
        operator, data = expression.operator, expression.data
        if operator == "constant":
            return format_number(data)
        if operator in CONDITIONS:
            return CONDITIONS[operator].format(*operands)
        if operator == "input":
            return self._add_variable("double", data())
        if operator in OPERATIONS:
            return self._add_variable("double", OPERATIONS[operator].format(*operands))
        table = self.add_array("double", map(format_number, data.tolist()))
        if operator == "take":
            return self._add_variable("double", f"{table}[{operands[0]}]")
        return self._add_variable(
            "int32_t", f"{SEARCH_FUNCTIONS[operator]}({table}, {len(data)}, {operands[0]})"
        )

    def _add_variable(self, variable_type: str, value: str) -> str:
        name = f"v{len(self.statements)}"
        self.statements.append(f"const {variable_type} {name} = {value};")
        return name
