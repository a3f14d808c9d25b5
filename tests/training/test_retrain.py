"""`retrain`, which fits a model's configuration on other rows."""

import copy

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.ensemble import GradientBoostingRegressor
from sklearn.exceptions import NotFittedError
from sklearn.metrics import root_mean_squared_error

from boostcore import BoostClassifier, BoostRanker, BoostRegressor, import_model, load

MEMBER_KEYS = ("name", "weight", "n_estimators", "learning_rate", "reg_lambda", "extra_trees", "max_bin")


def make_data(n_rows, seed):
    rng = np.random.default_rng(seed)
    X = pd.DataFrame(rng.normal(size=(n_rows, 3)), columns=["a", "b", "c"])
    X["label"] = rng.choice(list("pqrs"), n_rows)
    return X, X["a"] * X["b"] + X["c"] + (X["label"] == "p") + 0.3 * rng.normal(size=n_rows)


X, y = make_data(500, 0)
X_new, y_new = make_data(1500, 1)
X_test, y_test = make_data(1000, 2)


def describe_members(model):
    members = model.chosen_["members"]
    return [{key: member[key] for key in MEMBER_KEYS} for member in members if member["weight"]]


@pytest.fixture(scope="module")
def model():
    return BoostRegressor(learning_rate=0.3, cv=3, n_jobs=1).fit(X, y)


def test_retrained_model_has_the_same_members_and_learns_the_new_rows(model):
    predictions = model.predict(X_test)
    retrained = model.retrain(X_new, y_new + 10)
    assert describe_members(retrained) == describe_members(model)
    assert (retrained.chosen_["validation"], retrained.chosen_["n_folds"]) == ("retrained", 0)
    error = root_mean_squared_error(y_test + 10, retrained.predict(X_test))
    assert error < root_mean_squared_error(y_test, predictions)
    assert_array_equal(model.predict(X_test), predictions)
    assert describe_members(retrained.retrain(X, y)) == describe_members(model)


def test_same_rows_reproduce_a_model_without_arithmetic():
    fitted = BoostClassifier(learning_rate=0.3, n_jobs=1).fit(X[:300], X["label"][:300].where(y > 0, "t"))
    retrained = fitted.retrain(X[:300], X["label"][:300].where(y > 0, "t"))
    assert_array_equal(retrained.predict_proba(X_test), fitted.predict_proba(X_test))


def test_loaded_model_retrains_identically(model, tmp_path):
    model.save(tmp_path / "model.boost")
    actual = load(tmp_path / "model.boost").retrain(X, y)
    assert_array_equal(actual.predict(X_test), model.retrain(X, y).predict(X_test))


def test_derived_features_follow_reordered_columns(model):
    retrained = model.retrain(X[X.columns[::-1]], y).model_
    expected = model.model_.derived.get_feature_names(model.model_.schema)
    assert "a * b" in expected
    assert {"a * b"} <= set(retrained.derived.get_feature_names(retrained.schema)) <= set(expected)


def test_eval_set_gives_held_out_scores(model):
    retrained = model.retrain(X, y, eval_set=[(X_test, y_test)])
    assert describe_members(retrained) == describe_members(model)
    assert_allclose(retrained.model_.holdout.scores[:, 0], retrained.predict(X_test), atol=1e-6)


def test_fixed_fit_is_retrained_for_its_best_number_of_rounds():
    fitted = BoostRegressor(n_estimators=200, learning_rate=0.8, early_stopping_rounds=2, n_jobs=1)
    fitted.fit(X, y, eval_set=[(X_test, y_test)])
    expected = BoostRegressor(n_estimators=fitted.best_iteration_ + 1, learning_rate=0.8).fit(X_new, y_new)
    assert fitted.best_iteration_ < 100
    assert_array_equal(fitted.retrain(X_new, y_new).predict(X_test), expected.predict(X_test))


def test_ranker_takes_qid():
    grades, qid = (y > 0).astype(int), np.arange(len(X)) // 10
    fitted = BoostRanker(effort="low", n_jobs=1).fit(X, grades, qid=qid)
    assert_array_equal(fitted.retrain(X, grades, qid=qid).predict(X_test), fitted.predict(X_test))


def test_trend_is_continued():
    rng = np.random.default_rng(0)
    series = pd.DataFrame({"time": np.arange(1200.0), "noise": rng.normal(size=1200)})
    target = 0.01 * series["time"] + 0.1 * rng.normal(size=1200)
    fitted = BoostRegressor(effort="low", time_column="time", n_jobs=1).fit(series[:800], target[:800])
    retrained = fitted.retrain(series[:1000], target[:1000])
    assert retrained.chosen_["trend"]
    assert root_mean_squared_error(target[1000:], retrained.predict(series[1000:])) < 0.6


def test_invalid_calls_are_rejected(model):
    with pytest.raises(NotFittedError):
        BoostRegressor().retrain(X, y)
    with pytest.raises(ValueError, match=r"X lacks \['c'\] and has the additional columns \['d'\]"):
        model.retrain(X.rename(columns={"c": "d"}), y)
    with pytest.raises(ValueError, match=r"learning_rate was changed from 0\.3 to 0\.5"):
        copy.copy(model).set_params(learning_rate=0.5).retrain(X, y)
    imported = import_model(GradientBoostingRegressor(n_estimators=2).fit(X[["a"]], y))
    with pytest.raises(ValueError, match="this one was imported"):
        imported.retrain(X[["a"]], y)
