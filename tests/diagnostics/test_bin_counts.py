import tracemalloc

import numpy as np

from boostcore import BoostRegressor
from boostcore.data.table_views import ArrayTable
from boostcore.diagnostics import bin_counts


def fit_regressor(X):
    return BoostRegressor(n_estimators=2, n_jobs=1).fit(X, np.nan_to_num(X[:, 0]))


def test_bin_counts_are_independent_of_block_size(rng, monkeypatch):
    X = np.where(rng.random((3000, 3)) < 0.1, np.nan, rng.normal(size=(3000, 3)).round(1))
    model = fit_regressor(X[:500]).model_
    expected = bin_counts.count_bins(model.profile, model.schema, X, ArrayTable(X))
    monkeypatch.setattr(bin_counts, "MAX_BLOCK_VALUES", 1)
    np.testing.assert_equal(bin_counts.count_bins(model.profile, model.schema, X, ArrayTable(X)), expected)


def test_drift_allocates_less_than_its_input(rng):
    X = rng.normal(size=(50_000, 20))
    estimator = fit_regressor(X[:500])
    estimator.drift(X[:500])  # triggers the lazy imports
    tracemalloc.start()
    try:
        estimator.drift(X)
        _, peak_bytes = tracemalloc.get_traced_memory()
    finally:
        tracemalloc.stop()
    assert peak_bytes < X.nbytes
