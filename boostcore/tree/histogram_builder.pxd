from libc.stdint cimport int64_t, uint8_t, uint32_t

from boostcore.runtime.thread_pool cimport ThreadPool
from boostcore.tree.histogram cimport HistogramInput
from boostcore.tree.nodes cimport TreeNode
from boostcore.tree.partition cimport RowPartition

# A request for one node's histogram. The caller sets `node` and `histogram`; the builder sets the rest.
cdef struct HistogramRequest:
    int node
    int64_t* histogram  # (n_channels, n_total_bins)
    int n_chunks  # row chunks accumulated by `begin_histograms`; 0 defers the work to `finish_histogram`
    int first_partial  # index of the partial histogram of chunk 1; chunk 0 writes to `histogram`

# One thread's part of the rows of a request.
cdef struct HistogramChunk:
    const HistogramRequest* request
    int index


cdef class HistogramBuilder:
    # True if the overhead of a call justifies batching speculative splits, some of which are discarded.
    cdef bint prefers_batches

    cdef int split_nodes(
        self, const TreeNode* tree, int n_tree_nodes, const int* nodes, int n_nodes
    ) except -1 nogil
    cdef int renumber_nodes(self, const int* old_indices, int n_nodes) except -1 nogil
    cdef int64_t count_rows(self, int node) noexcept nogil
    cdef int begin_histograms(self, HistogramRequest* requests, int n_requests) except -1 nogil
    cdef void finish_histogram(
        self, const HistogramRequest* request, int start_group, int stop_group
    ) noexcept nogil


cdef class CpuHistogramBuilder(HistogramBuilder):
    cdef readonly RowPartition partition
    cdef ThreadPool thread_pool
    cdef HistogramInput data
    cdef int n_groups
    # These three references keep alive the arrays that `data` points to.
    cdef object table
    cdef object sparse_arrays
    cdef const int64_t[:, ::1] quantized_gradients
    cdef int64_t[:, ::1] partial_histograms
    cdef HistogramChunk* chunks

    cdef void accumulate_chunk(self, HistogramChunk chunk) noexcept nogil
    cdef void clear_groups(self, int64_t* histogram, int start_group, int stop_group) noexcept nogil
