import pickle

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from reference.datasets import make_smooth_regression
from sklearn.base import clone
from sklearn.metrics import log_loss, root_mean_squared_error
from sklearn.model_selection import GroupKFold, KFold, PredefinedSplit, TimeSeriesSplit

from boostcore import (
    AdaBoostClassifier,
    BoostClassifier,
    BoostRegressor,
    RandomForestClassifier,
    cross_validate,
)


def test_cross_validate_returns_scores_curves_and_best_round_per_fold(rng):
    X, y = make_smooth_regression(rng)
    groups = np.arange(len(y)) % 30
    model = BoostRegressor(n_estimators=200, early_stopping_rounds=5)
    result = cross_validate(model, X, y, cv=GroupKFold(3), groups=groups)
    for fold, (_, test) in enumerate(GroupKFold(3).split(X, y, groups)):
        assert_array_equal(result.predictions[test], result.estimators[fold].predict(X[test]))
        expected_rmse = root_mean_squared_error(y[test], result.predictions[test])
        assert result.scores["rmse"][fold] == pytest.approx(expected_rmse)
        assert result.best_rounds[fold] == result.curves[fold]["rmse"].argmin()


def test_cross_validate_predicts_nan_for_rows_in_no_test_fold(rng):
    X, y = make_smooth_regression(rng, 400)
    weight = np.arange(400) != 399
    model = BoostClassifier(n_estimators=5)
    result = cross_validate(model, X, y > 0, cv=TimeSeriesSplit(2), sample_weight=weight)
    assert np.flatnonzero(~np.isnan(result.predictions[:, 0])).tolist() == list(range(133, 399))


@pytest.mark.parametrize(
    "model", [BoostClassifier(effort="low"), AdaBoostClassifier(), RandomForestClassifier(min_samples_leaf=9)]
)
def test_cross_validate_scores_classifiers_by_log_loss(model, rng):
    X, y = make_smooth_regression(rng, 600)
    result = cross_validate(model, X, y > 0, cv=3)
    assert result.scores["logloss"].mean() == pytest.approx(log_loss(y > 0, result.predictions))


def test_cross_validate_scores_exclude_class_weights(frame_data):
    X, y, _ = frame_data
    result = cross_validate(BoostClassifier(n_estimators=5, class_weight={True: 20}), X, y > 1, cv=KFold(3))
    assert result.scores["logloss"].mean() == pytest.approx(log_loss(y > 1, result.predictions), rel=1e-5)


def test_predefined_split_indices_include_zero_weight_rows(frame_data):
    X, y, _ = frame_data
    test_fold = np.arange(300) % 3
    row_mask = X.c.to_numpy() > 0
    model = BoostRegressor(n_estimators=5)
    actual = cross_validate(model, X, y, cv=PredefinedSplit(test_fold), sample_weight=row_mask)
    expected = cross_validate(model, X[row_mask], y[row_mask], cv=PredefinedSplit(test_fold[row_mask]))
    assert_array_equal(actual.predictions[row_mask], expected.predictions)


def test_cv_generator_is_reusable_after_refit_clone_and_pickle(frame_data):
    X, y, _ = frame_data
    model = BoostRegressor(effort="low", cv=KFold(2).split(X)).fit(X, y)
    expected = BoostRegressor(effort="low", cv=KFold(2)).fit(X, y).predict(X)
    for estimator in (pickle.loads(pickle.dumps(model)), clone(model).fit(X, y), model.fit(X, y)):
        assert_array_equal(estimator.predict(X), expected)
