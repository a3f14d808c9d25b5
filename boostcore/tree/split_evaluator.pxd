from libc.stdint cimport int64_t

from boostcore.tree.histogram_builder cimport HistogramRequest
from boostcore.tree.histogram_pool cimport HistogramPool
from boostcore.tree.mutable_tree cimport MutableTree
from boostcore.tree.small_node_split_finder cimport SmallNodeSplitFinder
from boostcore.tree.split_finder cimport SplitFinder, SplitRequest, SplitResult

# The work that follows one split: building the histograms of both children, and finding their best splits.
cdef struct SiblingTask:
    int histogram_request_offset  # into `SplitEvaluator.histogram_requests`
    int n_histogram_requests
    # If not NULL, the requested histogram is subtracted from this one in place, which gives the sibling's.
    int64_t* parent_histogram
    int n_split_requests
    SplitRequest split_requests[2]


cdef class SplitEvaluator:
    cdef MutableTree tree
    cdef SplitFinder split_finder
    cdef SmallNodeSplitFinder small_node_finder  # required only if `count_rows` can be positive
    # True if the overhead of a batch justifies speculative splits, some of which are discarded.
    cdef bint prefers_batches
    cdef SiblingTask* tasks
    cdef HistogramRequest* histogram_requests
    cdef int n_tasks
    cdef int n_histogram_requests

    cdef SiblingTask* add_sibling_task(self) noexcept nogil
    cdef void add_histogram_request(self, int node, int64_t* histogram) noexcept nogil
    cdef int run_batch(self) except -1 nogil

    cdef HistogramPool create_histogram_pool(self, int n_channels, int n_leaves, bint disable_eviction)
    cdef begin_tree(self, double category_smoothing, double category_penalty)
    cdef int split_nodes(self, const int* nodes, int n_nodes) except -1 nogil
    cdef int renumber_nodes(self, const int* old_indices, int n_nodes) except -1 nogil
    cdef int64_t count_rows(self, int node) noexcept nogil
    cdef int run_tasks(self, int n_tasks, int n_histogram_requests) except -1 nogil
    cdef void write_root_stats(self) noexcept nogil
    cdef bint write_best_split(self, int task_index, int request_index, SplitResult* result) noexcept nogil
