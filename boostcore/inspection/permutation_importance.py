"""The loss of accuracy when the values of a column are shuffled among the rows."""

from collections.abc import Sequence
from dataclasses import dataclass
from numbers import Integral
from typing import Any

import numpy as np

from boostcore.data.ingest.column_indices import resolve_column_indices
from boostcore.data.table import Table
from boostcore.data.table_views import ALL, ArrayTable, select_items
from boostcore.data.target import Target
from boostcore.inference.model_predictor import ModelPredictor
from boostcore.inspection.column_scorer import ColumnScorer, DependentFeatures, read_features
from boostcore.inspection.inputs import read_labeled_rows
from boostcore.inspection.metrics import BoundMetric, get_metric_names
from boostcore.runtime.thread_count import resolve_thread_count


@dataclass(frozen=True, eq=False, kw_only=True)
class PermutationImportance:
    """The result of `permutation_importance`.

    Attributes
    ----------
    columns : list of str
    importances : ndarray of shape (n_columns, n_repeats)
        How much worse the metric is with the column shuffled, whichever its direction.
    metric : str
    baseline : float
        The value of the metric on the unchanged rows.
    """

    columns: list[str]
    importances: np.ndarray
    metric: str
    baseline: float

    @property
    def importances_mean(self) -> np.ndarray:
        """The mean over the repeats, of shape (n_columns,)."""
        return self.importances.mean(axis=1)

    @property
    def importances_std(self) -> np.ndarray:
        """The standard deviation over the repeats, of shape (n_columns,)."""
        return self.importances.std(axis=1)


def permutation_importance(
    model: Any,
    X: Any,
    y: Any,
    *,
    metric: Any = None,
    n_repeats: int = 5,
    columns: Any = None,
    sample_weight: Any = None,
    offset: Any = None,
    qid: Any = None,
    random_state: int | None = 0,
) -> PermutationImportance:
    """Measure how much a metric degrades when each column is shuffled, with the features derived from it.

    Parameters
    ----------
    model : boostcore estimator
        A fitted estimator.
    X : table of shape (n_rows, n_columns)
        Preferably rows that the model was not fitted on.
    y : array-like of shape (n_rows,) or (n_rows, n_targets)
    metric : str or callable, optional
        A value of `eval_metric`. By default, the first metric of the report, such as "logloss" or "rmse".
    n_repeats : int, default=5
        The number of permutations of each column.
    columns : sequence of str or int, optional
        The names or indices of the columns to shuffle. By default, all.
    sample_weight, offset, qid : array-like of shape (n_rows,), optional
        As in `fit`. They stay with their rows. `offset` may be one number for all rows.
    random_state : int or None, default=0
        The seed of the permutations.

    Returns
    -------
    PermutationImportance
    """
    table, target, *_ = read_labeled_rows(model, X, y, sample_weight, offset, qid)
    if not isinstance(n_repeats, Integral) or n_repeats < 1:
        raise ValueError(f"n_repeats must be an integer of at least 1; got {n_repeats!r}.")
    names = model.model_.schema.names
    columns = [columns] if isinstance(columns, str | Integral) else columns
    generator = np.random.default_rng(random_state)
    return compute_permutation_importance(
        model.predictor_,
        table,
        target,
        get_metric_names(model.model_)[0] if metric is None else metric,
        resolve_column_indices(names if columns is None else columns, names, "columns"),
        [generator.permutation(table.n_rows) for _ in range(n_repeats)],
        resolve_thread_count(model.n_jobs),
    )


def compute_permutation_importance(
    predictor: ModelPredictor,
    table: Table,
    target: Target,
    metric: Any,
    columns: Sequence[int],
    permutations: Sequence[np.ndarray],
    n_threads: int,
) -> PermutationImportance:
    """Apply each of the row `permutations` to each of the `columns` of validated rows."""
    model = predictor.model
    bound_metric = BoundMetric(predictor, target, metric)
    block = predictor.to_table(table).read(ALL)
    raw_scores = predictor.forest_predictor.predict_raw_scores(ArrayTable(block), n_threads, target.offset)
    baseline = bound_metric.compute_score(raw_scores)
    block = block.tocsc() if table.is_sparse else block
    importances = np.zeros((len(columns), len(permutations)))
    for index, column in enumerate(columns):
        dependent = DependentFeatures(model, [column])
        scorer = ColumnScorer(model, dependent, dependent.is_dependent, n_threads)
        if not len(scorer.trees):
            continue
        scorer.set_rows(block)
        other_scores = raw_scores - scorer.sum_trees()
        values = read_features(block, [column])
        raw_values = table.read_raw(ALL, column) if column in model.schema.raw_columns else None
        for repeat, rows in enumerate(permutations):
            scorer.update_columns(
                values[rows], {} if raw_values is None else {column: select_items(raw_values, rows)}
            )
            score = bound_metric.compute_score(other_scores + scorer.sum_trees())
            importances[index, repeat] = baseline.improvement - score.improvement
    names = model.schema.names
    return PermutationImportance(
        columns=[names[column] for column in columns],
        importances=importances,
        metric=bound_metric.name,
        baseline=baseline.model,
    )
