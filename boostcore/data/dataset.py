"""A table that is binned once and then used for many fits."""

from collections.abc import Callable
from functools import partial
from operator import attrgetter
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np

from boostcore.data.binning.bin_edges import MAX_UINT8_BINS, get_edge_sample_size, normalize_max_bin
from boostcore.data.binning.binned_table import BinnedTable, bin_for_training
from boostcore.data.binning.bundling import BUNDLING_SAMPLE_SIZE
from boostcore.data.column import Column
from boostcore.data.derived.target_statistics import select_statistics_columns
from boostcore.data.ingest.batches import BatchStream
from boostcore.data.ingest.schema_inference import TableStatistics, scan_table
from boostcore.data.ingest.schema_reader import as_table, infer_schema
from boostcore.data.ingest.streamed_table import StreamedTable
from boostcore.data.limits import LIMITS, check_limit
from boostcore.data.recoding import recode_table
from boostcore.data.row_sample import get_profile_sample_size, sample_row_runs, sample_rows_stratified
from boostcore.data.schema import Schema
from boostcore.data.string_format import StringFormat, create_string_options
from boostcore.data.table import Block, Table
from boostcore.data.table_views import ALL, take_rows
from boostcore.runtime.collective import SINGLE_PROCESS, Collective
from boostcore.runtime.memory import Allocator, allocate_aligned_zeros, allocate_mapped_zeros
from boostcore.runtime.thread_count import resolve_thread_count
from boostcore.runtime.thread_pool import ThreadPool, get_thread_pool

MAX_BINS = 65535
METADATA_FIELDS = ("y", "sample_weight", "offset", "qid")


class Dataset(Table):
    """The rows of X, binned once. Pass it as X to any estimator, and index it by rows to make folds.

    A Dataset references X without copying it, so X must not be modified while the Dataset is in use. Its
    `max_bin` and `categorical_features` apply to every fit, and a row subset keeps the bin edges of the
    full Dataset.

    Parameters
    ----------
    X : dataframe, array or sparse matrix of shape (n_rows, n_features)
        Any input that `fit` accepts.
    max_bin : int, default=255
        The maximum number of bins of a numeric feature, from 2 to 65535.
    categorical_features : list of str or int, or bool mask, optional
        Columns to treat as categorical, in addition to those with strings or a categorical dtype.
    text_features : list of str or int, bool mask or False, optional
        Columns to treat as text, in addition to the detected ones. False disables the detection.
    decimal : {"point", "comma"}, optional
        The decimal mark of numbers in string columns. By default, it is inferred.
    date_format : str or list of str, optional
        The `strptime` format(s) of dates in string columns. By default, they are inferred.
    n_jobs : int, optional
        The number of threads for binning, as in the estimators.

    Attributes
    ----------
    y : ndarray of shape (n_rows,), or None
        The `target` column of `from_batches`; a structured array if there are several.
    sample_weight, offset, qid : ndarray of shape (n_rows,), or None
        The corresponding columns of `from_batches`. `fit` uses each unless it is passed explicitly.
    """

    y: np.ndarray | None = None
    sample_weight: np.ndarray | None = None
    offset: np.ndarray | None = None
    qid: np.ndarray | None = None

    def __init__(
        self,
        X: Any,
        *,
        max_bin: int = MAX_UINT8_BINS,
        categorical_features: Any = None,
        text_features: Any = None,
        decimal: str | None = None,
        date_format: Any = None,
        n_jobs: int | None = None,
    ) -> None:
        _check_max_bin(max_bin)
        schema = infer_schema(
            X,
            categorical_features,
            string_options=create_string_options(decimal, date_format),
            text_features=text_features,
        )
        table = as_table(X, schema)
        binned = bin_columns(table, schema, max_bin, get_thread_pool(resolve_thread_count(n_jobs)))
        self._set_data(schema, table, binned, max_bin)

    @classmethod
    def from_batches(
        cls,
        source: Any,
        *,
        target: Any = None,
        sample_weight: Any = None,
        offset: Any = None,
        qid: Any = None,
        path: str | PathLike[str] | None = None,
        max_bin: int = MAX_UINT8_BINS,
        categorical_features: Any = None,
        text_features: Any = None,
        decimal: str | None = None,
        date_format: Any = None,
        n_jobs: int | None = None,
    ) -> "Dataset":
        """Bin a stream of tables in three or four passes.

        Parameters
        ----------
        source : callable or iterable
            A function that returns an iterator of tables, or an iterable that can be iterated repeatedly.
            It must yield the same batches in every pass, for as long as the Dataset is in use.
        target : str, int or list of these, optional
            The name or index of the target column(s). They become `dataset.y` and are not features.
        sample_weight, offset, qid : str or int, optional
            The name or index of a column that becomes the attribute of the same name, which `fit` uses,
            and is not a feature. Rows with weight 0 are dropped.
        path : path-like, optional
            A directory for the bins, as memory-mapped files that are deleted with the Dataset.
        max_bin, categorical_features, text_features, decimal, date_format, n_jobs
            As for `Dataset`.

        Returns
        -------
        Dataset
            It has the same bins as a Dataset of the concatenated batches.
        """
        _check_max_bin(max_bin)
        thread_pool = get_thread_pool(resolve_thread_count(n_jobs))
        allocate = _create_allocator(path)
        metadata_columns = {"target": target, "sample_weight": sample_weight, "offset": offset, "qid": qid}
        batches = BatchStream(source, metadata_columns, thread_pool.n_threads)
        string_options = create_string_options(decimal, date_format)
        schema, n_rows, metadata = _scan_batches(batches, categorical_features, text_features, string_options)
        sampled_rows = _get_sampled_rows(n_rows, len(schema), max_bin)
        table = StreamedTable(batches, schema, n_rows, sampled_rows, allocate)
        binned = bin_columns(table, schema, max_bin, thread_pool, SINGLE_PROCESS, allocate)
        table.cursor.window.clear()
        dataset = cls.__new__(cls)
        dataset._set_data(schema, table, binned, max_bin)
        for attribute, role in zip(METADATA_FIELDS, metadata_columns, strict=True):
            setattr(dataset, attribute, metadata.get(role))
        return dataset

    def _set_data(self, schema: Schema, table: Table, binned: BinnedTable, max_bin: int) -> None:
        self.schema = schema
        self.table = table
        self.binned = binned
        self.max_bin = int(max_bin)
        self.n_rows, self.n_columns = table.n_rows, table.n_columns
        self.is_sparse = table.is_sparse
        self.is_streamed = table.is_streamed

    @property
    def shape(self) -> tuple[int, int]:
        """The number of rows and of feature columns."""
        return self.n_rows, self.n_columns

    def __len__(self) -> int:
        return self.n_rows

    def __getitem__(self, rows: Any) -> "Dataset":
        if isinstance(rows, tuple) and rows[1:] == (...,):  # scikit-learn indexes as X[rows, ...]
            rows = rows[0]
        if isinstance(rows, str | tuple):
            raise TypeError(
                f"A Dataset is indexed by rows only; got an index of type {type(rows).__name__}. "
                "Select the columns before creating it."
            )
        rows = np.atleast_1d(np.arange(self.n_rows)[rows])
        subset = type(self).__new__(type(self))
        subset._set_data(self.schema, take_rows(self.table, rows), self.binned.take(rows), self.max_bin)
        for attribute in METADATA_FIELDS:
            values = getattr(self, attribute)
            if values is not None:
                setattr(subset, attribute, values[rows])
        return subset

    def __repr__(self) -> str:
        return f"Dataset({self.n_rows:,} rows, {self.n_columns:,} columns, max_bin={self.max_bin})"

    def read(self, rows: slice | np.ndarray, columns: slice = ALL) -> Block:
        return self.table.read(rows, columns)

    def read_raw(self, rows: slice | np.ndarray, column: int) -> list[Any]:
        return self.table.read_raw(rows, column)

    def get_block_size(self) -> int:
        return self.table.get_block_size()


def create_binned_dataset(schema: Schema, table: Table, binned: BinnedTable, max_bin: int) -> Dataset:
    """Wrap `table` and its existing bins, `binned`, in a Dataset without copying either."""
    dataset = Dataset.__new__(Dataset)
    dataset._set_data(schema, table, binned, max_bin)
    return dataset


def bin_columns(
    table: Table,
    schema: Schema,
    max_bin: int,
    thread_pool: ThreadPool,
    collective: Collective = SINGLE_PROCESS,
    allocate: Allocator = allocate_aligned_zeros,
    bin_table: Callable[..., BinnedTable] = bin_for_training,
    allows_statistics: bool = True,
) -> BinnedTable:
    """Bin the input columns of the training rows.

    High-cardinality categorical columns are marked unusable, because target statistics replace them.

    Parameters
    ----------
    table : Table
        The local rows.
    schema : Schema
        The schema of `table`.
    max_bin : int
        The maximum number of bins of a numeric column, excluding the missing bin.
    thread_pool : ThreadPool
    collective : Collective
        The workers that hold the rows.
    allocate : Allocator
        Allocates the bin arrays.
    bin_table : callable
        The backend's implementation of `bin_for_training`.
    allows_statistics : bool
        If False, only the columns that exceed the number of bins are unusable.

    Returns
    -------
    BinnedTable
    """
    category_counts = {
        index: column.n_categories
        for index, column in schema.encoded_columns.items()
        if column.kind == "category"
    }
    _, n_total_rows = collective.get_row_offset_and_total(table.n_rows)
    category_counts |= dict.fromkeys(
        select_statistics_columns(schema, n_total_rows if allows_statistics else LIMITS["rows"]), 0
    )
    return bin_table(table, max_bin, category_counts, thread_pool, collective, allocate)


def get_model_table(X: Any, schema: Schema) -> Table:
    """Return X as a Table with the columns of a model's `schema`.

    A Table is returned unchanged. Raises ValueError if X is a Dataset that encodes its columns differently,
    other than by having labels that `schema` omits.
    """
    if not isinstance(X, Dataset) or X.schema is schema:
        return X if isinstance(X, Table) else as_table(X, schema)
    if len(X.schema) != len(schema) or not all(map(_is_compatible, X.schema.columns, schema.columns)):
        raise ValueError(
            "X is a Dataset whose columns or categories are not the model's. Pass the unbinned table instead."
        )
    return recode_table(X, X.schema, schema)


def _is_compatible(column: Column, model_column: Column) -> bool:
    get_encoding = attrgetter("name", "kind", "origin", "has_text", "vector_length")
    if get_encoding(column) != get_encoding(model_column):
        return False
    if model_column.n_omitted_labels:
        return set(model_column.retained_labels) <= set(column.retained_labels)
    return column.retained_labels == model_column.retained_labels


def _check_max_bin(max_bin: Any) -> None:
    if not isinstance(max_bin, int | np.integer) or not 2 <= max_bin <= MAX_BINS:
        raise ValueError(f"max_bin must be an integer from 2 to {MAX_BINS}; got {max_bin!r}.")


def _create_allocator(path: str | PathLike[str] | None) -> Allocator:
    """Return an allocator of memory-mapped arrays in the directory `path`, or of arrays in RAM if None."""
    if path is None:
        return allocate_aligned_zeros
    bins_directory = Path(path).resolve()
    if bins_directory.is_file():
        raise ValueError(f"path must be a directory; got the regular file {str(path)!r}.")
    bins_directory.mkdir(parents=True, exist_ok=True)
    return partial(allocate_mapped_zeros, bins_directory)


def _scan_batches(
    batches: BatchStream, categorical_features: Any, text_features: Any, string_options: StringFormat
) -> tuple[Schema, int, dict[str, np.ndarray]]:
    """Make the first pass, and return the schema, the number of rows and the metadata columns by role."""
    statistics = TableStatistics()
    metadata_chunks: dict[str, list[np.ndarray]] = {role: [] for role in batches.metadata_columns}
    for batch in batches:
        statistics.merge(
            scan_table(batch.features, categorical_features, batch.nonzero_weight_rows, text_features)
        )
        check_limit("rows", statistics.n_rows, "source")
        for role, chunks in metadata_chunks.items():
            chunks.append(batch.read_metadata(role))
    schema = statistics.build_schema(string_options, detects_text=text_features is not False)
    return (
        schema,
        statistics.n_rows,
        {role: np.concatenate(chunks) for role, chunks in metadata_chunks.items()},
    )


def _get_sampled_rows(n_rows: int, n_columns: int, max_bin: int) -> np.ndarray:
    """Return the sorted union of the samples for bin edges, bundling, dependence and the model's profile."""
    sizes = [get_edge_sample_size(n_columns, normalize_max_bin(max_bin)), BUNDLING_SAMPLE_SIZE]
    sizes += [get_profile_sample_size(n_columns, is_sparse) for is_sparse in (False, True)]
    samples = [sample_rows_stratified(n_rows, min(size, n_rows)) for size in sizes]
    return np.unique(np.concatenate([*samples, sample_row_runs(n_rows, n_columns)]))
