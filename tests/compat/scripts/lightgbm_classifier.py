"""The scikit-learn classifier with its defaults."""

import lightgbm as lgb
from reference.script_data import load_binary
from sklearn.metrics import roc_auc_score

X_train, X_test, y_train, y_test = load_binary()
model = lgb.LGBMClassifier(verbose=-1).fit(X_train, y_train)
score = roc_auc_score(y_test, model.predict_proba(X_test)[:, 1])
