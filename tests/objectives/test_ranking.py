import numpy as np
import pytest
from reference.losses import LossCase, compute_gradient_pairs, compute_pairwise_gradient_pairs

from boostcore.data.target import Target


@pytest.mark.parametrize("objective", ["lambdamart", "pairwise"])
@pytest.mark.parametrize("score_std", [0, 1])
def test_ranking_gradients_match_pair_matrix(objective, score_std, rng, simd_level):
    query = rng.permutation(np.repeat([7, 0, 3, 4, 9, 12, 5], [1, 2, 9, 32, 33, 70, 256]))
    y = rng.integers(0, 4, len(query)) * 1.0
    weight = rng.lognormal(size=len(query))
    scores = (rng.normal(size=(1, len(query))) * score_std).round(1)
    actual = compute_gradient_pairs(
        LossCase(objective, "ranking").create_loss(Target(y=y, query=query, weight=weight)), scores
    )[0]
    for rows in (query == code for code in np.unique(query)):
        expected = compute_pairwise_gradient_pairs(
            y[rows], scores[0, rows], weight[rows], objective == "lambdamart"
        )
        np.testing.assert_allclose(actual[rows], expected, rtol=1e-4, atol=1e-5)


def test_sampled_pairs_of_long_query_approximate_all_pairs(rng):
    y = rng.integers(0, 3, 1500) * 1.0
    scores = rng.normal(size=(1, 1500))
    actual = compute_gradient_pairs(
        LossCase("pairwise", "ranking").create_loss(Target(y=y, query=np.zeros(1500, np.int64))), scores
    )[0]
    expected = compute_pairwise_gradient_pairs(y, scores[0], np.ones(1500), use_ndcg_weights=False)
    assert np.linalg.norm(actual - expected) < 0.1 * np.linalg.norm(expected)


def test_lambdamart_does_not_overflow_on_large_relevance():
    target = Target(y=np.array([0, 5000.0, 3]), query=np.zeros(3, np.int64))
    gradient = compute_gradient_pairs(
        LossCase("lambdamart", "ranking").create_loss(target), np.zeros((1, 3))
    )[0, :, 0]
    np.testing.assert_array_equal(np.sign(gradient), [1, -1, 1])
