"""TrainerScheduler with scripted trainers."""

from types import SimpleNamespace
from unittest.mock import Mock

import pytest

from boostcore.runtime.thread_pool import get_thread_pool
from boostcore.training.auto.scheduler import TrainerScheduler
from boostcore.training.callbacks import CallbackRunner, Progress
from boostcore.training.schemes.base import MIN_ROWS_FOR_PARALLEL_TREE


def create_trainer(losses, has_curves=True):
    """Return a trainer that reports one of `losses` per step, and then None."""
    curves = {"valid": {"loss": losses}} if has_curves else {}
    steps = [
        Progress(index, None, losses.index(min(losses[: index + 1])), curves) for index in range(len(losses))
    ]
    return Mock(step=Mock(side_effect=[*steps, None]), monitor=SimpleNamespace(n_rounds=0))


def create_scheduler(
    callbacks=(),
    n_rows=1000,
    n_columns=100,
    objective="logloss",
    eval_metric=None,
    world_size=1,
    device="cpu",
):
    params = SimpleNamespace(eval_metric=eval_metric, device=device)
    problem = SimpleNamespace(
        objective=objective,
        n_total_rows=n_rows,
        data=SimpleNamespace(n_columns=n_columns),
        collective=SimpleNamespace(world_size=world_size),
    )
    return TrainerScheduler(params, problem, 1, get_thread_pool(2), CallbackRunner(callbacks), Mock())


@pytest.mark.parametrize(
    ("options", "n_concurrent_trainers", "n_threads_per_trainer"),
    [
        ({}, 2, 1),
        ({"n_columns": 2}, 1, 1),
        ({"n_rows": MIN_ROWS_FOR_PARALLEL_TREE}, 1, 2),
        ({"objective": object()}, 1, 2),
        ({"eval_metric": ["auc", max]}, 1, 2),
        ({"world_size": 2}, 1, 2),
        ({"device": "cuda"}, 1, 2),
    ],
)
def test_threads_run_either_across_or_within_trainers(options, n_concurrent_trainers, n_threads_per_trainer):
    scheduler = create_scheduler(**options)
    assert scheduler.thread_pool.n_threads == n_concurrent_trainers
    assert scheduler.per_trainer_pool.n_threads == n_threads_per_trainer


@pytest.mark.parametrize("rounds_per_batch", [1, 3, 4, 32])
def test_reports_are_independent_of_batch_size(rounds_per_batch):
    reports = []
    scheduler = create_scheduler([lambda progress: reports.append((*progress[:3], progress.scores))])
    scheduler.rounds_per_batch = rounds_per_batch
    trainers = [create_trainer([9, 8, 8.5]), create_trainer([]), create_trainer([7, 6, 5, 4, 4.5])]
    scheduler.run_trainers(trainers)
    scheduler.run_trainers([create_trainer([0, 0], has_curves=False)])  # a refit
    expected = zip([0, 1, 1, 3, 3, 3, 3], [9, 8, 8.5, 4, 4.5, 4.5, 4.5], strict=True)
    assert reports == [
        (index, None, best_round, {"valid": {"loss": loss}})
        for index, (best_round, loss) in enumerate(expected)
    ]
    assert [trainer.step.call_count for trainer in trainers] == [4, 1, 6]
    assert [trainer.release_learners.call_count for trainer in trainers] == [1, 1, 1]


def test_callback_stops_current_and_later_trainers_after_same_round():
    scheduler = create_scheduler([lambda progress: progress.round == 2])
    trainers = [create_trainer(list(range(50))) for _ in range(3)]
    scheduler.run_trainers(trainers[:2])
    scheduler.run_trainers(trainers[2:])
    assert scheduler.is_stopped
    assert [trainer.step.call_count for trainer in trainers] == [3, 3, 0]
