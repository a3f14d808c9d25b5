"""A custom objective and a custom metric."""

import numpy as np
import xgboost as xgb
from reference.script_data import load_regression


def log_cosh_objective(predictions, dtrain):
    gradients = np.tanh(predictions - dtrain.get_label())
    return gradients, np.ones_like(gradients)


def mean_error(predictions, dtrain):
    return "mean-error", float(abs(predictions - dtrain.get_label()).mean())


X_train, X_test, y_train, y_test = load_regression()
history = {}
xgb.train(
    {"base_score": 10, "eta": 0.15, "max_depth": 5, "disable_default_eval_metric": 1},
    xgb.DMatrix(X_train, y_train),
    num_boost_round=80,
    obj=log_cosh_objective,
    custom_metric=mean_error,
    evals=[(xgb.DMatrix(X_test, y_test), "test")],
    evals_result=history,
    verbose_eval=False,
)
score = history["test"]["mean-error"][-1]
