"""Converts Arrow arrays of cells. Arrow casts plain notations; `string_parser` parses all others."""

import reprlib
import unicodedata
from contextlib import suppress
from typing import Any, Literal, NamedTuple

import pyarrow
from pyarrow import compute

from boostcore.data.ingest.string_parser import MISSING_TOKENS, PARSERS, is_missing_token
from boostcore.data.string_format import DEFAULT_FORMAT, StringFormat

# "label" normalizes whitespace and Unicode, and "verbatim" does not. "category" is a label that the
# estimator must not parse.
ParsedType = Literal["number", "integer", "boolean", "datetime", "duration", "label", "category", "verbatim"]

ARROW_TYPES = {
    "number": pyarrow.float64(),
    "integer": pyarrow.int64(),
    "boolean": pyarrow.bool_(),
    "datetime": pyarrow.timestamp("us"),
    "duration": pyarrow.duration("us"),
}
TYPE_DISPLAY_NAMES = {"number": "numbers", "datetime": "dates", "duration": "durations such as 13:45:00"}
MISSING_TOKEN_ARRAY = pyarrow.array(sorted(MISSING_TOKENS))
NULL_STRING = pyarrow.scalar(None, pyarrow.string())
PROBE_SIZE = 32  # a cast that fails on every cell is slow, so it is first tried on this many


class ColumnSource(NamedTuple):
    """A column of the input files, and how its text is parsed."""

    name: str
    parsed_type: ParsedType
    string_format: StringFormat = DEFAULT_FORMAT

    @property
    def kind(self) -> str:
        """The key of the parser, if `parsed_type` has one."""
        return "number" if self.parsed_type in ("integer", "boolean") else self.parsed_type


class PlainCast(NamedTuple):
    """Cells that Arrow could cast to int64, float64 or timestamps."""

    values: Any
    decimal: str | None = None  # the decimal mark, if `values` are floats

    def is_valid_for(self, source: ColumnSource) -> bool:
        """Return whether `values` equal the result of the parser for `source`, up to a numeric cast."""
        string_format = source.string_format
        if pyarrow.types.is_timestamp(self.values.type):
            return source.parsed_type == "datetime" and not string_format.date_formats
        if string_format.unit or source.parsed_type not in ("number", "integer"):
            return False
        if self.decimal is None:
            return True
        return source.parsed_type == "number" and self.decimal == (string_format.decimal or "point")


class DistinctCells(NamedTuple):
    """Strings as a dictionary array, so that each distinct cell is converted once."""

    encoded: Any


def is_text(array: Any) -> bool:
    return array.type in (pyarrow.string(), pyarrow.large_string(), pyarrow.string_view())


def normalize_label(text: str) -> str:
    return unicodedata.normalize("NFC", text.strip().replace("\u00a0", " "))


def cast_plain_cells(cells: Any, missing_tokens: tuple[str, ...]) -> PlainCast | None:
    """Cast strings that are all missing values, ungrouped numbers or ISO datetimes, or return None."""
    if len(cells) > PROBE_SIZE and cast_plain_cells(cells[:PROBE_SIZE], missing_tokens) is None:
        return None
    if not missing_tokens and (cast := _cast_numbers(cells, "point")):
        return cast
    cells = _clean_cells(cells, missing_tokens)
    cells = compute.if_else(
        compute.is_in(compute.ascii_lower(cells), MISSING_TOKEN_ARRAY), NULL_STRING, cells
    )
    return _cast_numbers(cells, "point") or _cast_numbers(cells, "comma") or _cast_datetimes(cells)


def convert_cells(cells: Any, source: ColumnSource) -> Any:
    """Convert an Arrow array, a PlainCast or DistinctCells. Typed Parquet columns keep their type."""
    if isinstance(cells, PlainCast):
        return cells.values.cast(ARROW_TYPES[source.parsed_type], safe=False)
    if isinstance(cells, DistinctCells):
        values = convert_cells(cells.encoded.dictionary, source)
        return values.take(cells.encoded.indices)
    if pyarrow.types.is_dictionary(cells.type):
        cells = cells.dictionary_decode()
    if source.parsed_type == "verbatim":
        return cells
    if source.parsed_type in ("label", "category"):
        labels = _convert_labels(cells.cast(pyarrow.string()), source.string_format.missing_tokens)
        return labels.dictionary_encode() if source.parsed_type == "category" else labels
    if not is_text(cells):
        return cells.cast(pyarrow.float64()) if pyarrow.types.is_decimal(cells.type) else cells
    cells = cells.cast(pyarrow.string())
    cast = cast_plain_cells(cells, source.string_format.missing_tokens)
    if cast is not None and cast.is_valid_for(source):
        return convert_cells(cast, source)
    encoded = cells.dictionary_encode()
    values = [_parse_cell(text.strip(), source) for text in encoded.dictionary.to_pylist()]
    return pyarrow.array(values, ARROW_TYPES[source.parsed_type]).take(encoded.indices)


def create_invalid_cell_error(source: ColumnSource, text: str, extra_hint: str = "") -> ValueError:
    hint = f"If it denotes a missing value, pass --missing {text[:40]!r}; otherwise correct or remove it"
    if source.kind == "datetime" and any(map(str.isdigit, text)):
        hint = "Specify the format, as in --date-format %d/%m/%Y, and write a time zone as an offset"
    return ValueError(
        f"Column {source.name!r} must contain {TYPE_DISPLAY_NAMES[source.kind]} in one notation, "
        f"but contains {reprlib.repr(text)}. {hint}.{extra_hint}"
    )


def _parse_cell(text: str, source: ColumnSource) -> Any:
    if is_missing_token(text, source.string_format):
        return None
    value = PARSERS[source.kind](text, source.string_format)
    if value is None:
        if source.string_format.is_lenient:
            return None
        raise create_invalid_cell_error(source, text)
    return float(value) if source.parsed_type == "number" else value


def _clean_cells(cells: Any, missing_tokens: tuple[str, ...]) -> Any:
    """Trim the cells, and replace empty ones and `missing_tokens` with null."""
    cells = compute.utf8_trim_whitespace(cells)
    return compute.if_else(compute.is_in(cells, pyarrow.array(["", *missing_tokens])), NULL_STRING, cells)


def _convert_labels(cells: Any, missing_tokens: tuple[str, ...]) -> Any:
    cells = _clean_cells(cells, missing_tokens)
    if not compute.string_is_ascii(cells).false_count:
        return cells
    encoded = cells.dictionary_encode()
    return pyarrow.array(map(normalize_label, encoded.dictionary.to_pylist())).take(encoded.indices)


def _try_cast(cells: Any, arrow_type: Any) -> Any:
    with suppress(pyarrow.ArrowInvalid):
        (cells.drop_null() if cells.null_count else cells)[:PROBE_SIZE].cast(arrow_type)
        return cells.cast(arrow_type)
    return None


def _cast_numbers(cells: Any, decimal: str) -> PlainCast | None:
    if decimal == "comma":
        if compute.match_substring(cells, ".").true_count:
            return None
        cells = compute.replace_substring(cells, ",", ".")
    floats = _try_cast(cells, pyarrow.float64())  # first, because the integer cast accepts hexadecimal
    if floats is None:
        return None
    integers = _try_cast(cells, pyarrow.int64())
    return PlainCast(floats, decimal) if integers is None else PlainCast(integers)


def _cast_datetimes(cells: Any) -> PlainCast | None:
    for zone in (None, "UTC"):
        timestamps = _try_cast(cells, pyarrow.timestamp("us", zone))
        if timestamps is not None:
            return PlainCast(timestamps)
    return None
