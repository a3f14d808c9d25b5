"""A re-iterable stream of tables, with checksums that detect a change between passes."""

import itertools
import zlib
from collections.abc import Iterable, Iterator, Mapping
from os import PathLike
from typing import Any, NamedTuple

import numpy as np

from boostcore.data.column import Column
from boostcore.data.compact_columns import make_default_names
from boostcore.data.ingest.column_chunk import ColumnChunk, read_column_chunk
from boostcore.data.ingest.column_indices import resolve_column_indices
from boostcore.data.ingest.raw_values import encode_vectors, find_vector_length, read_raw_values
from boostcore.data.ingest.sources import InputAdapter, create_input_adapter, is_sparse
from boostcore.data.ingest.targets import read_numbers
from boostcore.data.schema import check_unique_names
from boostcore.data.table_views import ALL
from boostcore.runtime.thread_pool import get_thread_pool


class Batch(NamedTuple):
    features: InputAdapter
    metadata: dict[str, dict[str, Any]]  # the non-feature columns, by role (such as "target") and by name
    nonzero_weight_rows: np.ndarray | None  # None if no weight is 0

    def read_metadata(self, role: str) -> np.ndarray:
        """Copy the rows with nonzero weight of a role's column; several columns give a structured array."""
        rows = ALL if self.nonzero_weight_rows is None else self.nonzero_weight_rows
        columns = {
            name: _copy_to_array(read_column_chunk(column, rows, role))
            for name, column in self.metadata[role].items()
        }
        if len(columns) == 1:
            return columns.popitem()[1]
        dtype = np.dtype([(name, values.dtype) for name, values in columns.items()])
        return np.asarray(np.rec.fromarrays(list(columns.values()), dtype))


class BatchStream:
    """Yields the non-empty batches of `source` in each pass.

    `metadata_columns` maps a role, such as "target", to a non-feature column, a list of them, or None.
    """

    def __init__(self, source: Any, metadata_columns: Mapping[str, Any], n_threads: int) -> None:
        if isinstance(source, Iterator):
            raise TypeError(
                "source is read in several passes, but it is an iterator, which can be read only once. "
                "Pass a list, or a function that returns a new iterator."
            )
        is_table = hasattr(source, "shape") or isinstance(source, str | Mapping)
        if is_table or not (callable(source) or isinstance(source, Iterable)):
            raise TypeError(
                "source must be a list of tables, or a function that returns an iterator of them; "
                f"got a {type(source).__name__}."
            )
        self.source = source
        self.n_threads = n_threads
        self.metadata_columns = {
            role: list(columns) if isinstance(columns, list | tuple) else [columns]
            for role, columns in metadata_columns.items()
            if columns is not None
        }
        # (n_rows, CRC-32) of each batch, set by the first complete pass.
        self.batch_checksums: list[tuple[int, int]] | None = None

    def __iter__(self) -> Iterator[Batch]:
        tables = self.source if isinstance(self.source, Iterable) else self.source()
        checksums: list[tuple[int, int]] = []
        for adapter in map(_create_batch_adapter, tables):
            if adapter.n_rows == 0:
                continue
            checksum = (adapter.n_rows, _compute_checksum(adapter, self.n_threads))
            self._check_batch_unchanged(len(checksums), checksum)
            checksums.append(checksum)
            yield self._split_metadata(adapter)
        if self.batch_checksums is not None and len(checksums) < len(self.batch_checksums):
            raise _create_changed_error(
                f"it ended after {len(checksums)} of {len(self.batch_checksums)} batches"
            )
        self.batch_checksums = checksums

    def _check_batch_unchanged(self, index: int, checksum: tuple[int, int]) -> None:
        expected = self.batch_checksums
        if expected is not None and (index >= len(expected) or expected[index] != checksum):
            raise _create_changed_error(f"batch {index} differs from the first pass")

    def _split_metadata(self, adapter: InputAdapter) -> Batch:
        names = adapter.names or make_default_names(adapter.n_columns)
        check_unique_names(names)
        indices_by_role = {
            role: resolve_column_indices(columns, names, role)
            for role, columns in self.metadata_columns.items()
        }
        metadata = {
            role: {names[index]: adapter.get_column(index) for index in indices}
            for role, indices in indices_by_role.items()
        }
        features = _drop_columns(adapter, set(itertools.chain(*indices_by_role.values())))
        if "sample_weight" not in metadata:
            return Batch(features, metadata, None)
        weight = read_numbers(metadata["sample_weight"], "sample_weight")
        return Batch(features, metadata, None if weight.all() else np.flatnonzero(weight))


def _create_batch_adapter(batch: Any) -> InputAdapter:
    if isinstance(batch, str | PathLike):
        raise TypeError(
            f"A batch must be a table, not a path; got {str(batch)!r}. "
            "Pass a source such as lambda: map(pandas.read_parquet, paths)."
        )
    if isinstance(batch, tuple) and batch and len(getattr(batch[0], "shape", ())) == 2:
        raise TypeError("A batch must be one table, not (X, y). Add y as a column, and name it in target.")
    return create_input_adapter(batch)


def _create_changed_error(detail: str) -> ValueError:
    return ValueError(
        f"source changed between passes: {detail}. Every pass must yield the same batches in the same order."
    )


def _drop_columns(adapter: InputAdapter, dropped_indices: set[int]) -> InputAdapter:
    if not dropped_indices:
        return adapter
    selected = [index for index in range(adapter.n_columns) if index not in dropped_indices]
    if adapter.matrix is not None:
        return create_input_adapter(adapter.matrix[:, selected])
    names = None if adapter.names is None else [adapter.names[index] for index in selected]
    return adapter._replace(
        n_columns=len(selected), get_column=lambda index: adapter.get_column(selected[index]), names=names
    )


def _copy_to_array(chunk: ColumnChunk) -> np.ndarray:
    """Return a new 1-D array of the values, with None or NaN for a missing value."""
    if chunk.categories is not None:
        return np.array([*chunk.get_category_list(), None], object)[chunk.values]
    if chunk.missing_mask is None:
        return chunk.values.copy()
    return np.where(chunk.missing_mask, np.nan, chunk.values)


def _compute_checksum(adapter: InputAdapter, n_threads: int) -> int:
    buffer_checksums = get_thread_pool(n_threads).map(
        lambda buffer, _: zlib.crc32(np.ravel(buffer).view(np.uint8).data), _iter_buffers(adapter)
    )
    return zlib.crc32(ascii([adapter.names, buffer_checksums]).encode())


def _iter_buffers(adapter: InputAdapter) -> Iterator[np.ndarray]:
    """Yield arrays whose bytes together determine the values of the table."""
    matrix = adapter.matrix
    if matrix is not None:
        yield from (matrix.data, matrix.indices, matrix.indptr) if is_sparse(matrix) else (matrix,)
        return
    for index, name in enumerate(adapter.names or make_default_names(adapter.n_columns)):
        column = adapter.get_column(index)
        if vector_length := find_vector_length(column):
            vectors = read_raw_values(
                column, ALL, Column(name=str(name), kind="vector", vector_length=vector_length)
            )
            yield encode_vectors(vectors, vector_length)
            continue
        chunk = read_column_chunk(column, ALL, f"column {name!r}")
        if chunk.missing_mask is None:
            yield chunk.values
        else:
            yield chunk.missing_mask
            yield chunk.values[~chunk.missing_mask]
        if chunk.categories is not None:
            yield np.frombuffer(ascii(chunk.get_category_list()).encode(), np.uint8)
