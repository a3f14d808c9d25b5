from boostcore.data.binning.binned_table import BinnedTable
from boostcore.runtime.collective import Collective
from boostcore.runtime.thread_pool import ThreadPool
from boostcore.tree.histogram_builder import CpuHistogramBuilder

class DistributedHistogramBuilder(CpuHistogramBuilder):
    def __init__(self, table: BinnedTable, thread_pool: ThreadPool, collective: Collective) -> None: ...
