import numpy as np

from boostcore.explain.tree_paths import TreePaths
from boostcore.model.forest import Forest

class LinearTermKernel:
    def __init__(self, paths: TreePaths, forest: Forest, background: np.ndarray | None = None) -> None: ...
    def add_contributions(
        self, columns: np.ndarray, sums: np.ndarray, trees: np.ndarray, interactions: bool
    ) -> None: ...
