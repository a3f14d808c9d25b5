import numpy as np

from boostcore.model.forest import Forest

def deduplicate_splits(forest: Forest) -> tuple[np.ndarray, np.ndarray]: ...
