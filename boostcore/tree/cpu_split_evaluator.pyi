from boostcore.data.binning.histogram_layout import HistogramLayout
from boostcore.runtime.thread_pool import ThreadPool
from boostcore.tree.histogram_builder import HistogramBuilder
from boostcore.tree.params import TreeParams
from boostcore.tree.split_evaluator import SplitEvaluator

class CpuSplitEvaluator(SplitEvaluator):
    def __init__(
        self,
        histogram_builder: HistogramBuilder,
        layout: HistogramLayout,
        params: TreeParams,
        thread_pool: ThreadPool,
    ) -> None: ...
