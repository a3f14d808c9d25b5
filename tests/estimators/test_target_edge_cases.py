"""Unusual targets, weights and offsets give the correct result or a descriptive error."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from reference.estimators import fit_and_predict, make_classifier, make_regressor
from sklearn.metrics import log_loss, r2_score, roc_auc_score

from boostcore import BoostRegressor, BoostSurvival, load


@pytest.mark.parametrize(("scale", "shift"), [(1e-9, 0), (1e12, 0), (1, 1e9)])
def test_predictions_are_equivariant_to_target_scale_and_shift(rng, scale, shift):
    X = rng.normal(size=(1000, 4))  # continuous, because rounding may break an exact tie either way
    y = X[:, 0] + np.sin(2 * X[:, 1]) + rng.normal(size=1000) / 3
    actual = (fit_and_predict(X, y * scale + shift) - shift) / scale
    assert_allclose(actual, fit_and_predict(X, y), atol=1e-4)


@pytest.mark.parametrize("scale", [1e-8, 1e8, 1 / 800])
def test_predictions_are_invariant_to_weight_scale(numeric_data, scale):
    X, y = numeric_data
    weight = 1.0 + np.arange(len(y)) % 3
    expected = fit_and_predict(X, y, sample_weight=weight)
    assert_allclose(fit_and_predict(X, y, sample_weight=weight * scale), expected, atol=1e-6)


def test_one_large_weight_does_not_prevent_splits(rng):
    X = rng.random((2000, 2))
    y = 1.0 * (X[:, 0] > 0.5)
    weight = np.ones(2000)
    weight[0] = 1e6
    model = make_regressor(n_estimators=100).fit(X, y, sample_weight=weight)
    assert r2_score(y, model.predict(X)) > 0.9


@pytest.mark.parametrize(
    ("y", "weight", "message"),
    [
        ([1, np.nan, 0], None, "NaN"),
        ([1, np.inf, 0], None, "inf"),
        ([1, 0], None, "rows"),
        ([1, 0, 1], [1, -1, 1], "sample_weight"),
        ([1, 0, 1], [1, np.nan, 1], "sample_weight"),
        ([1, 0, 1], [0, 0, 0], "sample_weight"),
        ([1, 0, 1], [1, 1], "sample_weight"),
    ],
)
@pytest.mark.parametrize("make_estimator", [make_regressor, make_classifier])
def test_fit_rejects_invalid_targets_and_weights(make_estimator, y, weight, message):
    with pytest.raises(ValueError, match=message):
        make_estimator().fit(np.eye(3), y, sample_weight=weight)
    if weight is None:
        with pytest.raises(ValueError, match=message):
            make_estimator().fit(np.eye(3), [1, 0, 1], eval_set=[(np.eye(3), y)])


def test_poisson_rejects_negative_counts():
    with pytest.raises(ValueError, match="poisson"):
        make_regressor(objective="poisson").fit(np.eye(3), [1, -1, 2])


def test_fit_rejects_empty_table():
    with pytest.raises(ValueError, match="0 sample"):
        make_regressor().fit(np.empty((0, 2)), [])


def test_classifier_rejects_one_class_per_row():
    with pytest.raises(ValueError, match="regressor"):
        make_classifier().fit(np.eye(100), np.arange(100))


def test_normal_objective_rejects_single_offset_column(frame_data):
    X, y, offset = frame_data
    model = BoostRegressor(n_estimators=5, objective="normal").fit(X, y)
    with pytest.raises(ValueError, match="offset needs 2 columns"):
        model.predict(X, offset=offset)


def test_survival_rejects_event_column_whose_name_suggests_censoring(frame_data):
    X, y, _ = frame_data
    with pytest.raises(ValueError, match="negate it"):
        BoostSurvival(n_estimators=1).fit(X, pd.DataFrame({"days": np.exp(y), "Censored": X.c == 0}))


@pytest.mark.parametrize("labels", [["no", "yes"], [False, True], [-5, 3, 900], ["b", "a", "c"]])
def test_loaded_classifier_predicts_original_labels(labels, tmp_path):
    codes = np.arange(300) % len(labels)
    y = np.array(labels)[codes]
    make_classifier().fit(codes[:, None], y).save(tmp_path / "model.boost")
    assert_array_equal(load(tmp_path / "model.boost").predict(codes[:, None]), y, strict=True)


def test_classifier_fits_single_row_class_absent_from_eval_set(numeric_data):
    X, _ = numeric_data
    y = np.where(X[:, 0] > 0, "b", "c")
    y[0] = "a"
    probabilities = make_classifier().fit(X, y, eval_set=[(X[y == "c"], y[y == "c"])]).predict_proba(X)
    assert_allclose(probabilities.sum(1), 1)
    assert log_loss(y, probabilities) < 0.1


def test_classifier_does_not_diverge_on_rare_random_positives(rng):
    X = rng.normal(size=(6000, 5))
    y = np.arange(3000) < 6
    probabilities = make_classifier(n_estimators=100).fit(X[:3000], y).predict_proba(X[3000:])[:, 1]
    assert 0 < probabilities.mean() < 0.01


def test_classifier_learns_signal_from_rare_positives(rng):
    X = rng.normal(size=(30_000, 5))
    y = X[:, 0] > np.sort(X[:3000, 0])[-7]  # six positives in the 3000 training rows
    probabilities = make_classifier(n_estimators=100).fit(X[:3000], y[:3000]).predict_proba(X[3000:])[:, 1]
    assert 0 < probabilities.mean() < 0.01
    assert roc_auc_score(y[3000:], probabilities) > 0.95
    assert probabilities[y[3000:]].mean() > 20 * probabilities[~y[3000:]].mean()


@pytest.mark.parametrize("y", [[3.0], [3.0, 3.0], [3.0] * 100])
def test_constant_target_gives_constant_model(y):
    assert_allclose(make_regressor().fit(np.arange(len(y))[:, None], y).predict([[-1], [500]]), 3)


@pytest.mark.parametrize("n_estimators", [30, "auto"])
def test_two_rows_give_constant_model(n_estimators):
    model = BoostRegressor(n_estimators=n_estimators).fit([[0], [1]], [1, 3])
    assert_allclose(model.predict([[0], [1]]), 2)


@pytest.mark.parametrize("n_classes", [2, 5])
def test_leaf_values_are_bounded_when_hessian_vanishes(numeric_data, n_classes):
    X, _ = numeric_data
    y = (X[:, 0] * 16).astype(int) % n_classes
    # A duplicate of the first row, with a conflicting label.
    X = np.vstack([X, X[:1]])
    y = np.append(y, (y[0] + 1) % n_classes)
    unregularized = {"reg_lambda": 0, "min_child_weight": 0, "min_samples_leaf": 1}
    model = make_classifier(n_estimators=200, learning_rate=1, **unregularized).fit(X, y)
    assert log_loss(y, model.predict_proba(X)) < 0.1


def test_normal_objective_std_does_not_collapse_on_small_data(rng):
    X = rng.normal(size=(1000, 5))
    y = X[:, 0] + rng.normal(size=1000)
    model = BoostRegressor(n_estimators=100, max_depth=3, objective="normal").fit(X[:500], y[:500])
    assert model.predict(X[500:])[:, 1].min() > 0.3
