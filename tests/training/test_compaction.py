"""Pruning and rounding of an ensemble's forests."""

from dataclasses import replace

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.metrics import root_mean_squared_error

from boostcore import BoostRegressor
from boostcore.data.table_views import ArrayTable
from boostcore.formats.model_file import to_bytes
from boostcore.inference.forest_predictor import ForestPredictor
from boostcore.training.auto.compaction import prune_forest, round_forest

rng = np.random.default_rng(0)
X, X_test = rng.normal(size=(2, 2000, 4))
X[:, 3], X_test[:, 3] = rng.integers(6, size=(2, 2000))
mean, mean_test = (table[:, 0] * table[:, 1] + table[:, 2] + table[:, 3] % 2 for table in (X, X_test))
y = mean + rng.normal(size=len(X))


def fit_model(y, **params):
    defaults = {"n_estimators": 100, "grow_policy": "symmetric", "max_depth": 6, "n_jobs": 1}
    return BoostRegressor(categorical_features=[3], **{**defaults, **params}).fit(X, y).model_


def predict_scores(forest, X):
    return ForestPredictor(forest).predict_raw_scores(ArrayTable(X), 1)


def test_pruning_removes_many_nodes_and_preserves_error_and_mean():
    forest = fit_model(y).forest
    pruned = prune_forest(forest)
    assert len(pruned.feature) < 0.75 * len(forest.feature)
    assert_allclose(predict_scores(pruned, X).mean(), predict_scores(forest, X).mean(), atol=1e-4)
    expected = root_mean_squared_error(mean_test, predict_scores(forest, X_test))
    assert root_mean_squared_error(mean_test, predict_scores(pruned, X_test)) < 1.01 * expected


def test_pruning_preserves_exact_fit_of_noiseless_target():
    steps = (X[:, 3] == 1) * 1000 + (X[:, 3] == 2) * 0.01
    forest = prune_forest(fit_model(steps, learning_rate=0.3).forest)
    assert_allclose(predict_scores(forest, X)[:, 0], steps, atol=1e-6)


@pytest.mark.parametrize("vector_leaves", [False, True])
def test_pruning_preserves_error_of_output_with_small_unit(vector_leaves):
    forest = fit_model(np.column_stack([1e6 * X[:, 0], y]), vector_leaves=vector_leaves).forest
    errors = [
        root_mean_squared_error(mean_test, predict_scores(candidate, X_test)[:, 1])
        for candidate in (prune_forest(forest), forest)
    ]
    assert errors[0] < 1.02 * errors[1]


def test_pruning_preserves_monotone_constraint():
    forest = prune_forest(fit_model(y, monotone_constraints={2: 1}, grow_policy="depthwise").forest)
    assert (predict_scores(forest, X_test + np.array([0, 0, 0.2, 0])) >= predict_scores(forest, X_test)).all()


@pytest.mark.parametrize("params", [{"gamma": 1e30}, {"linear_leaves": True, "n_estimators": 5}], ids=str)
def test_pruning_skips_forest_without_splits_or_with_linear_leaves(params):
    forest = fit_model(y, **params).forest
    assert_array_equal(predict_scores(prune_forest(forest), X), predict_scores(forest, X))


def test_rounding_shrinks_file_and_preserves_scores():
    model = fit_model(y, sampling="mvs", grow_policy="depthwise")
    rounded = round_forest(model.forest)
    assert len(to_bytes(replace(model, forest=rounded))) < 0.7 * len(to_bytes(model))
    assert_allclose(predict_scores(rounded, X), predict_scores(model.forest, X), atol=1e-5)
    assert_allclose(rounded.gain, model.forest.gain, rtol=0.005)
