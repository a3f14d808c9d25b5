import io
import sys
from types import SimpleNamespace

import pytest
from numpy.testing import assert_array_equal
from reference.datasets import make_smooth_regression

from boostcore import BoostRegressor
from boostcore.training import callbacks


class FakeClock:
    """A clock that advances only when it is called as a training callback: by one second per round."""

    def __init__(self):
        self.seconds = 1000.0
        self.round_count = 0

    def __call__(self, progress):
        self.seconds += 1
        self.round_count += 1

    def monotonic(self):
        return self.seconds


@pytest.fixture
def clock(monkeypatch):
    clock = FakeClock()
    monkeypatch.setattr(callbacks, "time", SimpleNamespace(monotonic=clock.monotonic))
    return clock


def test_callback_receives_each_round_and_stops_training(rng):
    X, y = make_smooth_regression(rng, 300)
    recorded_scores = []

    def record_score(progress):
        recorded_scores.append(progress.scores["validation_0"]["mae"])
        return progress.round == 3

    model = BoostRegressor(n_estimators=50, eval_metric="mae", callbacks=[record_score])
    model.fit(X, y, eval_set=[(X, y)])
    assert model.best_iteration_ == 3
    assert recorded_scores == model.evals_result_["validation_0"]["mae"]


# The clock is read before the callbacks are called, so it shows k seconds at the end of round k.
@pytest.mark.parametrize(("time_limit", "expected_rounds"), [(6.5, 8), (20, 21), (500, 50)])
def test_time_limit_stops_after_first_round_that_reaches_it(time_limit, expected_rounds, clock, rng):
    X, y = make_smooth_regression(rng, 300)
    model = BoostRegressor(n_estimators=50, time_limit=time_limit, callbacks=[clock]).fit(X, y)
    assert model.best_iteration_ + 1 == expected_rounds
    assert_array_equal(model.predict(X), BoostRegressor(n_estimators=expected_rounds).fit(X, y).predict(X))


def test_time_limit_spans_all_stages_of_auto_training(clock, rng):
    X, y = make_smooth_regression(rng, 300)
    model = BoostRegressor(learning_rate=0.3, n_jobs=1, callbacks=[clock]).fit(X, y)
    assert not model.chosen_["stopped"]
    time_limit = clock.round_count // 2
    clock.round_count = 0
    model.set_params(time_limit=time_limit).fit(X, y)
    assert model.chosen_["stopped"]
    assert clock.round_count == time_limit + 1
    assert model.score(X, y) > 0.5


def test_expired_time_limit_still_trains_one_round(rng):
    model = BoostRegressor(n_estimators=1000, time_limit=1e-9).fit(*make_smooth_regression(rng, 300))
    assert model.best_iteration_ == 0


@pytest.mark.parametrize(
    ("is_terminal", "verbose", "expect_bar"), [(True, None, True), (True, 0, False), (False, None, False)]
)
def test_progress_bar_is_shown_only_on_terminal(is_terminal, verbose, expect_bar, rng, monkeypatch):
    stderr = io.StringIO()
    stderr.isatty = lambda: is_terminal
    monkeypatch.setattr(sys, "stderr", stderr)
    monkeypatch.delitem(sys.modules, "ipykernel", raising=False)
    monkeypatch.setattr(callbacks, "PROGRESS_BAR_DELAY_SECONDS", -1)
    BoostRegressor(n_estimators=5, verbose=verbose).fit(*make_smooth_regression(rng, 300))
    assert ("/5" in stderr.getvalue()) == expect_bar


def test_verbose_prints_every_kth_round(rng, capsys):
    X, y = make_smooth_regression(rng, 300)
    BoostRegressor(n_estimators=5, verbose=2).fit(X, y, eval_set=[(X, y)])
    actual = [line.split()[:4] for line in capsys.readouterr().out.splitlines()]
    assert actual == [["round", round_index, "validation_0", "rmse"] for round_index in "024"]
