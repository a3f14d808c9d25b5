"""A custom objective and a custom metric."""

import lightgbm as lgb
import numpy as np
from reference.script_data import load_regression


def asymmetric_objective(predictions, dataset):
    errors = predictions - dataset.get_label()
    weights = np.where(errors < 0, 3.0, 1.0)
    return weights * errors, weights


def asymmetric_loss(predictions, dataset):
    errors = predictions - dataset.get_label()
    return "asymmetric", np.mean(np.where(errors < 0, 3.0, 1.0) * errors**2) ** 0.5, False


X_train, X_test, y_train, y_test = load_regression()
params = {"objective": asymmetric_objective, "min_data_in_leaf": 50, "verbose": -1}
valid_set = lgb.Dataset(X_test, y_test)
booster = lgb.train(params, lgb.Dataset(X_train, y_train), 80, [valid_set], feval=asymmetric_loss)
score = booster.best_score["valid_0"]["asymmetric"]
