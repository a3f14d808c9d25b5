"""A sparse matrix, trained in two stages with a learning-rate schedule."""

import xgboost as xgb
from reference.script_data import load_sparse
from sklearn.metrics import log_loss

X_train, X_test, y_train, y_test = load_sparse()
dtrain = xgb.DMatrix(X_train, y_train)
params = {"objective": "binary:logistic", "eta": 0.2}
booster = xgb.train(params, dtrain, 30)
schedule = xgb.callback.LearningRateScheduler(lambda epoch: 0.2 * 0.9**epoch)
booster = xgb.train(params, dtrain, 30, xgb_model=booster, callbacks=[schedule])
score = log_loss(y_test, booster.predict(xgb.DMatrix(X_test)))
