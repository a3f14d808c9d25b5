"""Reads the targets of rows on which a fitted model is evaluated."""

from typing import Any

from boostcore.data.ingest.task_targets import read_task_target
from boostcore.data.target import Target
from boostcore.model.model import Model


def read_evaluation_target(model: Model, y: Any, sample_weight: Any = None, offset: Any = None) -> Target:
    """Encode y by the model's task and classes.

    Parameters
    ----------
    model : Model
    y : array-like of shape (n_rows,) or (n_rows, n_targets)
    sample_weight : array-like of shape (n_rows,), optional
    offset : array-like of shape (n_rows,) or (n_rows, n_outputs), optional

    Returns
    -------
    Target
        Of the rows with nonzero weight.
    """
    n_rows = None if sample_weight is None and offset is None else len(y)
    return read_task_target(
        model.task, y, n_rows, classes=model.classes, sample_weight=sample_weight, offset=offset
    ).target
