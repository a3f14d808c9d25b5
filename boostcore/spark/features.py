"""Converts the Arrow columns of a Spark task to X. Each element of a Spark ML vector becomes one feature."""

import re
from collections.abc import Sequence
from typing import Any

import numpy as np
import pyarrow
from pyarrow import compute

from boostcore.data.ingest.column_chunk import wrap_column
from boostcore.data.ingest.sources import InputAdapter, create_input_adapter
from boostcore.runtime.collective import SINGLE_PROCESS, Collective

MAX_ALWAYS_DENSE_SIZE = 256
MAX_SPARSE_DENSITY = 0.25
SPARSE_VECTOR_TYPE = 0  # the value of the field "type" in Spark's storage format of a vector
JAVA_OFFSET_PATTERN = re.compile(r"(?:GMT|UTC|UT)?([+-])(\d{1,2})(?::?(\d\d))?")


def read_features(
    table: pyarrow.Table,
    vector_names: Sequence[str],
    collective: Collective = SINGLE_PROCESS,
    requires_sparse: bool = False,
) -> InputAdapter:
    """Return all columns of `table` as X. The elements of a vector column v are named v[0], v[1], and so on.

    Parameters
    ----------
    table : pyarrow.Table
        The local rows.
    vector_names : sequence of str
        The columns that have Spark ML's vector type.
    collective : Collective
        The workers that hold the rows, which agree on the size and the storage of each vector column.
    requires_sparse : bool
        Whether the absent elements of a sparse vector must remain absent, instead of becoming 0.
    """
    table = _normalize_time_zones(table)
    if not vector_names:
        return create_input_adapter(table)
    names: list[str] = []
    columns: list[Any] = []
    for name, values in zip(table.column_names, table.columns, strict=True):
        if name not in vector_names:
            names.append(name)
            columns.append(wrap_column(values))
            continue
        matrix = _read_vectors(name, values, collective, requires_sparse)
        names += [f"{name}[{index}]" for index in range(matrix.shape[1])]
        if table.num_columns == 1:
            return create_input_adapter(matrix)._replace(names=names)
        columns += list(matrix.T) if isinstance(matrix, np.ndarray) else _split_sparse_columns(matrix)
    return InputAdapter(len(table), len(names), columns.__getitem__, names)


def get_source_name(feature_name: str) -> str:
    """Return the name of the vector column of which `feature_name` would be an element."""
    return feature_name.rpartition("[")[0]


def _normalize_time_zones(table: pyarrow.Table) -> pyarrow.Table:
    """Rewrite a session time zone that only Java can parse, such as GMT+8, as an offset such as +08:00."""
    for index, field in enumerate(table.schema):
        zone = getattr(field.type, "tz", None) or ""
        if match := JAVA_OFFSET_PATTERN.fullmatch("+0" if zone == "Z" else zone):
            sign, hours, minutes = match.groups("00")
            timestamp_type = pyarrow.timestamp(field.type.unit, f"{sign}{int(hours):02}:{minutes}")
            table = table.set_column(index, field.name, table[index].cast(timestamp_type))
    return table


def _read_vectors(
    name: str, vectors: pyarrow.ChunkedArray, collective: Collective, requires_sparse: bool
) -> Any:
    """Return the vectors as the rows of a float64 array, which is CSR if they are long and sparse."""
    from scipy import sparse

    if vectors.null_count:
        raise ValueError(f"The vector column {name!r} has {vectors.null_count} null value(s).")
    types, sizes, indices, values = vectors.flatten()
    is_sparse = types.to_numpy() == SPARSE_VECTOR_TYPE
    lengths = compute.list_value_length(values).to_numpy()
    row_sizes = np.where(is_sparse, sizes.fill_null(0).to_numpy(), lengths)
    size, *other_sizes = np.unique(collective.concatenate(np.unique(row_sizes))).tolist() or [0]
    if other_sizes:
        raise ValueError(
            f"The vectors of column {name!r} must have one size; got {size} and {other_sizes[0]}."
        )
    shape = len(vectors), size
    data = compute.list_flatten(values).to_numpy()
    n_total_rows, n_stored_values = collective.allreduce(np.array([len(vectors), len(data)]))
    is_dense = size <= MAX_ALWAYS_DENSE_SIZE or n_stored_values > MAX_SPARSE_DENSITY * n_total_rows * size
    if is_dense and not is_sparse.any():
        return data.reshape(shape)
    offsets = np.append(0, np.cumsum(lengths))
    column_indices = np.arange(len(data)) - np.repeat(offsets[:-1], lengths)  # valid for the dense vectors
    column_indices[np.repeat(is_sparse, lengths)] = compute.list_flatten(indices).to_numpy()
    matrix = sparse.csr_array((data, column_indices, offsets), shape)
    return matrix.toarray() if is_dense and not requires_sparse else matrix


def _split_sparse_columns(matrix: Any) -> list[Any]:
    """Return each column of a CSR array as a pandas SparseArray."""
    import pandas as pd

    matrix = matrix.tocsc()
    return [pd.arrays.SparseArray.from_spmatrix(matrix[:, [index]]) for index in range(matrix.shape[1])]
