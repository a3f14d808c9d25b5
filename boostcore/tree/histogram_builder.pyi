import numpy as np

from boostcore.data.binning.binned_table import BinnedTable
from boostcore.runtime.thread_pool import ThreadPool
from boostcore.tree.partition import RowPartition

MAX_BATCH_SPLITS: int

class HistogramBuilder: ...

class CpuHistogramBuilder(HistogramBuilder):
    partition: RowPartition
    def __init__(self, table: BinnedTable, thread_pool: ThreadPool) -> None: ...
    def set_gradients(self, quantized_gradients: np.ndarray) -> None: ...
