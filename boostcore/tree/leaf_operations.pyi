import numpy as np

from boostcore.tree.partition import RowPartition

def add_leaf_values(
    partitions: list[RowPartition], node_buffer: bytes, values: np.ndarray, scores: np.ndarray
) -> None: ...
def sum_gradients(
    partitions: list[RowPartition], node_buffer: bytes, gradient_pairs: np.ndarray, multipliers: np.ndarray
) -> np.ndarray: ...
def write_leaf_indices(
    partitions: list[RowPartition], node_buffer: bytes, leaf_indices: np.ndarray
) -> None: ...
