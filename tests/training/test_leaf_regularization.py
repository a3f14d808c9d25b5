"""max_delta_step and path_smooth, compared with LightGBM on features that need no binning."""

import numpy as np
import pytest

from boostcore import BoostClassifier, BoostRegressor
from boostcore.model.forest import LEAF

rng = np.random.default_rng(0)
X = rng.integers(1, 30, (3000, 4)).astype(float)
y = np.sin(X[:, 0] / 4) * X[:, 1] / 5 + X[:, 2] / 10 + rng.normal(size=len(X))


@pytest.mark.parametrize(
    "params", [{"max_delta_step": 1.5}, {"path_smooth": 80.0}, {"max_delta_step": 2.0, "path_smooth": 30.0}]
)
def test_regression_matches_lightgbm(params):
    lightgbm = pytest.importorskip("lightgbm")
    common = {"n_estimators": 3, "learning_rate": 0.5, "reg_lambda": 1.0, "n_jobs": 1, **params}
    reference = lightgbm.LGBMRegressor(num_leaves=8, min_child_samples=1, verbose=-1, **common).fit(X, y)
    model = BoostRegressor(max_leaves=8, **common).fit(X, y)
    np.testing.assert_allclose(model.predict(X), reference.predict(X), atol=1e-3)


def test_classification_with_path_smooth_is_close_to_lightgbm():
    lightgbm = pytest.importorskip("lightgbm")
    common = {"n_estimators": 10, "reg_lambda": 1.0, "path_smooth": 300.0, "n_jobs": 1}
    reference = lightgbm.LGBMClassifier(num_leaves=6, min_child_samples=1, verbose=-1, **common).fit(X, y > 2)
    model = BoostClassifier(max_leaves=6, **common).fit(X, y > 2)
    assert abs(model.predict_proba(X) - reference.predict_proba(X)).mean() < 2e-3


@pytest.mark.parametrize(
    "params",
    [
        {},
        {"grow_policy": "symmetric"},
        {"sampling": "goss"},
        {"leaf_steps": 3},
        {"objective": "absolute_error"},
        {"boosting": "ordered"},
        {"monotone_constraints": [0, 0, 1, 0]},
    ],
)
def test_max_delta_step_bounds_leaf_values(params):
    forest = BoostRegressor(n_estimators=3, max_delta_step=50.0, **params).fit(X, 100 * y).forest_
    assert abs(forest.value[forest.feature == LEAF]).max() == pytest.approx(0.1 * 50)


@pytest.mark.parametrize("params", [{}, {"grow_policy": "symmetric"}, {"sampling": "mvs"}])
def test_path_smooth_shrinks_predictions(params):
    stds = [
        BoostRegressor(n_estimators=2, path_smooth=path_smooth, **params).fit(X, y).predict(X).std()
        for path_smooth in (0, 1e5)
    ]
    assert stds[1] < 0.2 * stds[0]


@pytest.mark.parametrize("params", [{"vector_leaves": True}, {"leaf_steps": 2}, {"boosting": "ordered"}])
def test_path_smooth_rejects_recomputed_leaf_values(params):
    with pytest.raises(ValueError, match=f"path_smooth cannot be combined with {next(iter(params))}"):
        BoostRegressor(n_estimators=2, path_smooth=1, **params).fit(X, y)


def test_automatic_multiclass_fit_accepts_both():
    model = BoostClassifier(path_smooth=5, max_delta_step=1, effort="low")
    assert model.fit(X[:400], np.digitize(y[:400], [1, 3])).score(X, np.digitize(y, [1, 3])) > 0.6
