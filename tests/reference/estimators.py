"""Estimators with few rounds and a high learning rate, for tests that need a fast but accurate fit."""

from boostcore import BoostClassifier, BoostRegressor

FAST_PARAMS = {"n_estimators": 30, "learning_rate": 0.3}


def make_regressor(**params):
    return BoostRegressor(**FAST_PARAMS | params)


def make_classifier(**params):
    return BoostClassifier(**FAST_PARAMS | params)


def fit_and_predict(X, y, **fit_params):
    """Fit `make_regressor()`, and return its predictions for the training rows."""
    return make_regressor().fit(X, y, **fit_params).predict(X)
