"""Unusual values and columns in X give the correct result or a descriptive error."""

import tracemalloc

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from reference.estimators import fit_and_predict, make_regressor
from sklearn.metrics import mean_squared_error, r2_score

from boostcore import BoostRegressor, load


def test_fit_learns_from_every_column_type(mixed_type_fit):
    frame, y, model = mixed_type_fit
    assert r2_score(y, model.predict(frame)) > 0.97


def test_failed_fit_reports_value_and_preserves_model(numeric_data):
    X, y = numeric_data
    model = make_regressor().fit(X, y)
    expected = model.predict(X)
    with pytest.raises((ValueError, TypeError), match=r"'age'.*'unknown'"):
        model.fit(pd.DataFrame({"age": [31, "unknown"]}), [1, 2])
    assert_array_equal(model.predict(X), expected)
    assert model.n_features_in_ == 4


@pytest.mark.parametrize("n_categories", [4, 300])
def test_unseen_categories_are_treated_as_missing(n_categories, rng):
    codes = rng.integers(0, n_categories, 3000)
    model = make_regressor().fit({"shop": codes.astype(str)}, codes % 2)
    predictions = model.predict({"shop": ["", "new", "zzz", None]})
    assert np.ptp(predictions) == 0
    assert -0.1 < predictions[0] < 1.1


@pytest.mark.parametrize("n_categories", [4, 300])
def test_predict_accepts_integer_categories_as_numbers(n_categories, rng):
    codes = rng.integers(0, n_categories, 3000) * 7 - 9
    frame = pd.DataFrame({"shop": pd.Categorical(codes)})
    model = make_regressor().fit(frame, codes % 2)
    assert r2_score(codes % 2, model.predict(frame)) > 0.9
    for X in (frame.astype(int), frame.astype(float), codes[:, None]):
        assert_array_equal(model.predict(X), model.predict(frame))


@pytest.mark.parametrize("start", [2**24, 1_700_000_000, 1_700_000_000 * 10**9])
def test_fit_distinguishes_consecutive_large_integers(start):
    steps = np.arange(400) % 8
    for X in ((start + steps)[:, None], pd.DataFrame({"t": (start + steps).astype("M8[ns]")})):
        assert r2_score(steps % 2, fit_and_predict(X, steps % 2)) > 0.99


@pytest.mark.parametrize("scale", [1e-50, 1e50])
def test_predictions_are_invariant_to_feature_scale(numeric_data, scale):
    X, y = numeric_data
    assert_array_equal(fit_and_predict(X * scale, y), fit_and_predict(X, y))


def test_infinities_are_treated_as_extreme_values():
    x = np.tile([-np.inf, 0, 1, np.inf, np.nan], 60)
    y = np.tile([0.0, 1, 2, 3, -5], 60)
    assert_allclose(fit_and_predict(x[:, None], y), y, atol=0.05)
    is_finite = np.isfinite(x)
    model = make_regressor().fit(x[is_finite, None], y[is_finite])
    assert_array_equal(model.predict([[-np.inf], [np.inf]]), model.predict([[0], [1]]))


@pytest.mark.parametrize("sign", [1, -1])
def test_nan_unseen_in_training_goes_to_child_with_larger_hessian(sign):
    x = sign * (np.arange(400) < 80)
    model = make_regressor().fit(x[:, None], 10.0 * x)
    assert model.predict([[np.nan]]) == model.predict([[0]])


def test_all_missing_and_constant_columns_are_ignored(numeric_data):
    X, y = numeric_data
    uninformative = np.tile([np.nan, 7], (len(X), 1))
    assert_array_equal(fit_and_predict(np.hstack([uninformative, X]), y), fit_and_predict(X, y))
    assert_allclose(fit_and_predict(uninformative, y), y.mean(), atol=1e-6)


def test_rare_binary_value_gets_separate_bin():
    x = np.zeros(400_000)
    x[[5, 1234, 399_999]] = 1
    model = make_regressor(min_samples_leaf=1).fit(x[:, None], 100 * x)
    assert_allclose(model.predict([[0], [1]]), [0, 100], atol=2)


@pytest.mark.parametrize("n_categories", [100, 1000, 50_000])
def test_random_categorical_column_barely_increases_error(n_categories, rng):
    frame = pd.DataFrame(rng.normal(size=(12_000, 5)))
    y = frame[0] + np.sin(2 * frame[1]) + rng.normal(size=len(frame))
    noisy_frame = frame.assign(noise=rng.integers(0, n_categories, len(frame)).astype(str))

    def compute_test_error(X):
        model = BoostRegressor(n_estimators=100).fit(X[:2000], y[:2000])
        return mean_squared_error(y[2000:], model.predict(X[2000:]))

    assert compute_test_error(noisy_frame) < 1.05 * compute_test_error(frame)


def test_column_names_may_be_any_unique_strings(numeric_data, tmp_path):
    X, y = numeric_data
    names = ['a "b",\n[c]<d>', "", "年齢 🙂", "nul\0"]
    frame = pd.DataFrame(X, columns=names)
    make_regressor().fit(frame, y).save(tmp_path / "model.boost")
    assert list(load(tmp_path / "model.boost").feature_names_in_) == names
    with pytest.raises(ValueError, match="'twice'"):
        make_regressor().fit(frame.set_axis(["twice", "b", "c", "twice"], axis=1), y)


def test_column_index_that_is_another_column_name_is_rejected(frame_data):
    X, y, _ = frame_data
    X = X.set_axis([1, 2, 3], axis=1)
    with pytest.raises(ValueError, match=r"ambiguous.*write '1' or '2'"):
        BoostRegressor(n_estimators=5, monotone_constraints={1: 1}).fit(X, y)
    with pytest.raises(ValueError, match="write '3'"):
        BoostRegressor(n_estimators=5, categorical_features=[3]).fit(X, y)


def test_wide_uint8_table_is_not_converted_to_float_at_once(rng):
    X = rng.integers(0, 4, (40_000, 600), np.uint8)
    tracemalloc.start()
    try:
        make_regressor(n_estimators=1, max_leaves=4).fit(X, X[:, 0]).predict(X)
        _, peak_bytes = tracemalloc.get_traced_memory()
    finally:
        tracemalloc.stop()
    assert peak_bytes < 6 * X.nbytes
