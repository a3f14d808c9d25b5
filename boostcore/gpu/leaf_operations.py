"""The CUDA counterpart of tree/leaf_operations.pyx, which documents the functions.

Per-row arrays are in device memory, and per-node arrays in host memory.
"""

from typing import Any

import numpy as np

from boostcore.gpu.cuda import GpuArray, Kernel, cupy
from boostcore.gpu.packed_splits import pack_splits
from boostcore.gpu.partition import GpuRowPartition
from boostcore.tree.tree import get_nodes

NODES_PER_BLOCK = 2048  # must match leaf_operations.cu

ADD_LEAF_VALUES = Kernel("leaf_operations.cu", "add_leaf_values")
SUM_GRADIENTS = Kernel("leaf_operations.cu", "sum_gradients")
WRITE_LEAF_INDICES = Kernel("leaf_operations.cu", "write_leaf_indices")


def add_leaf_values(
    partitions: list[GpuRowPartition], node_buffer: bytes, values: np.ndarray, scores: GpuArray
) -> None:
    for partition in partitions:
        traversal_arguments = _build_traversal_arguments(partition, node_buffer)
        ADD_LEAF_VALUES.launch_for_each(
            *traversal_arguments, len(scores), cupy.asarray(values, order="C"), scores
        )


def sum_gradients(
    partitions: list[GpuRowPartition], node_buffer: bytes, gradient_pairs: GpuArray, multipliers: np.ndarray
) -> np.ndarray:
    n_nodes = len(get_nodes(node_buffer))
    n_outputs = len(gradient_pairs)
    sums = cupy.zeros((n_nodes, n_outputs, 2), np.int64)
    grid_yz = n_outputs, -(-n_nodes // NODES_PER_BLOCK)
    for partition in partitions:
        traversal_arguments = _build_traversal_arguments(partition, node_buffer)
        SUM_GRADIENTS.launch_for_each(
            *traversal_arguments, gradient_pairs, *multipliers.tolist(), sums, grid_yz=grid_yz
        )
    return sums.get()


def write_leaf_indices(partitions: list[GpuRowPartition], node_buffer: bytes, leaf_indices: GpuArray) -> None:
    for partition in partitions:
        WRITE_LEAF_INDICES.launch_for_each(*_build_traversal_arguments(partition, node_buffer), leaf_indices)


def _build_traversal_arguments(partition: GpuRowPartition, node_buffer: bytes) -> tuple[Any, ...]:
    """Upload the tree, and return the arguments for TRAVERSAL_PARAMETERS of leaf_operations.cu."""
    table = partition.table
    n_nodes = len(get_nodes(node_buffer))
    splits = cupy.asarray(
        pack_splits(node_buffer, np.arange(n_nodes, dtype=np.intc), partition.feature_columns)
    )
    return table.n_rows, splits, n_nodes, table.row_major_bins, partition.row_mask, int(partition.mask_value)
