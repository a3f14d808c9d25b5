import numpy as np

def count_ngrams(
    code_points: np.ndarray, text_offsets: np.ndarray
) -> tuple[np.ndarray, np.ndarray, np.ndarray]: ...
def apply_tf_idf(
    offsets: np.ndarray, keys: np.ndarray, indices: np.ndarray, values: np.ndarray, idf: np.ndarray
) -> None: ...
def multiply_rows(
    offsets: np.ndarray, indices: np.ndarray, values: np.ndarray, matrix: np.ndarray, out: np.ndarray
) -> None: ...
