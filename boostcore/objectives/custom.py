"""User-defined objectives."""

from abc import ABC, abstractmethod
from collections.abc import Mapping
from typing import Any

import numpy as np

from boostcore.objectives.base import Loss
from boostcore.objectives.base_score import broadcast_base_score, find_base_score
from boostcore.objectives.classification import (
    LOG_ODDS_QUANTIZATION_TOLERANCE,
    MAX_LOG_ODDS_STEP,
    compute_class_base_score,
)
from boostcore.objectives.moments import (
    compute_mean_and_std,
    compute_min_max,
    compute_weighted_mean,
    get_output_weight,
    get_per_output_arrays,
)
from boostcore.objectives.regression import (
    MAX_LOG_MEAN_STEP,
    choose_common_scale,
    compute_log_mean_base_score,
    compute_output_means,
)
from boostcore.runtime.thread_pool import ThreadPool

LINKS_BY_TASK = {  # the first link is the default
    "regression": ("identity", "exp", "logistic", "softmax"),
    "binary": ("logistic",),
    "multiclass": ("softmax",),
    "multilabel": ("logistic",),
    "ranking": ("identity",),
}
DEFAULT_METRICS_BY_TASK = {"regression": "rmse", "ranking": "ndcg@10"}


class Objective(ABC):
    """Base class of user-defined objectives.

    Implement `gradients` in a subclass, and pass an instance as the `objective` parameter. The library
    applies sample weights and offsets.
    """

    link: str | None = None
    """The function from raw scores to predictions: "identity", "exp", "logistic" or "softmax".
    None selects the default for the task."""

    @abstractmethod
    def gradients(self, y: np.ndarray, scores: np.ndarray) -> tuple[np.ndarray, np.ndarray | float]:
        """Return the first and second derivatives of each row's loss with respect to its raw scores.

        Parameters
        ----------
        y : ndarray of shape (n_rows,) or (n_rows, n_outputs)
            The read-only targets. Classes are encoded as integers from 0.
        scores : ndarray of shape (n_rows,) or (n_rows, n_outputs)
            The read-only raw scores, including the offset; one-dimensional for a single output.

        Returns
        -------
        gradients : ndarray
            The unweighted first derivatives, with the shape of `scores`.
        hessians : ndarray or float
            The unweighted second derivatives, with the shape of `scores`, or one value for all rows.
        """

    def start(self, y: np.ndarray, weight: np.ndarray | None) -> np.ndarray | float | None:
        """Return the base score: the constant raw score before the first tree.

        Parameters
        ----------
        y : ndarray of shape (n_rows,) or (n_rows, n_outputs)
            The read-only targets. Classes are encoded as integers from 0.
        weight : ndarray of shape (n_rows,) or None
            The read-only sample weights, if any.

        Returns
        -------
        ndarray of shape (n_outputs,), float or None
            None, the default, to have the base score computed from `gradients`.
        """
        return None


def make_read_only_view(array: np.ndarray) -> np.ndarray:
    view = array.view()
    view.flags.writeable = False
    return view


def to_user_layout(scores: np.ndarray) -> np.ndarray:
    """Return a read-only view of (n_outputs, n_rows) as (n_rows, n_outputs), or (n_rows,) for one output."""
    return make_read_only_view(scores[0] if len(scores) == 1 else scores.T)


class CustomLoss(Loss):
    """Adapts an `Objective`, with the scale and step bound of the built-in loss that has the same link."""

    name = "custom"
    tasks = tuple(LINKS_BY_TASK)
    is_custom = True

    def prepare(self, options: Mapping[str, Any]) -> None:
        self.objective: Objective = options["objective"]
        self.class_name = type(self.objective).__name__
        supported_links = LINKS_BY_TASK[self.task]
        self.link = self.objective.link or supported_links[0]
        if self.link not in supported_links:
            raise ValueError(
                f"{self.class_name}.link must be {' or '.join(map(repr, supported_links))} "
                f"for task={self.task!r}; got {self.link!r}."
            )
        self.is_pointwise = self.task != "ranking"
        self.default_metric = DEFAULT_METRICS_BY_TASK.get(self.task, "logloss")
        self.y = make_read_only_view(self.target.y.astype(np.float64, copy=False))
        self.weight = get_per_output_arrays(self.target)[1]
        self.initial_value = np.zeros(self.n_outputs)
        if self.link_traits.has_logit_scores:
            self.max_step = MAX_LOG_ODDS_STEP
            self.quantization_tolerance = LOG_ODDS_QUANTIZATION_TOLERANCE
        elif self.link_traits.predicts_positive_values:
            self.max_step = MAX_LOG_MEAN_STEP
        else:
            self._set_scale_from_target()
        self.loss_scale = self._compute_loss_scale()

    def _set_scale_from_target(self) -> None:
        """Set `initial_value`, `gradient_scale` and `max_step` for scores in the unit of y."""
        y = get_per_output_arrays(self.target)[0]
        if self.target.offset is not None:
            y = y - self.target.offset.T
        moments = [
            compute_mean_and_std(y[output], get_output_weight(self.weight, output), self.collective)
            for output in range(len(y))
        ]
        self.initial_value = np.array([mean for mean, _ in moments])
        self.gradient_scale = choose_common_scale([std for _, std in moments])
        min_y, max_y = compute_min_max(y, self.collective)
        self.max_step = 2 * max(max_y - min_y, self.gradient_scale)

    def _compute_loss_scale(self) -> float:
        """Return 1 or, if no hessian is positive, the factor that makes the substituted ones about 1."""
        gradients, hessians = self._call_objective(broadcast_base_score(self.initial_value, self.target))
        if compute_min_max(hessians, self.collective)[1] > 0:
            return 1.0
        return self.gradient_scale / (compute_weighted_mean(abs(gradients), None, self.collective) or 1.0)

    def _call_objective(self, scores: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return the user's gradients and hessians, validated and of shape (n_outputs, n_rows)."""
        user_scores = to_user_layout(scores)
        result = self.objective.gradients(self.y, user_scores)
        if not isinstance(result, tuple | list) or len(result) != 2:
            actual = f"{len(result)} items" if isinstance(result, tuple | list) else type(result).__name__
            raise TypeError(
                f"{self.class_name}.gradients must return a pair (gradients, hessians); got {actual}."
            )
        gradients, hessians = result
        if np.ndim(hessians) == 0:
            hessians = np.full(user_scores.shape, hessians)
        return (
            self._validate_derivatives(gradients, "gradients", user_scores.shape),
            self._validate_derivatives(hessians, "hessians", user_scores.shape),
        )

    def _validate_derivatives(self, values: Any, name: str, expected_shape: tuple[int, ...]) -> np.ndarray:
        """Return `values` as float64 of shape (n_outputs, n_rows), with 0 where y is missing."""
        values = np.asarray(values, np.float64)
        if values.shape != expected_shape:
            raise ValueError(
                f"{self.class_name} returned {name} of shape {values.shape}; expected {expected_shape}."
            )
        values = np.atleast_2d(values.T)
        if self.y.ndim == 2:
            values = np.where(np.isnan(self.y.T), 0.0, values)
        if not np.isfinite(values).all():
            raise ValueError(f"{self.class_name} returned {name} that are NaN or infinite.")
        return values

    def compute_base_score(self) -> np.ndarray:
        if type(self.objective).start is not Objective.start and self.collective.world_size > 1:
            raise ValueError(
                f"{self.class_name}.start must not be overridden in distributed training, because it would "
                "receive the rows of only one worker."
            )
        weight = self.target.weight
        base_score = self.objective.start(self.y, None if weight is None else make_read_only_view(weight))
        if base_score is not None:
            if np.shape(base_score) not in ((), (self.n_outputs,)) or not np.isfinite(base_score).all():
                raise ValueError(
                    f"{self.class_name}.start must return {self.n_outputs} finite score(s); "
                    f"got {base_score!r}."
                )
            return np.full(self.n_outputs, base_score, np.float64)
        if self.task in ("binary", "multiclass", "multilabel"):
            return compute_class_base_score(self, has_closed_form=False)
        if self.link_traits.predicts_positive_values:
            return compute_log_mean_base_score(self, compute_output_means(self), has_closed_form=False)
        return find_base_score(self, self.initial_value)

    def compute_gradients(self, scores: np.ndarray, out: np.ndarray, thread_pool: ThreadPool) -> None:
        gradients, hessians = self._call_objective(scores)
        gradients = gradients * (1 / self.gradient_scale)
        # Where the Newton step is undefined, this hessian gives a descent step of length `gradient_scale`.
        hessians = np.where(hessians > 0, hessians, abs(gradients))
        weight = self.loss_scale if self.weight is None else self.loss_scale * self.weight
        with np.errstate(over="ignore"):
            out[..., 0] = gradients * weight
            out[..., 1] = hessians * weight
        if not np.isfinite(out).all():
            raise ValueError(
                f"{self.class_name} returned derivatives too large for float32. Scale the loss down."
            )
