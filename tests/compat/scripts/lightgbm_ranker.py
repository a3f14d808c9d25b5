"""LambdaRank on query groups."""

import lightgbm as lgb
from reference.script_data import QUERY_SIZE, load_ranking

X_train, X_test, y_train, y_test = load_ranking()
groups = [QUERY_SIZE] * (len(y_train) // QUERY_SIZE)
model = lgb.LGBMRanker(n_estimators=80, num_leaves=20, verbose=-1)
model.fit(X_train, y_train, group=groups, eval_X=X_test, eval_y=y_test, eval_group=[groups], eval_at=[5, 10])
score = model.evals_result_["valid_0"]["ndcg@10"][-1]
