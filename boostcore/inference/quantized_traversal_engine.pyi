import numpy as np

from boostcore.data.table import Block
from boostcore.model.forest import Forest

class Descender:
    @property
    def sweep_rows(self) -> int: ...
    def __init__(self, forest: Forest) -> None: ...
    def add_scores(self, block: Block, out: np.ndarray) -> None: ...
