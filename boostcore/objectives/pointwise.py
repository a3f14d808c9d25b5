"""Losses that are the sum of a compiled formula over the rows."""

from dataclasses import dataclass

import numpy as np

from boostcore.data.target import Target
from boostcore.objectives.base import Loss
from boostcore.objectives.moments import get_output_weight, get_per_output_arrays
from boostcore.objectives.pointwise_kernel import LossType, PointwiseKernel
from boostcore.runtime.thread_pool import ThreadPool

DAMPED_LOSS_TYPES = (LossType.SOFTMAX, LossType.POISSON)  # their parameter multiplies the hessian


@dataclass(frozen=True, eq=False)
class Formula:
    """A compiled loss with fitted constants, which can be bound to training or evaluation rows."""

    loss_type: LossType
    parameters: np.ndarray  # float64 (n_outputs,); see LossParams in gradient_formulas.h
    scale: float = 1.0  # divides the residuals, or y for a log link

    def create_kernel(self, target: Target) -> PointwiseKernel:
        """Return the kernel that evaluates this formula on the rows of `target`."""
        y, weight = get_per_output_arrays(target)
        if self.loss_type >= LossType.AFT_NORMAL:
            y = np.log(y)
        return PointwiseKernel(self.loss_type, y, weight, target.event, self.parameters, self.scale)


class PointwiseLoss(Loss):
    """A loss that is computed by a `PointwiseKernel`. `prepare` must call `set_formula`."""

    formula: Formula

    def set_formula(
        self, loss_type: LossType, parameter: float | np.ndarray = 0.0, scale: float = 1.0
    ) -> None:
        """Set `formula` and `kernel`. `parameter` is a scalar or has shape (n_outputs,)."""
        self.formula = Formula(loss_type, np.full(self.n_outputs, parameter, np.float64), scale)
        self.kernel = self.formula.create_kernel(self.target)

    @property
    def hessian_factor(self) -> float:
        return float(self.formula.parameters[0]) if self.formula.loss_type in DAMPED_LOSS_TYPES else 1.0

    @hessian_factor.setter
    def hessian_factor(self, factor: float) -> None:
        if self.formula.loss_type not in DAMPED_LOSS_TYPES:
            raise ValueError(
                "hessian_factor can be set only for the softmax and Poisson losses; "
                f"got objective={self.name!r} with task={self.task!r}."
            )
        self.formula.parameters[:] = factor

    def compute_gradients(self, scores: np.ndarray, out: np.ndarray, thread_pool: ThreadPool) -> None:
        self.kernel.compute_gradients(scores, out, thread_pool)

    def compute_residuals(self) -> list[tuple[np.ndarray, np.ndarray | None]]:
        """Return (y - offset, weight) for each output, both of shape (n_rows,)."""
        y, weight = get_per_output_arrays(self.target)
        y = np.broadcast_to(y, (self.n_outputs, len(self.target)))
        if self.target.offset is not None:
            y = np.ascontiguousarray(y - self.target.offset.T)
        return [(y[output], get_output_weight(weight, output)) for output in range(self.n_outputs)]
