"""Split conditions in the compact format that the CUDA kernels read."""

from libc.stdint cimport int32_t, uint8_t
from libc.string cimport memcpy

from boostcore.tree.nodes cimport LEAF, SplitCondition, TreeNode

import numpy as np

cdef enum:
    BITSET_BYTES = 32

cdef struct PackedSplit:  # must match common.cuh
    int32_t node, left, column
    uint8_t bin, missing_left, is_categorical, padding


def pack_splits(
    const uint8_t[::1] node_buffer, const int[::1] node_indices, const int32_t[:] feature_columns
):
    """Serialize the splits of some nodes for upload to the device.

    Parameters
    ----------
    node_buffer : bytes
        The TreeNode records of a tree.
    node_indices : ndarray of intc, shape (n_splits,)
        The nodes to pack, which may include leaves.
    feature_columns : ndarray of int32, shape (n_features,)
        The stored column of each feature.

    Returns
    -------
    ndarray of uint8
        `n_splits` PackedSplit records, followed by `n_splits` category bitsets.
    """
    cdef Py_ssize_t i, n_splits = node_indices.shape[0]
    packed = np.empty(n_splits * (sizeof(PackedSplit) + BITSET_BYTES), np.uint8)
    cdef uint8_t[::1] out = packed
    cdef const TreeNode* node
    cdef const SplitCondition* split
    for i in range(n_splits):
        node = <const TreeNode*>&node_buffer[0] + node_indices[i]
        split = &node.split
        (<PackedSplit*>&out[0])[i] = PackedSplit(
            node_indices[i], node.left, 0 if node.left == LEAF else feature_columns[split.feature],
            split.bin, split.missing_left, split.is_categorical, 0,
        )
        memcpy(&out[n_splits * sizeof(PackedSplit) + i * BITSET_BYTES], split.categories, BITSET_BYTES)
    return packed
