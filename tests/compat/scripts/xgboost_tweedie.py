"""Tweedie regression with a base margin and constraints."""

import numpy as np
import xgboost as xgb
from reference.script_data import load_counts
from sklearn.metrics import mean_tweedie_deviance

X_train, X_test, y_train, y_test = load_counts()
model = xgb.XGBRegressor(
    objective="reg:tweedie",
    tweedie_variance_power=1.3,
    learning_rate=0.08,
    max_depth=4,
    monotone_constraints="(1, 0)",
    interaction_constraints="[[0, 1], [2, 3, 4], [5, 6, 7, 8, 9]]",
)
model.fit(X_train[:, :-1], y_train, base_margin=np.log(X_train[:, -1]))
predictions = model.predict(X_test[:, :-1], base_margin=np.log(X_test[:, -1]))
score = mean_tweedie_deviance(y_test, predictions, power=1.3)
