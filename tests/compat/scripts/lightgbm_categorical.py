"""A DataFrame with categories and missing values, and feature importances."""

import lightgbm as lgb
import pandas as pd
from reference.script_data import load_frame

X_train, X_test, y_train, y_test = load_frame()
model = lgb.LGBMClassifier(
    n_estimators=100, learning_rate=0.07, num_leaves=15, reg_lambda=2, importance_type="gain", verbose=-1
)
model.fit(
    X_train,
    y_train == "yes",
    eval_X=X_test,
    eval_y=y_test == "yes",
    eval_metric="auc",
    callbacks=[lgb.log_evaluation(50)],
)
print(pd.Series(model.feature_importances_, model.feature_name_).nlargest(5))
score = model.best_score_["valid_0"]["auc"]
