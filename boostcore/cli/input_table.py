"""Reads several files as one table, in batches."""

import difflib
import sys
from collections.abc import Iterable, Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from itertools import repeat
from typing import Any

import pyarrow

from boostcore.cli.cell_conversion import ColumnSource, DistinctCells, PlainCast, convert_cells
from boostcore.cli.file_options import FileOptions
from boostcore.cli.input_file import InputFile
from boostcore.cli.terminal import escape_text
from boostcore.cli.type_inference import ColumnProfile, TypeInference
from boostcore.data.schema import check_unique_names
from boostcore.runtime.thread_count import resolve_thread_count

BATCH_ELEMENTS = 2_000_000
MIN_BATCH_ROWS = 64
MAX_CACHED_BYTES = 400_000_000  # a larger table is read again for each pass
MAX_NAMES_IN_HINT = 8
PANDAS_INDEX_PREFIX = "__index_level_"  # of the Parquet column that stores an unnamed pandas index

ColumnSelection = Mapping[str, ColumnSource]  # by the name of the column in the result


class InputTable:
    """The concatenation of files, with columns matched by name. Call `scan` before reading rows."""

    def __init__(self, files: list[InputFile], options: FileOptions, n_jobs: Any) -> None:
        self.files = files
        self.options = options
        # The estimator reports an invalid n_jobs.
        self.n_threads = resolve_thread_count(n_jobs if isinstance(n_jobs, int) and n_jobs else None)
        self.n_rows = 0
        names = dict.fromkeys(files[0].column_names)
        for file in files[1:]:
            names |= dict.fromkeys(name for name in file.column_names if not files[0].find_columns(name))
        # An unnamed column is a row index, or results from a trailing delimiter on each line.
        self.column_names = [name for name in names if name and not name.startswith(PANDAS_INDEX_PREFIX)]
        # For each batch, the result of ColumnProfile.add_cells by column name.
        self._cached_batches: list[dict[str, Any]] | None = None

    def resolve_name(self, name: str) -> str:
        """Return the spelling of `name` in the first file, or `name` if it has no such column."""
        indices = self.files[0].find_columns(name)
        return self.files[0].column_names[indices[0]] if len(indices) == 1 else name

    def require_columns(self, names: Iterable[str]) -> None:
        """Raise ValueError unless every file has exactly one column with each of `names`."""
        for name in names:
            for file in self.files:
                n_matches = len(file.find_columns(name))
                if not n_matches:
                    raise ValueError(f"{file.path} has no column {name!r}. {_format_name_hint(name, file)}")
                check_unique_names([name] * n_matches)

    def scan(self, names: Iterable[str], label_names: Iterable[str] = ()) -> TypeInference:
        """Count the rows and profile the columns `names`. The columns `label_names` are only cached.

        All rows are scanned, because a sample could miss an invalid value near the end of a file.
        """
        profiles = {name: ColumnProfile() for name in names}
        all_names = list(dict.fromkeys([*profiles, *label_names]))
        self.require_columns(all_names)
        missing_tokens = tuple(self.options.missing)

        def add_cells(name: str, cells: Any) -> Any:
            return profiles[name].add_cells(cells, missing_tokens) if name in profiles else cells

        self._cached_batches = []
        n_cached_bytes = 0
        with ThreadPoolExecutor(self.n_threads) as executor:
            for file in self.files:
                for columns in file.iter_batches(all_names):
                    self.n_rows += len(columns[0])
                    batch = dict(zip(all_names, executor.map(add_cells, all_names, columns), strict=True))
                    n_cached_bytes += sum(_get_array(cells).nbytes for cells in batch.values())
                    if self._cached_batches is None or n_cached_bytes > MAX_CACHED_BYTES:
                        self._cached_batches = None
                    else:
                        self._cached_batches.append(batch)
                _print_empty_rows(file)
        if self.n_rows == 0:
            raise ValueError(f"{self.files[0].path} has no rows after its header.")
        delimiters = {file.text_file.layout.dialect.delimiter for file in self.files if file.text_file}
        return TypeInference(profiles, self.options.string_format, ";" not in delimiters)

    def iter_batches(self, selection: ColumnSelection, n_result_columns: int = 0) -> Iterator[Any]:
        """Yield the selected columns as Arrow tables, in file order.

        `n_result_columns` is the number of columns that the caller adds. They count toward BATCH_ELEMENTS.
        """
        batch_size = max(MIN_BATCH_ROWS, BATCH_ELEMENTS // (len(selection) + n_result_columns))
        for table in self._iter_tables(selection):
            for start in range(0, len(table), batch_size):
                yield table.slice(start, batch_size)

    def read_columns(self, selection: ColumnSelection) -> Any:
        """Return all rows of the selected columns as one Arrow table."""
        return pyarrow.concat_tables(self._iter_tables(selection), promote_options="permissive")

    def _iter_tables(self, selection: ColumnSelection) -> Iterator[Any]:
        sources = list(selection.values())
        names = [source.name for source in sources]
        batches: Iterable[list[Any]]
        if self._cached_batches is not None and all(
            _is_convertible(batch[source.name], source)
            for batch in self._cached_batches
            for source in sources
        ):
            batches = ([batch[name] for name in names] for batch in self._cached_batches)
        else:
            batches = (columns for file in self.files for columns in file.iter_batches(names))
        with ThreadPoolExecutor(self.n_threads) as executor:
            for columns in batches:
                is_cast = all(map(isinstance, columns, repeat(PlainCast)))  # too little work for threads
                arrays = (map if is_cast else executor.map)(convert_cells, columns, sources)
                yield pyarrow.table(list(arrays), names=list(selection))


def _get_array(cells: Any) -> Any:
    return cells[0] if isinstance(cells, PlainCast | DistinctCells) else cells


def _is_convertible(cells: Any, source: ColumnSource) -> bool:
    return not isinstance(cells, PlainCast) or cells.is_valid_for(source)


def _print_empty_rows(file: InputFile) -> None:
    if file.text_file is not None and file.text_file.n_empty_rows:
        n_rows = file.text_file.n_empty_rows
        print(f"Skipped {n_rows:,} empty row(s) in {escape_text(file.path)}.", file=sys.stderr)


def _format_name_hint(unknown_name: str, file: InputFile) -> str:
    """Suggest the most similar column name, or else list the header."""
    if not file.has_header:
        return (
            f"It has no header, so its columns are x0 to x{len(file.column_names) - 1}. "
            "If its first row is a header, pass --header."
        )
    name_by_lowercase = {name.lower(): name for name in file.column_names}
    matches = difflib.get_close_matches(unknown_name.lower(), name_by_lowercase, n=1, cutoff=0.8)
    if matches:
        return f"The closest match is {name_by_lowercase[matches[0]]!r}."
    header = ", ".join(repr(name[:60]) for name in file.column_names[:MAX_NAMES_IN_HINT])
    if len(file.column_names) > MAX_NAMES_IN_HINT:
        header += ", ..."
    return (
        f"Its columns are {header}. If that is not the header, "
        "see --skip-rows, --delimiter, --encoding and --no-header."
    )
