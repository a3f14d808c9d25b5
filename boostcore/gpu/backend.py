"""Construction of the CUDA Backend."""

from boostcore.gpu import binning, leaf_operations, sampling_kernels
from boostcore.gpu.cuda import check_gpu_available, cupy
from boostcore.gpu.gradient_quantizer import GpuGradientQuantizer
from boostcore.gpu.gradients import get_gradient_function
from boostcore.gpu.histogram_builder import GpuHistogramBuilder
from boostcore.gpu.partition import GpuRowPartition
from boostcore.tree.backend import Backend
from boostcore.tree.cpu_split_evaluator import CpuSplitEvaluator


def create_cuda_backend() -> Backend:
    """Return the Backend for device="cuda". Raises RuntimeError if no GPU is available."""
    check_gpu_available()
    return Backend(
        array_module=cupy,
        to_host=cupy.asnumpy,
        bin_for_training=binning.bin_for_training,
        prepare_binned_table=binning.prepare_binned_table,
        get_gradient_function=get_gradient_function,
        sampling_kernels=sampling_kernels,
        create_quantizer=GpuGradientQuantizer,
        create_partition=GpuRowPartition,
        create_split_evaluator=lambda table, params, thread_pool, collective: CpuSplitEvaluator(
            GpuHistogramBuilder(GpuRowPartition(table, thread_pool), thread_pool),
            table.layout,
            params,
            thread_pool,
        ),
        leaf_operations=leaf_operations,
    )
