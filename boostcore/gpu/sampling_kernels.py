"""The CUDA counterpart of tree/sampling_kernels.pyx, which documents the functions.

The same key selects the same rows on both devices.
"""

import numpy as np

from boostcore.gpu.cuda import GpuArray, Kernel, cupy
from boostcore.runtime.thread_pool import ThreadPool
from boostcore.tree.sampling_kernels import SamplingParams

SAMPLE_ROWS = Kernel("sampling_kernels.cu", "sample_rows")
SKETCH_GRADIENTS = Kernel("sampling_kernels.cu", "sketch_gradients")


def sample_rows(
    params: SamplingParams,
    key: int,
    row_offset: int,
    query_ids: np.ndarray | None,
    gradient_pairs: GpuArray,
    weighted_pairs: GpuArray,
    row_mask: GpuArray,
    thread_pool: ThreadPool,
) -> None:
    SAMPLE_ROWS.launch_for_each(
        len(row_mask),
        len(gradient_pairs),
        int(params.method),
        np.float32(params.probability),
        np.float32(params.threshold),
        np.float32(params.hessian_factor),
        np.uint64(key),
        int(row_offset),
        None if query_ids is None else cupy.asarray(query_ids),
        gradient_pairs,
        weighted_pairs,
        row_mask,
    )


def sketch_gradients(
    gradient_pairs: GpuArray, projection_matrix: np.ndarray, sketched_pairs: GpuArray, thread_pool: ThreadPool
) -> None:
    n_outputs, n_rows, _ = gradient_pairs.shape
    SKETCH_GRADIENTS.launch_for_each(
        n_rows,
        n_outputs,
        gradient_pairs,
        cupy.asarray(projection_matrix),
        sketched_pairs,
        grid_yz=(len(sketched_pairs),),
    )
