"""Lazy prediction on each partition of a Dask collection."""

import copy
import uuid
from typing import Any

import dask
import dask.array as da
import numpy as np

from boostcore.cluster.placeholder_row import create_placeholder_row
from boostcore.dask.partitions import align_collections
from boostcore.estimators.fitted import FittedEstimator

PREDICTION_METHODS = (
    "predict",
    "predict_proba",
    "predict_log_proba",
    "predict_raw",
    "decision_function",
    "apply",
)


def predict(estimator: FittedEstimator, X: Any, *, method: str = "predict", offset: Any = None) -> Any:
    """Apply a prediction method of a fitted estimator to each partition of X, lazily.

    Parameters
    ----------
    estimator : boostcore estimator
        A fitted estimator. Fitting it again does not affect the returned collection.
    X : Dask array or dataframe of shape (n_rows, n_columns)
        The input data.
    method : str, default="predict"
        The estimator's method: "predict", "predict_proba", "predict_log_proba", "predict_raw",
        "decision_function" or "apply".
    offset : Dask array, series or dataframe of shape (n_rows,) or (n_rows, n_outputs), optional
        Added to the raw scores. It must be a Dask array if and only if X is one.

    Returns
    -------
    predictions : Dask array, series or dataframe of shape (n_rows,) or (n_rows, n_outputs)
        An array if X is an array. Otherwise a series or dataframe with the index of X.
    """
    supported_methods = [name for name in PREDICTION_METHODS if hasattr(type(estimator), name)]
    if method not in supported_methods:
        raise ValueError(
            f"method must be one of {supported_methods} for {type(estimator).__name__}; got {method!r}."
        )
    aligned = align_collections({"X": X} if offset is None else {"X": X, "offset": offset})
    X = aligned["X"]
    offset = aligned.get("offset")
    if offset is not None and isinstance(offset, da.Array) != isinstance(X, da.Array):
        raise TypeError(
            "offset must be a Dask array if X is one, and a Dask series or dataframe otherwise; "
            f"got {type(offset).__name__} for an X of type {type(X).__name__}."
        )
    snapshot = copy.copy(estimator)  # a later fit must not change a result that is not yet computed
    if snapshot.n_jobs is None:
        snapshot.n_jobs = 1  # Dask already processes the partitions in parallel
    empty_result = _predict_empty_result(snapshot, method, has_offset=offset is not None)
    delayed_estimator = dask.delayed(snapshot, name=f"model-{uuid.uuid4().hex}", traverse=False)
    if isinstance(X, da.Array):
        return _predict_array(delayed_estimator, method, X, offset, empty_result)
    meta = _to_pandas(empty_result, X._meta.index, snapshot, method)
    return X.map_partitions(_predict_frame_partition, delayed_estimator, method, offset, meta=meta)


def _predict_empty_result(estimator: FittedEstimator, method: str, has_offset: bool) -> np.ndarray:
    """Return a result with zero rows, from which Dask takes the dtype and the number of columns."""
    row, offset = create_placeholder_row(estimator.model_, has_offset)
    return _predict_partition(row, estimator, method, offset)[:0]


def _predict_partition(X: Any, estimator: FittedEstimator, method: str, offset: Any = None) -> np.ndarray:
    kwargs = {} if offset is None else {"offset": offset}
    return getattr(estimator, method)(X, **kwargs)


def _predict_array(
    delayed_estimator: Any, method: str, X: da.Array, offset: da.Array | None, empty_result: np.ndarray
) -> da.Array:
    # Pairs of an argument and its axes: i for rows, j for features, k for outputs, l for offset columns.
    arguments = [X, "ij", delayed_estimator, None, method, None]
    if offset is not None:
        arguments += [offset, "il"[: offset.ndim]]
    return da.blockwise(
        _predict_partition,
        "ik"[: empty_result.ndim],
        *arguments,
        new_axes={"k": empty_result.shape[1]} if empty_result.ndim == 2 else None,
        concatenate=True,
        align_arrays=False,
        dtype=empty_result.dtype,
        meta=empty_result,
    )


def _predict_frame_partition(X: Any, estimator: FittedEstimator, method: str, offset: Any) -> Any:
    return _to_pandas(_predict_partition(X, estimator, method, offset), X.index, estimator, method)


def _to_pandas(values: np.ndarray, index: Any, estimator: FittedEstimator, method: str) -> Any:
    """Wrap `values` in a Series or a DataFrame. Probability columns are named by their class."""
    import pandas as pd

    if values.ndim == 1:
        return pd.Series(values, index, dtype=values.dtype, name="prediction")
    return pd.DataFrame(values, index, estimator.model_.classes if method.endswith("proba") else None)
