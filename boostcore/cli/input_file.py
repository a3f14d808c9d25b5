"""Opens a local file or standard input in the format that its extension or its content indicates."""

import csv
import datetime
import glob
import re
import shutil
import sys
import tempfile
import warnings
import weakref
import zipfile
from collections import defaultdict
from collections.abc import Collection, Iterator
from contextlib import closing, contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Any

import pyarrow
import pyarrow.parquet

from boostcore.cli.file_options import FileOptions
from boostcore.cli.terminal import escape_text, format_count, format_list
from boostcore.cli.text_file import TextFile, read_head, write_rows
from boostcore.cli.text_layout import fold_name
from boostcore.runtime.optional_imports import import_optional

STANDARD_INPUT = "-"
PARQUET_EXTENSIONS = (".parquet", ".pq")
WORKBOOK_EXTENSIONS = (".xlsx", ".xlsm")
UNSUPPORTED_FORMATS = {
    ".xls": "an Excel 97 workbook",
    ".ods": "an OpenDocument spreadsheet",
    ".arff": "an ARFF file",
    ".json": "a JSON file",
    ".jsonl": "a JSON Lines file",
    ".zip": "a ZIP archive",
}
LIBSVM_LINE = re.compile(r"[-+.\deE]+(\s+qid:\d+)?(\s+\d+:[-+.\w]+)*\s*")
PARQUET_BATCH_ELEMENTS = 2_000_000
MIN_PARQUET_BATCH_ROWS = 1024


def expand_patterns(patterns: list[str]) -> Iterator[str]:
    """Yield the paths that match each glob pattern, sorted."""
    for pattern in patterns:
        if re.match(r"\w\w+://", pattern):
            raise ValueError(f"{pattern} is a URL; only local files are supported. Download it first.")
        is_literal = pattern == STANDARD_INPUT or Path(pattern).exists()
        paths = [pattern] if is_literal else sorted(glob.glob(pattern, recursive=True))
        if not paths:
            raise ValueError(f"No file matches {pattern}.")
        for path in paths:
            if Path(path).is_dir():
                raise ValueError(f"{path} is a directory. Pass a pattern such as 'data/*.csv'.")
            yield path


class InputFile:
    """One input file.

    Attributes
    ----------
    path : str
        As the user passed it.
    local_path : str
        A regular file with the same content, which can be read several times.
    column_names : list of str
        Empty for a LibSVM file, which `LibsvmInput` reads.
    text_file : TextFile or None
        None for Parquet and LibSVM.
    """

    def __init__(self, path: str, options: FileOptions, expected_names: Collection[str]) -> None:
        self.path = path
        self.text_file: TextFile | None = None
        self.column_names: list[str] = []
        self.is_libsvm = False
        self._temporary_directory: Path | None = None
        extension = Path(path).suffix.lower()
        if extension in UNSUPPORTED_FORMATS:
            raise ValueError(
                f"{path} is {UNSUPPORTED_FORMATS[extension]}, which is not supported. "
                "Convert it to CSV, xlsx or Parquet."
            )
        self.local_path = path if path != STANDARD_INPUT and Path(path).is_file() else self._copy_stream()
        self.is_parquet = extension in PARQUET_EXTENSIONS
        with self.translate_errors():
            if self.is_parquet:
                self.column_names = pyarrow.parquet.read_schema(self.local_path).names
            elif extension in WORKBOOK_EXTENSIONS:
                self._open_workbook(options, expected_names)
            else:
                self._open_text(self.local_path, options, expected_names)
        self._indices_by_key = defaultdict(list)
        for index, name in enumerate(self.column_names):
            self._indices_by_key[fold_name(name)].append(index)

    @property
    def has_header(self) -> bool:
        return self.text_file is None or self.text_file.layout.has_header

    def find_columns(self, name: str) -> list[int]:
        """Return the indices of the columns called `name`, or else of those with the same `fold_name`."""
        indices = self._indices_by_key.get(fold_name(name), [])
        return [index for index in indices if self.column_names[index] == name] or indices

    def iter_batches(self, names: list[str]) -> Iterator[list[Any]]:
        """Yield the Arrow arrays of the columns `names`, for each batch of rows."""
        indices = [self.find_columns(name)[0] for name in names]
        with self.translate_errors():
            if self.text_file is not None:
                yield from self.text_file.iter_batches(indices)
                return
            file_names = [self.column_names[index] for index in indices]
            batch_size = max(MIN_PARQUET_BATCH_ROWS, PARQUET_BATCH_ELEMENTS // len(names))
            with pyarrow.parquet.ParquetFile(self.local_path) as file:
                for batch in file.iter_batches(batch_size, columns=list(dict.fromkeys(file_names))):
                    yield [batch.column(name) for name in file_names]

    @contextmanager
    def translate_errors(self) -> Iterator[None]:
        """Convert the errors of the format libraries to a ValueError that names the file and the flag."""
        try:
            yield
        except (ValueError, OSError, EOFError, csv.Error, zipfile.BadZipFile) as error:
            cause = str(error).rstrip(".")
            if isinstance(error, UnicodeError) or "invalid UTF8" in cause:
                cause += ". Pass its encoding, such as --encoding cp1252 or --encoding utf-16"
            elif isinstance(error, csv.Error):
                cause = f"a quote is not closed, or text follows a closing quote ({cause})"
            elif "field(s)" in cause:
                cause += ". Correct the row, or see --delimiter and --skip-rows"
            raise ValueError(f"Cannot read {self.path}: {cause}.") from error

    def _create_temporary_path(self, name: str) -> Path:
        """Return a path in a private directory, which is deleted with this object."""
        if self._temporary_directory is None:
            self._temporary_directory = Path(tempfile.mkdtemp(prefix="boostcore-"))
            weakref.finalize(self, shutil.rmtree, self._temporary_directory, ignore_errors=True)
        return self._temporary_directory / name

    def _copy_stream(self) -> str:
        """Copy standard input or a pipe, which can be read only once, to a temporary file."""
        copy_path = self._create_temporary_path("stream" + Path(self.path).suffix)
        with copy_path.open("wb") as copy:
            if self.path == STANDARD_INPUT:
                shutil.copyfileobj(sys.stdin.buffer, copy)
            else:
                with open(self.path, "rb") as stream:
                    shutil.copyfileobj(stream, copy)
        return str(copy_path)

    def _open_text(self, path: str, options: FileOptions, expected_names: Collection[str]) -> None:
        head = read_head(path, options)
        records = [record for line in head if (record := line.partition("#")[0].strip())]
        if any(":" in record for record in records) and all(map(LIBSVM_LINE.fullmatch, records)):
            self.is_libsvm = True
            return
        temporary_path = self._create_temporary_path("rewritten.csv")
        self.text_file = TextFile(path, head, options, expected_names, temporary_path)
        self.column_names = self.text_file.column_names
        n_title_lines = self.text_file.layout.n_title_lines
        if n_title_lines and options.skip_rows is None:
            lines = format_count(n_title_lines, "line")
            print(f"Skipped {lines} above the table in {escape_text(self.path)}.", file=sys.stderr)

    def _open_workbook(self, options: FileOptions, expected_names: Collection[str]) -> None:
        """Convert one worksheet to CSV, so that its titles, header and cells follow the rules for text."""
        openpyxl = import_optional("openpyxl", "cli")
        worksheet_path = self._create_temporary_path("worksheet.csv")
        with warnings.catch_warnings(), open(self.local_path, "rb") as stream:
            warnings.simplefilter("ignore")  # about styles and extensions, which do not affect the values
            try:
                workbook = openpyxl.load_workbook(stream, read_only=True, data_only=True)
            except KeyError as error:
                raise ValueError(f"it is not a workbook ({error})") from None
            with closing(workbook):
                worksheet = _select_worksheet(workbook, options.worksheet)
                worksheet.reset_dimensions()  # some programs declare too few rows
                rows = [
                    [_format_cell(value, options) for value in row]
                    for row in worksheet.iter_rows(values_only=True)
                ]
        width = max(map(len, rows), default=0)
        write_rows((row + [""] * (width - len(row)) for row in rows), worksheet_path)
        self._open_text(
            str(worksheet_path), replace(options, delimiter=",", encoding="utf-8"), expected_names
        )


def _select_worksheet(workbook: Any, name: str | None) -> Any:
    worksheets = {worksheet.title: worksheet for worksheet in workbook.worksheets}
    if name is None:
        names = [title for title, worksheet in worksheets.items() if any(map(any, worksheet.values))] or list(
            worksheets
        )
        if len(names) > 1:
            raise ValueError(f"it has the worksheets {format_list(names)}. Select one with --worksheet")
        name = names[0]
    if name not in worksheets:
        raise ValueError(f"--worksheet must be one of {format_list(worksheets)}; got {name!r}")
    return worksheets[name]


def _format_cell(value: Any, options: FileOptions) -> str:
    if isinstance(value, datetime.timedelta):
        minutes, seconds = divmod(value.total_seconds(), 60)
        return f"{minutes // 60:.0f}:{minutes % 60:02.0f}:{seconds:09.6f}"
    if isinstance(value, float) and options.decimal == "comma":
        return str(value).replace(".", ",")
    return "" if value is None else str(value)
