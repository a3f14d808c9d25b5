"""Predictions for values that no training row of a node has."""

import numpy as np
import pandas as pd
import pytest
import scipy.sparse

from boostcore import BoostClassifier, BoostRegressor, RandomForestRegressor
from boostcore.tree import small_node_split_finder

ESTIMATORS = {
    "lossguide": BoostRegressor(n_estimators=100, n_jobs=1),
    "symmetric": BoostRegressor(n_estimators=100, grow_policy="symmetric", max_depth=4, n_jobs=1),
    "forest": RandomForestRegressor(n_estimators=50, n_jobs=1),
    "auto": BoostRegressor(n_jobs=1),
}


def make_gap_data(values):
    """Group 1 has only the first and the last of `values`, so its split on them spans empty bins."""
    x = np.r_[np.repeat(values, 4), np.repeat([values[0], values[-1]], 10)]
    group = np.arange(len(x)) >= 4 * len(values)
    return np.column_stack([group, x]), group * (1000 + 10.0 * (x == values[-1]))


@pytest.mark.parametrize("bins_per_row", [1e-9, 1e9], ids=["small_node", "histogram"])
@pytest.mark.parametrize("values", [np.arange(101.0), np.arange(11.0) ** 2, np.arange(-70.0, 31.0)])
def test_threshold_is_midway_across_empty_bins(values, bins_per_row, monkeypatch):
    monkeypatch.setattr(small_node_split_finder, "HISTOGRAM_BINS_PER_ROW", bins_per_row)
    X, y = make_gap_data(values)
    model = BoostRegressor(n_estimators=1, learning_rate=1.0, reg_lambda=0.0, min_child_weight=0.0).fit(X, y)
    actual = model.predict(np.column_stack([np.ones(len(values)), values]))
    np.testing.assert_allclose(actual, 1000 + 10 * (values > (values[0] + values[-1]) / 2), atol=0.1)


def test_threshold_is_midway_across_the_implicit_zero_bin(rng):
    values = np.arange(-30.0, 71.0)
    X, y = make_gap_data(values)
    X, y = np.vstack([X, np.zeros((20_000, 2))]), np.append(y, np.zeros(20_000))
    model = BoostRegressor(n_estimators=1, learning_rate=1.0, reg_lambda=0.0, min_child_weight=0.0)
    model.fit(scipy.sparse.csr_array(X), y)
    actual = model.predict(np.column_stack([np.ones(len(values)), values]))
    np.testing.assert_allclose(actual, 1000 + 10 * (values > 20), atol=0.1)


def test_split_that_isolates_missing_values_sends_all_numbers_left():
    X, _ = make_gap_data(np.arange(101.0))
    X[-10:, 1] = np.nan
    model = BoostRegressor(n_estimators=1, learning_rate=1.0, reg_lambda=0.0, min_child_weight=0.0)
    model.fit(X, X[:, 0] * (1000 + 10 * np.isnan(X[:, 1])))
    np.testing.assert_allclose(model.predict([[1, 0], [1, 100], [1, np.nan]]), [1000, 1000, 1010], atol=0.1)


@pytest.mark.parametrize("shares", [[1, 1], [1, 1, 2], [1] * 8, [1] * 30], ids=len)
@pytest.mark.parametrize("name", ESTIMATORS)
def test_unseen_label_is_scored_as_the_average_label(name, shares, rng):
    codes = rng.choice(len(shares), 1500, p=np.divide(shares, sum(shares)))
    effects = np.linspace(-10, 10, len(shares))[codes]
    X = pd.DataFrame({"branch": [f"b{code}" for code in codes], "size": rng.normal(size=len(codes))})
    model = ESTIMATORS[name].fit(X, effects + X["size"] + rng.normal(size=len(codes)))
    actual = model.predict({"branch": ["unseen", None], "size": [0.0, 0.0]})
    np.testing.assert_allclose(actual, effects.mean(), atol=3.5)


def test_evaluation_history_matches_predictions_for_unseen_labels(rng):
    labels = rng.choice(list("abcdef"), 600)
    X, y = pd.DataFrame({"label": labels}), rng.random(600) < np.where(labels < "d", 0.1, 0.9)
    is_train = labels != "f"
    model = BoostClassifier(n_estimators=20).fit(X[is_train], y[is_train], eval_set=[(X, y)])
    (curve,) = model.evals_result_["validation_0"].values()
    assert curve[-1] == pytest.approx(-np.log(model.predict_proba(X)[np.arange(600), 1 * y]).mean())


@pytest.mark.parametrize("name", ["lossguide", "symmetric", "forest"])
def test_unseen_label_is_scored_as_the_average_of_bimodal_target_statistics(name, rng):
    codes = rng.integers(100, size=3000)
    X = pd.DataFrame({"branch": [f"b{code}" for code in codes], "size": rng.normal(size=len(codes))})
    model = ESTIMATORS[name].fit(X, np.where(codes % 2, 10, -10) + X["size"] + rng.normal(size=len(codes)))
    sizes = np.linspace(-2, 2, 41)
    actual = model.predict({"branch": ["unseen"] * len(sizes), "size": sizes})
    np.testing.assert_allclose(actual, sizes, atol=4)
