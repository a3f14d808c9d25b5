from boostcore.data.binning.histogram_layout import HistogramLayout
from boostcore.tree.gradient_quantization import GradientQuantization
from boostcore.tree.params import TreeParams
from boostcore.tree.split_evaluator import SplitEvaluator

class TreeGrower:
    def __init__(
        self,
        evaluator: SplitEvaluator,
        layout: HistogramLayout,
        params: TreeParams,
        n_input_columns: int | None = None,
    ) -> None: ...
    def grow_tree(
        self, quantization: GradientQuantization, key: int, round_index: int
    ) -> tuple[bytes, bytes]: ...
