"""The literals, identifiers and input conversions of each SQL engine."""

import math
import re
from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import ClassVar

from boostcore.model.validation import check_condition


class Dialect(ABC):
    """The syntax of one engine. A `column` argument is a quoted and qualified column reference."""

    name: ClassVar[str]
    double_type: ClassVar[str] = "DOUBLE"
    identifier_quote: ClassVar[str] = '"'
    max_columns: ClassVar[float] = math.inf
    # Ends a stage, so that the optimizer does not copy its expressions into every reference to them.
    optimization_barrier: ClassVar[str] = ""
    text_template: ClassVar[str] = 'CAST({} AS TEXT) COLLATE "C"'
    character_function: ClassVar[str] = "CHR"
    # Written as character codes, since the engine's settings or a client may reinterpret them in a literal.
    special_characters: ClassVar[re.Pattern[str]] = re.compile(r"([\x00-\x1f\\])")

    def quote_identifier(self, name: str) -> str:
        self._check_identifier(name, bool(name) and "\0" not in name, "it is empty or contains NUL")
        quote = self.identifier_quote
        return quote + name.replace(quote, 2 * quote) + quote

    def normalize_identifier(self, name: str) -> str | bytes:
        """Return a value that is equal for two names if the engine does not distinguish them."""
        return name.encode().lower()

    def check_distinct_names(self, names: Sequence[str]) -> None:
        indices: dict[str | bytes, int] = {}
        for index, name in enumerate(names):
            first_index = indices.setdefault(self.normalize_identifier(name), index)
            self._check_identifier(name, first_index == index, f"it equals the column {names[first_index]!r}")

    def format_string(self, text: str) -> str:
        parts = [
            f"{self.character_function}({ord(part)})" if index % 2 else "'" + part.replace("'", "''") + "'"
            for index, part in enumerate(self.special_characters.split(text))
        ]
        return parts[0] if len(parts) == 1 else f"({' || '.join(parts)})"

    def format_number(self, value: float) -> str:
        """Return a double literal, or NULL for NaN."""
        if math.isnan(value):
            return f"CAST(NULL AS {self.double_type})"
        return self._format_finite(float(value)) if math.isfinite(value) else self._format_infinite(value)

    def format_comparand(self, literal: str, column: str) -> str:
        """Return a literal that is compared with `column`."""
        return literal

    def format_membership(self, column: str, codes: Sequence[int], is_member: bool) -> str:
        """Return whether the whole number in `column` is, or is not, one of `codes`; NULL if it is NULL."""
        return f"{column} {'IN' if is_member else 'NOT IN'} ({', '.join(map(str, codes))})"

    def replace_nan(self, value: str) -> str:
        return f"NULLIF({value}, CAST('NaN' AS {self.double_type}))"

    def format_floor(self, value: str) -> str:
        return f"FLOOR({value})"

    def read_number(self, column: str) -> str:
        return f"CAST({column} AS {self.double_type})"

    @abstractmethod
    def read_microseconds(self, column: str, kind: str) -> str:
        """Return a "duration", or a "datetime" since 1970 in UTC, as a double number of microseconds."""

    def _format_finite(self, value: float) -> str:
        digits = repr(value)
        return digits if "e" in digits else f"{digits}e0"  # without an exponent, it would be a decimal

    def _format_infinite(self, value: float) -> str:
        return f"CAST('{'-' if value < 0 else ''}Infinity' AS {self.double_type})"

    def _check_identifier(self, name: str, is_valid: bool, reason: str) -> None:
        check_condition(is_valid, f"dialect={self.name!r} does not support the name {name!r}: {reason}.")


class DuckDB(Dialect):
    name = "duckdb"

    def read_microseconds(self, column: str, kind: str) -> str:
        return f"CAST(epoch_us({column}) AS DOUBLE)"


class SQLite(Dialect):
    name = "sqlite"
    double_type = "REAL"
    max_columns = 2000
    optimization_barrier = " LIMIT -1 OFFSET 0"
    text_template = "CAST({} AS TEXT) COLLATE BINARY"
    character_function = "CHAR"

    def format_comparand(self, literal: str, column: str) -> str:
        """Make it depend on the row: SQLite hoists constant operands, in time quadratic in their number."""
        return f"IFNULL({literal}, {column})"

    def format_membership(self, column: str, codes: Sequence[int], is_member: bool) -> str:
        """Search a string, since SQLite allocates a temporary table for each IN list."""
        members = self.format_comparand(f"',{','.join(map(str, codes))},'", column)
        return f"INSTR({members}, ',' || CAST({column} AS INTEGER) || ',') {'>' if is_member else '='} 0"

    def replace_nan(self, value: str) -> str:
        return value  # SQLite has no NaN: such a result is NULL

    def read_number(self, column: str) -> str:
        is_numeric = f"CAST({column} AS NUMERIC) = {column}"  # a cast alone converts any text to 0
        return self._require_valid(column, is_numeric, f"CAST({column} AS REAL)", "a number")

    def read_microseconds(self, column: str, kind: str) -> str:
        if kind == "duration":
            return f"ROUND({self.read_number(column)} * 1e6)"
        # strftime rounds to milliseconds, so the fraction at character 20 is parsed separately.
        suffix = f"SUBSTR({column}, 20)"
        has_fraction = f"{suffix} LIKE '.%'"
        whole = f"IIF({has_fraction}, SUBSTR({column}, 1, 19) || LTRIM({suffix}, '.0123456789'), {column})"
        fraction = f"IIF({has_fraction}, ROUND(CAST({suffix} AS REAL) * 1e6), 0)"
        is_valid = f"{column} LIKE '____-__-__%' AND STRFTIME('%s', {column}) IS NOT NULL"
        return self._require_valid(
            column, is_valid, f"STRFTIME('%s', {whole}) * 1e6 + {fraction}", "ISO 8601"
        )

    def _require_valid(self, column: str, is_valid: str, value: str, expected: str) -> str:
        """An invalid JSON path is the only way for a SELECT to raise an error with a message."""
        error = f"JSON_EXTRACT('0', {self.format_string(f'{column} must be {expected}; got ')} || {column})"
        return f"CASE WHEN {is_valid} THEN {value} WHEN {column} <> '' THEN {error} END"

    def _format_finite(self, value: float) -> str:
        digits = f"{value:.17g}"  # SQLite can misround the shortest representation
        return digits if "e" in digits or "." in digits else f"{digits}.0"

    def _format_infinite(self, value: float) -> str:
        return "9e999" if value > 0 else "-9e999"


class PostgreSQL(Dialect):
    name = "postgresql"
    double_type = "float8"
    max_columns = 1600
    optimization_barrier = " OFFSET 0"
    MAX_IDENTIFIER_BYTES = 63

    def normalize_identifier(self, name: str) -> str:
        return name.encode()[: self.MAX_IDENTIFIER_BYTES].decode(errors="ignore")

    def read_number(self, column: str) -> str:
        """Convert through text, since a boolean has no cast to float8."""
        return (
            f"CASE pg_typeof({column}) WHEN 'bool'::regtype THEN {column}::text::bool::int "
            f"WHEN 'float4'::regtype THEN {column}::text::float4 ELSE {column}::text::float8 END"
        )

    def read_microseconds(self, column: str, kind: str) -> str:
        return f"CAST(EXTRACT(EPOCH FROM {column}) * 1000000 AS float8)"

    def _format_finite(self, value: float) -> str:
        return f"{value!r}::float8"


class Spark(Dialect):
    name = "spark"
    identifier_quote = "`"
    text_template = "CAST({} AS STRING)"
    special_characters = re.compile(r"([\x00-\x1f\\'$])")

    def quote_identifier(self, name: str) -> str:
        self._check_identifier(name, "${" not in name, "Spark substitutes a variable for '${...}'")
        return super().quote_identifier(name)

    def normalize_identifier(self, name: str) -> str:
        return name.lower()

    def format_floor(self, value: str) -> str:
        return f"CAST(FLOOR({value}) AS DOUBLE)"

    def read_microseconds(self, column: str, kind: str) -> str:
        def convert_interval(interval: str) -> str:
            return f"CAST(CAST({interval} AS INTERVAL SECOND) AS DECIMAL(20, 6)) * 1000000"

        if kind == "duration":
            return f"CAST({convert_interval(column)} AS DOUBLE)"
        # A cast of any other type to TIMESTAMP would depend on the session's time zone.
        since_epoch = f"CAST({column} AS TIMESTAMP_NTZ) - TIMESTAMP_NTZ '1970-01-01 00:00:00'"
        return (
            f"CAST(IF(typeof({column}) = 'timestamp', unix_micros(CAST({column} AS TIMESTAMP)), "
            f"{convert_interval(since_epoch)}) AS DOUBLE)"
        )


DIALECTS = {dialect.name: dialect for dialect in (SQLite(), DuckDB(), PostgreSQL(), Spark())}
