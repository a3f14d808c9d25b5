from boostcore.gpu.cuda import GpuArray
from boostcore.gpu.partition import GpuRowPartition
from boostcore.runtime.thread_pool import ThreadPool
from boostcore.tree.histogram_builder import HistogramBuilder

class GpuHistogramBuilder(HistogramBuilder):
    partition: GpuRowPartition
    def __init__(self, partition: GpuRowPartition, thread_pool: ThreadPool) -> None: ...
    def set_gradients(self, quantized_gradients: GpuArray) -> None: ...
