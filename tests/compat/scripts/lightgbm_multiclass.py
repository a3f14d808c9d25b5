"""Softmax with sample weights, regularization and a recorded history."""

import lightgbm as lgb
import numpy as np
from reference.script_data import load_multiclass

X_train, X_test, y_train, y_test = load_multiclass()
train_set = lgb.Dataset(X_train, label=y_train, weight=np.where(y_train == 3, 6.0, 4.0))
params = {
    "objective": "multiclass",
    "num_class": 4,
    "max_depth": 5,
    "lambda_l1": 1,
    "lambda_l2": 20,
    "min_gain_to_split": 2,
    "verbosity": -1,
}
history = {}
lgb.train(
    params,
    train_set,
    num_boost_round=40,
    valid_sets=[train_set, train_set.create_valid(X_test, y_test)],
    valid_names=["train", "test"],
    callbacks=[lgb.record_evaluation(history)],
)
score = history["test"]["multi_logloss"][-1]
