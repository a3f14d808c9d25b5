"""Reads a delimited text file as batches of string columns."""

import csv
import io
import reprlib
from collections.abc import Collection, Iterable, Iterator
from itertools import chain, islice
from pathlib import Path
from typing import Any, TextIO

import pyarrow
import pyarrow.csv
from pyarrow import compute

from boostcore.cli.file_options import FileOptions
from boostcore.cli.text_layout import Dialect, detect_layout

MAX_HEAD_LINES = 200
MAX_HEAD_CHARACTERS = 1 << 21
MIN_BLOCK_BYTES = 1 << 22
BLOCK_BYTES_PER_COLUMN = 1 << 13  # keeps the cost per column and block small in a wide file
MAX_BLOCK_BYTES = 1 << 28


def open_text(path: str, encoding: str) -> TextIO:
    """Open a file as text. It is decompressed if its extension is .gz, .bz2, .lz4 or .zst."""
    return io.TextIOWrapper(pyarrow.input_stream(path), encoding, newline="")


def read_head(path: str, options: FileOptions) -> list[str]:
    """Return the lines that --skip-rows skips and the next ones, without the byte order mark."""
    with open_text(path, options.encoding) as stream:
        lines = list(islice(stream, (options.skip_rows or 0) + 4))
        lines += stream.readlines(MAX_HEAD_CHARACTERS)[:MAX_HEAD_LINES]
    if not lines:
        raise ValueError("it is empty")
    return [lines[0].removeprefix("\ufeff"), *lines[1:]]


def write_rows(rows: Iterable[Iterable[Any]], path: Path) -> None:
    """Write `rows` as UTF-8 CSV."""
    with path.open("w", encoding="utf-8", newline="") as stream:
        csv.writer(stream).writerows(rows)


class TextFile:
    """A text table. Arrow reads it, after the csv module has rewritten any dialect that Arrow lacks.

    Parameters
    ----------
    path : str
    head : list of str
        The result of `read_head`.
    options : FileOptions
    expected_names : collection of str
        Column names that identify the header.
    temporary_path : Path
        The location for the rewritten file.
    """

    def __init__(
        self,
        path: str,
        head: list[str],
        options: FileOptions,
        expected_names: Collection[str],
        temporary_path: Path,
    ) -> None:
        self.layout = detect_layout(head, options, expected_names)
        self.column_names = self.layout.column_names
        self.path = path
        self.dialect = self.layout.dialect
        self.n_skipped_lines = self.layout.n_title_lines
        self.n_empty_rows = 0  # in the last pass
        self._are_quotes_checked = False
        delimiter = self.dialect.delimiter
        is_native = len(delimiter.encode()) == 1 and delimiter != " " and options.is_utf8
        if not is_native or any(f'{delimiter} "' in line for line in head):
            self._rewrite(options.encoding, temporary_path)

    def iter_batches(self, indices: list[int]) -> Iterator[list[Any]]:
        """Yield the string arrays of the columns `indices`, without the rows that have only delimiters."""
        self.n_empty_rows = 0
        for batch in self._iter_arrow_batches():
            self._check_quotes(batch.column(batch.num_columns - 1))
            columns = [batch.column(index) for index in indices]
            is_empty = _find_empty_rows(batch)
            if is_empty is not None:
                self.n_empty_rows += is_empty.true_count
                columns = [column.filter(compute.invert(is_empty)) for column in columns]
            yield columns

    def _rewrite(self, encoding: str, temporary_path: Path) -> None:
        with open_text(self.path, encoding) as stream:
            lines = chain([stream.readline().removeprefix("\ufeff")], stream)
            rows = self.dialect.read_rows(islice(lines, self.n_skipped_lines, None), is_strict=True)
            write_rows((cells for _, cells in rows), temporary_path)
        self.path = str(temporary_path)
        self.dialect = Dialect(",")
        self.n_skipped_lines = 0
        self._are_quotes_checked = True

    def _iter_arrow_batches(self) -> Iterator[Any]:
        n_columns = len(self.column_names)
        keys = list(map(str, range(n_columns)))
        invalid_rows = []

        def handle_invalid_row(row: Any) -> str:
            if not row.text.replace(self.dialect.delimiter, "").strip():
                return "skip"
            invalid_rows.append(row)
            return "error"

        read_options = pyarrow.csv.ReadOptions(
            use_threads=False,  # with threads, an invalid row has no number
            block_size=min(max(MIN_BLOCK_BYTES, BLOCK_BYTES_PER_COLUMN * n_columns), MAX_BLOCK_BYTES),
            column_names=keys,
            skip_rows=self.n_skipped_lines,
            skip_rows_after_names=int(self.layout.has_header),
        )
        parse_options = pyarrow.csv.ParseOptions(
            delimiter=self.dialect.delimiter,
            escape_char=self.dialect.escape_character or False,
            newlines_in_values=True,
            ignore_empty_lines=n_columns > 1,  # in a single column, an empty line is a missing value
            invalid_row_handler=handle_invalid_row,
        )
        convert_options = pyarrow.csv.ConvertOptions(column_types=dict.fromkeys(keys, pyarrow.string()))
        try:
            with pyarrow.csv.open_csv(self.path, read_options, parse_options, convert_options) as reader:
                yield from reader
        except pyarrow.ArrowInvalid as error:
            if invalid_rows:
                row = invalid_rows[0]
                raise ValueError(
                    f"row {row.number} has {row.actual_columns} field(s) instead of {n_columns}: "
                    f"{reprlib.repr(row.text)}"
                ) from None
            if "straddl" in str(error):
                raise ValueError("a quote is not closed, or a row is longer than 4 MB") from None
            if "Empty CSV" not in str(error):
                raise

    def _check_quotes(self, last_column: Any) -> None:
        """Raise csv.Error if a quote in the last column is not closed, which makes Arrow merge rows."""
        if self._are_quotes_checked or not compute.match_substring(last_column, "\n").true_count:
            return
        with open_text(self.path, "utf-8-sig") as stream:
            for _ in self.dialect.read_rows(islice(stream, self.n_skipped_lines, None), is_strict=True):
                pass
        self._are_quotes_checked = True


def _find_empty_rows(batch: Any) -> Any:
    """Return a mask of the rows whose cells are all blank, or None if there is none."""
    if batch.num_columns == 1:
        return None
    is_empty = pyarrow.scalar(True)
    for column in batch.columns:
        is_empty = compute.and_(is_empty, compute.equal(compute.ascii_trim_whitespace(column), ""))
        if not is_empty.true_count:
            return None
    return is_empty
