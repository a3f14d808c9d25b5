"""Rows of one column from any dataframe library, in a single representation."""

import sys
from typing import Any, NamedTuple

import numpy as np

from boostcore.data.ingest.object_encoding import convert_floats, encode_objects
from boostcore.data.ingest.scalars import get_column_type

RowIndexer = slice | np.ndarray
MIN_ROWS_FOR_NATIVE_ENCODING = 100  # below this, a Python dict is faster than a dataframe library call
MAX_EXACT_INTEGER = 2**53  # float64 represents every integer up to this magnitude
DECODED_ARROW_TYPES = {"string_view": "large_string", "binary_view": "large_binary"}


class ColumnChunk(NamedTuple):
    """Either numbers or times, or dictionary-encoded Python values.

    Attributes
    ----------
    values : ndarray of shape (n_rows,)
        Numbers or times if `categories` is None. Otherwise indices into it, with -1 for a missing value.
    missing_mask : ndarray of bool, shape (n_rows,), or None
        Marks missing values that `values` cannot represent.
    categories : list, ndarray of object, pandas.Index or None
        The dictionary. It may contain missing values, and values that no row has.
    is_categorical_dtype : bool
        Whether the input column has a categorical dtype.
    """

    values: np.ndarray
    missing_mask: np.ndarray | None = None
    categories: Any = None
    is_categorical_dtype: bool = False

    def get_non_missing_values(self) -> np.ndarray:
        """Return the numbers or times that are not missing. `categories` must be None."""
        values = self.values if self.missing_mask is None else self.values[~self.missing_mask]
        return values[~np.isnan(values)] if values.dtype.kind in "fmM" else values

    def get_used_categories(self) -> list[Any]:
        """Return the categories that at least one row has."""
        is_used = np.zeros(len(self.categories) + 1, bool)  # the last element is for index -1
        is_used[self.values] = True
        categories = self.get_category_list()
        return [categories[index] for index in np.flatnonzero(is_used[:-1]).tolist()]

    def get_category_list(self) -> list[Any]:
        return self.categories if isinstance(self.categories, list) else self.categories.tolist()

    def to_categorical(self) -> "ColumnChunk":
        """Return the same rows in dictionary-encoded form."""
        if self.categories is not None:
            return self
        distinct, codes = np.unique(self.values, return_inverse=True)
        if self.missing_mask is not None:
            codes[self.missing_mask] = -1
        categories = list(distinct) if distinct.dtype.kind in "mM" else distinct.tolist()
        return ColumnChunk(codes, categories=categories)


class EncodedColumn:
    """A dictionary-encoded input column: `categories[codes]`, where the code -1 is a missing value."""

    dtype = np.dtype(np.str_)  # not object, because it has no vectors

    def __init__(self, codes: np.ndarray, categories: list[Any]) -> None:
        self.codes = codes.astype(np.int32, copy=False)
        self.categories = np.fromiter([*categories, None], object, len(categories) + 1)

    def __len__(self) -> int:
        return len(self.codes)

    def __getitem__(self, rows: RowIndexer) -> np.ndarray:
        return self.categories[self.codes[rows]]


def get_library_name(data: Any) -> str:
    """Return the name of the dataframe library that defines the type of `data`, or "". Imports nothing."""
    for base_class in type(data).__mro__:
        library = base_class.__module__.partition(".")[0]
        if library in ("pandas", "polars", "pyarrow", "narwhals"):
            return library
    return ""


def wrap_column(values: Any) -> Any:
    """Convert a sequence to the input of `read_column_chunk`: a NumPy or pandas array, or narwhals series."""
    if isinstance(values, np.ndarray):
        return values
    library = get_library_name(values)
    if library == "pandas":
        array = getattr(values, "array", values)
        return np.asarray(array) if type(array).__name__ == "NumpyExtensionArray" else array
    if library:
        import narwhals

        if library == "pyarrow" and not hasattr(values, "chunks"):
            values = sys.modules["pyarrow"].chunked_array([values])
        # Renamed because polars interprets a name such as "*" as a pattern.
        return narwhals.from_native(values, series_only=True).alias("values")
    return np.asarray(values) if hasattr(values, "__array__") else np.fromiter(values, object, len(values))


def read_column_chunk(column: Any, rows: RowIndexer, input_name: str) -> ColumnChunk:
    """Read a subset of the rows of a column.

    Parameters
    ----------
    column : NumPy array, pandas extension array, narwhals series or EncodedColumn, shape (n_rows,)
        The result of `wrap_column` or `InputAdapter.get_column`.
    rows : slice or ndarray of int, shape (n_selected,)
    input_name : str
        The name of the column in error messages.

    Returns
    -------
    ColumnChunk
        Its arrays may be views of `column`.
    """
    if isinstance(column, np.ndarray):
        return _read_numpy_chunk(column[rows], input_name)
    if isinstance(column, EncodedColumn):
        return ColumnChunk(column.codes[rows], categories=column.categories)
    column = _unwrap_arrow_array(column)
    is_narwhals = hasattr(column, "to_native")
    if is_narwhals and isinstance(rows, slice) and (chunk := _read_plain_arrow_chunk(column, rows)):
        return chunk
    if not isinstance(rows, slice):
        column = (_decode_arrow_series(column) if is_narwhals else column)[rows]
    elif rows.indices(len(column)) != (0, len(column), 1):
        column = column[rows]
    return _read_narwhals_chunk(column, input_name) if is_narwhals else _read_pandas_chunk(column, input_name)


def read_column_objects(column: Any, rows: RowIndexer) -> list[Any]:
    """Return the `rows` of a column as Python objects, which need not be hashable."""
    column = _unwrap_arrow_array(column)
    if not hasattr(column, "to_native"):
        return list(column[rows])
    series = column[rows]
    if not series.dtype.is_nested():
        return series.to_list()
    is_null = series.is_null().to_numpy()
    values = iter(series.drop_nulls().to_numpy())  # arrays, which are much faster to create than lists
    return [None if is_missing else next(values) for is_missing in is_null.tolist()]


def get_ordered_categories(column: Any) -> list[Any] | None:
    """Return all categories of an ordered categorical column in ascending order, and None for another."""
    column = _unwrap_arrow_array(column)
    if not hasattr(column, "to_native"):
        return column.dtype.categories.tolist() if getattr(column.dtype, "ordered", False) else None
    if not column.implementation.is_pyarrow():
        return list(column.dtype.categories) if hasattr(column.dtype, "categories") else None  # an Enum
    array = column.to_native()
    is_ordered = getattr(array.type, "ordered", False)
    return array.combine_chunks().dictionary.to_pylist() if is_ordered else None


def count_distinct_labels(column: Any, rows: RowIndexer) -> int:
    """Return a lower bound of the number of labels in `rows`, without converting each to a Python object."""
    column = _unwrap_arrow_array(column)
    if _is_arrow_string_array(column):
        column = wrap_column(column.__arrow_array__())
    if hasattr(column, "to_native"):
        return _decode_arrow_series(column)[rows].drop_nulls().n_unique()
    if column.dtype.kind in "OSUT" and not hasattr(column.dtype, "categories"):
        return len({value for value in column[rows].tolist() if type(value) in (str, int, bytes)})
    chunk = read_column_chunk(column, rows, "X")
    values = chunk.get_non_missing_values() if chunk.categories is None else chunk.values[chunk.values >= 0]
    values = np.sort(values)
    return int(np.count_nonzero(values[1:] != values[:-1])) + (len(values) > 0)


def _is_arrow_string_array(column: Any) -> bool:
    """Return whether `column` is a pandas string array that Arrow stores."""
    return getattr(column.dtype, "storage", "").startswith("pyarrow")


def _unwrap_arrow_array(column: Any) -> Any:
    """Convert a pandas array of an ArrowDtype to a narwhals series, and return another column unchanged."""
    return wrap_column(column.__arrow_array__()) if hasattr(column.dtype, "pyarrow_dtype") else column


def _read_numpy_chunk(values: np.ndarray, input_name: str) -> ColumnChunk:
    missing_mask = None
    if type(values) is not np.ndarray:
        missing_mask = np.ma.getmaskarray(values)
        values = np.asarray(values)
    if values.dtype.kind in "biufmM":
        return ColumnChunk(values, missing_mask)
    if values.dtype.kind == "c":
        raise ValueError(f"Complex data not supported: {input_name} has dtype {values.dtype}.")
    objects = values.tolist() if missing_mask is None else np.ma.array(values, mask=missing_mask).tolist()
    return _read_object_chunk(objects, input_name)


def _read_object_chunk(values: list[Any], input_name: str) -> ColumnChunk:
    numbers = convert_floats(values)
    if numbers is not None:
        return ColumnChunk(numbers)
    if type(values[0]) in (bool, int):
        types = set(map(type, values))
        if types == {bool} or (types == {int} and max(map(abs, values)) < 2**63):
            return ColumnChunk(np.array(values))
    try:
        codes, categories = encode_objects(values)
    except TypeError:  # an unhashable value is either missing, or is rejected by get_column_type
        codes, categories = encode_objects(
            [value if get_column_type(value, input_name) else None for value in values]
        )
    return ColumnChunk(codes, categories=categories)


def _read_pandas_chunk(array: Any, input_name: str) -> ColumnChunk:
    """Read a pandas extension array. Its categories are not copied, so converters can cache by identity."""
    dtype = array.dtype
    if hasattr(dtype, "categories"):
        return ColumnChunk(array.codes, categories=dtype.categories, is_categorical_dtype=True)
    if hasattr(dtype, "numpy_dtype") and dtype.kind in "biuf":
        return ColumnChunk(array.to_numpy(dtype.numpy_dtype, na_value=0), array.isna())
    if hasattr(array, "to_timestamp"):
        return _read_pandas_chunk(array.to_timestamp(), input_name)
    if hasattr(array, "unit"):  # time-zone-aware values are converted to UTC
        return ColumnChunk(array.to_numpy(f"{dtype.kind}8[{array.unit}]"))
    if dtype.kind != "O":
        return _read_numpy_chunk(np.asarray(array), input_name)
    if len(array) < MIN_ROWS_FOR_NATIVE_ENCODING and _is_arrow_string_array(array):
        return _read_object_chunk(array.__arrow_array__().to_pylist(), input_name)
    codes, categories = array.factorize()
    return ColumnChunk(codes, categories=categories.tolist())


def _read_plain_arrow_chunk(series: Any, rows: slice) -> ColumnChunk | None:
    """Read the common Arrow types without narwhals, which is slow per call. Return None for other columns."""
    if not series.implementation.is_pyarrow():
        return None
    pyarrow, array = sys.modules["pyarrow"], series.to_native()[rows]
    if array.null_count == len(array):
        return None
    if array.type in (pyarrow.float32(), pyarrow.float64()):
        contiguous = array.combine_chunks() if array.num_chunks > 1 else array.chunk(0)
        return ColumnChunk(contiguous.to_numpy(zero_copy_only=False))
    if array.type not in (pyarrow.string(), pyarrow.large_string()):
        return None
    encoded = array.dictionary_encode().combine_chunks()  # the labels are in order of first occurrence
    codes = encoded.indices.fill_null(-1) if encoded.null_count else encoded.indices
    return ColumnChunk(codes.to_numpy(), None, encoded.dictionary.to_pylist())


def _read_narwhals_chunk(series: Any, input_name: str) -> ColumnChunk:
    import narwhals

    is_categorical = series.dtype in (narwhals.Categorical, narwhals.Enum)
    if len(series) < MIN_ROWS_FOR_NATIVE_ENCODING and (is_categorical or series.dtype == narwhals.String):
        return _read_object_chunk(series.to_list(), input_name)._replace(is_categorical_dtype=is_categorical)
    series = _decode_arrow_series(_decode_categorical(series) if is_categorical else series)
    dtype = series.dtype
    if dtype == narwhals.String and series.null_count() < len(series):
        categories = series.drop_nulls().unique(maintain_order=True).to_list()  # for stream checksums
        codes = series.replace_strict(categories, list(range(len(categories))), return_dtype=narwhals.Int32)
        return ColumnChunk(codes.fill_null(-1).to_numpy(), None, categories, is_categorical)
    if dtype.is_float() or (dtype.is_temporal() and dtype != narwhals.Time):
        return ColumnChunk(_combine_chunks(series).to_numpy(), is_categorical_dtype=is_categorical)
    if dtype == narwhals.Boolean or (dtype.is_integer() and dtype not in (narwhals.Int128, narwhals.UInt128)):
        filled = series.fill_null(0 if dtype.is_integer() else False)
        missing_mask = series.is_null().to_numpy() if series.null_count() else None
        return ColumnChunk(filled.to_numpy(), missing_mask, is_categorical_dtype=is_categorical)
    return _read_object_chunk(series.to_list(), input_name)._replace(is_categorical_dtype=is_categorical)


def _decode_categorical(series: Any) -> Any:
    """Replace the codes of a categorical series by its labels, which in Arrow need not be strings."""
    import narwhals

    if not series.implementation.is_pyarrow():
        return series.cast(narwhals.String)
    array = series.to_native()
    labels = [_decode_arrow_array(chunk.dictionary).take(chunk.indices) for chunk in array.chunks]
    return wrap_column(
        sys.modules["pyarrow"].chunked_array(labels, None if labels else array.type.value_type)
    )


def _combine_chunks(series: Any) -> Any:
    """Make an Arrow series contiguous, which is several times faster than converting its chunks to NumPy."""
    is_chunked = series.implementation.is_pyarrow() and series.to_native().num_chunks > 1
    return wrap_column(series.to_native().combine_chunks()) if is_chunked else series


def _decode_arrow_series(series: Any) -> Any:
    if not series.implementation.is_pyarrow():
        return series
    array = series.to_native()
    decoded = _decode_arrow_array(array)
    return series if decoded is array else wrap_column(decoded)


def _decode_arrow_array(array: Any) -> Any:
    """Decode view and run-end encoded arrays, which Arrow can neither gather nor compare."""
    import pyarrow

    if pyarrow.types.is_run_end_encoded(array.type):
        chunks = []
        for chunk in getattr(array, "chunks", [array]):
            positions = np.arange(chunk.offset, chunk.offset + len(chunk))
            run_indices = chunk.run_ends.to_numpy().searchsorted(positions, "right")
            chunks.append(_decode_arrow_array(chunk.values).take(run_indices))
        return pyarrow.chunked_array(chunks, None if chunks else array.type.value_type)
    decoded_type = DECODED_ARROW_TYPES.get(str(array.type))
    return array if decoded_type is None else array.cast(decoded_type)
