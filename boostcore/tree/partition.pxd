cimport cython
from libc.stdint cimport int32_t, int64_t, uint8_t, uint16_t, uint32_t

from boostcore.data.binning.feature_layout cimport FeatureLayout
from boostcore.runtime.thread_pool cimport ThreadPool
from boostcore.tree.nodes cimport TreeNode

# The half-open range [start, stop) of an array of row indices.
cdef struct IndexRange:
    int32_t start
    int32_t stop

cdef enum:
    INDEX_LIST = -1

# The location of a node's row indices: one range per segment, or one index list.
cdef struct NodeRows:
    int32_t slot  # the node's index into `segment_ranges`, or INDEX_LIST
    IndexRange list_range  # its range of `index_lists`, if slot == INDEX_LIST


@cython.final
cdef class RowPartition:
    cdef ThreadPool thread_pool
    cdef readonly Py_ssize_t n_rows
    cdef Py_ssize_t n_segments
    cdef Py_ssize_t rows_per_segment
    # (n_segments, rows_per_segment): row indices relative to the start of the segment, grouped by node
    cdef uint16_t[:, ::1] segment_indices
    cdef IndexRange[:, ::1] segment_ranges  # (slot capacity, n_segments): ranges of `segment_indices`
    cdef uint32_t[::1] index_lists  # n_rows entries for the lists, then scratch space to split one list
    cdef NodeRows[::1] node_rows  # (node capacity,)
    cdef uint8_t[::1] leaf_indices  # (n_rows,): supersedes the four arrays above if `has_leaf_indices`
    cdef bint has_leaf_indices
    cdef int n_slots
    cdef int n_index_list_rows
    cdef int min_nodes_for_index_lists

    cdef const FeatureLayout[::1] feature_layouts
    cdef const uint8_t[:, ::1] column_major_bins  # viewed as bytes
    cdef const uint8_t[:, :, ::1] row_major_bins  # viewed as bytes
    cdef bint has_row_major_bins
    cdef int bin_itemsize
    cdef bint has_sparse_entries
    cdef const int64_t[::1] sparse_feature_offsets  # with the next two, the sparse entries in CSC format
    cdef const int32_t[::1] sparse_rows
    cdef const uint16_t[::1] sparse_values
    cdef uint16_t[:, :, ::1] scratch  # (n_threads, N_SCRATCH_BUFFERS, capacity in rows or bins)

    cdef int64_t count_rows(self, int node) noexcept nogil
    cdef const uint32_t* get_row_indices(self, int node, uint32_t* buffer) noexcept nogil
    cdef int split_nodes(
        self, const TreeNode* tree, int n_tree_nodes, const int* nodes, int n_nodes
    ) except -1 nogil
    cdef int renumber_nodes(self, const int* old_indices, int n_nodes) except -1 nogil

    cdef int reserve_capacity(self, Py_ssize_t n_nodes, Py_ssize_t n_slots) except -1 nogil
    cdef IndexRange convert_to_index_list(self, int node, int n_rows) noexcept nogil
    cdef void split_index_list(self, const TreeNode* node, IndexRange span) noexcept nogil
    cdef const uint8_t* get_column_pointer(self, int column, size_t* stride) noexcept nogil
    cdef int get_stored_value(self, int feature, const uint8_t* value, int64_t row) noexcept nogil
    cdef void split_segment(
        self, const TreeNode* tree, int node, Py_ssize_t segment, int thread
    ) noexcept nogil
    cdef const uint8_t* get_segment_column(self, int feature, Py_ssize_t segment, int thread) noexcept nogil
