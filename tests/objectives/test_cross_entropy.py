import numpy as np
import pytest
from scipy.special import expit

from boostcore import BoostRegressor, load
from boostcore.data.target import Target
from boostcore.metrics.registry import make_metrics
from boostcore.objectives.registry import make_loss
from boostcore.runtime.thread_pool import get_thread_pool


def test_derivatives_and_metric_match_numpy(rng):
    y, weight, scores = rng.uniform(size=(50, 2)), rng.uniform(size=50), rng.normal(size=(2, 50))
    y[3, 1] = np.nan
    target = Target(y=y, weight=weight)
    loss = make_loss("logloss", target, task="regression")
    actual = np.empty((2, 50, 2), np.float32)
    loss.compute_gradients(scores, actual, get_thread_pool(1))
    weight, y, probabilities = weight * ~np.isnan(y.T), np.nan_to_num(y.T), expit(scores)
    np.testing.assert_allclose(actual[..., 0], weight * (probabilities - y), atol=1e-6)
    np.testing.assert_allclose(actual[..., 1], weight * probabilities * (1 - probabilities), atol=1e-6)
    expected = -np.average(y * np.log(probabilities) + (1 - y) * np.log1p(-probabilities), weights=weight)
    assert make_metrics(None, loss, target)[0].evaluate(scores, get_thread_pool(1)) == pytest.approx(expected)


@pytest.mark.parametrize("params", [{"n_estimators": 100}, {"effort": "low"}])
def test_regressor_fits_probability_targets(params, rng, tmp_path):
    X = rng.normal(size=(600, 2))
    y = expit(2 * X[:, 0])
    BoostRegressor(objective="logloss", **params).fit(X[:400], y[:400]).save(tmp_path / "model.boost")
    assert np.abs(load(tmp_path / "model.boost").predict(X[400:]) - y[400:]).mean() < 0.02


def test_target_outside_unit_interval_is_rejected():
    with pytest.raises(ValueError, match="from 0 to 1"):
        make_loss("logloss", Target(y=np.array([0.5, 1.5])), task="regression")


def test_prediction_interval_is_within_unit_interval(rng):
    X = rng.normal(size=(300, 2))
    model = BoostRegressor(objective="logloss", effort="low").fit(
        X, expit(4 * X[:, 0] + rng.normal(size=300))
    )
    bounds = model.predict_interval(X)
    assert (bounds.min(), bounds.max()) == (0, 1)
