"""The CUDA counterpart of tree/gradient_quantizer.pyx, with bitwise identical results."""

import numpy as np

from boostcore.gpu.cuda import GpuArray, Kernel, cupy
from boostcore.runtime.thread_pool import ThreadPool

COMPUTE_MAX_MAGNITUDES = Kernel("gradient_quantizer.cu", "compute_max_magnitudes")
COMPUTE_TOTALS = Kernel("gradient_quantizer.cu", "compute_totals")
QUANTIZE_PACKED = Kernel("gradient_quantizer.cu", "quantize_packed")
QUANTIZE_WIDE = Kernel("gradient_quantizer.cu", "quantize_wide")


class GpuGradientQuantizer:
    """The methods of GradientQuantizer, for arrays in device memory."""

    def __init__(self, gradient_pairs: GpuArray, thread_pool: ThreadPool) -> None:
        self.gradient_pairs = gradient_pairs
        self.n_pairs = gradient_pairs.size // 2

    def compute_max_magnitudes(self) -> list[int]:
        results = cupy.zeros(2, np.int64)
        COMPUTE_MAX_MAGNITUDES.launch_for_each(self.n_pairs, self.gradient_pairs, results)
        return results.tolist()

    def compute_totals(self, gradient_multiplier: float, hessian_multiplier: float) -> list[int]:
        results = cupy.zeros(6, np.int64)
        COMPUTE_TOTALS.launch_for_each(
            self.n_pairs, self.gradient_pairs, gradient_multiplier, hessian_multiplier, results
        )
        return results.tolist()

    def quantize(
        self, gradient_multiplier: float, hessian_multiplier: float, is_wide: bool, out: GpuArray
    ) -> None:
        n_outputs, n_rows, _ = self.gradient_pairs.shape
        arguments = self.gradient_pairs, gradient_multiplier, hessian_multiplier, out
        if is_wide:
            QUANTIZE_WIDE.launch_for_each(n_rows, *arguments, grid_yz=(n_outputs,))
        else:
            QUANTIZE_PACKED.launch_for_each(self.n_pairs, *arguments)
