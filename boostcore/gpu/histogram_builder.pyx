"""The HistogramBuilder for rows in device memory."""

from libc.stdint cimport int64_t
from libc.string cimport memcpy

from boostcore.runtime.thread_pool cimport ThreadPool
from boostcore.tree.histogram_builder cimport HistogramBuilder, HistogramRequest
from boostcore.tree.nodes cimport TreeNode

import numpy as np

cdef extern from "platform.h" nogil:
    void SPIN_PAUSE()

cdef extern from "<stdatomic.h>" nogil:
    ctypedef int atomic_int
    int atomic_load(atomic_int*)
    void atomic_store(atomic_int*, int)

cdef enum:
    MAX_SPINS = 40000  # 1 to 2 ms; relative to a longer wait, a thread's wake-up latency is negligible


cdef void run_fetch_task(void* builder, Py_ssize_t task_index, int thread) noexcept nogil:
    """Fetch the histograms on the calling thread.

    The other threads spin instead of sleeping, so that the split search starts without wake-up latency.
    """
    if thread == 0:
        (<GpuHistogramBuilder>builder).fetch_histograms()
    for _ in range(MAX_SPINS):
        if atomic_load(&(<GpuHistogramBuilder>builder).is_fetched):
            break
        SPIN_PAUSE()


cdef class GpuHistogramBuilder(HistogramBuilder):
    """Delegates each batch of splits and of histogram requests to a GpuRowPartition."""

    cdef readonly object partition
    cdef ThreadPool thread_pool
    cdef object quantized_gradients
    cdef object error  # the exception that `fetch_histograms` caught, or None
    cdef const int64_t[::1] group_offsets
    cdef const HistogramRequest* requests
    cdef int n_requests
    cdef atomic_int is_fetched
    cdef const int64_t[:, :, ::1] host_histograms  # (n_requests, n_channels, n_total_bins)

    def __init__(self, partition, ThreadPool thread_pool):
        self.partition = partition
        self.thread_pool = thread_pool
        self.group_offsets = partition.table.layout.group_offsets
        self.prefers_batches = True

    def set_gradients(self, quantized_gradients):
        """Set the next tree's gradients: a CuPy array of int64, shape (n_channels, n_rows)."""
        self.quantized_gradients = quantized_gradients

    cdef int split_nodes(
        self, const TreeNode* tree, int n_tree_nodes, const int* nodes, int n_nodes
    ) except -1 nogil:
        with gil:
            node_indices = np.frombuffer((<const char*>nodes)[:n_nodes * sizeof(int)], np.intc)
            self.partition.split_nodes((<const char*>tree)[:n_tree_nodes * sizeof(TreeNode)], node_indices)
        return 0

    cdef int begin_histograms(self, HistogramRequest* requests, int n_requests) except -1 nogil:
        self.requests = requests
        self.n_requests = n_requests
        atomic_store(&self.is_fetched, False)
        self.thread_pool.parallel_for(self.thread_pool.n_threads, run_fetch_task, <void*>self)
        self.fetch_histograms()  # in case the other threads stole every task
        if self.error is not None:
            with gil:
                error = self.error
                self.error = None
                raise error
        return 0

    cdef void fetch_histograms(self) noexcept nogil:
        """Build the requested histograms on the device and copy them to the host, once per batch."""
        if atomic_load(&self.is_fetched):
            return
        with gil:
            try:
                node_indices = np.array([self.requests[i].node for i in range(self.n_requests)], np.intc)
                self.host_histograms = self.partition.build_histograms(node_indices, self.quantized_gradients)
            except BaseException as error:  # a thread pool task cannot propagate an exception
                self.error = error
        atomic_store(&self.is_fetched, True)

    cdef void finish_histogram(
        self, const HistogramRequest* request, int start_group, int stop_group
    ) noexcept nogil:
        cdef Py_ssize_t channel, offset = self.group_offsets[start_group]
        for channel in range(self.host_histograms.shape[1]):
            memcpy(
                request.histogram + channel * self.host_histograms.shape[2] + offset,
                &self.host_histograms[request - self.requests, channel, offset],
                (self.group_offsets[stop_group] - offset) * sizeof(int64_t),
            )
