import numpy as np
import pandas as pd
import pytest
from reference.datasets import make_smooth_regression

from boostcore import BoostClassifier, BoostRanker, BoostRegressor, BoostSurvival, RandomForestRegressor

TRAINING_PARAMS = [
    {},
    {"grow_policy": "depthwise", "reg_alpha": 0.5, "leaf_steps": 2},
    {"grow_policy": "symmetric", "min_samples_leaf": 5},
    {"boosting": "dart", "subsample": 0.6},
]
OBJECTIVE_CASES = [
    (BoostClassifier, {}),
    (BoostClassifier, {"objective": "focal", "sampling": "mvs"}),
    (BoostRegressor, {"first_order": True}),
    (BoostRegressor, {"objective": "absolute_error"}),
    (BoostRegressor, {"objective": "quantile", "quantile": [0.1, 0.9]}),
    (BoostRegressor, {"objective": "tweedie"}),
    (BoostRegressor, {"objective": "normal"}),
    (BoostRanker, {}),
    (BoostSurvival, {}),
]


def assert_monotone(model, X):
    """Assert that the raw scores are non-increasing in column 0, and increasing in column 1."""
    for column, direction in ((0, -1), (1, 1)):
        X_grid = np.repeat(X[:40], 50, axis=0)
        X_grid[:, column] = np.tile(np.linspace(-3, 3, 50), 40)
        scores = model.predict_raw(X_grid).reshape(40, 50, -1)
        if getattr(model, "objective", None) == "normal":
            scores = scores[..., :1]  # the scale is unconstrained
        assert (direction * np.diff(scores, axis=1) >= -1e-12).all()
        assert np.ptp(scores, axis=1).max() > 0 or column == 0


@pytest.mark.parametrize("training_params", TRAINING_PARAMS, ids=str)
@pytest.mark.parametrize(("estimator_class", "objective_params"), OBJECTIVE_CASES)
def test_boosting_satisfies_monotone_constraints(estimator_class, objective_params, training_params, rng):
    X, signal = make_smooth_regression(rng, 800)
    X[rng.random(X.shape) < 0.1] = np.nan
    y = {
        BoostClassifier: signal > 0,
        BoostRegressor: np.exp(signal / 2),
        BoostRanker: np.digitize(signal, [-1, 0, 1]),
        BoostSurvival: (np.exp(-signal), signal < 2),
    }[estimator_class]
    fit_params = {"qid": np.arange(800) // 20} if estimator_class is BoostRanker else {}
    params = objective_params | training_params
    if params.get("objective") in ("absolute_error", "quantile"):
        params.pop("leaf_steps", None)
    model = estimator_class(n_estimators=15, learning_rate=0.4, monotone_constraints={0: -1, 1: 1}, **params)
    assert_monotone(model.fit(X, y, **fit_params), X)


def test_random_forest_satisfies_monotone_constraints(rng):
    X, y = make_smooth_regression(rng)
    model = RandomForestRegressor(n_estimators=5, monotone_constraints=[-1, 1, 0, 0, 0, 0]).fit(X, y)
    assert_monotone(model, X)


@pytest.mark.parametrize("grow_policy", ["lossguide", "depthwise", "symmetric"])
def test_interaction_constraints_prevent_interactions_across_sets(grow_policy, rng):
    X, y = make_smooth_regression(rng)
    frame = pd.DataFrame(X, columns=list("abcdef"))
    model = BoostRegressor(
        n_estimators=30,
        learning_rate=0.5,
        grow_policy=grow_policy,
        interaction_constraints=[["a", "c"], ["c", 3]],
    ).fit(frame, y)
    interacts = abs(model.explain(frame[:50], interactions=True).interactions).max(axis=0) > 1e-9
    column_sets = np.array([[1, 0, 1, 0, 0, 0], [0, 0, 1, 1, 0, 0], [0, 1, 0, 0, 1, 1]])
    is_forbidden = column_sets.T @ column_sets == 0
    assert interacts[2, 3]
    assert not (interacts & is_forbidden).any()
