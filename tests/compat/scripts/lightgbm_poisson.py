"""Counts with an exposure and a monotone constraint, explained by SHAP values."""

import lightgbm as lgb
import numpy as np
from reference.script_data import load_counts
from sklearn.metrics import mean_poisson_deviance

X_train, X_test, y_train, y_test = load_counts()
train_set = lgb.Dataset(X_train[:, :-1], y_train, init_score=np.log(X_train[:, -1]))
constraints = [1] + [0] * (train_set.construct().num_feature() - 1)
params = {"objective": "poisson", "monotone_constraints": constraints, "num_leaves": 16, "verbose": -1}
booster = lgb.train(params, train_set)
print(abs(booster.predict(X_test[:500, :-1], pred_contrib=True)).mean(axis=0))
score = mean_poisson_deviance(y_test, X_test[:, -1] * booster.predict(X_test[:, :-1]))
