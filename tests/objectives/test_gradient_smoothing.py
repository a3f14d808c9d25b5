import numpy as np
import pytest
from reference.datasets import make_smooth_regression

from boostcore import BoostRegressor
from boostcore.data.target import Target
from boostcore.objectives.registry import make_loss
from boostcore.runtime.thread_pool import get_thread_pool


def compute_smoothed_gradients(y, weight, scores, objective, **options):
    loss = make_loss(objective, Target(y=y, weight=weight), task="regression", options=options)
    out = np.empty((1, len(y), 2), np.float32)
    loss.update_smoothing(scores[None])
    loss.compute_gradients(scores[None], out, get_thread_pool(1))
    return out[0, :, 0]


@pytest.mark.parametrize("level", [0.5, 0.7, 0.05])
def test_smoothing_bandwidth_is_multiple_of_weighted_median(level, rng, simd_level):
    y = rng.standard_cauchy(500)
    scores = rng.normal(size=500)
    repeats = rng.integers(1, 4, 500)
    error = scores - y
    bandwidth = 8 * min(level, 1 - level) ** 2 * np.median(np.repeat(abs(error), repeats))
    expected = np.clip(error / bandwidth, -1, 1) * np.where(error > 0, 1 - level, level) * repeats
    actual = compute_smoothed_gradients(y, repeats * 1.0, scores, "quantile", quantile=level)
    np.testing.assert_allclose(actual, expected, rtol=1e-5)


def test_smoothing_is_disabled_when_median_residual_is_zero():
    y = np.array([0, 0, 0, 1e-9, -5])
    np.testing.assert_array_equal(
        compute_smoothed_gradients(y, None, np.zeros(5), "absolute_error"), -np.sign(y)
    )


def test_smoothed_gradients_give_lower_error_than_first_order(rng):
    X, y = make_smooth_regression(rng, 6000)
    y_pred_smoothed, y_pred_first_order = (
        BoostRegressor(objective="absolute_error", n_estimators=100, first_order=first_order)
        .fit(X[:3000], y[:3000])
        .predict(X[3000:])
        for first_order in (False, True)
    )
    assert abs(y_pred_smoothed - y[3000:]).mean() < abs(y_pred_first_order - y[3000:]).mean()
