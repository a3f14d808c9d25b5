import numpy as np
import pytest
from reference.barrier_collective import run_on_row_shards
from reference.losses import LossCase

from boostcore.data.target import Target
from boostcore.runtime.thread_pool import get_thread_pool

TARGET_GENERATORS = {
    "smooth": lambda rng: rng.standard_cauchy(600),
    "ties": lambda rng: rng.integers(-2, 3, 600) * 1.0,
    "sorted": lambda rng: np.arange(600.0),
}


def refit_leaves(case, target, leaf_indices, **collective):
    return case.create_loss(target, **collective).refit_leaves(
        np.zeros((1, len(leaf_indices))), 0, leaf_indices, 41, get_thread_pool(1)
    )


@pytest.mark.parametrize("generator_name", TARGET_GENERATORS)
@pytest.mark.parametrize("level", [1 / 64, 0.5, 0.75])
@pytest.mark.parametrize("max_repeats", [1, 3])
def test_leaf_quantiles_match_numpy_locally_and_distributed(generator_name, level, max_repeats, rng):
    y = TARGET_GENERATORS[generator_name](rng)
    leaf_indices = rng.integers(0, 40, 600, np.int32)
    repeats = rng.integers(1, max_repeats + 1, 600)
    target = Target(y=y, weight=repeats * 1.0 if max_repeats > 1 else None)
    case = LossCase("quantile", options={"quantile": level})
    expected = [
        np.quantile(np.repeat(y, repeats * (leaf_indices == leaf)), level, method="averaged_inverted_cdf")
        for leaf in range(40)
    ]
    actual = refit_leaves(case, target, leaf_indices)
    np.testing.assert_allclose(actual, [*expected, 0], rtol=1e-13)
    worker_results = run_on_row_shards(
        lambda rows, collective: refit_leaves(
            case, target.take(rows), leaf_indices[rows], collective=collective
        ),
        [0, 99, 600],
    )
    np.testing.assert_array_equal(worker_results[0], actual)


@pytest.mark.parametrize("generator_name", TARGET_GENERATORS)
@pytest.mark.parametrize("delta", [0.01, 1, 1e4])
def test_huber_centers_give_zero_mean_clipped_residual(generator_name, delta, rng):
    y = TARGET_GENERATORS[generator_name](rng)
    leaf_indices = rng.integers(0, 40, 600, np.int32)
    weight = rng.lognormal(size=600)
    centers = refit_leaves(
        LossCase("huber", options={"huber_delta": delta}), Target(y=y, weight=weight), leaf_indices
    )
    mean_clipped_residuals = np.bincount(
        leaf_indices, weight * np.clip(y - centers[leaf_indices], -delta, delta)
    ) / np.bincount(leaf_indices, weight)
    np.testing.assert_allclose(mean_clipped_residuals, 0, atol=2e-8 * delta)
    assert centers[40] == 0


def test_default_huber_delta_ignores_outlier(rng):
    y = np.append(rng.normal(size=2000), 1e8)
    assert LossCase("huber").create_loss(Target(y=y)).formula.parameters[0] == pytest.approx(1.345, rel=0.1)


def test_leaf_refit_tolerates_nan_scores_and_invalid_leaf_indices():
    loss = LossCase("absolute_error").create_loss(Target(y=np.arange(8.0)))
    scores = np.array([[np.nan, 0, np.nan, 0, 0, 0, 0, 0]])
    leaf_indices = np.array([0, 0, 0, 1, 1, 1, -1, 9], np.int32)
    assert loss.refit_leaves(scores, 0, leaf_indices, 2, get_thread_pool(1))[1] == 4
