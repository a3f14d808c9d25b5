"""Operations on the rows of each leaf of a finished tree.

The tree is passed as `node_buffer`, the bytes of its TreeNode records. Its rows are passed as
`partitions`: one or two disjoint RowPartitions of the same table, to which the tree has been applied.
"""

from libc.stdint cimport int32_t, int64_t, uint8_t, uint16_t, uint32_t
from libc.stdlib cimport free, malloc

from boostcore.runtime.simd cimport CACHE_LINE, prefetch
from boostcore.tree.nodes cimport LEAF, TreeNode
from boostcore.tree.partition cimport INDEX_LIST, IndexRange, RowPartition

import numpy as np

ctypedef fused row_index_t:
    uint16_t
    uint32_t

cdef enum LeafOperationType:
    ADD_LEAF_VALUES
    SUM_GRADIENTS
    WRITE_LEAF_INDICES

cdef enum:
    MAX_PARTITIONS = 2

# The leaves of one partition, by how their rows are stored.
cdef struct PartitionLeaves:
    void* partition
    const int* nodes  # (n_nodes,): segmented leaves from the front, leaves with an index list from the back
    int n_segmented
    int n_index_lists

cdef struct LeafOperation:
    LeafOperationType type
    Py_ssize_t n_outputs
    char* row_data  # (n_outputs, n_rows): scores, gradient pairs or leaf indices
    Py_ssize_t row_itemsize  # bytes per element of `row_data`
    void* node_data  # leaf values (n_nodes, n_outputs), or sums (n_threads, n_nodes, n_outputs, 2)
    const double* multipliers  # SUM_GRADIENTS: for gradients and for hessians

cdef struct LeafTaskContext:
    LeafOperation operation
    const uint8_t* leaf_indices  # those of the first partition if it has them, otherwise NULL
    int n_nodes
    int n_partitions
    PartitionLeaves leaves[MAX_PARTITIONS]


cdef inline void sum_gradient_pairs(
    const float* gradient_pairs, const row_index_t* rows, IndexRange span, const double* multipliers,
    int64_t* sums,
) noexcept nogil:
    cdef Py_ssize_t i
    cdef int64_t gradient_sum = 0, hessian_sum = 0
    for i in range(span.start, span.stop):
        gradient_sum += <int64_t>(gradient_pairs[2 * <size_t>rows[i]] * multipliers[0])
        hessian_sum += <int64_t>(gradient_pairs[2 * <size_t>rows[i] + 1] * multipliers[1])
    sums[0] += gradient_sum
    sums[1] += hessian_sum


cdef inline void process_leaf(
    const LeafOperation* operation, Py_ssize_t node_offset, const row_index_t* rows, IndexRange span,
    char* row_data,
) noexcept nogil:
    """Apply `operation` to the range `span` of `rows`. `node_offset` is the leaf's index in `node_data`."""
    cdef Py_ssize_t i
    cdef double value
    cdef int64_t* sums
    if operation.type == ADD_LEAF_VALUES:
        value = (<double*>operation.node_data)[node_offset]
        for i in range(span.start, span.stop):
            (<double*>row_data)[rows[i]] += value
    elif operation.type == SUM_GRADIENTS:
        sums = <int64_t*>operation.node_data + 2 * node_offset
        sum_gradient_pairs(<float*>row_data, rows, span, operation.multipliers, sums)
    else:
        for i in range(span.start, span.stop):
            (<int32_t*>row_data)[rows[i]] = node_offset  # with one output, this is the node index


cdef void process_segment(
    RowPartition partition, const LeafOperation* operation, const PartitionLeaves* leaves, int n_nodes,
    Py_ssize_t segment, Py_ssize_t base_offset, char* row_data,
) noexcept nogil:
    """Process the rows of `segment`, and 1 / n_segments of the leaves that have an index list."""
    cdef Py_ssize_t i, node
    cdef Py_ssize_t start_list = leaves.n_index_lists * segment // partition.n_segments
    cdef Py_ssize_t stop_list = leaves.n_index_lists * (segment + 1) // partition.n_segments
    for i in range(leaves.n_segmented):
        node = leaves.nodes[i]
        process_leaf(
            operation, base_offset + node * operation.n_outputs, &partition.segment_indices[segment, 0],
            partition.segment_ranges[partition.node_rows[node].slot, segment],
            row_data + segment * partition.rows_per_segment * operation.row_itemsize,
        )
    for i in range(start_list, stop_list):
        node = leaves.nodes[n_nodes - 1 - i]
        process_leaf(
            operation, base_offset + node * operation.n_outputs, &partition.index_lists[0],
            partition.node_rows[node].list_range, row_data,
        )


cdef void process_by_leaf_index(
    const LeafOperation* operation, Py_ssize_t base_offset, const uint8_t* leaf_indices, Py_ssize_t start,
    Py_ssize_t stop, char* row_data,
) noexcept nogil:
    """Process the rows [start, stop) sequentially, reading each row's leaf from `leaf_indices`."""
    cdef const double* values = <double*>operation.node_data + base_offset
    cdef int64_t* sums
    cdef Py_ssize_t row, n_outputs = operation.n_outputs
    if operation.type == ADD_LEAF_VALUES:
        for row in range(start, stop):
            (<double*>row_data)[row] += values[leaf_indices[row] * n_outputs]
    elif operation.type == SUM_GRADIENTS:
        for row in range(start, stop):
            sums = <int64_t*>operation.node_data + 2 * (base_offset + leaf_indices[row] * n_outputs)
            sums[0] += <int64_t>((<float*>row_data)[2 * row] * operation.multipliers[0])
            sums[1] += <int64_t>((<float*>row_data)[2 * row + 1] * operation.multipliers[1])
    else:
        for row in range(start, stop):
            (<int32_t*>row_data)[row] = leaf_indices[row]


cdef void run_leaf_task(void* context, Py_ssize_t segment, int thread) noexcept nogil:
    cdef const LeafTaskContext* task = <const LeafTaskContext*>context
    cdef const LeafOperation* operation = &task.operation
    cdef Py_ssize_t n_rows = (<RowPartition>task.leaves[0].partition).n_rows
    cdef Py_ssize_t rows_per_segment = (<RowPartition>task.leaves[0].partition).rows_per_segment
    cdef Py_ssize_t start = segment * rows_per_segment, stop = min(start + rows_per_segment, n_rows)
    cdef Py_ssize_t segment_bytes = rows_per_segment * operation.row_itemsize
    cdef Py_ssize_t output, line, i, thread_offset = 0
    cdef char* row_data
    if operation.type == SUM_GRADIENTS:
        thread_offset = thread * task.n_nodes * operation.n_outputs
    for output in range(operation.n_outputs):
        row_data = operation.row_data + output * n_rows * operation.row_itemsize
        if task.leaf_indices:
            process_by_leaf_index(operation, thread_offset + output, task.leaf_indices, start, stop, row_data)
            continue
        for line in range(segment_bytes // CACHE_LINE):  # sequential loads are much faster than leaf order
            prefetch(row_data + segment * segment_bytes + line * CACHE_LINE)
        for i in range(task.n_partitions):
            process_segment(
                <RowPartition>task.leaves[i].partition, operation, &task.leaves[i], task.n_nodes, segment,
                thread_offset + output, row_data,
            )


cdef PartitionLeaves collect_leaves(
    RowPartition partition, const TreeNode* tree, int n_nodes, int* nodes
) noexcept nogil:
    """Write the leaves of `tree` to `nodes`, which has `n_nodes` entries, in PartitionLeaves order."""
    cdef PartitionLeaves leaves = PartitionLeaves(<void*>partition, nodes, 0, 0)
    cdef bint is_leaf, has_index_list
    cdef int node
    for node in range(n_nodes):  # branch-free, since a branch would often be mispredicted
        is_leaf = tree[node].left == LEAF
        has_index_list = partition.node_rows[node].slot == INDEX_LIST
        nodes[leaves.n_segmented] = node
        nodes[n_nodes - 1 - leaves.n_index_lists] = node
        leaves.n_segmented += is_leaf & (not has_index_list)
        leaves.n_index_lists += is_leaf & has_index_list
    return leaves


cdef for_each_leaf(list partitions, bytes node_buffer, LeafOperation operation):
    """Apply `operation` to the rows of every leaf, in parallel over the segments."""
    cdef const TreeNode* tree = <const TreeNode*><const char*>node_buffer
    cdef RowPartition partition = partitions[0]
    cdef LeafTaskContext task
    cdef int i
    task.operation = operation
    task.n_nodes = len(node_buffer) // sizeof(TreeNode)
    task.n_partitions = len(partitions)
    assert task.n_partitions <= MAX_PARTITIONS
    cdef int* nodes = <int*>malloc(task.n_partitions * task.n_nodes * sizeof(int))
    if nodes == NULL:
        raise MemoryError
    if partition.has_leaf_indices:
        task.leaf_indices = &partition.leaf_indices[0]
        task.leaves[0].partition = <void*>partition
    else:
        task.leaf_indices = NULL
        for i in range(task.n_partitions):
            task.leaves[i] = collect_leaves(partitions[i], tree, task.n_nodes, nodes + i * task.n_nodes)
    with nogil:
        partition.thread_pool.parallel_for(partition.n_segments, run_leaf_task, &task)
    free(nodes)


def add_leaf_values(partitions, node_buffer, const double[:, ::1] values, double[:, ::1] scores):
    """Add each leaf's values to the scores of its rows.

    Parameters
    ----------
    partitions : list of RowPartition
        The rows, assigned to the leaves.
    node_buffer : bytes
        The tree.
    values : ndarray of float64, shape (n_nodes, n_outputs)
        Only the entries of leaves are read.
    scores : ndarray of float64, shape (n_outputs, n_rows)
        Updated in place.
    """
    if scores.shape[1] == 0:
        return
    cdef LeafOperation operation = LeafOperation(
        ADD_LEAF_VALUES, len(scores), <char*>&scores[0, 0], sizeof(double), <void*>&values[0, 0], NULL
    )
    for_each_leaf(partitions, node_buffer, operation)


def sum_gradients(
    partitions, node_buffer, const float[:, :, ::1] gradient_pairs, const double[::1] multipliers
):
    """Sum the gradient pairs of each leaf in fixed point.

    Parameters
    ----------
    partitions : list of RowPartition
        The rows, assigned to the leaves.
    node_buffer : bytes
        The tree.
    gradient_pairs : ndarray of float32, shape (n_outputs, n_rows, 2)
        The gradients and hessians.
    multipliers : ndarray of float64, shape (2,)
        Gradients and hessians are multiplied by these, then truncated to integers.

    Returns
    -------
    ndarray of int64, shape (n_nodes, n_outputs, 2)
        Zero for internal nodes.
    """
    cdef int n_threads = (<RowPartition>partitions[0]).thread_pool.n_threads
    cdef LeafOperation operation
    sums = np.zeros((n_threads, len(node_buffer) // sizeof(TreeNode), len(gradient_pairs), 2), np.int64)
    cdef int64_t[:, :, :, ::1] sums_view = sums
    if gradient_pairs.shape[1]:
        operation = LeafOperation(
            SUM_GRADIENTS, len(gradient_pairs), <char*>&gradient_pairs[0, 0, 0], 2 * sizeof(float),
            &sums_view[0, 0, 0, 0], &multipliers[0],
        )
        for_each_leaf(partitions, node_buffer, operation)
    return sums.sum(axis=0) if n_threads > 1 else sums[0]


def write_leaf_indices(partitions, node_buffer, int32_t[::1] leaf_indices):
    """Write the node index of each row's leaf.

    Parameters
    ----------
    partitions : list of RowPartition
        The rows, assigned to the leaves.
    node_buffer : bytes
        The tree.
    leaf_indices : ndarray of int32, shape (n_rows,)
        Output. The entries of rows that are in no partition are not modified.
    """
    if len(leaf_indices) == 0:
        return
    cdef LeafOperation operation = LeafOperation(
        WRITE_LEAF_INDICES, 1, <char*>&leaf_indices[0], sizeof(int32_t), NULL, NULL
    )
    for_each_leaf(partitions, node_buffer, operation)
