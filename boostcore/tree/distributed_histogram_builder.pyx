"""The histogram builder of one worker in distributed training."""

from libc.stdint cimport int64_t
from libc.string cimport memcpy

from boostcore.runtime.thread_pool cimport ThreadPool
from boostcore.tree.histogram_builder cimport CpuHistogramBuilder, HistogramRequest

import numpy as np

cdef struct LocalHistogramTask:
    void* builder
    const HistogramRequest* requests
    int n_slices  # ranges of groups per histogram


cdef void run_local_histogram_task(void* context, Py_ssize_t task_index, int thread) noexcept nogil:
    cdef const LocalHistogramTask* task = <const LocalHistogramTask*>context
    (<DistributedHistogramBuilder>task.builder).finish_local_slice(
        &task.requests[task_index // task.n_slices], task_index % task.n_slices, task.n_slices
    )


cdef class DistributedHistogramBuilder(CpuHistogramBuilder):
    """Builds the histograms of the local rows, and allreduces them over the workers.

    Parameters
    ----------
    table : BinnedTable
        The local rows. It must have `row_major_bins`, and the same layout on every worker.
    thread_pool : ThreadPool
        Runs the kernels.
    collective : Collective
        The workers that hold the rows.
    """

    cdef object collective
    cdef object buffer  # reused: the page faults of a new one per batch would cost more than the sums

    def __init__(self, table, ThreadPool thread_pool, collective):
        super().__init__(table, thread_pool)
        self.collective = collective
        self.prefers_batches = True
        self.buffer = np.empty(0, np.int64)

    cdef int64_t count_rows(self, int node) noexcept nogil:
        """Return -1: all workers must build the same child, so local counts must not select it."""
        return -1

    cdef int begin_histograms(self, HistogramRequest* requests, int n_requests) except -1 nogil:
        cdef int n_slices = min(self.thread_pool.n_threads, self.n_groups)
        cdef LocalHistogramTask task = LocalHistogramTask(<void*>self, requests, n_slices)
        if n_requests:
            CpuHistogramBuilder.begin_histograms(self, requests, n_requests)
            self.thread_pool.parallel_for(n_requests * n_slices, run_local_histogram_task, &task)
            with gil:
                self.allreduce_histograms(requests, n_requests)
        return 0

    cdef void finish_local_slice(
        self, const HistogramRequest* request, int slice_index, int n_slices
    ) noexcept nogil:
        cdef int64_t n_groups = self.n_groups
        CpuHistogramBuilder.finish_histogram(
            self, request, n_groups * slice_index // n_slices, n_groups * (slice_index + 1) // n_slices
        )

    cdef allreduce_histograms(self, const HistogramRequest* requests, int n_requests):
        """Sum all histograms of the batch over the workers, in one collective call."""
        cdef Py_ssize_t i, n_bins = self.data.n_channels * self.data.n_total_bins
        if len(self.buffer) < n_requests * n_bins:
            self.buffer = np.empty(n_requests * n_bins, np.int64)
        message = self.buffer[: n_requests * n_bins].reshape(n_requests, n_bins)
        cdef int64_t[:, ::1] message_view = message
        for i in range(n_requests):
            memcpy(&message_view[i, 0], requests[i].histogram, n_bins * sizeof(int64_t))
        self.collective.allreduce_in_place(message)
        for i in range(n_requests):
            memcpy(requests[i].histogram, &message_view[i, 0], n_bins * sizeof(int64_t))

    cdef void finish_histogram(
        self, const HistogramRequest* request, int start_group, int stop_group
    ) noexcept nogil:
        """Do nothing: `begin_histograms` has completed every group."""
