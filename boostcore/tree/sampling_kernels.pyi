from enum import IntEnum
from typing import NamedTuple

import numpy as np

from boostcore.runtime.thread_pool import ThreadPool

class SamplingMethod(IntEnum):
    UNIFORM = 0
    BOOTSTRAP = 1
    GOSS = 2
    MVS = 3

class SamplingParams(NamedTuple):
    method: SamplingMethod
    probability: float = 0.0
    threshold: float = 0.0
    hessian_factor: float = 0.0

def sample_rows(
    params: SamplingParams,
    key: int,
    row_offset: int,
    query_ids: np.ndarray | None,
    gradient_pairs: np.ndarray,
    weighted_pairs: np.ndarray,
    row_mask: np.ndarray,
    thread_pool: ThreadPool,
) -> None: ...
def compute_row_magnitudes(gradient_pairs: np.ndarray, hessian_factor: float) -> np.ndarray: ...
def sketch_gradients(
    gradient_pairs: np.ndarray,
    projection_matrix: np.ndarray,
    sketched_pairs: np.ndarray,
    thread_pool: ThreadPool,
) -> None: ...
