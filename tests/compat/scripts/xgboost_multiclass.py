"""Softmax with leaf-wise growth, predicted from a range of rounds."""

import xgboost as xgb
from reference.script_data import load_multiclass
from sklearn.metrics import log_loss

X_train, X_test, y_train, y_test = load_multiclass()
params = {
    "objective": "multi:softprob",
    "num_class": 4,
    "grow_policy": "lossguide",
    "max_leaves": 16,
    "eta": 0.2,
    "lambda": 5,
    "min_child_weight": 5,
}
booster = xgb.train(params, xgb.QuantileDMatrix(X_train, y_train), num_boost_round=40)
score = log_loss(y_test, booster.predict(xgb.DMatrix(X_test), iteration_range=(0, 30)))
