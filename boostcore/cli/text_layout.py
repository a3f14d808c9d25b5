"""Detects the delimiter and the header of a text table from its first lines."""

import csv
import re
import unicodedata
from collections import Counter
from collections.abc import Collection, Iterable, Iterator
from itertools import pairwise
from typing import NamedTuple

from boostcore.cli.file_options import FileOptions
from boostcore.data.compact_columns import make_default_names
from boostcore.data.ingest.string_parser import MISSING_TOKENS, NUMERIC_DATE, PLAIN_NUMBER, split_number

DELIMITERS = "\t;|,"  # in order of preference: the comma is also a decimal mark
DELIMITER_DECLARATION = re.compile(r'"?sep=(.)"?\s*')  # the first line that Excel recognizes
UNIT_SEPARATOR = "\x1f"  # replaces a delimiter of several characters, which the csv module does not support
MAX_TITLE_ROWS = 50
MAX_FIELD_LENGTH = 2**31 - 1


class Dialect(NamedTuple):
    delimiter: str
    escape_character: str | None = None

    def read_rows(self, lines: Iterable[str], is_strict: bool = False) -> Iterator[tuple[int, list[str]]]:
        """Yield the index of the first line of each row, and its cells."""
        delimiter = self.delimiter
        if delimiter == " ":
            lines = (line.strip() + "\n" for line in lines)
        elif len(delimiter) > 1:
            lines = (line.replace(self.delimiter, UNIT_SEPARATOR) for line in lines)
            delimiter = UNIT_SEPARATOR
        csv.field_size_limit(MAX_FIELD_LENGTH)
        reader = csv.reader(
            lines,
            delimiter=delimiter,
            escapechar=self.escape_character,
            skipinitialspace=True,
            strict=is_strict,
        )
        line_index = 0
        for cells in reader:
            if len(self.delimiter) > 1:
                cells = [cell.replace(UNIT_SEPARATOR, self.delimiter) for cell in cells]
            yield line_index, cells
            line_index = reader.line_num


class TextLayout(NamedTuple):
    dialect: Dialect
    column_names: list[str]  # x0, x1, ... if there is no header
    has_header: bool
    n_title_lines: int  # before the header, or before the first row if there is none


def fold_name(name: str) -> str:
    """Return a key that is equal for names that differ only in letter case, spacing or Unicode form."""
    return " ".join(unicodedata.normalize("NFC", name).casefold().split())


def detect_layout(lines: list[str], options: FileOptions, expected_names: Collection[str]) -> TextLayout:
    """Return the layout of a file that begins with `lines`. The header may contain `expected_names`."""
    start = options.skip_rows or 0
    delimiter = "\t" if options.delimiter == r"\t" else options.delimiter
    if options.skip_rows is None and (declaration := DELIMITER_DECLARATION.fullmatch(lines[0])):
        start = 1
        delimiter = delimiter or declaration[1]
    lines = lines[start:]
    expected_keys = {fold_name(name) for name in expected_names if not PLAIN_NUMBER.fullmatch(name)}
    dialect = _create_dialect(lines, delimiter or _detect_delimiter(lines, expected_keys))
    numbered_rows = [(index, cells) for index, cells in dialect.read_rows(lines) if "".join(cells).strip()]
    if not numbered_rows:
        raise ValueError("it has no rows")
    rows = [[cell.strip() for cell in cells] for _, cells in numbered_rows]
    first_row = _find_first_row(rows, expected_keys) if options.skip_rows is None else 0
    header, *data_rows = rows[first_row:]
    has_header = options.header
    if has_header is None:
        has_header = _count_matches(header, expected_keys) > 0 or not _resembles_data(header, data_rows)
    names = _match_trailing_delimiters(header, data_rows) if has_header else make_default_names(len(header))
    return TextLayout(dialect, names, has_header, start + numbered_rows[first_row][0])


def _create_dialect(lines: list[str], delimiter: str) -> Dialect:
    """Use backslash escapes if a backslash precedes a quote that neither ends a field nor is doubled."""
    escaped_quote = re.compile(rf'\\"[^"\r\n{re.escape(delimiter)}]')
    return Dialect(delimiter, "\\" if any(map(escaped_quote.search, lines)) else None)


def _detect_delimiter(lines: list[str], expected_keys: set[str]) -> str:
    """Return the delimiter that gives the most rows of equal length, preferably with a matching header."""
    scores = {}
    for delimiter in DELIMITERS + " ":
        dialect = _create_dialect(lines, delimiter)
        rows = [cells for _, cells in dialect.read_rows(lines) if "".join(cells).strip()]
        width, n_rows = _get_modal_width(rows)
        has_match = any(_count_matches(cells, expected_keys) for cells in rows[:MAX_TITLE_ROWS])
        if delimiter == "," and width == 1 and has_match:
            scores[delimiter] = (True, n_rows)  # a single column
        elif width > 1 and (delimiter != " " or (not scores and (has_match or len(rows[0]) == width))):
            scores[delimiter] = (has_match, n_rows)
    return max(scores, key=scores.__getitem__, default=",")


def _get_modal_width(rows: list[list[str]]) -> tuple[int, int]:
    """Return the most frequent row length, the largest if several are, and the number of such rows."""
    return max(Counter(map(len, rows)).items(), key=lambda item: item[::-1], default=(0, 0))


def _count_matches(cells: list[str], expected_keys: set[str]) -> int:
    return len(expected_keys.intersection(map(fold_name, cells)))


def _find_first_row(rows: list[list[str]], expected_keys: set[str]) -> int:
    """Return the index of the row that best matches the expected names, or else of the first non-title."""
    width, _ = _get_modal_width(rows)
    ranks = [
        (_count_matches(cells, expected_keys), not _is_title(cells, width)) for cells in rows[:MAX_TITLE_ROWS]
    ]
    return ranks.index(max(ranks))


def _is_title(cells: list[str], width: int) -> bool:
    """Return whether a row begins with a word and fills at most half of the columns."""
    begins_with_word = cells[0].lower() not in MISSING_TOKENS and not _is_value(cells[0])
    return begins_with_word and 2 * sum(map(bool, cells)) <= width


def _is_value(cell: str) -> bool:
    return split_number(cell) is not None or NUMERIC_DATE.match(cell) is not None


def _resembles_data(cells: list[str], data_rows: list[list[str]]) -> bool:
    """Return whether `cells` has a number or a date in some column, and no word above such values."""
    integers = [int(cell) for cell in cells if cell.isdecimal()]
    is_sequence = len(integers) > 1 and all(right == left + 1 for left, right in pairwise(integers))
    if is_sequence and (integers[0] > 1000 or (integers[0] == 0 and len(integers) == sum(map(bool, cells)))):
        return False  # years, or the default column names of a dataframe
    words = [index for index, cell in enumerate(cells) if not _is_value(cell)]
    return len(words) < len(cells) and not any(
        _is_value(row[index])
        for index in words
        if cells[index].lower() not in MISSING_TOKENS
        for row in data_rows
        if index < len(row)
    )


def _match_trailing_delimiters(header: list[str], data_rows: list[list[str]]) -> list[str]:
    """Pad or truncate `header` to the width of the rows, if they differ only by empty trailing cells."""
    width, _ = _get_modal_width(data_rows or [header])
    if any(header[width:]) or any(any(cells[len(header) :]) for cells in data_rows):
        return header
    return (header + [""] * width)[:width]
