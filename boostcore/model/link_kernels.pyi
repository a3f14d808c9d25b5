from enum import IntEnum

import numpy as np

class LinkCode(IntEnum):
    IDENTITY = 0
    LOGISTIC = 1
    SOFTMAX = 2
    EXP = 3
    SORT = 4
    NORMAL = 5
    PROBABILITY = 6

def apply_in_place(link: int, scores: np.ndarray) -> None: ...
