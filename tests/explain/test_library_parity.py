"""The SHAP values of imported models match those that their libraries compute."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from reference.forests import make_random_rows

from boostcore.explain.shap import explain_predictions
from boostcore.formats.importing import import_external_model
from boostcore.inference.model_predictor import ModelPredictor


@pytest.fixture
def dataset(rng):
    X = make_random_rows(rng, 600, 8).astype(np.float32)
    filled = np.nan_to_num(X)
    return X, filled[:, 0] * filled[:, 1] + np.sin(filled).sum(axis=1)


@pytest.mark.parametrize("n_classes", [2, 3])
def test_shap_values_match_xgboost(dataset, n_classes):
    xgboost = pytest.importorskip("xgboost")
    X, y = dataset
    reference_model = xgboost.XGBClassifier(n_estimators=8, n_jobs=1).fit(
        X, np.digitize(y, [0, 1][: n_classes - 1])
    )
    actual = explain_predictions(
        ModelPredictor(import_external_model(reference_model)), X[:50], interactions=True
    )
    matrix = xgboost.DMatrix(X[:50])
    expected_values = reference_model.get_booster().predict(matrix, pred_contribs=True)
    expected_interactions = reference_model.get_booster().predict(matrix, pred_interactions=True)
    if n_classes > 2:
        expected_values = np.moveaxis(expected_values, 1, -1)
        expected_interactions = np.moveaxis(expected_interactions, 1, -1)
    assert_allclose(actual.values, expected_values[:, :-1], atol=1e-5)
    assert_allclose(actual.base_values, expected_values[:, -1], atol=1e-5)
    assert_allclose(actual.interactions, expected_interactions[:, :-1, :-1], atol=1e-5)


def test_shap_values_match_lightgbm(dataset):
    lightgbm = pytest.importorskip("lightgbm")
    X, y = dataset
    reference_model = lightgbm.train(
        {"verbose": -1, "num_threads": 1, "min_data_in_leaf": 3}, lightgbm.Dataset(X, y), 8
    )
    actual = explain_predictions(ModelPredictor(import_external_model(reference_model)), X)
    assert_allclose(
        actual.values, reference_model.predict(X, pred_contrib=True, num_threads=1)[:, :-1], atol=1e-10
    )


def test_shap_values_match_catboost(dataset):
    catboost = pytest.importorskip("catboost")
    X, y = dataset
    reference_model = catboost.CatBoostRegressor(
        iterations=8, thread_count=1, verbose=0, allow_writing_files=False
    )
    expected_values = reference_model.fit(X, y).get_feature_importance(
        catboost.Pool(X), type="ShapValues", thread_count=1
    )
    assert_allclose(
        explain_predictions(ModelPredictor(import_external_model(reference_model)), X).values,
        expected_values[:, :-1],
        atol=1e-8,
    )


def test_shap_values_of_deep_forest_match_shap_package(dataset):
    shap = pytest.importorskip("shap")
    from sklearn.ensemble import RandomForestRegressor

    X, y = np.nan_to_num(dataset[0]), dataset[1]
    reference_model = RandomForestRegressor(3, random_state=0).fit(X, y)
    for background in None, X[-30:]:
        actual = explain_predictions(
            ModelPredictor(import_external_model(reference_model)), X[:40], background
        )
        expected = shap.TreeExplainer(reference_model, background)(X[:40])
        assert_allclose(actual.values, expected.values, atol=1e-6)
        assert_allclose(actual.base_values, expected.base_values, atol=1e-6)
