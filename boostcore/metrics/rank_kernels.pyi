import numpy as np

from boostcore.objectives.query_groups import QueryGroups
from boostcore.runtime.thread_pool import ThreadPool

def score_queries(
    queries: QueryGroups,
    gain: np.ndarray,
    scores: np.ndarray,
    depth: int,
    use_precision: bool,
    thread_pool: ThreadPool,
) -> np.ndarray: ...
def compute_concordant_weight(
    risk_ranks: np.ndarray, n_comparable_rows: np.ndarray, weight: np.ndarray
) -> float: ...
