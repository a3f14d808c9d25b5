"""Cross-validation of an imbalanced target."""

import lightgbm as lgb
from reference.script_data import load_binary

X, _, y, _ = load_binary(log_odds=-1.5)
params = {"objective": "binary", "metric": "auc", "is_unbalance": True, "num_leaves": 16, "verbose": -1}
results = lgb.cv(params, lgb.Dataset(X, y), 60, nfold=3, seed=1, callbacks=[lgb.early_stopping(10)])
score = results["valid auc-mean"][-1]
