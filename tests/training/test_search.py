"""The search of effort="high"."""

from collections import Counter

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from reference.barrier_collective import run_on_row_shards
from sklearn.metrics import root_mean_squared_error

from boostcore import BoostRegressor, load
from boostcore.formats.model_file import to_bytes
from boostcore.training.auto import scheduler
from boostcore.training.auto.search import MIN_FINALISTS, SEARCH_BATCH_SIZE
from boostcore.training.fit_inputs import FitInputs
from boostcore.training.train import train

rng = np.random.default_rng(0)
X, X_test = rng.normal(size=(2, 300, 3))
y, y_test = (table[:, 0] * table[:, 1] + table[:, 2] + rng.normal(size=300) / 2 for table in (X, X_test))


def make_regressor(**params):
    """Return an estimator whose members stop after a few rounds."""
    defaults = {"effort": "high", "learning_rate": 0.6, "early_stopping_rounds": 2, "cv": 2, "n_jobs": 1}
    return BoostRegressor(**{**defaults, **params})


@pytest.fixture(scope="module")
def model():
    return make_regressor().fit(X, y)


def test_best_screened_candidates_become_members(model):
    trials = model.chosen_["trials"]
    counts = Counter(trial["n_folds"] for trial in trials)
    assert counts[1] > counts[2] == MIN_FINALISTS
    finalists = [trial["name"] for trial in trials if trial["n_folds"] == 2]
    assert [member["name"] for member in model.chosen_["members"]] == finalists
    assert model.chosen_["refitted"]
    assert root_mean_squared_error(y_test, model.predict(X_test)) < 0.6 * y_test.std()


def test_loaded_model_keeps_its_trials_and_retrains(model, tmp_path):
    model.save(tmp_path / "model.boost")
    loaded = load(tmp_path / "model.boost")
    assert loaded.chosen_ == model.chosen_
    expected = [member["name"] for member in model.chosen_["members"] if member["weight"]]
    assert [member["name"] for member in loaded.retrain(X_test, y_test).chosen_["members"]] == expected


def test_model_is_independent_of_threads_and_workers(monkeypatch):
    monkeypatch.setattr(scheduler, "MIN_ELEMENTS_FOR_THREADS", 0)
    options = {"max_leaves": 3, "learning_rate": 1, "early_stopping_rounds": 1}  # for few collective calls
    model = make_regressor(**options).fit(X, y)
    assert_array_equal(make_regressor(n_jobs=3, **options).fit(X, y).predict(X_test), model.predict(X_test))
    params = make_regressor(**options).resolve_params()

    def train_on_shard(rows, collective):
        return train(params, FitInputs(X[rows], y[rows]), collective=collective)

    for actual in run_on_row_shards(train_on_shard, [0, 100, 300]):
        assert to_bytes(actual) == to_bytes(model.model_)


@pytest.mark.parametrize("stop_round", [0, 30, 80])
def test_stopped_search_gives_a_model_and_resumes_from_its_checkpoint(model, stop_round, tmp_path):
    estimator = make_regressor(checkpoint=tmp_path / "checkpoint")
    estimator.set_params(callbacks=[lambda progress: progress.round >= stop_round]).fit(X, y)
    assert estimator.chosen_["stopped"]
    assert root_mean_squared_error(y_test, estimator.predict(X_test)) < y_test.std()
    assert_array_equal(estimator.set_params(callbacks=None).fit(X, y).predict(X_test), model.predict(X_test))


def test_exhausted_budget_skips_candidates_but_not_the_refit(monkeypatch):
    monkeypatch.setattr(scheduler.TrainerScheduler, "has_used_budget", lambda self, fraction: True)
    chosen = make_regressor(time_limit=1e6).fit(X, y).chosen_
    assert len(chosen["trials"]) == 2 * SEARCH_BATCH_SIZE
    assert (chosen["refitted"], chosen["stopped"]) == (True, False)


@pytest.mark.parametrize(("time_ordered", "expected"), [(False, 10), (True, 5)])
def test_small_table_gets_repeated_folds_unless_time_ordered(time_ordered, expected):
    model = make_regressor(cv=None, max_leaves=2, learning_rate=1, early_stopping_rounds=1)
    model.set_params(time_ordered=time_ordered).fit(X[:60], y[:60])
    assert model.chosen_["n_folds"] == expected
    assert len(model.model_.holdout.y) <= 60


def test_eval_set_needs_only_one_stage():
    chosen = make_regressor(cv=None, max_leaves=4).fit(X, y, eval_set=[(X_test, y_test)]).chosen_
    assert max(Counter(trial["name"] for trial in chosen["trials"]).values()) == 1
    assert {member["max_leaves"] for member in chosen["members"]} == {4}
