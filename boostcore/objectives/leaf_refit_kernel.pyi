import numpy as np

from boostcore.runtime.thread_pool import ThreadPool

TIE_TOLERANCE: float

class LeafResiduals:
    n_leaves: int
    def __init__(
        self,
        y: np.ndarray,
        scores: np.ndarray,
        weight: np.ndarray | None,
        leaf_indices: np.ndarray,
        n_leaves: int,
        thread_pool: ThreadPool,
    ) -> None: ...
    def compute_quantiles(self, level: float) -> np.ndarray: ...
    def compute_huber_sums(self, centers: np.ndarray, delta: float) -> np.ndarray: ...
    def to_arrays(self) -> tuple[np.ndarray, np.ndarray | None, np.ndarray]: ...
