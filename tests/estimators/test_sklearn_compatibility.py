"""The estimators work with scikit-learn's checks, pipelines and model selection tools."""

import numpy as np
import pytest
from reference.datasets import make_smooth_regression
from sklearn.inspection import permutation_importance
from sklearn.model_selection import GridSearchCV, cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.estimator_checks import check_estimator

import boostcore

EXPECTED_FAILED_CHECKS = dict.fromkeys(
    ["check_sample_weight_equivalence_on_dense_data", "check_sample_weight_equivalence_on_sparse_data"],
    "Weights are normalized to mean 1, so a weight of k is not equivalent to k copies of a row.",
)


@pytest.mark.filterwarnings("error")  # an unexpected warning fails the check that causes it
@pytest.mark.parametrize(
    "estimator",
    [
        boostcore.BoostClassifier(),
        boostcore.BoostRegressor(),
        boostcore.BoostClassifier(n_estimators=20),
        boostcore.BoostRegressor(n_estimators=20),
        boostcore.AdaBoostClassifier(),
        boostcore.RandomForestClassifier(n_estimators=10),
        boostcore.RandomForestRegressor(n_estimators=10),
    ],
    ids=repr,
)
def test_estimator_passes_sklearn_checks(estimator):
    results = check_estimator(
        estimator, expected_failed_checks=EXPECTED_FAILED_CHECKS, on_fail=None, on_skip=None
    )
    assert len(results) > 40
    failures = {
        result["check_name"]: result["exception"] for result in results if result["status"] == "failed"
    }
    assert failures == {}


def test_pipeline_works_in_multiprocess_grid_search(rng):
    X, y = make_smooth_regression(rng)
    pipeline = make_pipeline(StandardScaler(), boostcore.BoostClassifier(n_estimators=2))
    search = GridSearchCV(pipeline, {"boostclassifier__n_estimators": [1, 40]}, cv=2, n_jobs=2).fit(X, y > 0)
    assert search.best_params_ == {"boostclassifier__n_estimators": 40}
    assert permutation_importance(search, X, y > 0, n_repeats=2).importances_mean.argmax() == 0


def test_dataset_matches_array_in_fit_and_cross_val_score(rng):
    X, y = make_smooth_regression(rng)
    dataset = boostcore.Dataset(X)
    model = boostcore.BoostRegressor(n_estimators=40)
    expected = model.fit(X, y).predict(X)
    np.testing.assert_array_equal(model.fit(dataset, y).predict(dataset), expected)
    np.testing.assert_allclose(cross_val_score(model, dataset, y), cross_val_score(model, X, y), atol=0.02)
    with pytest.raises(ValueError, match="binned already"):
        model.set_params(max_bin=16).fit(dataset, y)
    with pytest.raises(ValueError, match="not the model's"):
        model.predict(boostcore.Dataset(X.round(), categorical_features=[0]))
