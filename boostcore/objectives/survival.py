"""Losses for right-censored times, and the survival curves of the fitted models."""

import math
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from boostcore.data.target import Target
from boostcore.objectives.base import Loss
from boostcore.objectives.base_score import broadcast_base_score, find_base_score
from boostcore.objectives.moments import compute_mean_and_std
from boostcore.objectives.options import get_number_option
from boostcore.objectives.pointwise import PointwiseLoss
from boostcore.objectives.pointwise_kernel import LossType
from boostcore.objectives.regression import MAX_LOG_MEAN_STEP
from boostcore.objectives.risk_sets import RiskSets
from boostcore.runtime.collective import Collective
from boostcore.runtime.fixed_point_sum import compute_fixed_point_sum
from boostcore.runtime.thread_pool import ThreadPool, get_thread_pool

AFT_DISTRIBUTIONS = {
    "normal": LossType.AFT_NORMAL,
    "logistic": LossType.AFT_LOGISTIC,
    "extreme": LossType.AFT_EXTREME,
}
MIN_EVENTS_PER_GROUP = 5  # whose mean time a Cox model stores
MAX_SCALE_RATIO = 30.0  # an estimated scale is within this factor of the standard deviation of log(time)
N_SCALE_SEARCH_STEPS = 24


class SurvivalLoss(Loss):
    link = "exp"
    tasks = ("survival",)

    def validate_target(self, target: Target, collective: Collective) -> None:
        super().validate_target(target, collective)
        if target.event is None:
            raise ValueError(f"objective={self.name!r} requires y with time and event; got only times.")
        self.check_target_values(target.y < 0, "non-negative times", collective)
        n_events = collective.allreduce(np.array([np.count_nonzero(target.event)], np.int64))[0]
        if not n_events:
            raise ValueError(f"objective={self.name!r} requires at least one event; all times are censored.")


class Cox(SurvivalLoss):
    """The Cox proportional hazards model. The raw score is the log of the hazard ratio."""

    name = default_metric = "cox"
    max_step = MAX_LOG_MEAN_STEP
    is_pointwise = False
    has_risk_scores = True

    def prepare(self, options: Mapping[str, Any]) -> None:
        if self.collective.world_size > 1:
            raise ValueError(
                "objective='cox' cannot be distributed, because its risk sets span workers; "
                f"got {self.collective.world_size} workers. Use objective='aft'."
            )
        self.risk_sets = RiskSets(self.target.y, self.target.event, self.target.weight)

    def compute_base_score(self) -> np.ndarray:
        return np.zeros(1)

    def compute_gradients(self, scores: np.ndarray, out: np.ndarray, thread_pool: ThreadPool) -> None:
        self.risk_sets.compute_gradients(scores[0], out[0])

    def compute_model_arrays(self, scores: np.ndarray) -> dict[str, np.ndarray]:
        event_times, log_hazard = self.risk_sets.compute_log_baseline_hazard(scores[0])
        all_times, counts = np.unique(self.target.y[np.asarray(self.target.event, bool)], return_counts=True)
        is_shared = np.isin(event_times, all_times[counts > 1])
        return {
            "event_times": _smooth_event_times(event_times, is_shared),
            "log_cumulative_hazard": log_hazard,
        }


def _smooth_event_times(times: np.ndarray, is_shared: np.ndarray) -> np.ndarray:
    """Replace the increasing `times` that are one row's target, by interpolating between means of several.

    The order is preserved, and so are the times of several events.
    """
    ranks = np.flatnonzero(~is_shared)
    if not len(ranks):
        return times
    group_indices = np.arange(len(ranks)) * max(len(ranks) // MIN_EVENTS_PER_GROUP, 1) // len(ranks)
    group_sizes = np.bincount(group_indices)
    mean_ranks = np.bincount(group_indices, ranks) / group_sizes
    mean_times = np.bincount(group_indices, times[ranks]) / group_sizes
    previous_shared = np.maximum.accumulate(np.where(is_shared, times, 0))
    next_shared = np.minimum.accumulate(np.where(is_shared, times, np.inf)[::-1])[::-1]
    smoothed = np.interp(np.arange(len(times)), mean_ranks, mean_times)
    return np.clip(smoothed, np.where(is_shared, times, np.nextafter(previous_shared, np.inf)), next_shared)


class AcceleratedFailureTime(SurvivalLoss, PointwiseLoss):
    """The model log(time) = score + scale * noise.

    The loss is multiplied by scale**2, so that the hessian of a row is about 1.
    """

    name = default_metric = "aft"
    options: Mapping[str, Any] = {"aft_distribution": "normal", "aft_scale": None}

    def validate_target(self, target: Target, collective: Collective) -> None:
        super().validate_target(target, collective)
        self.check_target_values(target.y == 0, "times above 0 ('cox' allows zeros)", collective)

    def prepare(self, options: Mapping[str, Any]) -> None:
        self.distribution = options["aft_distribution"]
        if self.distribution not in tuple(AFT_DISTRIBUTIONS):  # a tuple, as the value may be unhashable
            raise ValueError(
                f"aft_distribution must be one of {', '.join(AFT_DISTRIBUTIONS)}; got {self.distribution!r}."
            )
        offset = 0 if self.target.offset is None else self.target.offset[:, 0]
        mean, std = compute_mean_and_std(np.log(self.target.y) - offset, self.target.weight, self.collective)
        self.initial_value = np.array([mean])
        self.log_time_std = std or 1.0
        self.estimates_scale = options["aft_scale"] is None
        if self.estimates_scale:
            self._set_scale(self.log_time_std)
            initial_scores = broadcast_base_score(self.compute_base_score(), self.target)
            self._set_scale(self._estimate_scale_mle(initial_scores))
        else:
            self._set_scale(get_number_option(options, "aft_scale"))

    def _set_scale(self, scale: float) -> None:
        self.gradient_scale = scale
        self.max_step = 3 * max(scale, self.log_time_std)
        self.set_formula(AFT_DISTRIBUTIONS[self.distribution], scale=scale)

    def _estimate_scale_mle(self, scores: np.ndarray) -> float:
        """Return the maximum likelihood scale, by golden-section search: the likelihood is unimodal."""
        row_losses = np.empty_like(scores)

        def compute_total_loss(log_scale: float) -> float:
            kernel = replace(self.formula, scale=math.exp(log_scale)).create_kernel(self.target)
            kernel.compute_losses(scores, row_losses, get_thread_pool(1))
            return compute_fixed_point_sum(row_losses[0], self.collective)

        golden_fraction = (3 - math.sqrt(5)) / 2
        # The bounds of the bracket, named by their distance from `best`. They are in either order.
        near_bound = math.log(self.log_time_std / MAX_SCALE_RATIO)
        far_bound = math.log(self.log_time_std * MAX_SCALE_RATIO)
        best = near_bound + golden_fraction * (far_bound - near_bound)
        best_loss = compute_total_loss(best)
        for _ in range(N_SCALE_SEARCH_STEPS):
            candidate = best + golden_fraction * (far_bound - best)
            candidate_loss = compute_total_loss(candidate)
            if candidate_loss < best_loss:
                near_bound = best
                best = candidate
                best_loss = candidate_loss
            else:
                far_bound = near_bound
                near_bound = candidate
        return math.exp(best)

    def compute_base_score(self) -> np.ndarray:
        return find_base_score(self, self.initial_value)

    def compute_model_arrays(self, scores: np.ndarray) -> dict[str, np.ndarray]:
        scale = self._estimate_scale_mle(scores) if self.estimates_scale else self.formula.scale
        return {f"{self.distribution}_scale": np.array([scale])}


def _compute_extreme_survival(noise: np.ndarray) -> np.ndarray:
    """Evaluate the survival function of the minimum extreme value (Gumbel) distribution."""
    return np.exp(-np.exp(np.minimum(noise, 700)))


def compute_survival_curves(
    arrays: Mapping[str, np.ndarray], scores: np.ndarray, times: np.ndarray
) -> np.ndarray:
    """Return the probability that each row survives beyond each time.

    Parameters
    ----------
    arrays : mapping of str to ndarray
        `Model.arrays`, with the entries of `compute_model_arrays` of a survival loss.
    scores : ndarray of shape (n_rows,) or (n_rows, 1)
        The raw scores.
    times : array-like of shape (n_times,)
        Non-negative times.

    Returns
    -------
    ndarray of float64, shape (n_rows, n_times)
    """
    from scipy.special import expit, ndtr

    scores = np.reshape(scores, (-1, 1))
    times = np.atleast_1d(np.asarray(times, np.float64))
    if times.ndim != 1 or not np.all(times >= 0):
        raise ValueError(f"times must be a list of non-negative numbers; got {times!r}.")
    if "log_cumulative_hazard" in arrays:
        log_hazards = np.concatenate([[-np.inf], arrays["log_cumulative_hazard"]])
        time_indices = np.searchsorted(arrays["event_times"], times, side="right")
        return _compute_extreme_survival(scores + log_hazards[time_indices])
    log_times = np.log(times, out=np.full(len(times), -np.inf), where=times > 0)
    survival_functions = {
        "normal": lambda noise: ndtr(-noise),
        "logistic": lambda noise: expit(-noise),
        "extreme": _compute_extreme_survival,
    }
    for distribution, survival_function in survival_functions.items():
        if f"{distribution}_scale" in arrays:
            return survival_function((log_times - scores) / arrays[f"{distribution}_scale"][0])
    raise ValueError(
        "The model has neither a baseline hazard nor an AFT scale, so it has no survival curves."
    )
