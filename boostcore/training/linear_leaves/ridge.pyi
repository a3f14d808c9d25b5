import numpy as np

def solve_slopes(
    moments: np.ndarray, regressors: np.ndarray, scales: np.ndarray, penalty: float, rounding_error: float
) -> tuple[np.ndarray, np.ndarray]: ...
