"""LambdaMART on query IDs."""

import numpy as np
import xgboost as xgb
from reference.script_data import QUERY_SIZE, load_ranking

X_train, X_test, y_train, y_test = load_ranking()
qid = np.arange(len(y_train)) // QUERY_SIZE
model = xgb.XGBRanker(
    objective="rank:ndcg", n_estimators=80, learning_rate=0.1, max_depth=5, eval_metric="ndcg@10"
)
model.fit(X_train, y_train, qid=qid, eval_set=[(X_test, y_test)], eval_qid=[qid], verbose=False)
score = model.evals_result()["validation_0"]["ndcg@10"][-1]
