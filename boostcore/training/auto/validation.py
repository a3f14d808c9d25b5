"""Selects the folds on which an automatic fit validates its members."""

import itertools
import math
from collections.abc import Iterator
from dataclasses import replace
from typing import Any

from boostcore.metrics.registry import make_metrics
from boostcore.objectives.base import Loss
from boostcore.objectives.base_score import broadcast_base_score
from boostcore.runtime.random import derive_key
from boostcore.runtime.thread_pool import get_thread_pool
from boostcore.training.auto.portfolio import Plan
from boostcore.training.folds import Fold, iterate_folds
from boostcore.training.params import ResolvedParams
from boostcore.training.problem import TrainingProblem

MIN_ROWS_FOR_VALIDATION = 3  # fewer get a constant model


def select_folds(params: ResolvedParams, problem: TrainingProblem, loss: Loss, plan: Plan) -> list[Fold]:
    """Return the evaluable folds of `params.cv` or else of the plan, or none if there is an eval_set."""
    if problem.evaluation_sets:
        return []
    if params.eval_metric is not None:  # an invalid metric must raise here, and not just exclude every fold
        make_metrics(params.eval_metric, loss, problem.target, problem.collective)
    folds = _iterate_planned_folds(problem, plan) if params.cv is None else iterate_folds(problem, params.cv)
    evaluable_folds = (fold for fold in folds if _is_fold_evaluable(problem, fold, params.eval_metric))
    selected = list(itertools.islice(evaluable_folds, plan.n_used_folds if params.cv is None else None))
    if params.cv is not None and not selected and problem.n_total_rows >= MIN_ROWS_FOR_VALIDATION:
        raise ValueError(
            "No fold of cv has both rows to train on and rows that the metric can be computed on."
        )
    return selected


def _iterate_planned_folds(problem: TrainingProblem, plan: Plan) -> Iterator[Fold]:
    """Yield the plan's folds. If it uses more, repeat with other seeds, unless time determines the folds."""
    yield from iterate_folds(problem, plan.n_folds)
    for repetition in range(1, 1 if problem.is_time_ordered else math.ceil(plan.n_used_folds / plan.n_folds)):
        seed = derive_key(problem.seed, f"repetition {repetition}")
        yield from iterate_folds(replace(problem, seed=seed), plan.n_folds)


def describe_validation(params: ResolvedParams, problem: TrainingProblem, validation: str) -> tuple[str, str]:
    """Return the "validation_split" and "validation_reason" of `chosen_`, for its "validation"."""
    if validation == "none":
        return "none", "no rows could be held out"
    if validation == "retrained":
        return "none", "retrain reused the members and weights of another fit"
    if validation == "eval_set":
        return "eval_set", "eval_set was given"
    if not params.chooses_folds:
        return "cv", "cv was given"
    return problem.structure.split, problem.structure.reason


def _is_fold_evaluable(problem: TrainingProblem, fold: Fold, eval_metric: Any) -> bool:
    """Return False for a fold that cannot be trained or evaluated: without an event, or one class for AUC."""
    train, test = (problem.target.take(rows) for rows in fold)
    metrics = eval_metric if isinstance(eval_metric, list | tuple) else [eval_metric]
    metric_names = [metric for metric in metrics if isinstance(metric, str)]
    try:
        loss = problem.create_loss(train)
        metric = make_metrics(metric_names or None, loss, test, problem.collective)[-1]
    except ValueError:
        return False
    scores = broadcast_base_score(loss.compute_base_score(), test)
    return not math.isnan(metric.evaluate(scores, get_thread_pool(1)))
