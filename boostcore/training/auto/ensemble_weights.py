"""Chooses the members' weights from their out-of-fold scores, by greedy ensemble selection."""

import functools
import itertools
import math
from collections.abc import Sequence

import numpy as np

from boostcore.objectives.base_score import broadcast_base_score
from boostcore.runtime.thread_pool import ThreadPool
from boostcore.training.auto.member import MemberResult

MIN_SELECTION_STEPS = 20
MIN_STEPS_PER_MEMBER = 4
MIN_SELECTIONS = 2  # a member that is selected less often would cost more trees than it gains
PRIOR_ROWS = 50  # the penalty towards equal weights is as strong as about this many held-out rows
TOTAL_WEIGHT_PENALTY = 24  # members are correlated, so noise in the total harms more than noise in the ratios
TOTAL_WEIGHT_RANGE = 0.7, 1.25
TOTAL_WEIGHT_STEP = 0.025
EQUAL_WEIGHT_FRACTIONS = 1.0, 0.75, 0.5, 0.25


def optimize_member_weights(
    results: Sequence[MemberResult],
    allow_total_scaling: bool,
    effective_sample_ratio: float,
    slack: float,
    thread_pool: ThreadPool,
) -> np.ndarray:
    """Select members with replacement, each time the one whose addition gives the mean the lowest loss.

    A member's weight is its fraction of the selections, and multiplies what it adds to the base score. The
    fewer the held-out rows, the closer the weights stay to equal.

    Parameters
    ----------
    results : sequence of MemberResult
        All on the same folds.
    allow_total_scaling : bool
        Whether the total may differ from 1. An average of early-stopped members tends to underfit.
    effective_sample_ratio : float
        The information in one held-out row, relative to a row of a balanced problem.
    slack : float
        The fraction by which the loss may increase for the sake of more equal weights.
    thread_pool : ThreadPool

    Returns
    -------
    ndarray of shape (n_members,)
        Non-negative, and 0 for the members to drop.
    """
    is_candidate = np.array([not result.is_eliminated for result in results])
    scores = _OutOfFoldScores(list(itertools.compress(results, is_candidate)), thread_pool)
    equal_weights = np.full(is_candidate.sum(), 1 / is_candidate.sum())
    distance = scores.monitor.compute_distance_to_optimum(scores.compute_loss(scores.combine(equal_weights)))
    penalty_strength = PRIOR_ROWS / (scores.count_rows() * effective_sample_ratio) * distance
    weights = _select_members(scores, penalty_strength) if len(equal_weights) > 1 else equal_weights
    if slack and len(weights) > 1:
        weights = _blend_with_equal_weights(scores, weights, slack * distance)
    if allow_total_scaling:
        weights *= _choose_total_weight(scores, weights, TOTAL_WEIGHT_PENALTY * penalty_strength)
    all_weights = np.zeros(len(results))
    all_weights[is_candidate] = weights
    return all_weights


class _OutOfFoldScores:
    """What each member adds to the base score. The folds are concatenated: (n_outputs, n_rows)."""

    def __init__(self, results: Sequence[MemberResult], thread_pool: ThreadPool) -> None:
        folds = results[0].folds
        self.monitor = results[0].create_monitor()
        self._thread_pool = thread_pool
        self._collective = folds[0].problem.collective
        self._initial_scores = [
            broadcast_base_score(fold.base_score, fold.problem.evaluation_sets[-1].target) for fold in folds
        ]
        self._fold_starts = np.cumsum([scores.shape[1] for scores in self._initial_scores[:-1]], dtype=int)
        initial_scores = np.hstack(self._initial_scores)
        self.increments = [
            np.hstack([fold.scores for fold in result.folds]) - initial_scores for result in results
        ]

    def count_rows(self) -> int:
        """Return the number of held-out rows of all workers."""
        return self._collective.get_row_offset_and_total(self.increments[0].shape[1])[1]

    def combine(self, weights: np.ndarray) -> np.ndarray:
        terms = (weight * increment for weight, increment in zip(weights, self.increments, strict=True))
        return functools.reduce(np.add, terms)

    def compute_loss(self, increment: np.ndarray) -> float:
        fold_increments = np.hsplit(increment, self._fold_starts)
        fold_scores = list(map(np.add, self._initial_scores, fold_increments))
        return self.monitor.compute_loss(fold_scores, self._thread_pool)


def _select_members(scores: _OutOfFoldScores, penalty_strength: float) -> np.ndarray:
    """Return weights that sum to 1. The number of steps is such that they can all be equal."""
    n_members = len(scores.increments)
    n_steps = n_members * max(MIN_STEPS_PER_MEMBER, math.ceil(MIN_SELECTION_STEPS / n_members))
    counts = np.zeros(n_members)
    selected_sum = np.zeros_like(scores.increments[0])
    for step in range(1, n_steps + 1):
        losses = [scores.compute_loss((selected_sum + increment) / step) for increment in scores.increments]
        penalties = np.square((counts + np.eye(n_members)) / step - 1 / n_members).sum(axis=1)
        index = np.lexsort((counts, losses + penalty_strength * penalties))[0]
        counts[index] += 1
        selected_sum += scores.increments[index]
    counts[counts < MIN_SELECTIONS] = 0
    return counts / counts.sum()


def _blend_with_equal_weights(scores: _OutOfFoldScores, weights: np.ndarray, tolerance: float) -> np.ndarray:
    """Move the weights as far towards equal as increases the loss by at most `tolerance`.

    Folds of unseen entities undervalue the members that are accurate on entities that recur.
    """
    max_loss = scores.compute_loss(scores.combine(weights)) + tolerance
    blends = ((1 - fraction) * weights + fraction / len(weights) for fraction in EQUAL_WEIGHT_FRACTIONS)
    return next(
        (blend for blend in blends if scores.compute_loss(scores.combine(blend)) <= max_loss), weights
    )


def _choose_total_weight(scores: _OutOfFoldScores, weights: np.ndarray, penalty_strength: float) -> float:
    """Step from 1 in either direction, within TOTAL_WEIGHT_RANGE, while the penalized loss decreases."""
    increment = scores.combine(weights)
    best_total, best_loss = 1.0, scores.compute_loss(increment)
    for step in (TOTAL_WEIGHT_STEP, -TOTAL_WEIGHT_STEP):
        while TOTAL_WEIGHT_RANGE[0] <= (total := round(best_total + step, 3)) <= TOTAL_WEIGHT_RANGE[1]:
            loss = scores.compute_loss(total * increment) + penalty_strength * (total - 1) ** 2
            if not loss < best_loss:
                break
            best_total, best_loss = total, loss
    return best_total
