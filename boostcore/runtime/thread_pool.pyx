"""A work-stealing parallel for loop, on Python threads that wait without holding the GIL.

Each thread starts on a fixed chunk of the tasks, which keeps the same rows in the same core's cache from
call to call, and then steals from the other chunks. The calling thread also runs tasks, and waits only for
tasks that have started. So a thread that is slow to wake, or that did not survive a fork, delays nothing.

The pools of all sizes share the worker threads: a pool of n threads uses the workers 1 to n - 1. A worker
waits in the pool that it was last assigned to, until that pool has tasks or another pool reassigns it.
"""

import _thread
import os
import threading
from types import BuiltinFunctionType

from cpython.pythread cimport (
    WAIT_LOCK,
    PyThread_acquire_lock,
    PyThread_allocate_lock,
    PyThread_release_lock,
    PyThread_start_new_thread,
)
from libc.stdint cimport intptr_t
from libc.stdlib cimport calloc

cdef extern from "<stdatomic.h>" nogil:
    int64_t atomic_load(atomic* variable)
    void atomic_store(atomic* variable, int64_t value)
    int64_t atomic_exchange(atomic* variable, int64_t value)
    int64_t atomic_fetch_add(atomic* variable, int64_t value)

cdef extern from "platform.h" nogil:
    void SPIN_PAUSE()
    void YIELD_CORE()

cdef enum:
    MAX_SPINS = 12000  # hundreds of microseconds: longer than the Python code between two trees takes
    SPINS_PER_YIELD = 64
    MAX_THREADS = 65535  # the largest unsigned short

cdef atomic assigned_pools[MAX_THREADS]  # by worker: the address of its ThreadPool, or 0 before it starts
cdef list all_pools = []  # keeps those addresses valid
cdef dict pools_by_size = {}


def get_thread_pool(int n_threads):
    """Return the process-wide pool of `n_threads` threads, counting the caller. It starts on first use."""
    if n_threads not in pools_by_size:
        thread_pool = ThreadPool(n_threads)
        for thread in range(1, n_threads):
            if not assign_worker(thread, <void*>thread_pool):
                start_worker(thread)
        pools_by_size.setdefault(n_threads, thread_pool)
    return pools_by_size[n_threads]


def _reset_after_fork():
    pools_by_size.clear()
    cdef int thread = 1
    while atomic_exchange(&assigned_pools[thread], 0):
        thread += 1


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_reset_after_fork)


cdef start_worker(int thread):
    if isinstance(_thread.start_new_thread, BuiltinFunctionType):
        threading.Thread(target=_run_worker, args=(thread,), name="boostcore", daemon=True).start()
    # gevent or eventlet has replaced Python's threads with greenlets, and a worker would never yield.
    elif PyThread_start_new_thread(run_native_worker, <void*><intptr_t>thread) == -1:
        raise RuntimeError(f"Worker thread {thread} cannot be started; lower n_jobs.")


cdef void run_native_worker(void* thread) noexcept with gil:
    _run_worker(<intptr_t>thread)


def _run_worker(int thread):
    """Run the tasks of the assigned pool as the worker `thread`. Never returns."""
    cdef void* pool
    cdef int64_t generation
    with nogil:
        while True:
            pool = get_assigned_pool(thread)
            generation = atomic_load(&(<ThreadPool>pool).generation)
            (<ThreadPool>pool).run_tasks(thread)
            (<ThreadPool>pool).wait_until(thread, &(<ThreadPool>pool).generation, generation, False)


cdef inline void* get_assigned_pool(int thread) noexcept nogil:
    return <void*><intptr_t>atomic_load(&assigned_pools[thread])


cdef void* assign_worker(int thread, void* pool) noexcept nogil:
    """Assign a worker to `pool`, and wake it in its previous pool. Return that pool, or NULL if none."""
    cdef void* previous_pool = <void*><intptr_t>atomic_exchange(&assigned_pools[thread], <intptr_t>pool)
    if previous_pool:
        (<ThreadPool>previous_pool).wake_worker(thread)
    return previous_pool


cdef inline bint should_wait(
    void* pool, int thread, atomic* counter, int64_t value, bint is_equal
) noexcept nogil:
    return (atomic_load(counter) == value) != is_equal and (thread == 0 or get_assigned_pool(thread) == pool)


cdef inline bint has_task(int64_t task_range) noexcept nogil:
    return (task_range & 0xFFFFFFFFLL) < (task_range >> 32)


cdef class ThreadPool:
    """The calling thread and `n_threads - 1` worker threads, which run until the process exits.

    Call `get_thread_pool` at each use instead of storing a pool: its threads do not survive a fork.
    """

    def __cinit__(self, unsigned short n_threads):
        all_pools.append(self)
        self.n_threads = n_threads
        self.workers = <WorkerState*>calloc(n_threads, sizeof(WorkerState))
        if self.workers == NULL:
            raise MemoryError
        for thread in range(n_threads):
            self.workers[thread].wake_lock = PyThread_allocate_lock()
            if self.workers[thread].wake_lock == NULL:
                raise MemoryError
            PyThread_acquire_lock(self.workers[thread].wake_lock, WAIT_LOCK)

    def map(self, function, items):
        """Compute `[function(item, thread) for item in items]` in parallel.

        After an exception no further call starts, and the first exception is re-raised in the caller.

        Parameters
        ----------
        function : callable
            Takes an item and a thread index in [0, n_threads). It is called with the GIL held.
        items : iterable

        Returns
        -------
        list
            The results, in the order of `items`.
        """
        cdef MapContext context = MapContext(function, items)
        cdef Py_ssize_t n_items = len(context.items)
        with nogil:
            self.parallel_for(n_items, run_map_task, <void*>context)
        if context.errors:
            raise context.errors[0]
        return context.items

    cdef void parallel_for(self, Py_ssize_t n_tasks, TaskFunction task, void* context) noexcept nogil:
        """Call `task(context, index, thread)` for each index in [0, n_tasks), and wait for all calls.

        If the pool is busy with a nested or concurrent call, the calling thread runs all tasks serially.
        """
        cdef Py_ssize_t index
        cdef int64_t thread, start, stop
        if self.n_threads == 1 or n_tasks <= 1 or atomic_exchange(&self.is_busy, 1):
            for index in range(n_tasks):
                task(context, index, 0)
            return
        self.task = task
        self.context = context
        atomic_store(&self.n_unfinished_tasks, n_tasks)
        for thread in range(self.n_threads):
            start = (n_tasks * thread + self.n_threads - 1) // self.n_threads
            stop = (n_tasks * (thread + 1) + self.n_threads - 1) // self.n_threads
            atomic_store(&self.workers[thread].task_range, stop << 32 | start)
        atomic_fetch_add(&self.generation, 1)
        for thread in range(1, self.n_threads):
            if get_assigned_pool(thread) not in (<void*>self, NULL):
                assign_worker(thread, <void*>self)
            self.wake_worker(thread)
        self.run_tasks(0)
        self.wait_until(0, &self.n_unfinished_tasks, 0, True)
        atomic_store(&self.is_busy, 0)

    cdef void run_tasks(self, int thread) noexcept nogil:
        """Claim and run tasks until none is left, starting with the range of `thread`."""
        cdef int64_t claimed_range, n_completed = 0
        cdef int offset
        cdef atomic* task_range
        for offset in range(self.n_threads):
            task_range = &self.workers[(thread + offset) % self.n_threads].task_range
            while has_task(atomic_load(task_range)):
                claimed_range = atomic_fetch_add(task_range, 1)
                if has_task(claimed_range):
                    # `parallel_for` cannot return while this task is unfinished, so `task` is safe to read.
                    self.task(self.context, claimed_range & 0xFFFFFFFFLL, thread)
                    n_completed += 1
        if n_completed and atomic_fetch_add(&self.n_unfinished_tasks, -n_completed) == n_completed:
            self.wake_worker(0)

    cdef void wait_until(self, int thread, atomic* counter, int64_t value, bint is_equal) noexcept nogil:
        """Spin, then sleep, until `(counter == value) == is_equal` or another pool reassigns the worker.

        Worker threads yield while spinning. One that shares its core would otherwise be preempted in the
        middle of a task that the calling thread is waiting for.
        """
        cdef WorkerState* worker = &self.workers[thread]
        cdef int n_spins = 0
        while should_wait(<void*>self, thread, counter, value, is_equal):
            if n_spins < MAX_SPINS:
                n_spins += 1
                SPIN_PAUSE()
                if thread and n_spins % SPINS_PER_YIELD == 0:
                    YIELD_CORE()
                continue
            atomic_store(&worker.is_sleeping, 1)
            # Another thread that clears `is_sleeping` releases `wake_lock`; that release must be consumed.
            if (
                should_wait(<void*>self, thread, counter, value, is_equal)
                or not atomic_exchange(&worker.is_sleeping, 0)
            ):
                PyThread_acquire_lock(worker.wake_lock, WAIT_LOCK)

    cdef void wake_worker(self, int thread) noexcept nogil:
        cdef WorkerState* worker = &self.workers[thread]
        if atomic_load(&worker.is_sleeping) and atomic_exchange(&worker.is_sleeping, 0):
            PyThread_release_lock(worker.wake_lock)


cdef class MapContext:
    """The state of one `ThreadPool.map` call."""

    cdef object function
    cdef list items  # each is replaced by its result
    cdef list errors

    def __cinit__(self, function, items):
        self.function = function
        self.items = list(items)
        self.errors = []


cdef void run_map_task(void* context, Py_ssize_t index, int thread) noexcept with gil:
    cdef MapContext map_context = <MapContext>context
    try:
        if not map_context.errors:
            map_context.items[index] = map_context.function(map_context.items[index], thread)
    except BaseException as error:
        map_context.errors.append(error)
