import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from reference.datasets import make_smooth_regression

from boostcore import BoostRegressor
from boostcore.runtime.random import draw_row_uniforms
from boostcore.runtime.thread_pool import get_thread_pool
from boostcore.training.row_sampler import compute_goss_params, compute_mvs_params
from boostcore.tree.mvs_threshold import compute_mean_newton_step, find_mvs_threshold
from boostcore.tree.sampling_kernels import SamplingMethod, SamplingParams, sample_rows, sketch_gradients

N_ROWS = 40_001
KEY = 5
ROW_OFFSET = 100


@pytest.fixture
def gradient_pairs(rng):
    gradients = rng.standard_t(4, (2, N_ROWS))
    hessians = rng.uniform(0.5, 1, (2, N_ROWS))
    return np.stack([gradients, hessians], axis=2).astype(np.float32)


def sample_row_weights(params, gradient_pairs, query_ids=None):
    """Run the sampling kernel, check that its outputs are consistent, and return each row's weight."""
    weighted_pairs = np.empty_like(gradient_pairs)
    row_mask = np.empty(N_ROWS, np.uint8)
    thread_pool = get_thread_pool(3)
    sample_rows(params, KEY, ROW_OFFSET, query_ids, gradient_pairs, weighted_pairs, row_mask, thread_pool)
    weights = weighted_pairs[0, :, 1] / gradient_pairs[0, :, 1]
    assert_allclose(weighted_pairs, gradient_pairs * weights[:, None], rtol=1e-6)
    assert_array_equal(row_mask, weights > 0)
    return weights


def test_mvs_weights_match_formula(gradient_pairs, simd_level):
    params = compute_mvs_params(gradient_pairs, 0.3)
    gradients, hessians = gradient_pairs[..., 0], gradient_pairs[..., 1]
    magnitudes = np.sqrt((gradients**2 + params.hessian_factor * hessians**2).sum(axis=0))
    probabilities = np.minimum(1, magnitudes / params.threshold)
    assert probabilities.mean() == pytest.approx(0.3, rel=1e-3)
    expected = np.where(draw_row_uniforms(KEY, ROW_OFFSET, N_ROWS) < probabilities, 1 / probabilities, 0)
    assert_allclose(sample_row_weights(params, gradient_pairs), expected, rtol=1e-5)


def test_goss_selects_largest_gradients_and_reweights_remainder(gradient_pairs, simd_level):
    order = np.argsort((gradient_pairs[..., 0] ** 2).sum(axis=0))
    weights = sample_row_weights(compute_goss_params(gradient_pairs, 0.4), gradient_pairs)[order]
    assert_allclose(weights[-7990:], 1)
    remainder = weights[:-8010]
    assert_allclose(remainder[remainder > 0], (1 - 0.2) / 0.2, rtol=1e-3)
    assert np.mean(weights > 0) == pytest.approx(0.4, abs=0.01)


def test_bootstrap_counts_are_poisson(gradient_pairs, simd_level):
    counts = np.rint(
        sample_row_weights(SamplingParams(SamplingMethod.BOOTSTRAP, 1.0), gradient_pairs)
    ).astype(int)
    assert_allclose(np.bincount(counts)[:4] / N_ROWS, np.exp(-1) / [1, 1, 2, 6], atol=0.01)


def test_uniform_sampling_does_not_split_queries(gradient_pairs, rng):
    query_ids = rng.integers(2000, size=N_ROWS)
    params = SamplingParams(SamplingMethod.UNIFORM, probability=0.25)
    weights = sample_row_weights(params, gradient_pairs, query_ids)
    assert not set(query_ids[weights > 0]) & set(query_ids[weights == 0])
    assert weights.mean() == pytest.approx(0.25, abs=0.04)


def test_sketch_gradients_matches_matrix_product(gradient_pairs, rng):
    projection_matrix = rng.normal(size=(3, 2)).astype(np.float32)
    sketch = np.empty((3, N_ROWS, 2), np.float32)
    sketch_gradients(gradient_pairs, projection_matrix, sketch, get_thread_pool(2))
    assert_allclose(sketch[..., 0], projection_matrix @ gradient_pairs[..., 0], atol=1e-4)
    assert_allclose(sketch[1, :, 1], gradient_pairs[..., 1].mean(axis=0), rtol=1e-6)


@pytest.mark.parametrize("sampling", ["goss", "mvs"])
def test_gradient_based_sampling_computes_leaf_values_from_all_rows(sampling, rng):
    X, y = make_smooth_regression(rng)
    model = BoostRegressor(n_estimators=1, learning_rate=1.0, reg_lambda=0, sampling=sampling).fit(X, y)
    _, leaf_indices = np.unique(model.apply(X)[:, 0], return_inverse=True)
    leaf_means = np.bincount(leaf_indices, y) / np.bincount(leaf_indices)
    assert_allclose(model.predict(X), leaf_means[leaf_indices], atol=1e-5)


@pytest.mark.parametrize("seed", range(8))
def test_mvs_threshold_and_mean_step_match_numpy(seed):
    rng = np.random.default_rng(seed)
    gradient_pairs = (rng.standard_cauchy((2, rng.integers(1, 300), 2)) ** 2).astype(np.float32)
    magnitudes = gradient_pairs[0, :, 0].copy()
    expected_count = rng.uniform(0.1, 0.9) * len(magnitudes)
    actual_count = np.minimum(1, magnitudes / find_mvs_threshold(magnitudes, expected_count)).sum()
    assert actual_count == pytest.approx(expected_count, rel=1e-5)
    expected_step = gradient_pairs[..., 0].sum() / gradient_pairs[..., 1].sum()
    assert compute_mean_newton_step(-gradient_pairs) == pytest.approx(expected_step, rel=1e-5)


def test_mvs_threshold_selects_all_nonzero_gradients_when_too_few():
    assert find_mvs_threshold(np.float32([0] * 90 + [3] * 10), 50) < 1e-20
