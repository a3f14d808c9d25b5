from cpython.pythread cimport PyThread_type_lock
from libc.stdint cimport int64_t

cdef extern from "<stdatomic.h>" nogil:
    ctypedef int64_t atomic "atomic_llong"

# `thread` is in [0, n_threads). Tasks of one `parallel_for` call with the same `thread` never run
# concurrently, so it can index per-thread buffers.
ctypedef void (*TaskFunction)(void* context, Py_ssize_t index, int thread) noexcept nogil

cdef struct WorkerState:
    atomic task_range  # the unclaimed tasks assigned to this thread: stop << 32 | next index
    atomic is_sleeping
    PyThread_type_lock wake_lock  # a binary semaphore that the thread sleeps on
    char padding[104]  # prevents false sharing between threads


cdef class ThreadPool:
    cdef readonly int n_threads
    cdef WorkerState* workers  # (n_threads,); worker 0 is the calling thread
    cdef TaskFunction task
    cdef void* context
    cdef atomic is_busy
    cdef atomic generation  # incremented by each `parallel_for` call that uses the worker threads
    cdef char padding[128]
    cdef atomic n_unfinished_tasks

    cdef void parallel_for(self, Py_ssize_t n_tasks, TaskFunction task, void* context) noexcept nogil
    cdef void run_tasks(self, int thread) noexcept nogil
    cdef void wait_until(self, int thread, atomic* counter, int64_t value, bint is_equal) noexcept nogil
    cdef void wake_worker(self, int thread) noexcept nogil
