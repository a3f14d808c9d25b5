"""Properties that must hold for every objective."""

from dataclasses import replace

import numpy as np
import pytest
from reference.barrier_collective import run_on_row_shards
from reference.losses import (
    CASES,
    POINTWISE_CASES,
    LossCase,
    compute_gradient_pairs,
    compute_total_loss,
    make_random_scores,
)

from boostcore.data.target import Target
from boostcore.metrics.registry import make_metrics
from boostcore.objectives.base_score import broadcast_base_score
from boostcore.objectives.registry import OBJECTIVES, make_loss
from boostcore.runtime import simd
from boostcore.runtime.thread_pool import get_thread_pool

DIFFERENTIABLE_CASES = [case for case in CASES if case.task != "ranking"]
REGRESSION_CASES = [
    case for case in POINTWISE_CASES if case.task == "regression" and "huber_delta" not in case.options
]


def test_cases_cover_all_objectives():
    assert {case.objective for case in CASES} == set(OBJECTIVES)


@pytest.mark.parametrize("case", CASES, ids=str)
def test_builtin_loss_declares_expected_traits(case):
    loss = case.create_loss(case.make_target())
    is_classification = case.task in ("binary", "multiclass", "multilabel")
    assert not loss.is_custom
    assert loss.is_pointwise == (case in POINTWISE_CASES)
    assert loss.link_traits.has_logit_scores == is_classification
    assert loss.link_traits.has_independent_logits == (case.task in ("binary", "multilabel"))
    assert loss.link_traits.has_coupled_outputs == (case.task == "multiclass")
    assert loss.link_traits.predicts_mean_and_std == (case.objective == "normal")
    assert loss.has_risk_scores == (case.objective == "cox")
    assert make_metrics(None, loss, loss.target)[0].is_log_density == (case.objective == "normal")


def get_loss_factor(loss):
    """Return the documented factor between the differentiated loss and the reference loss."""
    match loss.name:
        case "absolute_error" | "quantile":
            return loss.gradient_scale
        case "poisson":
            return 1 / loss.formula.scale
        case "gamma" | "tweedie":
            return loss.formula.scale ** (loss.formula.parameters[0] - 2)
        case "aft":
            return loss.formula.scale**2
        case "normal":
            return np.array([[loss.std**2], [1 / 256]])
    return 1


@pytest.mark.parametrize("case", DIFFERENTIABLE_CASES, ids=str)
def test_derivatives_match_finite_differences(case):
    loss = case.create_loss(case.make_target(12, weighted=True))
    if case.task == "multiclass":
        loss.hessian_factor = 2
    scores = make_random_scores(loss)
    step = 1e-4
    gradients, hessians = np.empty_like(scores), np.empty_like(scores)
    for index in np.ndindex(scores.shape):
        perturbation = np.zeros_like(scores)
        perturbation[index] = step
        low, middle, high = (compute_total_loss(loss, scores + sign * perturbation) for sign in (-1, 0, 1))
        gradients[index] = (high - low) / (2 * step)
        hessians[index] = (high - 2 * middle + low) / step**2
    gradients, hessians = gradients * get_loss_factor(loss), hessians * get_loss_factor(loss)
    if loss.needs_leaf_refit:
        hessians = loss.target.weight * ~np.isnan(np.broadcast_to(loss.target.y.T, scores.shape))
    elif case.task == "multiclass" or case.objective == "poisson":
        hessians *= 2
    elif case.objective == "normal":
        hessians[1] = hessians[1] / 2 + loss.target.weight / 256
    actual = compute_gradient_pairs(loss, scores)
    np.testing.assert_allclose(actual[..., 0] * loss.gradient_scale, gradients, rtol=1e-5, atol=1e-6)
    np.testing.assert_allclose(actual[..., 1], np.maximum(hessians, 0), rtol=1e-3, atol=1e-4)


@pytest.mark.parametrize("case", POINTWISE_CASES, ids=str)
@pytest.mark.parametrize(("weighted", "offset"), [(False, False), (True, False), (True, True)])
def test_base_score_minimizes_loss(case, weighted, offset):
    loss = case.create_loss(case.make_target(weighted=weighted, offset=offset))
    base_score = loss.compute_base_score()
    min_loss = compute_total_loss(loss, broadcast_base_score(base_score, loss.target))
    for perturbation in np.vstack([np.eye(len(base_score)), -np.eye(len(base_score))]) * 1e-4:
        assert (
            compute_total_loss(loss, broadcast_base_score(base_score + perturbation, loss.target))
            >= min_loss - 1e-11
        )


@pytest.mark.parametrize("case", DIFFERENTIABLE_CASES, ids=str)
def test_integer_weights_match_repeated_rows(case, rng):
    target = case.make_target(60)
    repeats = rng.integers(1, 4, len(target))
    rows = np.repeat(np.arange(len(target)), repeats)
    weighted = case.create_loss(replace(target, weight=repeats * 1.0))
    repeated = case.create_loss(target.take(rows))
    np.testing.assert_allclose(weighted.compute_base_score(), repeated.compute_base_score(), atol=1e-4)
    scores = make_random_scores(weighted)
    row_gradients = compute_gradient_pairs(repeated, np.ascontiguousarray(scores[:, rows]))[
        :, np.cumsum(repeats) - 1, 0
    ]
    np.testing.assert_allclose(
        compute_gradient_pairs(weighted, scores)[..., 0], row_gradients * repeats, rtol=1e-3, atol=1e-4
    )


def compute_results(case, target, scores, leaf_indices, n_threads=1, **collective):
    """Return the values that are equal on all workers, and the local gradient pairs."""
    loss = case.create_loss(target, **collective)
    thread_pool = get_thread_pool(n_threads)
    global_values = [
        loss.compute_base_score(),
        loss.gradient_scale,
        loss.max_step,
        *loss.compute_model_arrays(scores).values(),
    ]
    global_values.append(make_metrics(None, loss, target, **collective)[0].evaluate(scores, thread_pool))
    if loss.needs_leaf_refit:
        global_values += [
            loss.refit_leaves(scores, output, leaf_indices, 8, thread_pool)
            for output in range(loss.n_outputs)
        ]
    return np.hstack(global_values), compute_gradient_pairs(loss, scores, n_threads)


@pytest.mark.parametrize("case", CASES, ids=str)
def test_results_are_bitwise_identical_across_threads_and_simd_levels(case, rng):
    target = case.make_target(17_001, weighted=True)
    scores = make_random_scores(case.create_loss(target))
    leaf_indices = rng.integers(0, 7, len(target), np.int32)
    expected = compute_results(case, target, scores, leaf_indices)
    original_level = simd.get_simd_level_name()
    for level in simd.get_available_simd_levels():
        simd.set_max_simd_level(level)
        actual = compute_results(case, target, scores, leaf_indices, n_threads=3)
        simd.set_max_simd_level(original_level)
        np.testing.assert_equal(actual, expected)


@pytest.mark.parametrize("case", [case for case in CASES if case.objective != "cox"], ids=str)
@pytest.mark.parametrize("weighted", [False, True])
def test_results_are_bitwise_identical_across_workers(case, weighted, rng):
    target = case.make_target(weighted=weighted, offset=weighted)
    bounds = [0, 3, 3, 120, 200]
    if case.task == "ranking":
        target = replace(target, query=np.repeat([0, 1, 2, 3], [3, 50, 67, 80]))
    scores = make_random_scores(case.create_loss(target))
    leaf_indices = rng.integers(0, 7, len(target), np.int32)
    global_values, gradients = compute_results(case, target, scores, leaf_indices)
    worker_results = run_on_row_shards(
        lambda rows, collective: compute_results(
            case,
            target.take(rows),
            np.ascontiguousarray(scores[:, rows]),
            leaf_indices[rows],
            collective=collective,
        ),
        bounds,
    )
    for actual, _ in worker_results:
        np.testing.assert_array_equal(actual, global_values)
    np.testing.assert_array_equal(
        np.concatenate([worker_gradients for _, worker_gradients in worker_results], axis=1), gradients
    )


@pytest.mark.parametrize("case", [case for case in REGRESSION_CASES if case.objective != "normal"], ids=str)
@pytest.mark.parametrize("unit", [1e-200, 1e-9, 1e200])
def test_gradients_are_invariant_to_scale_and_shift_of_y(case, unit):
    target = case.make_target(weighted=True)
    loss = case.create_loss(target)
    scores = make_random_scores(loss)
    if loss.link_traits.predicts_positive_values:
        y = target.y * unit
        transformed_scores = scores + np.log(unit)
    else:
        y = (target.y + 1e6) * unit
        transformed_scores = (scores + 1e6) * unit
    rescaled = case.create_loss(replace(target, y=y))
    np.testing.assert_allclose(
        compute_gradient_pairs(rescaled, transformed_scores),
        compute_gradient_pairs(loss, scores),
        rtol=1e-5,
        atol=1e-5,
    )


@pytest.mark.parametrize("case", CASES, ids=str)
@pytest.mark.parametrize("n_rows", [1, 50])
def test_gradients_are_finite_for_constant_targets_and_extreme_scores(case, n_rows, rng):
    target = case.make_target().take(np.arange(n_rows))
    value = 0.1 if case.objective in ("gamma", "aft", "squared_error") else 0
    event = None if target.event is None else np.ones(n_rows, bool)
    loss = case.create_loss(replace(target, y=np.full_like(target.y, value), event=event))
    assert np.isfinite(loss.compute_base_score()).all()
    for magnitude in (0, 30, 1e4):
        actual = compute_gradient_pairs(
            loss, loss.compute_base_score()[:, None] + magnitude * rng.normal(size=(loss.n_outputs, n_rows))
        )
        assert np.isfinite(actual).all()
        assert (actual[..., 1] >= 0).all()


def test_base_score_of_constant_target_is_exact():
    assert LossCase("squared_error").create_loss(Target(y=np.full(7, 0.1))).compute_base_score() == 0.1


def test_base_score_of_absent_class_is_low_and_finite_with_offset():
    case = LossCase("logloss", "multiclass")
    target = case.make_target(offset=True)
    base_score = case.create_loss(replace(target, y=np.maximum(target.y, 1))).compute_base_score()
    assert -12 < base_score[0] < base_score[1:].min() - 3


def test_compute_gradients_rejects_wrong_shape():
    for case in CASES:
        loss = case.create_loss(case.make_target())
        with pytest.raises(ValueError, match="Expected"):
            compute_gradient_pairs(loss, np.zeros((loss.n_outputs, 199)))


@pytest.mark.parametrize("weighted", [False, True])
def test_per_class_gradients_match_all_class_gradients(weighted, rng, simd_level):
    target = Target(y=rng.integers(4, size=9000) * 1.0, weight=rng.random(9000) if weighted else None)
    kernel = make_loss("logloss", target, task="multiclass", n_classes=4).kernel
    thread_pool = get_thread_pool(2)
    scores = rng.normal(size=(4, 9000)) * 5
    expected, actual = np.empty((2, 4, 9000, 2), np.float32)
    kernel.compute_gradients(scores, expected, thread_pool)
    with pytest.raises(ValueError, match="cache_softmax_normalizers must be called"):
        kernel.compute_class_gradients(scores, 0, actual[:1], thread_pool)
    kernel.cache_softmax_normalizers(scores, thread_pool)
    for output in range(4):
        kernel.compute_class_gradients(scores, output, actual[output : output + 1], thread_pool)
        scores[output] += 1
    np.testing.assert_array_equal(actual, expected)
