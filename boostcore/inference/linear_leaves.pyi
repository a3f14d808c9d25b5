import numpy as np

from boostcore.model.forest import Forest

class LinearLeaves:
    def __init__(self, forest: Forest, cells: np.ndarray) -> None: ...
