"""A DataFrame with categories and missing values, and a weighted positive class."""

import xgboost as xgb
from reference.script_data import load_frame
from sklearn.metrics import roc_auc_score

X_train, X_test, y_train, y_test = load_frame()
model = xgb.XGBClassifier(
    tree_method="hist", enable_categorical=True, learning_rate=0.08, max_depth=4, scale_pos_weight=2
)
model.fit(X_train, y_train == "yes")
model.save_model("model.ubj")
restored = xgb.XGBClassifier()
restored.load_model("model.ubj")
print(restored.get_booster().get_score(importance_type="gain"))
score = roc_auc_score(y_test == "yes", restored.predict_proba(X_test)[:, 1])
