from collections.abc import Sequence

import numpy as np

MAX_UINT8_EDGES: int
MAX_EDGES: int

class EdgeTable:
    def __init__(self, edges: Sequence[np.ndarray], is_uint8: bool) -> None: ...
    def compute_bins(self, column: int, values: np.ndarray) -> np.ndarray: ...

def round_down_to_float32(values: np.ndarray) -> np.ndarray: ...
