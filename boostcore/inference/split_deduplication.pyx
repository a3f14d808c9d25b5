"""Finds the distinct splits of a forest. Trees grown on bins have only a few thousand, at any size."""

from libc.stdint cimport int32_t, int64_t, uint8_t, uint64_t

from boostcore.runtime.random cimport splitmix64

import numpy as np

cdef struct SplitEntry:
    int64_t threshold_bits
    int64_t feature_key  # 2 * feature + missing_left
    int32_t category_set
    int32_t split_id  # the split index plus 1; 0 marks an empty entry

cdef enum:
    INITIAL_CAPACITY = 1 << 15
    MIN_ENTRIES_PER_SPLIT = 4  # the inverse of the maximum load factor


def deduplicate_splits(forest):
    """Index the distinct splits in order of first appearance. Leaves are indexed too.

    Returns
    -------
    split_indices : ndarray of int32, shape (n_nodes,)
        The index of each node's split.
    first_nodes : ndarray of int64, shape (n_distinct_splits,)
        The first node that has each split.
    """
    split_indices = np.empty(len(forest.feature), np.int32)
    capacity = min(<int>INITIAL_CAPACITY, MIN_ENTRIES_PER_SPLIT << len(split_indices).bit_length())
    while True:
        first_nodes = try_index_splits(forest, split_indices, capacity)
        if first_nodes is not None:
            return split_indices, first_nodes
        capacity *= 8


cdef try_index_splits(forest, int32_t[::1] split_indices, Py_ssize_t capacity):
    """Fill `split_indices` using a hash table of `capacity` entries, a power of two.

    Return the first node of each split, or None if the table is too small.
    """
    cdef const int32_t[::1] feature = forest.feature
    cdef const int32_t[::1] category_set = forest.category_set
    cdef const int64_t[::1] threshold_bits = forest.threshold.view(np.int64)
    cdef const uint8_t[::1] missing_left = forest.missing_left.view(np.uint8)
    cdef int64_t[::1] first_nodes = np.empty(capacity // MIN_ENTRIES_PER_SPLIT, np.int64)
    cdef uint8_t[::1] buffer = np.zeros(capacity * sizeof(SplitEntry), np.uint8)
    cdef SplitEntry* table = <SplitEntry*>&buffer[0]
    cdef SplitEntry entry
    cdef Py_ssize_t node, n_splits = 0
    cdef uint64_t bucket
    for node in range(split_indices.shape[0]):
        entry = SplitEntry(
            threshold_bits[node], 2 * <int64_t>feature[node] + missing_left[node], category_set[node], 0
        )
        bucket = splitmix64(entry.threshold_bits, entry.feature_key + (<uint64_t>entry.category_set << 32))
        bucket &= capacity - 1
        while not has_same_key(&table[bucket], &entry) and table[bucket].split_id:
            bucket = (bucket + 1) & (capacity - 1)
        if table[bucket].split_id == 0:
            if n_splits == first_nodes.shape[0]:
                return None
            first_nodes[n_splits] = node
            n_splits += 1
            entry.split_id = n_splits
            table[bucket] = entry
        split_indices[node] = table[bucket].split_id - 1
    return first_nodes.base[:n_splits]


cdef inline bint has_same_key(const SplitEntry* lhs, const SplitEntry* rhs) noexcept:
    return (
        (lhs.threshold_bits == rhs.threshold_bits)
        & (lhs.feature_key == rhs.feature_key)
        & (lhs.category_set == rhs.category_set)
    )
