"""Builds and searches a batch of histograms in parallel.

One thread takes a range of feature groups of one SiblingTask through histogram construction, subtraction and
split search, while their bins are in its cache.
"""

cimport cython
from libc.stdint cimport int64_t
from libc.stdlib cimport free, malloc

from boostcore.data.binning.feature_layout cimport LANES
from boostcore.runtime.thread_pool cimport ThreadPool
from boostcore.tree.histogram cimport subtract_histograms
from boostcore.tree.histogram_builder cimport HistogramBuilder, HistogramRequest
from boostcore.tree.histogram_pool cimport HistogramPool
from boostcore.tree.mutable_tree cimport get_node_stats
from boostcore.tree.nodes cimport GradientStats
from boostcore.tree.small_node_split_finder cimport SmallNodeSplitFinder
from boostcore.tree.split_evaluator cimport SiblingTask, SplitEvaluator
from boostcore.tree.split_finder cimport SplitCandidate, SplitRequest, SplitResult, is_better

from boostcore.tree.histogram_builder import MAX_BATCH_SPLITS

cdef enum:
    GROUPS_PER_BLOCK = 8  # feature groups that are built and then searched together
    MAX_CHUNKS_PER_THREAD = 4


cdef void run_chunk_task(void* context, Py_ssize_t index, int thread) noexcept nogil:
    (<CpuSplitEvaluator>context).run_chunk(index, thread)


@cython.final
cdef class CpuSplitEvaluator(SplitEvaluator):
    """The SplitEvaluator for histograms in host memory.

    Parameters
    ----------
    histogram_builder : HistogramBuilder
        Holds the rows and their quantized gradients, in this process or across workers.
    layout : HistogramLayout
    params : TreeParams
    thread_pool : ThreadPool
        Used to finish and search the histograms.
    """

    cdef readonly object partition
    cdef HistogramBuilder histogram_builder
    cdef ThreadPool thread_pool
    cdef int n_groups
    cdef int n_chunks  # the ranges of feature groups into which each task of the latest batch was divided
    cdef SplitCandidate* candidates  # (n_tasks, n_chunks, 2)

    def __init__(self, HistogramBuilder histogram_builder, layout, params, ThreadPool thread_pool):
        super().__init__(layout, params)
        self.partition = histogram_builder.partition
        self.histogram_builder = histogram_builder
        self.prefers_batches = histogram_builder.prefers_batches
        self.small_node_finder = SmallNodeSplitFinder(histogram_builder, self.split_finder, layout, params)
        self.thread_pool = thread_pool
        self.n_groups = len(layout.group_offsets) - 1
        max_candidates = 2 * (MAX_BATCH_SPLITS + 1) * MAX_CHUNKS_PER_THREAD * thread_pool.n_threads
        self.candidates = <SplitCandidate*>malloc(max_candidates * sizeof(SplitCandidate))
        if self.candidates == NULL:
            raise MemoryError

    def __dealloc__(self):
        free(self.candidates)

    def set_gradients(self, quantized_gradients):
        """Set the next tree's gradients: int64, shape (n_channels, n_rows). They are not copied."""
        self.histogram_builder.set_gradients(quantized_gradients)

    cdef HistogramPool create_histogram_pool(self, int n_channels, int n_leaves, bint disable_eviction):
        return HistogramPool(n_channels * self.split_finder.n_total_bins, n_leaves, disable_eviction)

    cdef begin_tree(self, double category_smoothing, double category_penalty):
        self.split_finder.begin_tree(
            self.tree.params, category_smoothing, category_penalty, self.thread_pool.n_threads
        )

    cdef int split_nodes(self, const int* nodes, int n_nodes) except -1 nogil:
        return self.histogram_builder.split_nodes(self.tree.nodes, self.tree.n_nodes, nodes, n_nodes)

    cdef int renumber_nodes(self, const int* old_indices, int n_nodes) except -1 nogil:
        return self.histogram_builder.renumber_nodes(old_indices, n_nodes)

    cdef int64_t count_rows(self, int node) noexcept nogil:
        return self.histogram_builder.count_rows(node)

    cdef int run_tasks(self, int n_tasks, int n_histogram_requests) except -1 nogil:
        cdef int n_blocks = (self.n_groups + GROUPS_PER_BLOCK - 1) // GROUPS_PER_BLOCK
        cdef int chunks_per_thread = min(n_blocks, <int>MAX_CHUNKS_PER_THREAD)
        if n_histogram_requests:
            self.histogram_builder.begin_histograms(self.histogram_requests, n_histogram_requests)
        self.n_chunks = min(self.n_groups, self.thread_pool.n_threads * chunks_per_thread)
        self.thread_pool.parallel_for(n_tasks * self.n_chunks, run_chunk_task, <void*>self)
        return 0

    cdef void run_chunk(self, Py_ssize_t index, int thread) noexcept nogil:
        """Run one chunk of one task, where `index` is task_index * n_chunks + chunk."""
        cdef const SiblingTask* task = &self.tasks[index // self.n_chunks]
        cdef const HistogramRequest* requests = &self.histogram_requests[task.histogram_request_offset]
        cdef int chunk = index % self.n_chunks
        cdef int start = <int64_t>self.n_groups * chunk // self.n_chunks
        cdef int chunk_stop = <int64_t>self.n_groups * (chunk + 1) // self.n_chunks
        cdef int i, channel, stop
        cdef Py_ssize_t offset, n_bins
        cdef SplitCandidate candidate
        cdef SplitCandidate best[2]
        best[0] = best[1] = SplitCandidate(0, -1, False, 0)
        while start < chunk_stop:
            stop = min(chunk_stop, (start // GROUPS_PER_BLOCK + 1) * GROUPS_PER_BLOCK)
            for i in range(task.n_histogram_requests):
                self.histogram_builder.finish_histogram(&requests[i], start, stop)
            if task.parent_histogram != NULL:
                offset = self.split_finder.group_offsets[start]
                n_bins = self.split_finder.group_offsets[stop] - offset
                for channel in range(self.split_finder.params.n_channels):
                    subtract_histograms(
                        task.parent_histogram + offset + channel * self.split_finder.n_total_bins,
                        requests[0].histogram + offset + channel * self.split_finder.n_total_bins,
                        n_bins,
                    )
            for i in range(task.n_split_requests):
                candidate = self.split_finder.find_best_split(&task.split_requests[i], start, stop, thread)
                if is_better(candidate, best[i]):
                    best[i] = candidate
            start = stop
        self.candidates[2 * index] = best[0]
        self.candidates[2 * index + 1] = best[1]

    cdef bint write_best_split(self, int task_index, int request_index, SplitResult* result) noexcept nogil:
        cdef const SplitRequest* request = &self.tasks[task_index].split_requests[request_index]
        cdef Py_ssize_t offset = 2 * task_index * self.n_chunks + request_index
        cdef const SplitCandidate* candidates = &self.candidates[offset]
        cdef SplitCandidate best = candidates[0]
        cdef int chunk
        for chunk in range(1, self.n_chunks):
            if is_better(candidates[2 * chunk], best):
                best = candidates[2 * chunk]
        if best.gain > 0:
            self.split_finder.write_result(request, best, result)
        return best.gain > 0

    cdef void write_root_stats(self) noexcept nogil:
        """Sum the first column of the histogram, which counts every row once."""
        cdef const int64_t* histogram = self.tree.states[0].histogram
        cdef GradientStats* stats = get_node_stats(self.tree, 0)
        cdef Py_ssize_t channel, bin
        for channel in range(self.split_finder.params.n_channels):
            stats.channels[channel] = 0
            for bin in range(self.split_finder.group_offsets[1] // LANES):
                stats.channels[channel] += histogram[channel * self.split_finder.n_total_bins + bin * LANES]
