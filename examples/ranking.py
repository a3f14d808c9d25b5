"""Rank search results with LambdaMART, on simulated queries."""

import numpy as np
from sklearn.metrics import ndcg_score

from boostcore import BoostRanker

RESULTS_PER_QUERY = 20


def simulate_queries(n_queries: int, seed: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return features, relevance grades from 0 to 3 and query ids. Freshness affects only news queries."""
    rng = np.random.default_rng(seed)
    qid = np.arange(n_queries).repeat(RESULTS_PER_QUERY)
    text_match, popularity, freshness, noise = rng.normal(size=(4, len(qid)))
    is_news = (rng.random(n_queries) < 0.4)[qid]
    relevance = text_match + np.where(is_news, 1.5 * freshness, 0.7 * popularity) + 0.5 * noise
    X = np.column_stack([text_match, popularity, freshness, is_news])
    return X, np.digitize(relevance, [0.5, 1.5, 2.5]), qid


X, grades, qid = simulate_queries(600, seed=0)
X_test, grades_test, _ = simulate_queries(300, seed=1)

model = BoostRanker(n_estimators=500, max_leaves=15, eval_metric="ndcg@10", early_stopping_rounds=30)
model.fit(X, grades, qid=qid, eval_set=[simulate_queries(200, seed=2)])

print("NDCG at 10 on new simulated queries")
for name, scores in {"text match only": X_test[:, 0], "BoostRanker": model.predict(X_test)}.items():
    ndcg = ndcg_score(grades_test.reshape(-1, RESULTS_PER_QUERY), scores.reshape(-1, RESULTS_PER_QUERY), k=10)
    print(f"{name:>20}: {ndcg:.3f}")
