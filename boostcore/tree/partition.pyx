"""The assignment of rows to the nodes of a tree.

The rows are divided into segments, which are partitioned independently: threads share no data, a row
index fits in 16 bits, and a segment's slice of a column stays in the L1 or L2 cache. In a very large tree
most nodes would be empty in most segments, so its small nodes use a single list of row indices instead.
"""

cimport cython
from libc.stdlib cimport free, malloc
from libc.string cimport memcpy, memset

from boostcore.data.binning.feature_layout cimport NO_COLUMN, NO_DEFAULT
from boostcore.tree.leaf_assignment cimport LeafAssignmentTask, assign_row_range, can_assign_leaves
from boostcore.tree.nodes cimport LEAF, SplitCondition, goes_left
from boostcore.tree.partition_kernels cimport build_direction_table, partition_rows, select_rows

import numpy as np

from boostcore.runtime.memory import grow_array

cdef enum:
    MAX_ROWS_PER_SEGMENT = 32768
    MIN_PARALLEL_ROWS = 2048
    MAX_LIST_ROWS_PER_SEGMENT = 64  # a node with at most this mean can use an index list

cdef enum:  # each thread's scratch buffers
    RIGHT_ROWS_BUFFER
    DIRECTION_TABLE_BUFFER
    COLUMN_BUFFER
    N_SCRATCH_BUFFERS

MIN_NODES_FOR_INDEX_LISTS = 1024  # exclusive
INDEX_RANGE_DTYPE = np.dtype([("start", np.int32), ("stop", np.int32)])
NODE_ROWS_DTYPE = np.dtype([("slot", np.int32), ("list_range", INDEX_RANGE_DTYPE)])

cdef struct PartitionTask:
    void* partition
    const TreeNode* tree
    const int* nodes  # NULL means the nodes [0, n_nodes)
    int n_nodes

cdef struct SegmentAssignmentTask:
    LeafAssignmentTask assignment
    Py_ssize_t rows_per_segment

cdef struct RowSelectionTask:
    void* partition
    const uint8_t* row_mask  # NULL selects all rows
    uint8_t mask_value


cdef void run_partition_task(void* context, Py_ssize_t segment, int thread) noexcept nogil:
    cdef const PartitionTask* task = <const PartitionTask*>context
    cdef int i, node
    for i in range(task.n_nodes):
        node = task.nodes[i] if task.nodes else i
        (<RowPartition>task.partition).split_segment(task.tree, node, segment, thread)


cdef void run_assignment_task(void* context, Py_ssize_t segment, int thread) noexcept nogil:
    cdef const SegmentAssignmentTask* task = <const SegmentAssignmentTask*>context
    cdef Py_ssize_t start = segment * task.rows_per_segment
    assign_row_range(&task.assignment, start, min(start + task.rows_per_segment, task.assignment.n_rows))


cdef void run_selection_task(void* context, Py_ssize_t segment, int thread) noexcept nogil:
    cdef const RowSelectionTask* task = <const RowSelectionTask*>context
    initialize_root(<RowPartition>task.partition, task.row_mask, task.mask_value, segment)


cdef void initialize_root(
    RowPartition partition, const uint8_t* row_mask, uint8_t mask_value, Py_ssize_t segment
) noexcept nogil:
    """Assign the selected rows of `segment` to node 0."""
    cdef Py_ssize_t start = segment * partition.rows_per_segment
    cdef Py_ssize_t n_rows = max(0, min(partition.rows_per_segment, partition.n_rows - start))
    cdef const uint8_t* segment_mask = row_mask + start if row_mask else NULL
    cdef int n_selected = select_rows(
        segment_mask, mask_value, n_rows, &partition.segment_indices[segment, 0]
    )
    partition.segment_ranges[0, segment] = IndexRange(0, n_selected)


@cython.final
cdef class RowPartition:
    """A subset of the rows of a BinnedTable, each assigned to one node of a tree.

    Parameters
    ----------
    table : BinnedTable
        The rows. Call `reset` or `assign_leaves` before any other method.
    thread_pool : ThreadPool
        Processes the segments in parallel.
    """

    def __init__(self, table, ThreadPool thread_pool):
        self.thread_pool = thread_pool
        self.n_rows = table.n_rows
        self.min_nodes_for_index_lists = MIN_NODES_FOR_INDEX_LISTS
        n_active_threads = max(1, min(thread_pool.n_threads, self.n_rows // MIN_PARALLEL_ROWS))
        self.n_segments = n_active_threads * (self.n_rows // (n_active_threads * MAX_ROWS_PER_SEGMENT) + 1)
        self.rows_per_segment = self.n_rows // self.n_segments + 1
        self.segment_indices = np.empty((self.n_segments, self.rows_per_segment), np.uint16)
        self.segment_ranges = np.zeros((128, self.n_segments), INDEX_RANGE_DTYPE)
        self.node_rows = np.zeros(128, NODE_ROWS_DTYPE)
        self.index_lists = np.empty(0, np.uint32)
        self.leaf_indices = np.empty(self.n_rows, np.uint8)

        self.feature_layouts = table.layout.feature_layouts
        self.column_major_bins = table.column_major_bins.view(np.uint8)
        self.bin_itemsize = table.column_major_bins.itemsize
        self.has_row_major_bins = table.row_major_bins is not None
        if self.has_row_major_bins:
            self.row_major_bins = table.row_major_bins.view(np.uint8)
        self.has_sparse_entries = table.sparse_entries is not None
        if self.has_sparse_entries:
            self.sparse_feature_offsets, self.sparse_rows, self.sparse_values = (
                table.sparse_entries_by_feature
            )
        capacity = max(self.rows_per_segment, 256, table.layout.feature_layouts["n_bins"].max()) + 64
        self.scratch = np.empty((thread_pool.n_threads, N_SCRATCH_BUFFERS, capacity), np.uint16)

    def reset(self, const uint8_t[::1] row_mask=None, bint mask_value=True):
        """Assign a subset of the rows to the root, and discard all other nodes.

        Parameters
        ----------
        row_mask : ndarray of uint8, shape (n_rows,), or None
            None selects all rows.
        mask_value : bool
            The rows with ``row_mask == mask_value`` are selected.
        """
        cdef RowSelectionTask task = RowSelectionTask(<void*>self, NULL, mask_value)
        if row_mask is not None and self.n_rows:
            task.row_mask = &row_mask[0]
        self.node_rows[0].slot = 0
        self.n_slots = 1
        self.n_index_list_rows = 0
        self.has_leaf_indices = False
        with nogil:
            self.thread_pool.parallel_for(self.n_segments, run_selection_task, &task)

    def assign_leaves(self, bytes node_buffer not None):
        """Assign all rows of the table to their leaves with the branch-free kernel, if it applies.

        Parameters
        ----------
        node_buffer : bytes
            The TreeNode records of a finished tree.

        Returns
        -------
        bool
            False if the kernel does not support the tree or the table; the partition is then unchanged.
        """
        cdef const TreeNode* tree = <const TreeNode*><const char*>node_buffer
        cdef int n_nodes = len(node_buffer) // sizeof(TreeNode)
        cdef const FeatureLayout* feature_layouts = &self.feature_layouts[0]
        if self.bin_itemsize > 1 or self.n_rows == 0 or not can_assign_leaves(tree, n_nodes, feature_layouts):
            return False
        cdef LeafAssignmentTask assignment = LeafAssignmentTask(
            tree, n_nodes, feature_layouts, &self.column_major_bins[0, 0], self.n_rows, &self.leaf_indices[0]
        )
        cdef SegmentAssignmentTask task = SegmentAssignmentTask(assignment, self.rows_per_segment)
        with nogil:
            self.thread_pool.parallel_for(self.n_segments, run_assignment_task, &task)
        self.has_leaf_indices = True
        return True

    def apply_tree(self, bytes node_buffer not None):
        """Move the root's rows to the leaves of a finished tree, whose TreeNode records are `node_buffer`."""
        cdef const TreeNode* tree = <const TreeNode*><const char*>node_buffer
        cdef int node, n_nodes = len(node_buffer) // sizeof(TreeNode)
        cdef PartitionTask task = PartitionTask(<void*>self, tree, NULL, n_nodes)
        with nogil:
            if n_nodes > self.min_nodes_for_index_lists:
                for node in range(n_nodes):
                    if tree[node].left != LEAF:
                        self.split_nodes(tree, n_nodes, &node, 1)
            else:
                self.reserve_capacity(n_nodes, n_nodes)
                for node in range(n_nodes):
                    self.node_rows[node].slot = node
                self.thread_pool.parallel_for(self.n_segments, run_partition_task, &task)

    cdef int reserve_capacity(self, Py_ssize_t n_nodes, Py_ssize_t n_slots) except -1 nogil:
        # A local variable of a Python type would make every call acquire the GIL.
        cdef Py_ssize_t max_list_rows = MAX_LIST_ROWS_PER_SEGMENT * self.n_segments
        if n_nodes > self.node_rows.shape[0]:
            with gil:
                self.node_rows = grow_array(self.node_rows.base, 2 * n_nodes)
        if n_slots > self.segment_ranges.shape[0]:
            with gil:
                self.segment_ranges = grow_array(self.segment_ranges.base, 2 * n_slots)
        if n_nodes > self.min_nodes_for_index_lists and self.index_lists.shape[0] == 0:
            with gil:
                self.index_lists = np.empty(self.n_rows + max_list_rows, np.uint32)
        return 0

    cdef int64_t count_rows(self, int node) noexcept nogil:
        cdef NodeRows node_rows = self.node_rows[node]
        cdef IndexRange span
        cdef int64_t n_rows = 0
        cdef Py_ssize_t segment
        if node_rows.slot == INDEX_LIST:
            return node_rows.list_range.stop - node_rows.list_range.start
        for segment in range(self.n_segments):
            span = self.segment_ranges[node_rows.slot, segment]
            n_rows += span.stop - span.start
        return n_rows

    cdef const uint32_t* get_row_indices(self, int node, uint32_t* buffer) noexcept nogil:
        """Return the node's index list if it has one; otherwise write its rows to `buffer` and return it."""
        cdef NodeRows node_rows = self.node_rows[node]
        cdef IndexRange span
        cdef Py_ssize_t segment, i, n_rows = 0
        if node_rows.slot == INDEX_LIST:
            return &self.index_lists[node_rows.list_range.start]
        for segment in range(self.n_segments):
            span = self.segment_ranges[node_rows.slot, segment]
            for i in range(span.start, span.stop):
                buffer[n_rows] = segment * self.rows_per_segment + self.segment_indices[segment, i]
                n_rows += 1
        return buffer

    cdef int split_nodes(
        self, const TreeNode* tree, int n_tree_nodes, const int* nodes, int n_nodes
    ) except -1 nogil:
        """Move the rows of `nodes`, which are indices into `tree`, to their children."""
        cdef PartitionTask task = PartitionTask(<void*>self, tree, nodes, n_nodes)
        cdef Py_ssize_t i, child, n_rows, segment
        cdef Py_ssize_t segment_work = 0  # rows plus nodes to be split segment by segment
        cdef bint uses_index_lists = n_tree_nodes > self.min_nodes_for_index_lists
        self.reserve_capacity(n_tree_nodes, self.n_slots + 2 * n_nodes)
        for i in range(n_nodes):
            n_rows = self.count_rows(nodes[i])
            if uses_index_lists and n_rows <= MAX_LIST_ROWS_PER_SEGMENT * self.n_segments:
                self.split_index_list(&tree[nodes[i]], self.convert_to_index_list(nodes[i], n_rows))
                continue
            segment_work += n_rows + 1
            for child in range(2):
                self.node_rows[tree[nodes[i]].left + child].slot = self.n_slots + child
            self.n_slots += 2
        if segment_work > MIN_PARALLEL_ROWS:
            self.thread_pool.parallel_for(self.n_segments, run_partition_task, &task)
        elif segment_work > 0:
            for segment in range(self.n_segments):
                run_partition_task(&task, segment, 0)
        return 0

    cdef int renumber_nodes(self, const int* old_indices, int n_nodes) except -1 nogil:
        """Assign the rows of node `old_indices[i]` to node i. A node's range stays valid after a split."""
        cdef NodeRows* renumbered = <NodeRows*>malloc(n_nodes * sizeof(NodeRows))
        cdef int i
        if renumbered == NULL:
            with gil:
                raise MemoryError
        for i in range(n_nodes):
            renumbered[i] = self.node_rows[old_indices[i]]
        memcpy(&self.node_rows[0], renumbered, n_nodes * sizeof(NodeRows))
        free(renumbered)
        return 0

    cdef IndexRange convert_to_index_list(self, int node, int n_rows) noexcept nogil:
        """Return the node's range of `index_lists`, after copying its rows there if necessary."""
        cdef int start = self.n_index_list_rows
        if self.node_rows[node].slot != INDEX_LIST:
            self.get_row_indices(node, &self.index_lists[start])
            self.node_rows[node] = NodeRows(INDEX_LIST, IndexRange(start, start + n_rows))
            self.n_index_list_rows += n_rows
        return self.node_rows[node].list_range

    cdef void split_index_list(self, const TreeNode* node, IndexRange span) noexcept nogil:
        """Stably partition the range `span` of `index_lists` between the children of `node`."""
        cdef int i, n_left = 0, n_rows = span.stop - span.start
        cdef uint32_t* rows = &self.index_lists[span.start]
        cdef uint32_t* right_rows = &self.index_lists[self.n_rows]
        cdef uint8_t* is_left = <uint8_t*>&self.scratch[0, <int>DIRECTION_TABLE_BUFFER, 0]
        cdef SplitCondition split = node.split  # a local copy cannot alias `rows`
        cdef const FeatureLayout* layout = &self.feature_layouts[split.feature]
        cdef bint stores_byte_bins = self.bin_itemsize == 1 and layout.default_bin == NO_DEFAULT
        cdef size_t stride
        cdef const uint8_t* column
        cdef const uint8_t* value
        cdef uint32_t row
        if n_rows:
            column = self.get_column_pointer(layout.column, &stride)
            if not stores_byte_bins:
                build_direction_table(&node.split, layout, is_left)
            for i in range(n_rows):
                row = rows[i]
                rows[n_left] = row
                right_rows[i - n_left] = row
                value = column + row * stride if column else NULL
                if stores_byte_bins:
                    n_left += goes_left(&split, value[0])
                else:
                    n_left += is_left[self.get_stored_value(split.feature, value, row)]
            memcpy(rows + n_left, right_rows, (n_rows - n_left) * sizeof(uint32_t))
        self.node_rows[node.left] = NodeRows(INDEX_LIST, IndexRange(span.start, span.start + n_left))
        self.node_rows[node.left + 1] = NodeRows(INDEX_LIST, IndexRange(span.start + n_left, span.stop))

    cdef const uint8_t* get_column_pointer(self, int column, size_t* stride) noexcept nogil:
        """Return the address of a stored column's row 0, or NULL for NO_COLUMN; set `stride`, in bytes.

        The row-major copy is preferred, since the split search has just read a small node's rows from it.
        """
        cdef unsigned int byte_offset = column * self.bin_itemsize, panel_bytes
        if column == NO_COLUMN:
            return NULL
        if self.has_row_major_bins:
            panel_bytes = self.row_major_bins.shape[2]
            stride[0] = panel_bytes
            return &self.row_major_bins[byte_offset // panel_bytes, 0, byte_offset % panel_bytes]
        stride[0] = self.bin_itemsize
        return &self.column_major_bins[column, 0]

    cdef int get_stored_value(self, int feature, const uint8_t* value, int64_t row) noexcept nogil:
        """Return the sparse entry of (row, feature) if there is one, else `value[0]`, or 0 for NULL."""
        cdef int64_t entry, stop
        if self.has_sparse_entries:
            stop = self.sparse_feature_offsets[feature + 1]
            entry = find_lower_bound(self.sparse_rows, self.sparse_feature_offsets[feature], stop, row)
            if entry < stop and self.sparse_rows[entry] == row:
                return self.sparse_values[entry]
        if value == NULL:
            return 0
        return value[0] if self.bin_itemsize == 1 else (<const uint16_t*>value)[0]

    cdef void split_segment(
        self, const TreeNode* tree, int node, Py_ssize_t segment, int thread
    ) noexcept nogil:
        """Partition the node's rows in `segment`. Leaves and nodes with an index list are skipped."""
        if tree[node].left == LEAF or self.node_rows[node].slot == INDEX_LIST:
            return
        cdef const SplitCondition* split = &tree[node].split
        cdef IndexRange span = self.segment_ranges[self.node_rows[node].slot, segment]
        cdef Py_ssize_t n_rows = span.stop - span.start, boundary = span.start
        cdef uint16_t* rows = &self.segment_indices[segment, 0] + span.start
        cdef uint16_t* right_rows = &self.scratch[thread, <int>RIGHT_ROWS_BUFFER, 0]
        cdef uint8_t* is_left = <uint8_t*>&self.scratch[thread, <int>DIRECTION_TABLE_BUFFER, 0]
        cdef const uint8_t* column
        if n_rows:
            column = self.get_segment_column(split.feature, segment, thread)
            build_direction_table(split, &self.feature_layouts[split.feature], is_left)
            if self.bin_itemsize == 1:
                boundary += partition_rows(rows, n_rows, column, is_left, right_rows)
            else:
                boundary += partition_rows(rows, n_rows, <const uint16_t*>column, is_left, right_rows)
        cdef int left_slot = self.node_rows[tree[node].left].slot
        self.segment_ranges[left_slot, segment] = IndexRange(span.start, boundary)
        self.segment_ranges[left_slot + 1, segment] = IndexRange(boundary, span.stop)

    cdef const uint8_t* get_segment_column(self, int feature, Py_ssize_t segment, int thread) noexcept nogil:
        """Return the stored values of `feature` in `segment`; sparse entries are merged into a copy."""
        cdef Py_ssize_t start = segment * self.rows_per_segment
        cdef Py_ssize_t n_rows = min(self.rows_per_segment, self.n_rows - start)
        cdef int column = self.feature_layouts[feature].column
        cdef int64_t entry, start_entry = 0, stop_entry = 0
        if self.has_sparse_entries:
            start_entry = self.sparse_feature_offsets[feature]
            stop_entry = self.sparse_feature_offsets[feature + 1]
            start_entry = find_lower_bound(self.sparse_rows, start_entry, stop_entry, start)
            stop_entry = find_lower_bound(self.sparse_rows, start_entry, stop_entry, start + n_rows)
        if column != NO_COLUMN and start_entry == stop_entry:
            return &self.column_major_bins[column, start * self.bin_itemsize]
        cdef uint16_t* copy = &self.scratch[thread, <int>COLUMN_BUFFER, 0]
        if column == NO_COLUMN:
            memset(copy, 0, n_rows * self.bin_itemsize)
        else:
            memcpy(
                copy, &self.column_major_bins[column, start * self.bin_itemsize], n_rows * self.bin_itemsize
            )
        for entry in range(start_entry, stop_entry):
            if self.bin_itemsize == 1:
                (<uint8_t*>copy)[self.sparse_rows[entry] - start] = self.sparse_values[entry]
            else:
                copy[self.sparse_rows[entry] - start] = self.sparse_values[entry]
        return <const uint8_t*>copy


cdef inline int64_t find_lower_bound(
    const int32_t[::1] sorted_rows, int64_t low, int64_t high, int64_t row
) noexcept nogil:
    """Return the first index in [low, high) whose value is at least `row`, or `high`."""
    cdef int64_t middle
    while low < high:
        middle = (low + high) >> 1
        if sorted_rows[middle] < row:
            low = middle + 1
        else:
            high = middle
    return low
