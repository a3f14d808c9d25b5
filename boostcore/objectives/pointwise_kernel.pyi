from enum import IntEnum

import numpy as np

from boostcore.runtime.thread_pool import ThreadPool

class LossType(IntEnum):
    SOFTMAX = 0
    LOGLOSS = 1
    EXPONENTIAL = 2
    FOCAL = 3
    SQUARED = 4
    ABSOLUTE = 5
    PINBALL = 6
    HUBER = 7
    POISSON = 8
    GAMMA = 9
    TWEEDIE = 10
    NORMAL = 11
    AFT_NORMAL = 12
    AFT_LOGISTIC = 13
    AFT_EXTREME = 14

class PointwiseKernel:
    def __init__(
        self,
        loss_type: LossType,
        y: np.ndarray,
        weight: np.ndarray | None,
        event: np.ndarray | None,
        parameters: np.ndarray,
        scale: float,
    ) -> None: ...
    @property
    def losses_shape(self) -> tuple[int, int]: ...
    def get_loss_params(self) -> np.ndarray: ...
    def get_targets(self) -> tuple[np.ndarray, np.ndarray | None, np.ndarray | None]: ...
    def set_smoothing_bandwidth(self, output: int, bandwidth: float) -> None: ...
    def compute_gradients(self, scores: np.ndarray, out: np.ndarray, thread_pool: ThreadPool) -> None: ...
    def compute_losses(self, scores: np.ndarray, out: np.ndarray, thread_pool: ThreadPool) -> None: ...
    def cache_softmax_normalizers(self, scores: np.ndarray, thread_pool: ThreadPool) -> None: ...
    def compute_class_gradients(
        self, scores: np.ndarray, output: int, out: np.ndarray, thread_pool: ThreadPool
    ) -> None: ...
