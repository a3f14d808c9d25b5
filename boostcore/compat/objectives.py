"""Another library's objectives: boostcore's loss for each, and the factors between their derivatives."""

from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

import numpy as np

from boostcore.objectives.base import Loss
from boostcore.objectives.regression import LogMeanLoss
from boostcore.runtime.thread_pool import ThreadPool

# From (y, raw scores, parameter, row weights) to the unweighted gradients and hessians, all with rows last.
Formula = Callable[[np.ndarray, np.ndarray, Any, np.ndarray | None], tuple[Any, Any]]
QUANTILE_BANDWIDTH = 0.04  # of XGBoost's smoothed pinball loss, in units of the residual scale
MIN_QUANTILE_HESSIAN = 3e-4


class ObjectiveSpec(NamedTuple):
    """An objective of another library."""

    loss: str | Formula  # boostcore's objective, or the derivatives if it has none
    task: str
    link: str
    default_metric: str
    parameter: str | None = (
        None  # the library's parameter that is the loss's option or the formula's argument
    )


class DerivativeScales(NamedTuple):
    """The other library's gradients and hessians, divided by boostcore's."""

    gradient: float
    hessian: float

    @property
    def gain(self) -> float:
        """The ratio of the split gains. Both libraries omit the factor 1/2 of the loss reduction."""
        return 2 * self.gradient**2 / self.hessian

    @property
    def step(self) -> float:
        """The ratio of the Newton steps."""
        return self.gradient / self.hessian

    def convert_settings(self, settings: Mapping[str, Any]) -> dict[str, Any]:
        """Return the regularization with which boostcore grows the same trees as the library."""
        divisors = {
            "reg_lambda": self.hessian,
            "category_lambda": self.hessian,
            "linear_lambda": self.hessian,
            "min_child_weight": self.hessian,
            "reg_alpha": self.gradient,
            "gamma": self.gain,
            "max_delta_step": self.step,
        }
        return {
            **settings,
            **{name: settings[name] / divisors[name] for name in divisors if settings.get(name)},
        }


def compute_derivative_scales(loss: Loss, mean_weight: float, hessian_factor: float) -> DerivativeScales:
    """Return the scales for a library that multiplies the true hessian of `loss` by `hessian_factor`.

    boostcore divides the weights by their mean, and normalizes y for some losses.
    """
    gradient_scale = hessian_scale = mean_weight
    if isinstance(loss, LogMeanLoss):
        power = 1 if loss.name == "poisson" else loss.formula.parameters[0]
        gradient_scale = hessian_scale = mean_weight * loss.formula.scale ** (2 - power)
    elif loss.needs_leaf_refit:
        gradient_scale /= loss.gradient_scale
    return DerivativeScales(gradient_scale, hessian_scale * hessian_factor / loss.hessian_factor)


class ExternalLoss(Loss):
    """A loss whose derivatives `compute_derivatives` returns, with no bound on the leaf values."""

    name = "custom"
    link = "identity"
    default_metric = "rmse"
    is_custom = True
    # From raw scores to weighted gradients and hessians, all of shape (n_outputs, n_rows).
    compute_derivatives: Callable[[np.ndarray], tuple[Any, Any]]

    def compute_base_score(self) -> np.ndarray:
        return np.zeros(self.n_outputs)

    def compute_gradients(self, scores: np.ndarray, out: np.ndarray, thread_pool: ThreadPool) -> None:
        gradients, hessians = self.compute_derivatives(scores)
        out[..., 0] = gradients
        np.maximum(hessians, 0, out=out[..., 1])
        if not np.isfinite(out).all():
            raise ValueError("The objective returned gradients or hessians that are NaN or infinite.")


def compute_huber_derivatives(y: np.ndarray, scores: np.ndarray, delta: float, _: Any) -> tuple[Any, Any]:
    return np.clip(scores - y, -delta, delta), 1.0


def compute_fair_derivatives(y: np.ndarray, scores: np.ndarray, c: float, _: Any) -> tuple[Any, Any]:
    errors = scores - y
    ratios = c / (abs(errors) + c)
    return errors * ratios, ratios * ratios


def compute_pseudo_huber_derivatives(
    y: np.ndarray, scores: np.ndarray, delta: float, _: Any
) -> tuple[Any, Any]:
    errors = scores - y
    ratios = 1 / np.sqrt(1 + (errors / delta) ** 2)
    return errors * ratios, ratios * ratios * ratios


def compute_squared_log_derivatives(y: np.ndarray, scores: np.ndarray, *_: Any) -> tuple[Any, Any]:
    shifted = np.maximum(scores + 1, 1e-6)
    errors = np.log(shifted) - np.log1p(y)
    return errors / shifted, np.maximum((1 - errors) / shifted**2, 1e-6)


def _compute_residual_scales(errors: np.ndarray, weights: np.ndarray | None) -> np.ndarray:
    """Return XGBoost's scale of each output, (n_outputs, 1): the squared mean of the errors' roots."""
    return np.maximum(np.average(np.sqrt(abs(errors)), axis=1, weights=weights, keepdims=True) ** 2, 1e-100)


def compute_smooth_absolute_derivatives(
    y: np.ndarray, scores: np.ndarray, _: Any, weights: np.ndarray | None
) -> tuple[Any, Any]:
    errors = scores - y
    hessians = 1 / np.sqrt(1 + (errors / _compute_residual_scales(errors, weights)) ** 2)
    return errors * hessians, hessians


def compute_smooth_pinball_derivatives(
    y: np.ndarray, scores: np.ndarray, levels: np.ndarray, weights: np.ndarray | None
) -> tuple[Any, Any]:
    errors = scores - y
    scales = _compute_residual_scales(errors, weights)
    standardized = errors / (QUANTILE_BANDWIDTH * scales)
    signs = np.tanh(standardized)
    hessians = np.divide(signs, standardized, out=np.ones_like(signs), where=standardized != 0)
    hessians = np.maximum(hessians, MIN_QUANTILE_HESSIAN) / (2 * QUANTILE_BANDWIDTH)
    return scales / 2 * (signs + (1 - 2 * levels[:, None])), hessians
