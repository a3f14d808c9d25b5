"""Stratified cross-validation with early stopping."""

import xgboost as xgb
from reference.script_data import load_binary

X, _, y, _ = load_binary(log_odds=-1.5)
params = {"objective": "binary:logistic", "max_depth": 4, "eta": 0.1, "max_delta_step": 1}
results = xgb.cv(params, xgb.DMatrix(X, y), 60, nfold=3, stratified=True, early_stopping_rounds=10, seed=3)
score = results["test-logloss-mean"].iloc[-1]
