"""Regression with bagging and early stopping, then saving and loading the model."""

import lightgbm as lgb
from reference.script_data import load_regression
from sklearn.metrics import root_mean_squared_error

X_train, X_test, y_train, y_test = load_regression()
train_set = lgb.Dataset(X_train, y_train)
valid_set = lgb.Dataset(X_test, y_test, reference=train_set)
params = {
    "boosting_type": "gbdt",
    "objective": "regression",
    "metric": {"l2", "l1"},
    "num_leaves": 31,
    "learning_rate": 0.05,
    "feature_fraction": 0.9,
    "bagging_fraction": 0.8,
    "bagging_freq": 5,
    "verbose": -1,
}
booster = lgb.train(params, train_set, 120, valid_sets=valid_set, callbacks=[lgb.early_stopping(10)])
booster.save_model("model.txt")
predictions = lgb.Booster(model_file="model.txt").predict(X_test, num_iteration=booster.best_iteration)
score = root_mean_squared_error(y_test, predictions)
