"""Rows with their labels, weights and query groups: what LightGBM's Dataset and XGBoost's DMatrix share.

Both libraries match columns by index, and read a categorical column as its codes.
"""

import copy
import os
from collections.abc import Sequence
from dataclasses import replace
from typing import Any, ClassVar, Self

import narwhals as nw
import numpy as np
from scipy import sparse

from boostcore.data.column import Column
from boostcore.data.dataset import Dataset, bin_columns, create_binned_dataset
from boostcore.data.derived.target_statistics import MAX_NATIVE_CATEGORIES
from boostcore.data.ingest.schema_reader import as_table
from boostcore.data.ingest.targets import read_numbers
from boostcore.data.schema import Schema
from boostcore.runtime.thread_pool import ThreadPool

CategoryLabels = list[list[Any]]  # the labels of each column of a categorical dtype, in column order


class Matrix:
    """A table and its per-row arrays.

    Attributes
    ----------
    data : pandas.DataFrame, ndarray or CSR matrix of shape (n_rows, n_columns)
    label, weight, offset : ndarray of shape (n_rows,) or (n_rows, n_outputs), or None
    group_sizes : ndarray of int, shape (n_queries,), or None
        The number of consecutive rows of each query.
    column_names : list of str, or None
    """

    _forces_float32: ClassVar[bool] = False

    def __init__(self, data: Any, column_names: Sequence[str] | None = None) -> None:
        self.data = _read_data(data)
        if 0 in self.data.shape:
            raise ValueError(f"data must have rows and columns; got the shape {self.data.shape}.")
        if column_names is None and self._is_frame:
            column_names = list(map(str, self.data.columns))
        self.set_column_names(column_names)
        self.label: Any = None
        self.weight: Any = None
        self.offset: Any = None
        self.group_sizes: Any = None
        self._clear_caches()

    def _clear_caches(self) -> None:
        self._encoded: tuple[CategoryLabels, Any] | None = None
        self._binned: tuple[Any, Dataset] | None = None
        self._parent: tuple[Matrix, np.ndarray] | None = None  # and the indices of these rows in it

    @property
    def _is_frame(self) -> bool:
        return hasattr(self.data, "iloc")

    @property
    def n_rows(self) -> int:
        return self.data.shape[0]

    @property
    def n_columns(self) -> int:
        return self.data.shape[1]

    def set_column_names(self, names: Sequence[str] | None) -> None:
        if names is not None and len(names) != self.n_columns:
            raise ValueError(f"Expected {self.n_columns} feature names; got {len(names)}.")
        self.column_names = None if names is None else list(names)

    def read_rows(self, values: Any, name: str) -> np.ndarray | None:
        """Validate a per-row argument, and return it as (n_rows,), or (n_rows, n_outputs) for several."""
        if values is None:
            return None
        numbers = read_numbers(values, name, self.n_rows, ndim=2)
        return numbers[:, 0] if numbers.shape[1] == 1 else numbers

    def set_group_sizes(self, group: Any) -> None:
        sizes = None if group is None else np.asarray(group).astype(np.int64).ravel()
        if sizes is not None and (sizes.sum() != self.n_rows or (sizes <= 0).any()):
            raise ValueError(
                f"group must be positive sizes with the sum {self.n_rows}; got the sum {sizes.sum()}."
            )
        self.group_sizes = sizes

    def get_query_ids(self) -> np.ndarray | None:
        """Return the index of each row's query, of shape (n_rows,)."""
        return None if self.group_sizes is None else np.arange(len(self.group_sizes)).repeat(self.group_sizes)

    def get_row_weights(self) -> np.ndarray | None:
        return self.weight

    def get_category_dtypes(self) -> dict[int, Any]:
        """Return the pandas dtype of each categorical column, by column index."""
        dtypes = self.data.dtypes if self._is_frame else ()
        return {index: dtype for index, dtype in enumerate(dtypes) if dtype.name == "category"}

    def get_category_labels(self) -> CategoryLabels:
        return [dtype.categories.tolist() for dtype in self.get_category_dtypes().values()]

    def encode_values(self, category_labels: CategoryLabels) -> Any:
        """Return the table as floats, with each category replaced by its index in `category_labels`."""
        if self._encoded is None or self._encoded[0] != category_labels:
            self._encoded = category_labels, self._convert_values(category_labels)
        return self._encoded[1]

    def _convert_values(self, category_labels: CategoryLabels) -> Any:
        dtypes = self.data.dtypes if self._is_frame else [self.data.dtype]
        is_float32 = self._forces_float32 or all(dtype.name in ("float32", "category") for dtype in dtypes)
        dtype = np.float32 if is_float32 else np.float64
        if not self._is_frame:
            return self.data.astype(dtype, copy=False)
        frame = self.data
        columns = self.get_category_dtypes()
        if category_labels and len(columns) != len(category_labels):
            raise ValueError(
                f"The data has {len(columns)} column(s) of a categorical dtype, but the training data had "
                f"{len(category_labels)}."
            )
        if columns:
            frame = frame.copy(deep=False)
            for index, labels in zip(columns, category_labels or self.get_category_labels(), strict=True):
                codes = frame.iloc[:, index].cat.set_categories(labels).cat.codes.to_numpy()
                frame.isetitem(index, np.where(codes < 0, np.nan, codes))
        return frame.to_numpy(dtype, na_value=np.nan)

    def get_training_values(self, category_labels: CategoryLabels, training_table: Any = None) -> Any:
        """Return the values to bin, in which an absent entry is 0. Evaluation sets pass `training_table`."""
        return self.encode_values(category_labels)

    def bin_values(
        self, category_labels: CategoryLabels, categorical: list[int], max_bin: int, thread_pool: ThreadPool
    ) -> Dataset:
        """Return the binned rows. They are cached, and a subset has the bins of its parent."""
        key = category_labels, categorical, max_bin
        if self._binned is None or self._binned[0] != key:
            if self._parent is not None:
                parent, rows = self._parent
                dataset = parent.bin_values(*key, thread_pool)[rows]
            else:
                values = self.get_training_values(category_labels)
                schema = _create_schema(values, categorical)
                table = as_table(values, schema)
                binned = bin_columns(table, schema, max_bin, thread_pool, allows_statistics=False)
                dataset = create_binned_dataset(schema, table, binned, max_bin)
            self._binned = key, dataset
        return self._binned[1]

    def take_rows(self, rows: Any) -> Self:
        """Return a subset of the rows, with the queries that they belong to."""
        rows = np.asarray(rows, np.intp)
        subset = copy.copy(self)
        subset._clear_caches()
        subset._parent = self, rows
        subset.data = self.data.iloc[rows] if self._is_frame else self.data[rows]
        subset.label, subset.weight, subset.offset = (
            None if values is None else values[rows]
            for values in (self.label, self.get_row_weights(), self.offset)
        )
        if (query_ids := self.get_query_ids()) is not None:
            subset.group_sizes = count_runs(query_ids[rows])
        return subset


def count_runs(values: np.ndarray) -> np.ndarray:
    """Return the length of each run of equal values."""
    return np.diff(np.flatnonzero(np.concatenate([[True], values[1:] != values[:-1], [True]])))


def _read_data(data: Any) -> Any:
    """Return a pandas DataFrame, a CSR matrix or a 2-D array, or raise if `data` is not numeric."""
    if isinstance(data, str | os.PathLike):
        raise TypeError(f"Data files are not supported; got {data!r}. Pass an array or a dataframe.")
    if sparse.issparse(data):
        return sparse.csr_matrix(data)
    if nw.dependencies.is_into_dataframe(data) and not hasattr(data, "iloc"):
        data = nw.from_native(data).to_pandas()
    if not hasattr(data, "columns"):
        data = np.asarray(data)
        if data.ndim != 2:
            raise ValueError(f"data must be 2-dimensional; got the shape {data.shape}.")
        return data
    invalid = [
        name for name, dtype in data.dtypes.items() if dtype.kind not in "biuf" and dtype != "category"
    ]
    if invalid:
        raise ValueError(f"Columns must be numeric, boolean or categorical; got other dtypes in {invalid}.")
    return data


def _create_schema(values: Any, categorical: list[int]) -> Schema:
    """Return a schema whose labels are each column's most frequent codes. Other codes count as missing."""
    schema = Schema.create_numeric(values.shape[1])
    columns = list(schema.columns)
    for index in categorical:
        column = values[:, index].toarray().ravel() if sparse.issparse(values) else values[:, index]
        codes, counts = np.unique(column[column >= 0], return_counts=True)
        if (is_invalid := (codes != np.floor(codes)) | (codes >= 2**24)).any():
            raise ValueError(
                f"Categorical column {index} must have integer codes below 2**24; got {codes[is_invalid][0]}."
            )
        frequent = np.sort(codes[np.argsort(-counts, kind="stable")[:MAX_NATIVE_CATEGORIES]])
        labels = np.array(frequent.astype(int).tolist() or [0], object)
        columns[index] = Column(name=columns[index].name, kind="category", labels=labels)
    return replace(schema, columns=tuple(columns))


def split_indices(count: int, n_folds: int, seed: int | None) -> list[tuple[np.ndarray, np.ndarray]]:
    """Return the (train, test) indices of both libraries' default folds, shuffled unless `seed` is None."""
    if not 2 <= n_folds <= count:
        raise ValueError(f"nfold must be from 2 to {count}; got {n_folds}.")
    order = np.arange(count) if seed is None else np.random.RandomState(seed).permutation(count)
    return [(np.setdiff1d(order, test), np.sort(test)) for test in np.array_split(order, n_folds)]
