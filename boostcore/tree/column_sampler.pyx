"""Selects the features that a node may split on, by column subsampling and interaction constraints."""

from libc.string cimport memset

from boostcore.runtime.random cimport splitmix64

import numpy as np


cdef Py_ssize_t sample_in_place(
    int32_t[::1] features, Py_ssize_t n_candidates, double fraction, uint64_t key
) noexcept nogil:
    """Move a random `fraction` of `features[:n_candidates]` to the front, and return the sample size."""
    cdef Py_ssize_t n_sampled = min(n_candidates, max(1, <Py_ssize_t>(fraction * n_candidates + 0.5)))
    cdef Py_ssize_t i, j
    if n_sampled < n_candidates:
        for i in range(n_sampled):  # a partial Fisher-Yates shuffle
            j = i + ((splitmix64(key, i) >> 32) * (n_candidates - i) >> 32)
            features[i], features[j] = features[j], features[i]
    return n_sampled


cdef class ColumnSampler:
    """Draws nested samples, per tree, level and node, of the features for which `is_usable` is true."""

    def __init__(self, is_usable, params):
        self.colsample_bytree = params.colsample_bytree
        self.colsample_bylevel = params.colsample_bylevel
        self.colsample_bynode = params.colsample_bynode
        self.n_features = len(is_usable)
        self.usable_features = np.flatnonzero(is_usable).astype(np.int32)
        self.tree_features, self.node_features = np.empty((2, self.n_features), np.int32)
        interaction_sets = np.zeros((0, 1), bool) if params.interactions is None else params.interactions
        self.interaction_sets = interaction_sets.view(np.uint8)
        self.is_set_active = np.empty(len(interaction_sets), np.uint8)
        self.varies_by_node = (
            self.colsample_bylevel < 1 or self.colsample_bynode < 1 or len(interaction_sets) > 0
        )

    cdef void begin_tree(self, uint64_t key) noexcept nogil:
        """Draw the `colsample_bytree` sample of a new tree."""
        cdef Py_ssize_t i
        for i in range(self.usable_features.shape[0]):
            self.tree_features[i] = self.usable_features[i]
        self.tree_key = key
        self.n_tree_features = sample_in_place(
            self.tree_features, self.usable_features.shape[0], self.colsample_bytree, splitmix64(key, 0)
        )

    cdef void begin_path(self) noexcept nogil:
        """Reset the current path to the empty one, on which all interaction sets are active."""
        cdef Py_ssize_t set_index
        for set_index in range(self.interaction_sets.shape[0]):
            self.is_set_active[set_index] = True

    cdef void add_to_path(self, int feature) noexcept nogil:
        """Deactivate the interaction sets that do not contain `feature`."""
        cdef Py_ssize_t set_index
        for set_index in range(self.interaction_sets.shape[0]):
            self.is_set_active[set_index] &= self.interaction_sets[set_index, feature]

    cdef void sample_features(
        self, int depth, uint64_t node_key, bint sample_by_node, uint8_t* feature_mask
    ) noexcept nogil:
        """Write `feature_mask`, shape (n_features,), for the node at the end of the current path.

        `colsample_bynode` is applied only if `sample_by_node` is true.
        """
        cdef uint64_t level_key = splitmix64(self.tree_key, 1 + depth)
        cdef Py_ssize_t i, n_selected
        for i in range(self.n_tree_features):
            self.node_features[i] = self.tree_features[i]
        n_selected = sample_in_place(
            self.node_features, self.n_tree_features, self.colsample_bylevel, level_key
        )
        if self.interaction_sets.shape[0]:
            n_selected = self.filter_by_interactions(n_selected)
        if sample_by_node:
            n_selected = sample_in_place(self.node_features, n_selected, self.colsample_bynode, ~node_key)
        memset(feature_mask, 0, self.n_features)
        for i in range(n_selected):
            feature_mask[self.node_features[i]] = True

    cdef Py_ssize_t filter_by_interactions(self, Py_ssize_t n_candidates) noexcept nogil:
        """Compact `node_features[:n_candidates]` to the members of active sets, and return their number."""
        cdef Py_ssize_t i, set_index, n_allowed = 0
        cdef int32_t feature
        cdef bint is_allowed
        for i in range(n_candidates):
            feature = self.node_features[i]
            is_allowed = False
            for set_index in range(self.interaction_sets.shape[0]):
                is_allowed |= self.is_set_active[set_index] & self.interaction_sets[set_index, feature]
            self.node_features[n_allowed] = feature
            n_allowed += is_allowed
        return n_allowed
