import numpy as np

def compute_ordered_statistics(
    category_indices: np.ndarray,
    order: np.ndarray,
    block_offsets: np.ndarray,
    weighted_targets: np.ndarray,
    prefix_sums: np.ndarray,
    running_sums: np.ndarray,
    smoothing: float,
    out: np.ndarray,
) -> None: ...
