"""The scikit-learn classifier with early stopping."""

import xgboost as xgb
from reference.script_data import load_binary

X_train, X_test, y_train, y_test = load_binary()
model = xgb.XGBClassifier(n_estimators=150, learning_rate=0.1, max_depth=4, early_stopping_rounds=15)
model.fit(X_train, y_train, eval_set=[(X_test, y_test)], verbose=False)
print(model.best_iteration, model.score(X_test, y_test))
score = model.best_score
