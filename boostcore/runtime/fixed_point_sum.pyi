import numpy as np

from boostcore.runtime.collective import Collective

def compute_fixed_point_sum(values: np.ndarray, collective: Collective) -> float: ...
