import numpy as np

def check_topology(
    tree_start: np.ndarray, is_leaf: np.ndarray, left: np.ndarray, right: np.ndarray
) -> None: ...
