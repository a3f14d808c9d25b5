import numpy as np

from boostcore.objectives.query_groups import QueryGroups
from boostcore.runtime.thread_pool import ThreadPool

TRUNCATION_DEPTH: int

class PairwiseKernel:
    def __init__(self, queries: QueryGroups, gain: np.ndarray, use_ndcg_weights: bool) -> None: ...
    def compute_gradients(self, scores: np.ndarray, out: np.ndarray, thread_pool: ThreadPool) -> None: ...
