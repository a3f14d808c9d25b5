"""The target of the statistics of a warm start on other rows."""

from dataclasses import replace

import numpy as np

from boostcore.inference.forest_predictor import ForestPredictor
from boostcore.model.model import Model
from boostcore.runtime.thread_pool import ThreadPool
from boostcore.training.prepared_fold import PreparedFold


def with_residual_target(rows: PreparedFold, model: Model, thread_pool: ThreadPool) -> PreparedFold:
    """Return `rows` with the negative gradients at the scores of `model` as their target.

    A statistic of y cannot separate a label that `model` has learned from a new one with the same mean.
    `model` must have the schema of `rows`.
    """
    problem, target = rows.problem, rows.problem.target
    loss = problem.create_loss()
    if loss.n_outputs != model.forest.n_outputs:  # the trainer rejects this warm start
        return rows
    table = model.derived.extend_table(problem.data.table)
    scores = ForestPredictor(model.forest).predict_raw_scores(table, thread_pool.n_threads, target.offset)
    gradient_pairs = np.empty((loss.n_outputs, len(target), 2), np.float32)
    loss.compute_gradients(np.ascontiguousarray(scores.T), gradient_pairs, thread_pool)
    residuals = np.ascontiguousarray(-gradient_pairs[:, :, 0].T, np.float64)
    if target.weight is not None:
        residuals /= target.weight[:, None]
    target = replace(target, y=residuals, event=None)
    return rows.with_problem(replace(problem, task="regression", classes=None, target=target))
