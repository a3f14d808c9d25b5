"""Encode the strings and objects of an input table once, for a fit that reads the table several times."""

from functools import cache
from typing import Any

import numpy as np

from boostcore.data.ingest.column_chunk import EncodedColumn, read_column_chunk
from boostcore.data.ingest.raw_values import find_vector_length
from boostcore.data.ingest.sources import InputAdapter, create_input_adapter

MAX_ENCODED_ROWS = 1 << 21  # a larger table is converted block by block, which needs no memory for each row
STRING_DTYPES = ("str", "string", "String")  # of pandas and narwhals


def encode_input(X: Any) -> InputAdapter:
    """Return an adapter whose columns of strings or objects are converted on first use, and then reused."""
    adapter = create_input_adapter(X)
    if adapter.matrix is not None or adapter.n_rows > MAX_ENCODED_ROWS:
        return adapter
    return adapter._replace(get_column=cache(lambda index: _encode_column(adapter.get_column(index))))


def _encode_column(column: Any) -> Any:
    dtype = column.dtype
    has_objects = dtype.kind in "OU" if isinstance(dtype, np.dtype) else str(dtype) in STRING_DTYPES
    if not has_objects or find_vector_length(column):
        return column
    try:
        chunk = read_column_chunk(column, slice(None), "X")
    except TypeError:  # the scan reports it with the column's name, unless the row has weight 0
        return column
    return chunk.values if chunk.categories is None else EncodedColumn(chunk.values, chunk.categories)
