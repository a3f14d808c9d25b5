"""Reads the estimator and the rows that an inspection function, a plot or a report is given."""

from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from boostcore.data.dataset import get_model_table
from boostcore.data.ingest.group_labels import read_groups
from boostcore.data.ingest.targets import read_weights
from boostcore.data.table import Table
from boostcore.data.table_views import take_rows
from boostcore.data.target import Target
from boostcore.diagnostics.target_check import check_target_shape
from boostcore.model.evaluation_target import read_evaluation_target
from boostcore.model.model import Model
from boostcore.runtime.thread_count import resolve_thread_count


class LabeledRows(NamedTuple):
    """The rows of nonzero weight."""

    table: Table  # of the schema's columns
    target: Target  # its offset is the amount that is added to the forest's raw scores
    input_rows: np.ndarray  # their indices in X
    n_input_rows: int

    def get_weight(self) -> np.ndarray:
        return np.ones(len(self.target)) if self.target.weight is None else self.target.weight

    def predict_raw_scores(self, estimator: Any) -> np.ndarray:
        """Return the raw scores, including the offset, of shape (n_rows, n_outputs)."""
        predictor, n_threads = estimator.predictor_, resolve_thread_count(estimator.n_jobs)
        return predictor.forest_predictor.predict_raw_scores(
            predictor.to_table(self.table), n_threads, self.target.offset
        )

    def select_groups(self, input_rows_by_group: dict[str, np.ndarray]) -> dict[str, np.ndarray]:
        """Convert indices in X to indices in these rows, and omit the groups that have none."""
        groups = {
            name: np.flatnonzero(np.isin(self.input_rows, rows)) for name, rows in input_rows_by_group.items()
        }
        return {name: rows for name, rows in groups.items() if len(rows)}


def get_fitted_model(estimator: Any) -> Model:
    """Return `estimator.model_`, or raise TypeError if it is not a fitted boostcore estimator."""
    model = getattr(estimator, "model_", None)
    if not isinstance(model, Model):
        raise TypeError(
            f"model must be a fitted boostcore estimator; got {type(estimator).__name__} without a model_."
        )
    return model


def read_labeled_rows(
    estimator: Any, X: Any, y: Any, sample_weight: Any, offset: Any, qid: Any
) -> LabeledRows:
    """Validate the arguments against a fitted estimator, and drop the rows of weight 0."""
    model = get_fitted_model(estimator)
    if (qid is None) == (model.task == "ranking"):
        raise ValueError(
            f"qid is required for a ranker and must be None otherwise; the task is {model.task!r}."
        )
    table = get_model_table(X, model.schema)
    offset = estimator.predictor_.read_offset(offset, table.n_rows)
    target = read_evaluation_target(model, y)
    check_target_shape(model, target, table.n_rows)
    weight, rows = read_weights(sample_weight, table.n_rows)
    target = replace(target, offset=offset)
    query = None if qid is None else read_groups(qid, table.n_rows, rows=rows)
    target = replace(target if rows is None else target.take(rows), weight=weight, query=query)
    input_rows = np.arange(table.n_rows) if rows is None else rows
    return LabeledRows(take_rows(table, rows), target, input_rows, table.n_rows)
