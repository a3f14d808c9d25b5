from collections.abc import Sequence

import numpy as np

from boostcore.data.binning.bin_edges import BinEdges
from boostcore.runtime.thread_pool import ThreadPool
from boostcore.tree.tree import Tree

class NodeArrays:
    def __init__(self, bin_edges: BinEdges, gain_scale: float, leaf_width: int) -> None: ...
    def extend(self, trees: Sequence[Tree], thread_pool: ThreadPool, n_remaining_trees: int = 0) -> None: ...
    def get_arrays(self, n_trees: int) -> dict[str, np.ndarray]: ...
