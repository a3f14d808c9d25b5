"""Estimates the scale of an AFT model on held-out rows, since boosting shrinks the training residuals."""

from dataclasses import replace

import numpy as np

from boostcore.data.target import Target
from boostcore.model.model import Model
from boostcore.objectives.base import Loss
from boostcore.objectives.survival import AcceleratedFailureTime
from boostcore.runtime.thread_pool import ThreadPool
from boostcore.training.features import create_default_feature_spec
from boostcore.training.folds import iterate_folds
from boostcore.training.prepared_fold import PreparedFold
from boostcore.training.problem import TrainingProblem
from boostcore.training.settings import TrainingSettings
from boostcore.training.trainer import Trainer

N_FOLDS = 3  # of which one is held out
MIN_EVENTS = 5  # in the training rows, and in the held-out rows


def needs_held_out_scale(loss: Loss) -> bool:
    return isinstance(loss, AcceleratedFailureTime) and loss.estimates_scale


def create_auxiliary_trainer(
    rows: PreparedFold, settings: TrainingSettings, thread_pool: ThreadPool
) -> Trainer | None:
    """Return a trainer like that of `rows` for one fold of them, or None if there are too few events."""
    problem = rows.problem
    fold = next(iterate_folds(problem, N_FOLDS), None)
    if fold is None or not all(_has_enough_events(problem, problem.target.take(side)) for side in fold):
        return None
    rows = rows.get_fold(fold)
    features = rows.get_features(create_default_feature_spec(rows.problem, settings), thread_pool)
    return Trainer([rows.problem], [features], replace(settings, eval_metric=None), None, thread_pool)


def apply_held_out_scale(model: Model, problem: TrainingProblem, target: Target, scores: np.ndarray) -> Model:
    """Raise the scale of `model` to that of held-out rows, whose `scores` have shape (1, n_rows)."""
    if not _has_enough_events(problem, target):
        return model
    arrays = problem.create_loss(target).compute_model_arrays(np.ascontiguousarray(scores))
    scales = {name: np.maximum(scale, model.arrays[name]) for name, scale in arrays.items()}
    return replace(model, arrays={**model.arrays, **scales})


def _has_enough_events(problem: TrainingProblem, target: Target) -> bool:
    n_events = np.array([np.count_nonzero(np.asarray(target.event))], np.int64)
    return bool(problem.collective.allreduce(n_events)[0] >= MIN_EVENTS)
