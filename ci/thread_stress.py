"""A multithreaded workload for ThreadSanitizer (see ci/test-races).

It also fails if a result differs from the single-threaded result.
"""

import time
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import numpy as np
from scipy import sparse

from boostcore import BoostClassifier, BoostRanker, BoostRegressor, RandomForestRegressor
from boostcore.runtime.thread_pool import get_thread_pool


def stress_thread_pool(n_threads: int) -> None:
    """Vary the number of tasks, and pause periodically so that the workers sleep and must be woken."""
    for iteration in range(400):
        items = range(iteration % 23)
        actual = get_thread_pool(n_threads).map(lambda item, _: item * item, items)
        assert actual == [item * item for item in items]
        if iteration % 20 == 0:
            time.sleep(0.01)


def fit_and_predict(
    estimator_class: type, X: Any, y: np.ndarray, n_jobs: int, fit_params: dict, **parameters: Any
) -> list[np.ndarray]:
    model = estimator_class(n_estimators=3, n_jobs=n_jobs, **parameters).fit(X, y, **fit_params)
    return [model.predict_raw(X), model.explain(X[:300]).values]


def compare_thread_counts(
    estimator_class: type, X: Any, y: np.ndarray, fit_params: dict | None = None, **parameters: Any
) -> None:
    print(estimator_class.__name__, X.shape, parameters, flush=True)
    expected, actual = (
        fit_and_predict(estimator_class, X, y, n_jobs, fit_params or {}, **parameters) for n_jobs in (1, 3)
    )
    np.testing.assert_equal(actual, expected)


def main() -> None:
    with ThreadPoolExecutor(4) as callers:  # two callers compete for each thread pool
        list(callers.map(stress_thread_pool, [2, 2, 7, 7]))

    rng = np.random.default_rng(0)
    tall = rng.normal(size=(200_000, 12))
    wide = rng.normal(size=(8_000, 300))
    y = tall[:, 0] * tall[:, 1] + rng.normal(size=len(tall))
    compare_thread_counts(BoostClassifier, tall, y > 0, {"eval_set": [(tall, y > 0)]}, eval_metric="auc")
    compare_thread_counts(
        BoostClassifier, tall, np.digitize(y, [-1, 1]), sampling="mvs", grow_policy="depthwise"
    )
    compare_thread_counts(
        BoostRegressor, tall, y, objective="quantile", subsample=0.5, grow_policy="symmetric"
    )
    compare_thread_counts(BoostRegressor, wide, wide[:, 0])
    compare_thread_counts(BoostRegressor, sparse.csr_array(np.where(tall > 2, tall, 0)), y)
    compare_thread_counts(BoostRanker, tall, np.digitize(y, [0, 2]), {"qid": np.arange(len(y)) // 20})
    compare_thread_counts(RandomForestRegressor, tall[:20_000], y[:20_000], max_depth=10)


if __name__ == "__main__":
    main()
