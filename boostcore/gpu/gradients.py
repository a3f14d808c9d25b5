"""Gradient pairs for scores in device memory. A loss without a CUDA kernel is evaluated on the host."""

from collections.abc import Callable
from functools import partial

import numpy as np

from boostcore.gpu.cuda import GpuArray, Kernel, cupy
from boostcore.objectives.base import Loss
from boostcore.objectives.moments import get_per_output_arrays
from boostcore.objectives.pointwise import PointwiseLoss
from boostcore.objectives.pointwise_kernel import LossType
from boostcore.runtime.thread_pool import ThreadPool

GRADIENT_KERNELS = {
    LossType.SQUARED: Kernel("gradients.cu", "compute_squared_error_gradients"),
    LossType.LOGLOSS: Kernel("gradients.cu", "compute_logloss_gradients"),
    LossType.SOFTMAX: Kernel("gradients.cu", "compute_softmax_gradients"),
}


def get_gradient_function(loss: Loss) -> Callable[[GpuArray, GpuArray, ThreadPool], None]:
    """Return the equivalent of `loss.compute_gradients` for arrays in device memory."""
    # A subclass that overrides the method computes other gradients than its kernel.
    uses_kernel = type(loss).compute_gradients is PointwiseLoss.compute_gradients
    if isinstance(loss, PointwiseLoss) and uses_kernel and loss.formula.loss_type in GRADIENT_KERNELS:
        return _GpuPointwiseLoss(loss).compute_gradients
    return partial(_compute_gradients_on_host, loss)


class _GpuPointwiseLoss:
    """A pointwise loss with copies of its targets and weights in device memory."""

    def __init__(self, loss: PointwiseLoss) -> None:
        self.loss = loss
        self.loss_type = loss.formula.loss_type
        y, weight = get_per_output_arrays(loss.target)
        y_dtype = np.float64 if self.loss_type == LossType.SQUARED else np.float32
        self.y, self.y_stride = _upload_array(y, y_dtype)
        self.weight: GpuArray | None
        self.weight, self.weight_stride = (None, 0) if weight is None else _upload_array(weight, np.float64)

    def compute_gradients(self, scores: GpuArray, out: GpuArray, thread_pool: ThreadPool) -> None:
        factor = (
            1 / self.loss.formula.scale if self.loss_type == LossType.SQUARED else self.loss.hessian_factor
        )
        n_outputs, n_rows = scores.shape
        GRADIENT_KERNELS[self.loss_type].launch_for_each(
            n_rows,
            n_outputs,
            scores,
            self.y,
            self.y_stride,
            self.weight,
            self.weight_stride,
            float(factor),
            out,
        )


def _upload_array(values: np.ndarray, dtype: type) -> tuple[GpuArray, int]:
    """Copy `values`, shape (1 or n_outputs, n_rows), to the device.

    Also returns the stride between outputs in elements, which is 0 if the array is broadcast.
    """
    output_stride = values.shape[1] if len(values) > 1 else 0
    return cupy.asarray(values, dtype, order="C"), output_stride


def _compute_gradients_on_host(loss: Loss, scores: GpuArray, out: GpuArray, thread_pool: ThreadPool) -> None:
    gradient_pairs = np.empty(out.shape, np.float32)
    loss.compute_gradients(scores.get(), gradient_pairs, thread_pool)
    out.set(gradient_pairs)
