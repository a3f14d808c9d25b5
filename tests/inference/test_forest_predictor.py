import pickle
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from reference.forests import make_random_forest, make_random_rows, predict_leaves, predict_raw_scores
from scipy import sparse

from boostcore.data.table_views import ArrayTable
from boostcore.inference.bitvector_engine import BitvectorEngine
from boostcore.inference.forest_predictor import ForestPredictor
from boostcore.inference.quantized_traversal_engine import QuantizedTraversalEngine
from boostcore.inference.traversal_engine import TraversalEngine


@pytest.mark.parametrize("n_leaves", [12, 300])
@pytest.mark.parametrize("n_threads", [1, 3])
def test_scores_and_leaves_match_reference_for_any_thread_count(rng, n_leaves, n_threads):
    forest = make_random_forest(rng, n_trees=8, n_leaves=n_leaves, n_outputs=2, category_counts=(7,))
    X = make_random_rows(rng, 9001, 5, (7,))
    predictor = ForestPredictor(forest)
    expected = predict_raw_scores(forest, X)
    expected_leaves = predict_leaves(forest, X)
    for block in (X, sparse.csr_array(X), X[:1], X[:0]):
        table = ArrayTable(block)
        np.testing.assert_array_equal(
            predictor.predict_raw_scores(table, n_threads), expected[: table.n_rows]
        )
        np.testing.assert_array_equal(
            predictor.predict_leaves(table, n_threads), expected_leaves[: table.n_rows]
        )
        out = np.tile(forest.base_score, (table.n_rows, 1))
        predictor.add_scores(table, out, n_threads)
        np.testing.assert_array_equal(out, expected[: table.n_rows])


@pytest.mark.parametrize(
    ("n_features", "n_leaves", "n_rows", "expected_type"),
    [
        (5, 31, 5000, BitvectorEngine),
        (5, 31, 2, TraversalEngine),
        (5, 257, 5000, QuantizedTraversalEngine),
        (2000, 64, 1000, TraversalEngine),
    ],
)
def test_predictor_selects_cheapest_engine(rng, n_features, n_leaves, n_rows, expected_type):
    predictor = ForestPredictor(make_random_forest(rng, n_features, n_trees=10, n_leaves=n_leaves))
    assert isinstance(predictor._plan_tasks(ArrayTable(np.zeros((n_rows, n_features))), 1)[0], expected_type)


def test_predictor_splits_only_large_batches(rng):
    predictor = ForestPredictor(make_random_forest(rng, n_trees=50))
    assert len(predictor._plan_tasks(ArrayTable(np.zeros((600, 5))), 4)[1]) == 1
    assert len(predictor._plan_tasks(ArrayTable(np.zeros((100_000, 5))), 4)[1]) >= 4


def test_predictor_falls_back_to_traversal_beyond_layout_limits(rng, monkeypatch):
    monkeypatch.setattr("boostcore.inference.quantized_layout.MAX_EDGES", 3)
    forest = make_random_forest(rng, n_trees=20)
    X = make_random_rows(rng, 3000, 5)
    np.testing.assert_array_equal(
        ForestPredictor(forest).predict_raw_scores(ArrayTable(X)), predict_raw_scores(forest, X)
    )


@pytest.mark.parametrize("n_rows", [1, 7, 100])
@pytest.mark.parametrize(("n_trees", "vector_leaves"), [(12, False), (4, True)])
def test_staged_scores_match_truncated_forests(rng, n_rows, n_trees, vector_leaves):
    forest = make_random_forest(rng, n_trees=n_trees, n_outputs=3, vector_leaves=vector_leaves)
    X = make_random_rows(rng, n_rows, 5)
    actual = list(ForestPredictor(forest).predict_staged_scores(ArrayTable(X), 2))
    np.testing.assert_array_equal(
        actual, [predict_raw_scores(forest.rounds(0, stop), X) for stop in range(1, 5)]
    )


def test_predictor_is_thread_safe_and_picklable(rng):
    forest = make_random_forest(rng, n_trees=40)
    X = make_random_rows(rng, 20_000, 5)
    predictor = ForestPredictor(forest)
    with ThreadPoolExecutor(4) as pool:
        results = list(pool.map(lambda _: predictor.predict_raw_scores(ArrayTable(X), 2), range(8)))
    results.append(pickle.loads(pickle.dumps(predictor)).predict_raw_scores(ArrayTable(X)))
    np.testing.assert_array_equal(results, [predict_raw_scores(forest, X)] * 9)
