import numpy as np

from boostcore.inference.block_view import BlockView

MAX_TERMS: int

def accumulate_moments(
    block: BlockView,
    n_features: int,
    leaf_indices: np.ndarray,
    terms: np.ndarray,
    gradient_pairs: np.ndarray,
    multipliers: np.ndarray,
    sums: np.ndarray,
) -> None: ...
def add_leaf_models(
    block: BlockView,
    n_features: int,
    leaf_indices: np.ndarray,
    terms: np.ndarray,
    values: np.ndarray,
    scores: np.ndarray,
) -> None: ...
