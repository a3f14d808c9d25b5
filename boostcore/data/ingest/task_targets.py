"""Reads y, and the per-row arguments that accompany it, as a task requires."""

import warnings
from numbers import Real
from typing import Any, NamedTuple

import numpy as np

from boostcore.data.ingest.class_targets import encode_classes, get_class_codes
from boostcore.data.ingest.group_labels import read_queries
from boostcore.data.ingest.survival_targets import read_survival
from boostcore.data.ingest.targets import read_numbers, read_weights
from boostcore.data.target import Target
from boostcore.runtime.collective import SINGLE_PROCESS, Collective


class TaskTarget(NamedTuple):
    target: Target  # of the rows with nonzero weight
    task: Any  # a value of model.model.Task
    classes: np.ndarray | None
    rows: np.ndarray | None  # the input indices of the rows with nonzero weight, or None if that is all


def read_task_target(
    task: str,
    y: Any,
    n_rows: int | None,
    *,
    classes: np.ndarray | None = None,
    sample_weight: Any = None,
    offset: Any = None,
    qid: Any = None,
    collective: Collective = SINGLE_PROCESS,
) -> TaskTarget:
    """Validate and encode the target, and drop the rows of weight 0.

    Parameters
    ----------
    task : str
        A model's task; or "classification", to choose among "binary", "multiclass" and "multilabel" by
        y; or "single_label", to choose between the first two.
    y : array-like of shape (n_rows,) or (n_rows, n_targets)
    n_rows : int or None
        The expected length of every argument. None accepts the length of y, if no other is given.
    classes : ndarray of shape (n_classes,), optional
        The classes of a fitted model, by which y is encoded.
    sample_weight, offset, qid : array-like, optional
        As in `fit`.
    collective : Collective
        The workers that hold the rows.

    Returns
    -------
    TaskTarget
    """
    weight, rows = (None, None) if n_rows is None else read_weights(sample_weight, n_rows, collective)
    event = None
    if task == "regression":
        values = read_numbers(y, "y", n_rows, allow_missing=_count_columns(y) > 1, ndim=None, rows=rows)
    elif task == "ranking":
        values = read_numbers(y, "y", n_rows, rows=rows)
    elif task == "survival":
        values, event = read_survival(y, n_rows, rows)
    else:
        values, task, classes = _read_class_labels(task, y, n_rows, rows, classes, collective)
    if offset is not None:
        offset = read_offsets(offset, n_rows, rows)
    query = None if qid is None or n_rows is None else read_queries(qid, n_rows, rows, collective)
    target = Target(y=values, weight=weight, offset=offset, query=query, event=event)
    return TaskTarget(target, task, classes, rows)


def read_offsets(offset: Any, n_rows: int | None, rows: np.ndarray | None = None) -> np.ndarray:
    """Validate one number, or the offsets of each row, and return float64, (n_selected, n_columns)."""
    is_scalar = isinstance(offset, Real) or (isinstance(offset, np.ndarray) and not offset.ndim)
    if is_scalar and n_rows is not None:
        offset = np.full(n_rows, offset)
    return read_numbers(offset, "offset", n_rows, ndim=2, rows=rows)


def _read_class_labels(
    task: str,
    y: Any,
    n_rows: int | None,
    rows: np.ndarray | None,
    classes: np.ndarray | None,
    collective: Collective,
) -> tuple[np.ndarray, str, np.ndarray | None]:
    """Return the class codes or label indicators, the task and the classes."""
    n_columns = _count_columns(y)
    if n_columns == 1:
        from sklearn.exceptions import DataConversionWarning

        warnings.warn("A column-vector y was passed when a 1d array was expected.", DataConversionWarning, 2)
    if n_columns > 1 and task in ("classification", "multilabel"):
        indicators = read_numbers(y, "y", n_rows, allow_missing=True, ndim=2, rows=rows)
        is_invalid = (indicators != 0) & (indicators != 1) & ~np.isnan(indicators)
        if is_invalid.any():
            raise ValueError(
                "Unknown label type: a y of several columns must hold labels of 0 or 1; "
                f"got {indicators[is_invalid][0]}."
            )
        return indicators, "multilabel", None
    if classes is not None:
        return get_class_codes(y, classes, "y", n_rows, rows), task, classes
    classes, codes = encode_classes(y, rows, collective, n_rows)
    return codes, "multiclass" if len(classes) > 2 else "binary", classes


def _count_columns(y: Any) -> int:
    """Return the number of columns of a 2-D or structured y, and 0 for any other."""
    if isinstance(y, np.ndarray) and y.dtype.names:
        return len(y.dtype.names)
    shape = y.shape if hasattr(y, "shape") else np.asarray(y, object).shape
    return shape[1] if len(shape) == 2 else 0
