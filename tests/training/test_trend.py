"""A trend continues beyond the training times only where forward validation supports it."""

import numpy as np
import pandas as pd
import pytest
from reference.barrier_collective import run_on_row_shards
from sklearn.metrics import root_mean_squared_error

from boostcore import BoostRegressor
from boostcore.formats.model_file import to_bytes
from boostcore.training.fit_inputs import FitInputs
from boostcore.training.train import train

DAYS = np.arange(1000)
X = pd.DataFrame({"date": pd.date_range("2021-01-04", periods=len(DAYS))})
SEASON = 3.0 * (DAYS % 7 >= 5) + 0.3 * np.random.default_rng(0).normal(size=len(DAYS))


@pytest.mark.parametrize("effort", ["low", "normal"])
def test_linear_trend_continues(effort):
    y = SEASON + 0.02 * DAYS
    model = BoostRegressor(effort=effort, n_jobs=1).fit(X[:800], y[:800])
    assert model.chosen_["trend"]
    assert root_mean_squared_error(y[800:], model.predict(X[800:])) < 1.1  # a constant level gives 2.3
    explanation = model.explain(X[800:810])
    np.testing.assert_allclose(explanation.values[:, 0] + explanation.base_values, model.predict(X[800:810]))


def test_trend_that_has_ended_does_not_continue():
    y = SEASON + 0.02 * np.minimum(DAYS, 300)
    model = BoostRegressor(effort="low").fit(X[:800], y[:800])
    assert not model.chosen_["trend"]
    assert root_mean_squared_error(y[800:], model.predict(X[800:])) < 0.5


def test_trend_is_same_on_any_workers():
    y = SEASON + 0.02 * DAYS
    params = BoostRegressor(effort="low", n_jobs=1).resolve_params()
    expected = train(params, FitInputs(X, y))
    assert expected.resolved_params["trend"]
    models = run_on_row_shards(
        lambda rows, collective: train(params, FitInputs(X.iloc[rows], y[rows]), (), collective),
        [0, 300, 1000],
    )
    assert [to_bytes(model) for model in models] == [to_bytes(expected)] * 2
