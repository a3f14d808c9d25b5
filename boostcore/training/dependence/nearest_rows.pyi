import numpy as np

def find_nearest_rows(
    values: np.ndarray, probes: np.ndarray, n_neighbors: int
) -> tuple[np.ndarray, np.ndarray]: ...
