"""Several targets with vector leaves, in a pipeline that is pickled."""

import pickle

import xgboost as xgb
from reference.script_data import load_multioutput
from sklearn.metrics import root_mean_squared_error
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

X_train, X_test, y_train, y_test = load_multioutput()
regressor = xgb.XGBRegressor(n_estimators=60, learning_rate=0.1, multi_strategy="multi_output_tree")
pipeline = make_pipeline(StandardScaler(), regressor).fit(X_train, y_train)
score = root_mean_squared_error(y_test, pickle.loads(pickle.dumps(pipeline)).predict(X_test))
