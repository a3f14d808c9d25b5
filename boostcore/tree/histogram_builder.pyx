"""The interface through which the grower accesses the training rows, and its CPU implementation."""

from libc.stdlib cimport free, malloc
from libc.string cimport memset

from boostcore.data.binning.feature_layout cimport LANES
from boostcore.tree.histogram cimport RowRange, accumulate_groups, accumulate_sparse_entries, add_histograms

from boostcore.runtime.memory import allocate_aligned_zeros

MAX_BATCH_SPLITS = 256  # splits that the grower applies in one batch

cdef enum:
    PARTIALS_PER_THREAD = 4
    MIN_ROWS_PER_CHUNK = 1000  # fewer do not amortize clearing and merging a partial histogram


cdef class HistogramBuilder:
    """Partitions rows and builds their histograms. At the start of a tree, its rows are all in node 0."""

    cdef int split_nodes(
        self, const TreeNode* tree, int n_tree_nodes, const int* nodes, int n_nodes
    ) except -1 nogil:
        """Move the rows of `nodes`, which are indices into `tree`, to their children."""
        with gil:
            raise NotImplementedError

    cdef int renumber_nodes(self, const int* old_indices, int n_nodes) except -1 nogil:
        """Record that node i of the finished tree had the index `old_indices[i]` during growth."""
        return 0

    cdef int64_t count_rows(self, int node) noexcept nogil:
        """Return the number of rows in `node`, or -1 if unknown. It may affect speed, never the model."""
        return -1

    cdef int begin_histograms(self, HistogramRequest* requests, int n_requests) except -1 nogil:
        """Start building a batch of histograms. A group is valid only after `finish_histogram`."""
        with gil:
            raise NotImplementedError

    cdef void finish_histogram(
        self, const HistogramRequest* request, int start_group, int stop_group
    ) noexcept nogil:
        """Complete the groups [start_group, stop_group) of a histogram, on the thread that scans them."""


cdef void run_chunk_task(void* context, Py_ssize_t task_index, int thread) noexcept nogil:
    (<CpuHistogramBuilder>context).accumulate_chunk((<CpuHistogramBuilder>context).chunks[task_index])


cdef class CpuHistogramBuilder(HistogramBuilder):
    """Builds histograms of rows in this process's memory.

    A large node is parallelized over rows, with a partial histogram per chunk. A small node, or any node
    of a wide table, is parallelized over features in `finish_histogram`, which needs no merge.

    Parameters
    ----------
    table : BinnedTable
        The training rows. It must have `row_major_bins`.
    thread_pool : ThreadPool
        Runs the kernels.
    """

    def __init__(self, table, ThreadPool thread_pool):
        cdef const int64_t[::1] group_offsets = table.layout.group_offsets
        cdef const int64_t[::1] sparse_row_offsets
        cdef const uint32_t[::1] sparse_bin_offsets
        cdef size_t max_chunks = 2 * MAX_BATCH_SPLITS + PARTIALS_PER_THREAD * thread_pool.n_threads
        self.table = table
        self.thread_pool = thread_pool
        self.partition = RowPartition(table, thread_pool)
        self.prefers_batches = thread_pool.n_threads > 2  # even one small node can occupy two threads
        self.n_groups = len(group_offsets) - 1
        self.data.row_major_bins = <const uint8_t*><size_t>table.row_major_bins.ctypes.data
        self.data.n_rows = table.n_rows
        self.data.bin_itemsize = table.row_major_bins.itemsize
        self.data.groups_per_panel = table.row_major_bins.shape[2] // LANES
        self.data.n_columns = table.layout.n_columns
        self.data.n_total_bins = table.layout.n_total_bins
        self.data.group_offsets = &group_offsets[0]
        if table.sparse_entries is not None and table.sparse_entries.nnz:
            # Two threads may both compute this cached property, and the table retains only one result.
            self.sparse_arrays = table.sparse_bin_offsets
            sparse_row_offsets, sparse_bin_offsets = self.sparse_arrays
            self.data.sparse_row_offsets = &sparse_row_offsets[0]
            self.data.sparse_bin_offsets = &sparse_bin_offsets[0]
        self.chunks = <HistogramChunk*>malloc(max_chunks * sizeof(HistogramChunk))
        if self.chunks == NULL:
            raise MemoryError

    def __dealloc__(self):
        free(self.chunks)

    def set_gradients(self, const int64_t[:, ::1] quantized_gradients):
        """Set the next tree's gradients: int64, shape (n_channels, n_rows). They are not copied."""
        cdef Py_ssize_t n_channels = len(quantized_gradients)
        if n_channels != self.data.n_channels:
            shape = (PARTIALS_PER_THREAD * self.thread_pool.n_threads, n_channels * self.data.n_total_bins)
            self.partial_histograms = allocate_aligned_zeros(shape, "int64")
        self.quantized_gradients = quantized_gradients
        self.data.n_channels = n_channels
        self.data.quantized_gradients = &quantized_gradients[0, 0] if self.data.n_rows else NULL

    cdef int split_nodes(
        self, const TreeNode* tree, int n_tree_nodes, const int* nodes, int n_nodes
    ) except -1 nogil:
        return self.partition.split_nodes(tree, n_tree_nodes, nodes, n_nodes)

    cdef int renumber_nodes(self, const int* old_indices, int n_nodes) except -1 nogil:
        return self.partition.renumber_nodes(old_indices, n_nodes)

    cdef int64_t count_rows(self, int node) noexcept nogil:
        return self.partition.count_rows(node)

    cdef int begin_histograms(self, HistogramRequest* requests, int n_requests) except -1 nogil:
        cdef int i, chunk_index, n_tasks = 0, n_partials = 0, n_threads = self.thread_pool.n_threads
        cdef int64_t n_rows, n_batch_rows = 1
        cdef bint has_sparse_entries = self.data.sparse_row_offsets != NULL
        cdef bint is_row_parallel = n_threads > 1 and (
            has_sparse_entries or self.n_groups < 4 * n_threads * self.data.groups_per_panel
        )
        for i in range(n_requests):
            n_batch_rows += self.partition.count_rows(requests[i].node)
        for i in range(n_requests):
            n_rows = self.partition.count_rows(requests[i].node)
            requests[i].n_chunks = min(
                n_threads,
                n_rows // MIN_ROWS_PER_CHUNK,
                PARTIALS_PER_THREAD * n_threads * n_rows // n_batch_rows + 1,
            )
            if requests[i].n_chunks < 2 or not is_row_parallel:
                # Sparse entries can update any group, so they cannot be deferred to `finish_histogram`.
                requests[i].n_chunks = 1 if has_sparse_entries else 0
            requests[i].first_partial = n_partials
            n_partials += max(0, requests[i].n_chunks - 1)
        for chunk_index in range(n_threads):
            for i in range(n_requests):
                if chunk_index < requests[i].n_chunks:
                    self.chunks[n_tasks] = HistogramChunk(&requests[i], chunk_index)
                    n_tasks += 1
        self.thread_pool.parallel_for(n_tasks, run_chunk_task, <void*>self)
        return 0

    cdef void accumulate_chunk(self, HistogramChunk chunk) noexcept nogil:
        cdef const HistogramRequest* request = chunk.request
        cdef int64_t n_rows = self.partition.count_rows(request.node)
        cdef RowRange rows = RowRange(
            request.node,
            n_rows * chunk.index // request.n_chunks,
            n_rows * (chunk.index + 1) // request.n_chunks,
        )
        cdef int64_t* histogram = request.histogram
        if chunk.index:
            histogram = &self.partial_histograms[request.first_partial + chunk.index - 1, 0]
        self.clear_groups(histogram, 0, self.n_groups)
        accumulate_groups(&self.data, self.partition, rows, 0, self.n_groups, histogram)
        if self.data.sparse_row_offsets != NULL:
            accumulate_sparse_entries(&self.data, self.partition, rows, histogram)

    cdef void finish_histogram(
        self, const HistogramRequest* request, int start_group, int stop_group
    ) noexcept nogil:
        cdef Py_ssize_t partial, channel, offset
        cdef Py_ssize_t n_bins = self.data.group_offsets[stop_group] - self.data.group_offsets[start_group]
        cdef RowRange rows
        if request.n_chunks == 0:
            rows = RowRange(request.node, 0, self.partition.count_rows(request.node))
            self.clear_groups(request.histogram, start_group, stop_group)
            accumulate_groups(&self.data, self.partition, rows, start_group, stop_group, request.histogram)
        for partial in range(request.first_partial, request.first_partial + request.n_chunks - 1):
            for channel in range(self.data.n_channels):
                offset = channel * self.data.n_total_bins + self.data.group_offsets[start_group]
                add_histograms(request.histogram + offset, &self.partial_histograms[partial, offset], n_bins)

    cdef void clear_groups(self, int64_t* histogram, int start_group, int stop_group) noexcept nogil:
        cdef Py_ssize_t channel, offset = self.data.group_offsets[start_group]
        cdef Py_ssize_t n_bins = self.data.group_offsets[stop_group] - offset
        for channel in range(self.data.n_channels):
            memset(histogram + channel * self.data.n_total_bins + offset, 0, n_bins * sizeof(int64_t))
