import numpy as np
import pytest
from numpy.testing import assert_array_equal

from boostcore import BoostRegressor

X = np.random.default_rng(0).normal(size=(3000, 4))
STD = np.exp(0.5 * X[:, 1])
y = X[:, 0] + STD * np.random.default_rng(1).normal(size=3000)


def compute_coverage(model):
    """Return the fraction of the test rows inside the central 90% of the predicted distribution."""
    mean, std = model.predict(X[1000:]).T
    return np.mean(abs(y[1000:] - mean) < 1.645 * std)


@pytest.mark.parametrize(
    "params",
    [
        {"n_estimators": 600},
        {"n_estimators": 150, "boosting": "dart"},
        {"n_estimators": 200, "boosting": "ordered"},
        {"n_estimators": 200, "vector_leaves": True},
        {"n_estimators": 200, "leaf_steps": 2, "subsample": 0.7},
    ],
    ids=str,
)
def test_long_normal_fit_keeps_coverage(params):
    model = BoostRegressor(objective="normal", n_jobs=1, **params).fit(X[:1000], y[:1000])
    assert 0.82 < compute_coverage(model) < 0.96
    assert np.corrcoef(model.predict(X[1000:])[:, 1], STD[1000:])[0, 1] > 0.6


def test_warm_start_on_same_rows_matches_one_fit():
    model = BoostRegressor(objective="normal", n_estimators=8, warm_start=True).fit(X[:600], y[:600])
    model.set_params(n_estimators=15).fit(X[:600], y[:600])
    expected = BoostRegressor(objective="normal", n_estimators=15).fit(X[:600], y[:600])
    assert_array_equal(model.predict(X), expected.predict(X))


def test_warm_start_on_overlapping_rows_keeps_coverage():
    model = BoostRegressor(objective="normal", n_estimators=100, warm_start=True).fit(X[:900], y[:900])
    model.set_params(n_estimators=250).fit(X[:1000], y[:1000])
    assert 0.82 < compute_coverage(model) < 0.96


def test_warm_start_on_few_new_rows_keeps_std_of_accurate_model():
    target = np.sin(3 * X[:, 0]) * 3 + X[:, 2] * X[:, 3] + 0.3 * (y - X[:, 0]) / STD
    model = BoostRegressor(objective="normal", n_estimators=150, warm_start=True).fit(X[:2000], target[:2000])
    initial_std = model.predict(X[2400:])[:, 1].mean()
    model.set_params(n_estimators=200).fit(X[2000:2200], target[2000:2200])
    assert model.predict(X[2400:])[:, 1].mean() < 1.3 * initial_std
