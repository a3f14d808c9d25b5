"""Lazy prediction on the Arrow batches of a Spark DataFrame."""

import copy
import reprlib
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import partial
from typing import Any

import numpy as np
import pyarrow
from pyspark import TaskContext
from pyspark.sql import DataFrame, types
from pyspark.sql.pandas.types import from_arrow_type

from boostcore.cluster.placeholder_row import create_placeholder_row
from boostcore.data.schema import Schema, normalize_column_names
from boostcore.estimators.fitted import FittedEstimator
from boostcore.model.result_columns import ResultColumns, predict_columns
from boostcore.spark.columns import (
    check_dataframe,
    get_vector_names,
    number_columns,
    read_column_names,
    select_columns,
)
from boostcore.spark.features import get_source_name, read_features

ColumnFunction = Callable[[Any, Any, Any], ResultColumns]  # of the estimator, X and offset


def predict(
    model: FittedEstimator,
    dataframe: DataFrame,
    *,
    features: str | Sequence[str] | None = None,
    offset: str | Sequence[str] | None = None,
    raw: bool = False,
    interval: float | None = None,
) -> DataFrame:
    """Append the result columns of `boostcore predict` to a DataFrame, lazily.

    Parameters
    ----------
    model : boostcore estimator
        A fitted estimator. Fitting it again does not affect the returned DataFrame.
    dataframe : pyspark.sql.DataFrame
        It has the columns that the model was fitted on, in any order, and may have others.
    features : str or list of str, optional
        The columns of X in their order, for a model that was fitted without column names.
    offset : str or list of str, optional
        The column that is added to the raw scores, or one column for each output.
    raw : bool, default=False
        Append only the raw scores, as `score`.
    interval : float, optional
        Also append `lower` and `upper`, the bounds of a regressor's prediction interval of this coverage.

    Returns
    -------
    pyspark.sql.DataFrame
        All columns of `dataframe`, then `prediction`, and for a classifier `probability_<class>`. Several
        outputs have a suffix each.
    """
    if not isinstance(model, FittedEstimator):
        raise TypeError(f"model must be a fitted boostcore estimator; got {type(model).__name__}.")
    if interval is not None and raw:
        raise ValueError("interval cannot be combined with raw=True.")
    if interval is not None and model.model_.task != "regression":
        raise ValueError(f"interval requires a regression model; the model's task is {model.model_.task}.")
    return append_columns(
        model, dataframe, partial(predict_columns, raw=raw, interval=interval), features, offset
    )


def append_columns(
    estimator: FittedEstimator,
    dataframe: DataFrame,
    compute_columns: ColumnFunction,
    features: Any,
    offset: Any,
) -> DataFrame:
    """Append the result of `compute_columns` for each batch. A 2-D result becomes a column of arrays."""
    check_dataframe(dataframe)
    estimator = copy.copy(estimator)
    schema = estimator.model_.schema
    names = _find_feature_columns(schema, dataframe, features)
    vector_names = get_vector_names(dataframe, names)
    if offset is not None:
        offset = read_column_names(dataframe, "offset", offset, allows_list=True)
    placeholder_columns = compute_columns(
        estimator, *create_placeholder_row(estimator.model_, offset is not None)
    )
    result_fields = [
        types.StructField(name, from_arrow_type(_to_arrow_array(values).type))
        for name, values in placeholder_columns
    ]
    if existing_names := [field.name for field in result_fields if field.name in dataframe.columns]:
        raise ValueError(f"dataframe already has the result column(s) {existing_names}. Rename or drop them.")

    input_names = dataframe.columns

    def predict_batches(batches: Iterable[pyarrow.RecordBatch]) -> Iterator[pyarrow.RecordBatch]:
        if estimator.n_jobs is None and (context := TaskContext.get()) is not None:
            estimator.n_jobs = context.cpus()  # Spark already processes the partitions in parallel
        for batch in filter(len, batches):
            table = pyarrow.table(batch).rename_columns(input_names)
            X = read_features(
                table.select(names), vector_names, requires_sparse=bool(schema.missing_if_absent)
            )
            if X.n_columns != len(schema):
                raise ValueError(
                    f"The columns {names} have {X.n_columns} features, but the model has {len(schema)}."
                )
            offsets = None if offset is None else select_columns(table, offset)
            for name, values in compute_columns(estimator, X, offsets):
                batch = batch.append_column(name, _to_arrow_array(values))
            yield batch

    numbered = number_columns(dataframe)
    result = numbered.mapInArrow(predict_batches, types.StructType([*numbered.schema, *result_fields]))
    return result.toDF(*input_names, *(field.name for field in result_fields))


def _find_feature_columns(schema: Schema, dataframe: DataFrame, features: Any) -> list[str]:
    """Return the names of the columns that have the model's features, as such or as elements of a vector."""
    if features is not None:
        names = read_column_names(dataframe, "features", features, allows_list=True)
        return [names] if isinstance(names, str) else names
    if not schema.has_names:
        raise ValueError("The model was fitted without column names, so features must list its columns.")
    columns = dataframe.columns
    column_by_name = dict(
        zip(normalize_column_names(columns, schema.spaces_as_underscores), columns, strict=True)
    )
    vector_names = set(get_vector_names(dataframe, columns))
    sources = [
        get_source_name(name) if get_source_name(name) in vector_names else name for name in schema.names
    ]
    if missing_names := [name for name in sources if name not in column_by_name]:
        raise ValueError(f"dataframe is missing the column(s) {reprlib.repr(missing_names)}, seen at fit.")
    return _find_feature_columns(schema, dataframe, [column_by_name[name] for name in dict.fromkeys(sources)])


def _to_arrow_array(values: np.ndarray) -> pyarrow.Array:
    if values.ndim == 2:
        offsets = np.arange(len(values) + 1, dtype=np.int32) * values.shape[1]
        return pyarrow.ListArray.from_arrays(offsets, values.ravel())
    return pyarrow.array(values.astype(np.int64) if values.dtype.kind == "u" else values)  # Spark has no uint
