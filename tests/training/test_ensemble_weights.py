"""The ensemble weight search, on synthetic out-of-fold scores whose optimal weights are known."""

from types import SimpleNamespace

import numpy as np
import pytest

from boostcore.data.target import Target
from boostcore.runtime.collective import SINGLE_PROCESS
from boostcore.runtime.thread_pool import get_thread_pool
from boostcore.training.auto.ensemble_weights import TOTAL_WEIGHT_RANGE, optimize_member_weights
from boostcore.training.auto.member import FoldResult, MemberResult

BASE_SCORE = 100.0


def create_fold_result(y, increments):
    metric = SimpleNamespace(
        name="mse",
        higher_is_better=False,
        is_log_density=False,
        evaluate=lambda scores, _: np.mean((scores[0] - BASE_SCORE - y) ** 2),
    )
    evaluation_set = SimpleNamespace(target=Target(y=y + BASE_SCORE))
    return FoldResult(
        problem=SimpleNamespace(collective=SINGLE_PROCESS, evaluation_sets=[evaluation_set]),
        features=None,
        rounds=[],
        base_score=np.array([BASE_SCORE]),
        gain_scale=1.0,
        scores=BASE_SCORE + increments[None],
        metrics={"validation": [metric]},
    )


def search_weights(y, increments, allow_total_scaling=False, effective_sample_ratio=1.0, slack=0.0):
    """Search on two folds. `y` and each row of `increments` are relative to the base score."""
    results = [
        MemberResult(None, tuple(create_fold_result(y[fold::2], member[fold::2]) for fold in range(2)), 0.0)
        for member in increments
    ]
    return optimize_member_weights(
        results, allow_total_scaling, effective_sample_ratio, slack, get_thread_pool(1)
    )


@pytest.fixture
def y(rng):
    return rng.normal(size=20_000)


def add_noise(rng, y, noise_stds):
    return y + np.array(noise_stds)[:, None] * rng.normal(size=(len(noise_stds), len(y)))


@pytest.mark.parametrize("noise_stds", [[1, 1.5], [1, 1, 1.4, 1.4]])
def test_loss_is_close_to_that_of_inverse_variance_weights(rng, y, noise_stds):
    increments = add_noise(rng, y, noise_stds)
    precisions = 1 / np.square(noise_stds)
    weights = search_weights(y, increments)
    loss = np.sum(weights**2 / precisions)
    assert weights.sum() == pytest.approx(1)
    assert loss < 1.06 / precisions.sum()
    assert loss < np.mean(1 / precisions) / len(weights)  # that of equal weights


def test_twelve_members_give_accurate_half_nearly_all_weight(rng, y):
    noise_stds = np.array([1, 5] * 6)
    weights = search_weights(y, add_noise(rng, y, noise_stds))
    assert weights.sum() == pytest.approx(1)
    assert weights[noise_stds == 1].sum() > 0.9
    assert np.sum((weights * noise_stds) ** 2) < 0.2 * np.mean(noise_stds**2) / 12  # of that of equal weights


@pytest.mark.parametrize("n_members", [1, 3, 12])
def test_equally_accurate_members_keep_equal_weights(rng, y, n_members):
    weights = search_weights(y, add_noise(rng, y, [1] * n_members))
    np.testing.assert_allclose(weights, 1 / n_members)


@pytest.mark.parametrize("n_members", [3, 12])
def test_inaccurate_member_is_dropped(rng, y, n_members):
    weights = search_weights(y, add_noise(rng, y, [8] + [1] * (n_members - 1)))
    assert weights[0] == 0
    np.testing.assert_allclose(weights[1:], 1 / (n_members - 1), atol=0.025)


@pytest.mark.parametrize(("slack", "expected"), [(0, [0.8, 0.2]), (0.1, [0.65, 0.35]), (1, [0.5, 0.5])])
def test_slack_moves_weights_toward_equal(rng, y, slack, expected):
    np.testing.assert_allclose(search_weights(y, add_noise(rng, y, [1, 2]), slack=slack), expected)


def test_small_effective_sample_keeps_weights_closer_to_equal(rng, y):
    increments = add_noise(rng, y, [1, 2])
    regularized_weight = search_weights(y, increments, effective_sample_ratio=0.0005)[0]
    assert 0.5 <= regularized_weight < 0.65 < search_weights(y, increments)[0]


@pytest.mark.parametrize("optimal_total", [0.3, 0.85, 1.15, 3.0])
def test_total_weight_is_scaled_only_if_allowed_and_within_range(rng, y, optimal_total):
    increments = add_noise(rng, y, [0.05, 0.05]) / optimal_total
    assert search_weights(y, increments).sum() == pytest.approx(1)
    total = search_weights(y, increments, allow_total_scaling=True).sum()
    assert TOTAL_WEIGHT_RANGE[0] <= total <= TOTAL_WEIGHT_RANGE[1]
    assert total == pytest.approx(np.clip(optimal_total, *TOTAL_WEIGHT_RANGE), abs=0.05)
