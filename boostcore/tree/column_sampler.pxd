from libc.stdint cimport int32_t, uint8_t, uint64_t


cdef class ColumnSampler:
    cdef bint varies_by_node  # nodes of the same tree can have different feature masks
    cdef double colsample_bytree, colsample_bylevel, colsample_bynode
    cdef uint64_t tree_key
    cdef Py_ssize_t n_features
    cdef Py_ssize_t n_tree_features
    cdef const int32_t[::1] usable_features
    cdef int32_t[::1] tree_features  # the first `n_tree_features` are the sample of the current tree
    cdef int32_t[::1] node_features  # scratch buffer for the level and node samples
    cdef const uint8_t[:, ::1] interaction_sets  # (n_sets, n_features): features allowed on the same path
    cdef uint8_t[::1] is_set_active  # (n_sets,): the set contains every feature on the current path

    cdef void begin_tree(self, uint64_t key) noexcept nogil
    cdef void begin_path(self) noexcept nogil
    cdef void add_to_path(self, int feature) noexcept nogil
    cdef void sample_features(
        self, int depth, uint64_t node_key, bint sample_by_node, uint8_t* feature_mask
    ) noexcept nogil
    cdef Py_ssize_t filter_by_interactions(self, Py_ssize_t n_candidates) noexcept nogil
