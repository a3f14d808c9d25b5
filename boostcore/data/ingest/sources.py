"""One adapter for each type of input container."""

import sys
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from functools import partial
from itertools import chain
from operator import itemgetter
from typing import Any, NamedTuple

import numpy as np

from boostcore.data.gpu_table import is_on_gpu
from boostcore.data.ingest.column_chunk import MAX_EXACT_INTEGER, get_library_name, wrap_column
from boostcore.data.ingest.pandas_blocks import get_column_names, get_column_reader, get_matrix
from boostcore.data.limits import check_limit
from boostcore.data.table_views import RowConcatTable


class InputAdapter(NamedTuple):
    """Uniform access to an input table, without copying or converting it.

    Attributes
    ----------
    n_rows, n_columns : int
    get_column : callable
        Maps a column index to a column that `read_column_chunk` accepts.
    names : list of str, or None
    matrix : NumPy array, CuPy array, canonical CSR array, RowConcatTable or None
        The complete table, if it is a numeric matrix.
    needs_names : bool
        Whether the column order is arbitrary, as in a dict, so that columns must be matched by name.
    get_frame_matrix : callable
        Returns the values of a dataframe as a numeric matrix, or None unless that is cheaper than reading
        them column by column.
    """

    n_rows: int
    n_columns: int
    get_column: Callable[[int], Any]
    names: list[str] | None = None
    matrix: Any = None
    needs_names: bool = False
    get_frame_matrix: Callable[[], np.ndarray | None] = lambda: None


def create_input_adapter(X: Any) -> InputAdapter:
    """Return an adapter for any supported container, or X itself if it is an adapter."""
    if isinstance(X, InputAdapter):
        return X
    adapter = _adapt_array(X) if isinstance(X, np.ndarray) else _adapt_container(X)
    check_limit("rows", adapter.n_rows, "X")
    check_limit("columns", adapter.n_columns, "X")
    return adapter


def stack_arrays(arrays: Sequence[np.ndarray]) -> InputAdapter:
    """Concatenate arrays vertically without copying them.

    Parameters
    ----------
    arrays : sequence of ndarray of shape (n_rows_i, n_columns)
        Arrays of the same float dtype, none of them an ndarray subclass.

    Returns
    -------
    InputAdapter
    """
    table = RowConcatTable(arrays)
    check_limit("rows", table.n_rows, "X")
    check_limit("columns", table.n_columns, "X")

    def get_column(index: int) -> np.ndarray:
        return np.concatenate([array[:, index] for array in arrays])

    return InputAdapter(table.n_rows, table.n_columns, get_column, matrix=table)


def is_sparse(data: Any) -> bool:
    """Return whether `data` is a SciPy sparse array or matrix, without importing SciPy."""
    return "scipy.sparse" in sys.modules and sys.modules["scipy.sparse"].issparse(data)


def is_sequence(value: Any) -> bool:
    """Return whether `value` is an ordered collection other than a string or a mapping."""
    has_length = hasattr(value, "__len__") and getattr(value, "ndim", 1) > 0
    return has_length and not isinstance(value, str | bytes | Mapping | set | frozenset)


def _adapt_container(X: Any) -> InputAdapter:
    library = get_library_name(X)
    is_frame = hasattr(type(X), "columns")
    if library and not is_frame:
        if library == "pandas" and getattr(getattr(X, "index", None), "inferred_type", "") == "string":
            return _adapt_series_row(X)
        return _adapt_array(np.asarray(X))
    if library == "pandas":
        names = get_column_names(X)
        return InputAdapter(
            len(X), len(names), get_column_reader(X), names, get_frame_matrix=partial(get_matrix, X)
        )
    if is_on_gpu(X):
        return _adapt_gpu_array(X)
    if is_sparse(X):
        return _adapt_sparse_matrix(X)
    if isinstance(X, Mapping):
        return _adapt_column_mapping(X) if X and all(map(is_sequence, X.values())) else _adapt_records([X])
    if isinstance(X, Sequence) and is_sequence(X):
        return _adapt_rows(X)
    if library == "pyarrow" or (not library and hasattr(type(X), "__arrow_c_stream__")):
        return _adapt_arrow_table(X)
    if is_frame:
        return _adapt_dataframe(X)
    if hasattr(X, "__array__"):
        return _adapt_array(np.asarray(X))
    raise TypeError(f"X must be a dataframe, an array, a list of rows or a dict, not {type(X).__name__}.")


def _check_2d(shape: tuple[int, ...]) -> None:
    if len(shape) != 2:
        raise ValueError(
            f"Expected a 2D table for X, got a {len(shape)}D array of shape {shape}. Reshape your data: "
            "X.reshape(-1, 1) for a single feature, or X.reshape(1, -1) for a single sample."
        )


def _adapt_array(X: np.ndarray) -> InputAdapter:
    if X.dtype.names and X.ndim == 1:
        return _adapt_column_mapping({name: X[name] for name in X.dtype.names})._replace(needs_names=False)
    _check_2d(X.shape)
    if type(X) is not np.ndarray and not np.ma.is_masked(X):
        X = np.asarray(X)
    matrix = X if type(X) is np.ndarray and X.dtype.kind in "biuf" else None
    return InputAdapter(X.shape[0], X.shape[1], lambda index: X[:, index], matrix=matrix)


def _adapt_gpu_array(X: Any) -> InputAdapter:
    _check_2d(X.shape)
    is_exact_in_float64 = X.dtype.kind == "f" or X.dtype.itemsize < 8
    matrix = X if is_exact_in_float64 else None
    return InputAdapter(X.shape[0], X.shape[1], lambda index: X[:, index].get(), matrix=matrix)


def _adapt_sparse_matrix(X: Any) -> InputAdapter:
    from scipy import sparse

    _check_2d(X.shape)
    check_limit("rows", X.shape[0], "X")
    if X.dtype.kind == "c":
        raise ValueError(f"Complex data not supported: X has dtype {X.dtype}.")
    matrix = sparse.csr_array(X)  # a new object, which shares the arrays of a CSR but not its cached flags
    matrix.check_format()  # the kernels do not check the bounds of its indices
    if not matrix.has_canonical_format:
        matrix = matrix.copy()
        matrix.sum_duplicates()
    n_rows, n_columns = matrix.shape
    return InputAdapter(n_rows, n_columns, lambda index: matrix[:, [index]].toarray()[:, 0], matrix=matrix)


def _adapt_arrow_table(X: Any) -> InputAdapter:
    import pyarrow

    table = X if isinstance(X, pyarrow.Table) else pyarrow.table(X)
    return InputAdapter(
        len(table), table.num_columns, lambda index: wrap_column(table.column(index)), table.column_names
    )


def _adapt_dataframe(X: Any) -> InputAdapter:
    import narwhals

    if hasattr(type(X), "collect") or hasattr(type(X), "compute"):
        raise TypeError(f"X is a lazy {type(X).__name__}: collect or compute it first.")
    frame = narwhals.from_native(X, eager_only=True)
    if frame.implementation.is_pandas():
        return _adapt_container(frame.to_native())
    names = frame.columns
    return InputAdapter(
        len(frame), len(names), lambda index: wrap_column(frame.get_column(names[index])), names
    )


def _adapt_column_mapping(X: Mapping[Any, Any]) -> InputAdapter:
    names = list(map(str, X))
    columns = list(X.values())
    for name, values in zip(names, columns, strict=True):
        if getattr(values, "ndim", 1) != 1:
            raise ValueError(f"Column {name!r} must have one value for each row; got a {values.ndim}D array.")
        if len(values) != len(columns[0]):
            raise ValueError(
                f"Column {name!r} has {len(values)} rows, but {names[0]!r} has {len(columns[0])}."
            )
    return InputAdapter(
        len(columns[0]), len(names), lambda index: wrap_column(columns[index]), names, needs_names=True
    )


def _adapt_records(records: Sequence[Mapping[Any, Any]]) -> InputAdapter:
    keys = list(records[0])
    if len(keys) > 1 and set(map(type, records)) == {dict} and set(map(len, records)) == {len(keys)}:
        with suppress(KeyError):  # the records differ in their keys
            values = chain.from_iterable(map(itemgetter(*keys), records))
            columns = np.fromiter(values, object, len(records) * len(keys)).reshape(-1, len(keys)).T
            return InputAdapter(
                len(records), len(keys), columns.__getitem__, list(map(str, keys)), needs_names=True
            )
    keys = list(dict.fromkeys(chain.from_iterable(records)))

    def get_column(index: int) -> np.ndarray:
        key = keys[index]
        for row, record in enumerate(records):
            if key not in record:
                raise ValueError(f"Record {row} of X lacks the column {key!r}. Use None for a missing value.")
        return wrap_column([record[key] for record in records])

    return InputAdapter(len(records), len(keys), get_column, list(map(str, keys)), needs_names=True)


def _adapt_series_row(series: Any) -> InputAdapter:
    """Adapt a pandas Series whose index has column names, such as `frame.iloc[0]`, as one row."""
    values = list(series)
    names = series.index.tolist()
    return InputAdapter(1, len(names), lambda index: wrap_column([values[index]]), names, needs_names=True)


def _adapt_rows(rows: Sequence[Any]) -> InputAdapter:
    if rows and all(issubclass(row_type, Mapping) for row_type in set(map(type, rows))):
        return _adapt_records(rows)
    if rows and all(hasattr(row, "_asdict") for row in rows):
        return _adapt_records([row._asdict() for row in rows])._replace(needs_names=False)
    if rows and all(hasattr(row, "keys") for row in rows):  # such as pandas Series
        return _adapt_records([dict(row) for row in rows])._replace(needs_names=False)
    array = np.array(rows, object)
    if array.ndim == 1 and any(map(is_sequence, rows)):
        raise ValueError("The rows of X differ in length.")
    if set(map(type, array.flat)) <= {float, int, bool, np.float64}:
        numbers = array.astype(np.float64)
        if not (np.abs(numbers) >= MAX_EXACT_INTEGER).any():
            array = numbers
    return _adapt_array(array)
