"""Writes result tables. Files are replaced atomically, and CSV text is escaped against formula injection."""

import sys
from collections.abc import Iterator
from contextlib import nullcontext
from itertools import chain
from pathlib import Path
from typing import Any

import pyarrow
import pyarrow.compute
import pyarrow.csv
import pyarrow.parquet

from boostcore.cli.command_input import NamedColumns
from boostcore.cli.input_file import PARQUET_EXTENSIONS
from boostcore.data.schema import check_unique_names
from boostcore.runtime.atomic_write import replace_atomically

NUMBER_PATTERN = r"(?i)[-+]?((\d+\.?\d*|\.\d+)(e[-+]?\d+)?|inf(inity)?)"
FORMULA_PREFIX_PATTERN = r"^(\s*[-+=@]|[\t\r])"
DELIMITER_BY_EXTENSION = {".csv": ",", ".tsv": "\t", ".txt": ",", "": ","}


def create_table(columns: NamedColumns) -> Any:
    """Return an Arrow table, or raise ValueError if two columns have the same name."""
    names, values = zip(*columns, strict=True)
    check_unique_names(names)
    return pyarrow.table(list(values), names=list(names))


def write_batches(batches: Iterator[Any], path: str | None) -> None:
    """Write Arrow tables to `path` in the format of its extension, or to standard output as CSV if None."""
    extension = Path(path or "").suffix.lower()
    if extension not in (*DELIMITER_BY_EXTENSION, *PARQUET_EXTENSIONS):
        raise ValueError(f"--output must end in .csv, .tsv or .parquet; got {path}.")
    if extension in DELIMITER_BY_EXTENSION:
        batches = map(_escape_table, batches)
    with nullcontext() if path is None else replace_atomically(path) as temporary_path:
        first_batch = next(batches)
        with (
            nullcontext(sys.stdout.buffer) if temporary_path is None else temporary_path.open("wb") as sink,
            _open_writer(sink, first_batch.schema, extension) as writer,
        ):
            for batch in chain([first_batch], batches):
                writer.write_table(batch.cast(first_batch.schema))


def _open_writer(sink: Any, schema: Any, extension: str) -> Any:
    if extension in PARQUET_EXTENSIONS:
        return pyarrow.parquet.ParquetWriter(sink, schema)
    options = pyarrow.csv.WriteOptions(delimiter=DELIMITER_BY_EXTENSION[extension])
    return pyarrow.csv.CSVWriter(sink, schema, write_options=options)


def _escape_table(table: Any) -> Any:
    names = _escape_formulas(pyarrow.array(table.column_names)).to_pylist()
    return pyarrow.table(list(map(_escape_formulas, table.columns)), names=names)


def _escape_formulas(values: Any) -> Any:
    """Prefix an apostrophe to text that a spreadsheet would evaluate, except to signed numbers."""
    if values.type not in (pyarrow.string(), pyarrow.large_string(), pyarrow.binary()):
        return values
    is_number = pyarrow.compute.match_substring_regex(values, f"^(?:{NUMBER_PATTERN})$")
    escaped_values = pyarrow.compute.replace_substring_regex(values, FORMULA_PREFIX_PATTERN, r"'\1")
    return pyarrow.compute.if_else(is_number, values, escaped_values)
