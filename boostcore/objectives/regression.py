"""Regression losses that estimate the conditional mean."""

import math
from collections.abc import Mapping
from typing import Any

import numpy as np

from boostcore.data.target import Target
from boostcore.objectives.base import Loss
from boostcore.objectives.base_score import find_base_score
from boostcore.objectives.moments import (
    compute_mean_and_std,
    compute_min_max,
    compute_weighted_mean,
    get_output_weight,
    get_per_output_arrays,
    zero_outlier_weights,
)
from boostcore.objectives.options import get_number_option
from boostcore.objectives.pointwise import PointwiseLoss
from boostcore.objectives.pointwise_kernel import LossType
from boostcore.runtime.collective import Collective

MAX_LOG_MEAN_STEP = 2.0
MIN_SCALE = 1e-300
# The weight of a row for the log-std output. With a weight of 1, the standard deviation in a leaf of a few
# well-fitted rows would decrease without bound.
LOG_STD_WEIGHT = 1 / 256
LOG_EPSILON = 1e-9  # replaces a mean or standard deviation of 0, which has no logarithm


def choose_common_scale(scales: list[float]) -> float:
    """Return the largest of the per-output `scales`, at least MIN_SCALE, or 1 if all are 0."""
    return max(*scales, MIN_SCALE) if any(scales) else 1.0


def check_single_target(loss: Loss) -> None:
    if loss.n_outputs > 1:
        raise ValueError(f"objective={loss.name!r} requires y with one column; got {loss.n_outputs}.")


def compute_output_means(loss: Loss) -> np.ndarray:
    """Return the weighted mean of each column of y."""
    y, weight = get_per_output_arrays(loss.target)
    means = [
        compute_weighted_mean(y[output], get_output_weight(weight, output), loss.collective)
        for output in range(len(y))
    ]
    return np.array(means)


def compute_log_mean_base_score(loss: Loss, means: np.ndarray, has_closed_form: bool) -> np.ndarray:
    """Return `log(means)`, refined by Newton's method unless `has_closed_form` and there is no offset."""
    offset = loss.target.offset
    initial_value = np.array([math.log(mean if mean > 0 else LOG_EPSILON) for mean in means])
    if offset is not None:
        initial_value -= [compute_min_max(output_offset, loss.collective)[1] for output_offset in offset.T]
    elif has_closed_form:
        return initial_value
    return find_base_score(loss, initial_value, is_frozen=means <= 0)


class SquaredError(PointwiseLoss):
    name = "squared_error"
    link = "identity"
    default_metric = "rmse"
    tasks = ("regression",)
    estimates_mean = True

    def prepare(self, options: Mapping[str, Any]) -> None:
        columns = self.compute_residuals()
        moments = [compute_mean_and_std(y, weight, self.collective) for y, weight in columns]
        self.means = np.array([mean for mean, _ in moments])
        for output, (y, weight) in enumerate(columns):
            inlier_weight = zero_outlier_weights(y, weight, self.collective)
            if inlier_weight is not weight:
                self.means[output] = compute_mean_and_std(y, inlier_weight, self.collective)[0]
        self.set_gradient_scale(choose_common_scale([std for _, std in moments]))

    def set_gradient_scale(self, scale: float) -> None:
        """Divide all later gradients by `scale`."""
        self.gradient_scale = scale
        self.set_formula(LossType.SQUARED, scale=scale)

    def compute_base_score(self) -> np.ndarray:
        return self.means.copy()


class Normal(PointwiseLoss):
    """The Gaussian negative log-likelihood.

    The outputs are the mean and the log of the standard deviation, so they have no common gradient scale.
    """

    name = link = default_metric = "normal"
    tasks = ("regression",)
    estimates_mean = True

    def prepare(self, options: Mapping[str, Any]) -> None:
        check_single_target(self)
        self.n_outputs = 2
        residuals, weight = self.compute_residuals()[0]
        self.inlier_weight = zero_outlier_weights(residuals, weight, self.collective)
        self.mean, std = compute_mean_and_std(residuals, self.inlier_weight, self.collective)
        if std and not 1e-15 < std < 1e15:
            raise ValueError(
                f"objective='normal' requires y with a standard deviation from 1e-15 to 1e15; got {std:g}."
            )
        self.std = std or LOG_EPSILON * min(max(abs(self.mean), 1.0), 1e15)
        self.set_formula(LossType.NORMAL, np.array([self.std, LOG_STD_WEIGHT]), scale=self.std)

    def compute_base_score(self) -> np.ndarray:
        offset = self.target.offset
        if offset is None:
            return np.array([self.mean, math.log(self.std)])
        precision = np.exp(-2 * offset[:, 1])
        residuals = self.compute_residuals()[0][0]
        weight = precision if self.inlier_weight is None else precision * self.inlier_weight
        mean, std = compute_mean_and_std(residuals, weight, self.collective)
        std *= math.sqrt(compute_weighted_mean(precision, self.inlier_weight, self.collective))
        return np.array([mean, math.log(std or self.std)])


class LogMeanLoss(PointwiseLoss):
    """A Tweedie deviance whose raw score is the log of the mean.

    y is divided by its mean, so that the hessian of a row is about 1 for any unit of y. The regularization
    parameters then have the same meaning as for squared error.
    """

    link = "exp"
    tasks = ("regression",)
    max_step = MAX_LOG_MEAN_STEP
    estimates_mean = True

    def validate_target(self, target: Target, collective: Collective) -> None:
        super().validate_target(target, collective)
        self.check_target_values(target.y < 0, "non-negative values of y", collective)

    def set_normalized_formula(self, loss_type: LossType, parameter: float) -> None:
        """Set the formula, with the mean of the inliers of y as its scale."""
        y, weight = get_per_output_arrays(self.target)
        offset = self.target.offset
        self.means = compute_output_means(self)
        self.inlier_base_scores: dict[int, float] = {}  # only for the outputs that have outliers
        for output in range(len(y)):
            output_weight = get_output_weight(weight, output)
            inlier_weight = zero_outlier_weights(y[output], output_weight, self.collective)
            if inlier_weight is output_weight:
                continue
            self.means[output] = compute_weighted_mean(y[output], inlier_weight, self.collective)
            mean_offset = 0.0
            if offset is not None:
                mean_offset = compute_weighted_mean(offset[:, output], inlier_weight, self.collective)
            self.inlier_base_scores[output] = math.log(self.means[output]) - mean_offset
        self.set_formula(loss_type, parameter, scale=choose_common_scale(list(self.means)))

    def compute_base_score(self) -> np.ndarray:
        base_score = compute_log_mean_base_score(self, self.means, has_closed_form=True)
        for output, score in self.inlier_base_scores.items():
            base_score[output] = score
        return base_score


class Poisson(LogMeanLoss):
    name = default_metric = "poisson"

    def prepare(self, options: Mapping[str, Any]) -> None:
        # The Newton step overshoots where counts exceed their mean, so the hessian is doubled. XGBoost and
        # LightGBM also halve the step.
        self.set_normalized_formula(LossType.POISSON, 2.0)


class Gamma(LogMeanLoss):
    name = default_metric = "gamma"

    def validate_target(self, target: Target, collective: Collective) -> None:
        super().validate_target(target, collective)
        self.check_target_values(target.y == 0, "values of y above 0 ('tweedie' allows zeros)", collective)

    def prepare(self, options: Mapping[str, Any]) -> None:
        self.set_normalized_formula(LossType.GAMMA, 2.0)  # the Tweedie power


class Tweedie(LogMeanLoss):
    name = default_metric = "tweedie"
    options: Mapping[str, Any] = {"tweedie_power": 1.5}

    def prepare(self, options: Mapping[str, Any]) -> None:
        requirement = "between 1 (poisson) and 2 (gamma)"
        power = get_number_option(options, "tweedie_power", requirement, lambda value: 1 < value < 2)
        self.set_normalized_formula(LossType.TWEEDIE, power)
