"""EvaluationMonitor on scripted metric values."""

import math
from types import SimpleNamespace

import numpy as np
import pytest

from boostcore.training.evaluation_monitor import EarlyStopping, EvaluationMonitor


def create_metric(name="loss", higher_is_better=False):
    """Return a metric whose value is its `scores` argument."""
    return SimpleNamespace(
        name=name, higher_is_better=higher_is_better, is_log_density=False, evaluate=lambda scores, _: scores
    )


def create_monitor(early_stopping, higher_is_better=False):
    return EvaluationMonitor([{"valid": [create_metric("loss", higher_is_better)]}], early_stopping)


def record_until_stopped(monitor, values):
    for value in values:
        monitor.record_round([[value]], None)
        if monitor.should_stop_early():
            break


@pytest.mark.parametrize("sign", [1, -1], ids=["lower is better", "higher is better"])
@pytest.mark.parametrize(
    ("early_stopping", "losses", "best_round", "n_rounds"),
    [
        (EarlyStopping(2), [5, 4, 6, 3, 3, 7, 0], 3, 6),  # a tie is not an improvement
        (EarlyStopping(math.inf), [5, 1, 6, 7, 8], 1, 5),
        (EarlyStopping(1, rounds_per_best_round=0.5), [5, 4, 3, 2, 1, 6, 6, 6, 0], 4, 8),
        (EarlyStopping(2, tolerance=0.1), [15, 5, 4.5, 4.1, 0], 1, 4),
        (None, [1, 2, 3], 2, 3),
    ],
)
def test_best_round_and_stopping_round(early_stopping, losses, best_round, n_rounds, sign):
    monitor = create_monitor(early_stopping, higher_is_better=sign < 0)
    values = sign * np.array(losses, float)
    record_until_stopped(monitor, values)
    history = monitor.get_history()
    assert history.best_round == best_round
    np.testing.assert_array_equal(history.curves["valid"]["loss"], values[:n_rounds])


def test_fold_mean_of_last_metric_on_last_set_selects_best_round():
    metrics = {"train": [create_metric()], "valid": [create_metric("auc", True), create_metric()]}
    monitor = EvaluationMonitor([metrics, metrics], EarlyStopping(5))
    for fold_scores in ([[9, 1], [7, 7]], [[5, 4], [5, 2]], [[1, 9], [3, 1]]):
        monitor.record_round(fold_scores, None)
    assert monitor.curves == {"train": {"loss": [8, 5, 2]}, "valid": {"auc": [4, 3, 5], "loss": [4, 3, 5]}}
    history = monitor.get_history()
    assert (history.deciding_set, history.deciding_metric, history.best_round) == ("valid", "loss", 1)


def test_nan_metric_raises_and_leaves_state_unchanged():
    monitor = create_monitor(EarlyStopping(5))
    record_until_stopped(monitor, [2.0])
    state = monitor.get_state()
    with pytest.raises(ValueError, match="'loss' is NaN on the evaluation set 'valid' at round 1"):
        monitor.record_round([[math.nan]], None)
    assert monitor.get_state() == state


def test_restored_state_continues_like_original():
    original = create_monitor(EarlyStopping(3))
    record_until_stopped(original, [5, 2, 3])
    state = original.get_state()
    record_until_stopped(original, [4, 4, 0])
    restored = create_monitor(EarlyStopping(3))
    restored.set_state(state)
    record_until_stopped(restored, [4, 4, 0])
    assert restored.get_state() == original.get_state()
    assert (restored.n_rounds, restored.best_round) == (5, 1)


def test_continued_history_pads_unrecorded_rounds_and_keeps_best_round():
    previous = create_monitor(None)
    record_until_stopped(previous, [5, 4])
    monitor = create_monitor(EarlyStopping(2))
    monitor.continue_history(previous.get_history(), n_rounds=3, loss=1.0)
    record_until_stopped(monitor, [2, 2, 0])
    np.testing.assert_array_equal(monitor.curves["valid"]["loss"], [5, 4, np.nan, 2, 2])
    assert monitor.best_round == 2
