"""Drift detection on rows that are autocorrelated in time."""

import numpy as np
import pytest
from scipy.signal import lfilter

from boostcore import BoostRegressor


def make_series(rng, n_rows, correlation):
    """Return three stationary AR(1) columns of unit variance."""
    noise = rng.normal(size=(n_rows + 1000, 3)) * np.sqrt(1 - correlation**2)
    return lfilter([1], [1, -correlation], noise, axis=0)[1000:]


def fit_model(X):
    return BoostRegressor(n_estimators=3, n_jobs=1).fit(X, X[:, 0])


@pytest.mark.parametrize(("n_rows", "correlation"), [(2000, 0.9), (5000, 0.98), (100_000, 0.9)])
def test_new_window_of_stationary_series_is_not_flagged(n_rows, correlation, rng):
    model = fit_model(make_series(rng, n_rows, correlation))
    tables = [model.drift(make_series(rng, 500, correlation)) for _ in range(20)]
    assert sum(bool(table.drifted) or table.score_drifted for table in tables) <= 1
    assert "x1" in model.drift(make_series(rng, 2000, correlation) + np.array([0, 3, 0])).drifted


def test_shift_within_window_of_independent_rows_is_flagged(rng):
    X = rng.normal(size=(1000, 3))
    X[500:, 1] += 1.5
    assert list(fit_model(rng.normal(size=(5000, 3))).drift(X).drifted) == ["x1"]


def test_sorted_rows_do_not_mask_shift(rng):
    training, current = np.sort(rng.normal(size=(2, 3000, 3)), axis=1)
    assert "x1" in fit_model(training).drift(current + np.array([0, 0.3, 0])).drifted
