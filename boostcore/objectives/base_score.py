"""Constant raw scores, and the solver for a base score that has no closed form."""

import numpy as np

from boostcore.data.target import Target
from boostcore.objectives.base import Loss
from boostcore.runtime.collective import Collective
from boostcore.runtime.fixed_point_sum import compute_fixed_point_sum
from boostcore.runtime.thread_pool import get_thread_pool

MAX_NEWTON_STEPS = 100
TOLERANCE = 1e-7  # relative to `gradient_scale`: about the resolution of float32 gradients


def broadcast_base_score(base_score: np.ndarray, target: Target) -> np.ndarray:
    """Return the raw scores of a model without trees.

    Parameters
    ----------
    base_score : ndarray of float64, shape (n_outputs,)
        The constant score of each output.
    target : Target
        Provides the number of rows and the offset.

    Returns
    -------
    ndarray of float64, shape (n_outputs, n_rows)
        A new C-contiguous array of `base_score` plus the offset.
    """
    scores = np.repeat(base_score[:, None], len(target), axis=1)
    if target.offset is not None:
        scores += target.offset.T
    return scores


def find_base_score(
    loss: Loss, initial_value: np.ndarray, is_frozen: np.ndarray | bool = False
) -> np.ndarray:
    """Minimize `loss` over constant scores of shape (n_outputs,) by Newton's method with a trust region.

    After a step overshoots the minimum, the trust radius is half of that step. Outputs with `is_frozen`
    keep their `initial_value`.
    """
    base_score = np.array(initial_value, np.float64)
    step = np.zeros(loss.n_outputs)
    trust_radius = np.where(is_frozen, 0.0, np.full(loss.n_outputs, loss.max_step))
    gradient_pairs = np.empty((loss.n_outputs, len(loss.target), 2), np.float32)
    for _ in range(MAX_NEWTON_STEPS):
        scores = broadcast_base_score(base_score, loss.target)
        loss.compute_gradients(scores, gradient_pairs, get_thread_pool(1))
        sum_gradients = _sum_per_output(gradient_pairs[..., 0], loss.collective)
        sum_hessians = _sum_per_output(gradient_pairs[..., 1], loss.collective)
        newton_step = -sum_gradients / (sum_hessians + 1e-30) * loss.gradient_scale * loss.hessian_factor
        has_overshot = newton_step * step < 0
        trust_radius = np.where(has_overshot, abs(step) / 2, np.minimum(trust_radius * 1.2, loss.max_step))
        step = np.clip(newton_step, -trust_radius, trust_radius)
        base_score += step
        if np.all(abs(step) <= TOLERANCE * loss.gradient_scale):
            break
    return base_score


def _sum_per_output(values: np.ndarray, collective: Collective) -> np.ndarray:
    """Sum `values`, of shape (n_outputs, n_rows), over the rows of all workers."""
    return np.array(
        [compute_fixed_point_sum(output_values.astype(np.float64), collective) for output_values in values]
    )
