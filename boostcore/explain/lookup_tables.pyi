import numpy as np

from boostcore.explain.path_dependent import QuadratureKernel
from boostcore.explain.tree_paths import TreePaths

class ShapLookupTables:
    trees: np.ndarray
    def __init__(
        self, paths: TreePaths, quadrature: QuadratureKernel, interactions: bool, max_elements: int
    ) -> None: ...
    def add_contributions(
        self, columns: np.ndarray, sums: np.ndarray, trees: np.ndarray, interactions: bool
    ) -> None: ...
