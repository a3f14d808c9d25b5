"""The early elimination of members that are far behind."""

from types import SimpleNamespace

import numpy as np
import pytest

from boostcore import BoostRegressor
from boostcore.training.auto import elimination
from boostcore.training.auto.elimination import find_weak_members
from boostcore.training.evaluation_monitor import EvaluationMonitor


def create_monitor(losses, higher_is_better):
    metric = SimpleNamespace(name="metric", higher_is_better=higher_is_better, is_log_density=False)
    monitor = EvaluationMonitor([{"validation": [metric]}], None)
    monitor.curves["validation"]["metric"] = [1 - loss if higher_is_better else loss for loss in losses]
    return monitor


@pytest.mark.parametrize("higher_is_better", [False, True])
def test_only_member_that_is_behind_and_stagnates_is_weak(higher_is_better):
    curves = {
        "best": [0.5, 0.3, 0.2, 0.2, 0.2],
        "close": [0.5, 0.3, 0.205, 0.205, 0.205],
        "improving": [0.9, 0.7, 0.5, 0.4, 0.3],
        "stagnating": [0.5, 0.4, 0.3, 0.3, 0.29, 0.01],  # the last round is after the comparison
        "finished": [0.5, 0.5],
    }
    monitors = [create_monitor(losses, higher_is_better) for losses in curves.values()]
    assert [list(curves)[index] for index in find_weak_members(monitors, 5)] == ["stagnating"]


def test_eliminated_members_get_no_weight_and_resumed_fit_is_identical(monkeypatch, tmp_path):
    monkeypatch.setattr("boostcore.training.auto.scheduler.COMPARISON_FRACTIONS", (0.03,))
    monkeypatch.setattr(elimination, "EXTRAPOLATION_FACTOR", 0)
    rng = np.random.default_rng(0)
    X = rng.normal(size=(2000, 2))
    y = np.sign(X).prod(axis=1) + X[:, 0] + rng.normal(size=2000) / 2
    params = {"cv": 2, "learning_rate": 0.3, "n_jobs": 1}
    reports = []
    model = BoostRegressor(callbacks=[reports.append], **params).fit(X, y)
    eliminated = [member for member in model.chosen_["members"] if member["eliminated"]]
    assert eliminated
    assert not any(member["weight"] for member in eliminated)

    estimator = BoostRegressor(checkpoint=tmp_path / "checkpoint", **params)
    estimator.set_params(callbacks=[lambda progress: progress.round >= len(reports) - 5]).fit(X, y)
    assert estimator.chosen_["stopped"]
    np.testing.assert_array_equal(estimator.set_params(callbacks=None).fit(X, y).predict(X), model.predict(X))
