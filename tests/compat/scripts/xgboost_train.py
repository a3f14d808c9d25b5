"""Regression with row and column sampling, then saving and loading the model."""

import xgboost as xgb
from reference.script_data import load_regression
from sklearn.metrics import root_mean_squared_error

X_train, X_test, y_train, y_test = load_regression()
dtrain = xgb.DMatrix(X_train, label=y_train)
dtest = xgb.DMatrix(X_test, label=y_test)
params = {"eta": 0.06, "max_depth": 5, "subsample": 0.8, "colsample_bytree": 0.8, "gamma": 1, "seed": 7}
booster = xgb.train(params, dtrain, 100, evals=[(dtrain, "train"), (dtest, "eval")], verbose_eval=50)
booster.save_model("model.json")
score = root_mean_squared_error(y_test, xgb.Booster(model_file="model.json").predict(dtest))
