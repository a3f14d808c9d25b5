"""One extreme value of y does not degrade the predictions for the other rows."""

import numpy as np
import pytest
from reference.estimators import make_regressor

from boostcore import BoostRegressor

OUTLIER = 1e8


def test_outlier_does_not_affect_distant_rows(rng):
    X = rng.random((2000, 2))
    y = 1.0 + (X[:, 1] > 0.5)
    X[0, 0] = 5
    y[0] = OUTLIER
    y_pred = make_regressor(n_estimators=150, min_samples_leaf=1).fit(X, y).predict(X)
    is_distant = X[:, 0] < 0.5
    assert np.abs(y_pred - y)[is_distant].mean() < 0.05


@pytest.mark.parametrize("has_offset", [False, True])
@pytest.mark.parametrize("objective", ["squared_error", "poisson", "gamma", "tweedie"])
def test_mean_objective_fits_inliers(objective, has_offset, frame_data):
    X, signal, offset = frame_data
    offset = offset if has_offset else None
    y_clean = np.exp(signal / 2)
    y = np.where(X.a == X.a.max(), OUTLIER, y_clean)
    model = BoostRegressor(n_estimators=60, objective=objective).fit(X, y, offset=offset)
    assert np.median(abs(model.predict(X, offset=offset) / y_clean - 1)) < 0.15


def test_normal_objective_fits_inliers(frame_data):
    X, y_clean, _ = frame_data
    y = np.where(X.a == X.a.max(), OUTLIER, y_clean)
    mean, std = BoostRegressor(n_estimators=60, objective="normal").fit(X, y).predict(X).T
    assert np.median(abs(mean - y_clean)) < 0.3
    assert np.median(std) < 1


@pytest.mark.parametrize("objective", ["absolute_error", "quantile"])
def test_outlier_does_not_propagate_through_two_row_leaves(objective, frame_data):
    X, y_clean, _ = frame_data
    is_outlier = X.a == X.a.max()
    model = BoostRegressor(n_estimators=200, objective=objective).fit(
        X, np.where(is_outlier, OUTLIER, y_clean)
    )
    assert abs(model.predict(X) - y_clean)[~is_outlier].max() < 2
