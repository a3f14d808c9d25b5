"""Stops the cross-validation of members that are too far behind the best one to receive a weight."""

from collections.abc import Sequence

import numpy as np

from boostcore.training.evaluation_monitor import EvaluationMonitor

COMPARISON_FRACTIONS = (0.25, 0.5)  # of the maximum number of rounds
EXTRAPOLATION_FACTOR = 1.5  # of the improvement in the later half of a member's rounds
MAX_RELATIVE_GAP = 0.06  # a member that is only this much worse than the best can still improve the ensemble


def find_weak_members(monitors: Sequence[EvaluationMonitor], n_rounds: int) -> list[int]:
    """Return the indices of the members that reached `n_rounds` but are unlikely to approach the best loss.

    Later rounds are ignored, so that a fit that resumes from a checkpoint makes the same decision.
    """
    curves = [
        monitor.sign * np.array(monitor.curves[monitor.set_name][monitor.metric.name][:n_rounds])
        for monitor in monitors
    ]
    best_loss = min(curve.min(initial=np.inf) for curve in curves)
    max_loss = best_loss + MAX_RELATIVE_GAP * monitors[0].compute_distance_to_optimum(best_loss)
    return [
        index
        for index, curve in enumerate(curves)
        if len(curve) == n_rounds and _extrapolate_loss(curve) > max_loss
    ]


def _extrapolate_loss(curve: np.ndarray) -> float:
    improvement = curve[: len(curve) // 2 + 1].min() - curve.min()
    return curve.min() - EXTRAPOLATION_FACTOR * improvement
