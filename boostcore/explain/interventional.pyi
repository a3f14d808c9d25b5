import numpy as np

from boostcore.explain.tree_paths import TreePaths

class InterventionalKernel:
    def __init__(self, paths: TreePaths, background: np.ndarray) -> None: ...
    def add_contributions(
        self, columns: np.ndarray, sums: np.ndarray, trees: np.ndarray, interactions: bool
    ) -> None: ...
