"""The interface between the grower and a device, which returns the best splits of batches of nodes.

An evaluator owns the rows and the histograms, including their subtraction and any allreduce. To the grower, a
histogram's address is only a handle, which may point to device memory.
"""

from libc.stdlib cimport free, malloc

import numpy as np

from boostcore.tree.histogram_builder import MAX_BATCH_SPLITS


cdef class SplitEvaluator:
    """Collects up to MAX_BATCH_SPLITS sibling tasks, and runs them as one batch.

    A subclass also has the Python attribute `partition` and the method `set_gradients`.

    Parameters
    ----------
    layout : HistogramLayout
    params : TreeParams
    """

    def __init__(self, layout, params):
        n_features = len(layout.feature_layouts)
        directions = np.zeros(n_features, np.int8) if params.monotone is None else params.monotone
        self.tree = MutableTree()
        self.split_finder = SplitFinder(layout, directions, params.random_thresholds)
        self.tasks = <SiblingTask*>malloc(MAX_BATCH_SPLITS * sizeof(SiblingTask))
        self.histogram_requests = <HistogramRequest*>malloc(2 * MAX_BATCH_SPLITS * sizeof(HistogramRequest))
        if self.tasks == NULL or self.histogram_requests == NULL:
            raise MemoryError

    def __dealloc__(self):
        free(self.tasks)
        free(self.histogram_requests)

    cdef SiblingTask* add_sibling_task(self) noexcept nogil:
        """Append an empty task to the batch, and return it for the caller to fill in."""
        cdef SiblingTask* task = &self.tasks[self.n_tasks]
        task.histogram_request_offset = self.n_histogram_requests
        task.n_histogram_requests = 0
        task.parent_histogram = NULL
        task.n_split_requests = 0
        self.n_tasks += 1
        return task

    cdef void add_histogram_request(self, int node, int64_t* histogram) noexcept nogil:
        """Make the latest task build the histogram of `node` in the buffer `histogram`."""
        self.histogram_requests[self.n_histogram_requests] = HistogramRequest(node, histogram, 0, 0)
        self.tasks[self.n_tasks - 1].n_histogram_requests += 1
        self.n_histogram_requests += 1

    cdef int run_batch(self) except -1 nogil:
        """Run the tasks added since the previous batch. They stay readable until the next is added."""
        cdef int n_tasks = self.n_tasks
        cdef int n_histogram_requests = self.n_histogram_requests
        self.n_tasks = 0
        self.n_histogram_requests = 0
        return self.run_tasks(n_tasks, n_histogram_requests)

    cdef HistogramPool create_histogram_pool(self, int n_channels, int n_leaves, bint disable_eviction):
        """Allocate the histograms of all further batches. See HistogramPool for the parameters."""
        raise NotImplementedError

    cdef begin_tree(self, double category_smoothing, double category_penalty):
        """Prepare for `tree`, which has just been reset. The parameters are in quantized units."""
        raise NotImplementedError

    cdef int split_nodes(self, const int* nodes, int n_nodes) except -1 nogil:
        """Move the rows of `nodes` to their children, unless that is deferred to the children's task."""
        return 0

    cdef int renumber_nodes(self, const int* old_indices, int n_nodes) except -1 nogil:
        """Record that node i of the finished tree had the index `old_indices[i]` during growth."""
        return 0

    cdef int64_t count_rows(self, int node) noexcept nogil:
        """Return the number of rows in `node`, or -1 if unknown. It may affect speed, never the model."""
        return -1

    cdef int run_tasks(self, int n_tasks, int n_histogram_requests) except -1 nogil:
        with gil:
            raise NotImplementedError

    cdef void write_root_stats(self) noexcept nogil:
        """Set the statistics of the root of `tree`, whose histogram the latest batch has built."""

    cdef bint write_best_split(self, int task_index, int request_index, SplitResult* result) noexcept nogil:
        """Return whether a request of the latest batch has a valid split.

        If it has, write the best one to `result`, and set the `left_stats` of the request's nodes.
        """
        return False
