"""The values of X as the user passed them, for display with their SHAP values.

The result has shape (n_rows, n_columns), with NaN for missing values. Its dtype is float64 if no column is
recoded, and object otherwise. Encoding discards unseen labels, so labels are read from X itself. A
vector is shown as its encoding, which is one number.
"""

from typing import Any

import numpy as np

from boostcore.data.column import Column
from boostcore.data.ingest.column_chunk import ColumnChunk, read_column_chunk
from boostcore.data.ingest.scalars import get_column_type
from boostcore.data.ingest.schema_reader import SchemaReader
from boostcore.data.ingest.sources import create_input_adapter
from boostcore.data.table import Table


def get_input_values(X: Any, table: Table, reader: SchemaReader) -> np.ndarray:
    """Return the values of X, whose encoded form is `table`."""
    n_columns = len(reader.columns)
    values = np.zeros((table.n_rows, n_columns), object if reader.recoded_columns else np.float64)
    for rows, block in table.iter_blocks():
        input_block = block[:, :n_columns]  # without the derived features
        if table.is_sparse:
            entries = input_block.tocoo()
            values[rows][entries.row, entries.col] = entries.data
        else:
            values[rows] = input_block
    if isinstance(X, Table):
        for index in _get_decoded_columns(reader):
            if reader.columns[index].has_text:
                texts = X.read_raw(slice(None), index)
                values[:, index] = np.array([np.nan if text is None else text for text in texts], object)
                continue
            values[:, index] = decode_values(values[:, index].astype(np.float64), reader.columns[index])
    elif reader.recoded_columns and table.n_rows:
        adapter = create_input_adapter(X)
        input_indices = reader.find_input_indices(adapter)
        for index in _get_decoded_columns(reader):
            chunk = read_column_chunk(adapter.get_column(input_indices[index]), slice(None), "X")
            values[:, index] = _to_objects(chunk)
    return values


def get_record_values(record: dict[Any, Any], row: list[float], reader: SchemaReader) -> np.ndarray:
    """Return the values of one dict, whose encoded form is `row`."""
    values = np.array(
        [list(map(float, row[: len(reader.columns)]))], object if reader.recoded_columns else np.float64
    )
    value_by_name = {str(key): value for key, value in record.items()}
    for index in _get_decoded_columns(reader):
        values[0, index] = _normalize_missing(value_by_name[reader.names[index]])
    return values


def decode_values(encoded: np.ndarray, column: Column) -> np.ndarray:
    """Return the labels, numbers or times that the float64 values `encoded` stand for, as objects."""
    return _to_objects(_decode_column(encoded, column))


def _get_decoded_columns(reader: SchemaReader) -> list[int]:
    return [index for index in reader.recoded_columns if reader.columns[index].kind != "vector"]


def _decode_column(encoded: np.ndarray, column: Column) -> ColumnChunk:
    if column.labels is not None:
        return ColumnChunk(np.nan_to_num(encoded, nan=-1).astype(np.intp), categories=column.labels.tolist())
    if column.kind in ("number", "hashed_category"):
        return ColumnChunk(encoded + column.origin)
    microseconds = np.round((encoded + column.origin) * 1e6)
    return ColumnChunk(microseconds.astype("M8[us]" if column.kind == "datetime" else "m8[us]"))


def _to_objects(chunk: ColumnChunk) -> np.ndarray:
    if chunk.categories is not None:
        labels = np.fromiter([*map(_normalize_missing, chunk.get_category_list()), np.nan], object)
        return labels[chunk.values]
    kind = chunk.values.dtype.kind
    if kind in "mM":
        # Python's datetime has microsecond resolution; NumPy would convert finer units to integers.
        objects = chunk.values.astype(f"{kind}8[us]").astype(object)
        objects[np.isnat(chunk.values)] = np.nan
    else:
        objects = chunk.values.astype(object)
    if chunk.missing_mask is not None:
        objects[chunk.missing_mask] = np.nan
    return objects


def _normalize_missing(value: Any) -> Any:
    """Return NaN for any type of missing value, and other values unchanged."""
    return value if get_column_type(value, "X") else np.nan
