"""Branch-free computation of each row's leaf in a small finished tree, as a uint8 node index.

Every split is evaluated for every row, 32 rows per instruction, which is faster than partitioning rows.
"""

from libc.stdint cimport int8_t
from libc.string cimport memset

from boostcore.data.binning.feature_layout cimport NO_DEFAULT
from boostcore.runtime.simd cimport BASELINE, get_simd_level, inline_void, void_avx2
from boostcore.tree.nodes cimport LEAF, SplitCondition

cdef enum:
    MAX_NODES = 256
    TILE_ROWS = 8192


cdef bint can_assign_leaves(
    const TreeNode* tree, int n_nodes, const FeatureLayout* feature_layouts
) noexcept nogil:
    """Return True if the tree has at most MAX_NODES nodes, and only numeric splits on dedicated columns."""
    cdef const SplitCondition* split
    cdef int node
    if n_nodes > MAX_NODES:
        return False
    for node in range(n_nodes):
        if tree[node].left == LEAF:
            continue
        split = &tree[node].split
        if split.is_categorical or feature_layouts[split.feature].default_bin != NO_DEFAULT:
            return False
    return True


cdef inline inline_void apply_split(
    const TreeNode* node, uint8_t node_index, const uint8_t* bins, Py_ssize_t n_rows, uint8_t* leaf_indices
) noexcept nogil:
    """Replace each `node_index` in `leaf_indices` by the index of the row's child.

    SIMD byte comparisons are signed, so the bins are shifted. A shift of 128 preserves their order; with
    127, the missing bin 0 becomes the highest value and goes right.
    """
    cdef uint8_t shift = 127 + (node.split.missing_left != 0), left = node.left, current, child
    cdef int8_t threshold = <int8_t>(node.split.bin + shift)
    cdef Py_ssize_t row
    for row in range(n_rows):
        current = leaf_indices[row]
        child = left + (<int8_t>(bins[row] + shift) > threshold)
        leaf_indices[row] = child if current == node_index else current


cdef inline inline_void assign_tile(
    const LeafAssignmentTask* task, Py_ssize_t start, Py_ssize_t n_rows
) noexcept nogil:
    cdef const uint8_t* bins
    cdef int node, column
    memset(task.leaf_indices + start, 0, n_rows)
    for node in range(task.n_nodes):
        if task.tree[node].left != LEAF:
            column = task.feature_layouts[task.tree[node].split.feature].column
            bins = task.column_major_bins + column * task.n_rows + start
            apply_split(&task.tree[node], node, bins, n_rows, task.leaf_indices + start)


cdef void_avx2 assign_tile_avx2(
    const LeafAssignmentTask* task, Py_ssize_t start, Py_ssize_t n_rows
) noexcept nogil:
    assign_tile(task, start, n_rows)


cdef void assign_row_range(const LeafAssignmentTask* task, Py_ssize_t start, Py_ssize_t stop) noexcept nogil:
    """Write `task.leaf_indices[start:stop]`."""
    while start < stop:
        if get_simd_level() == BASELINE:
            assign_tile(task, start, min(<Py_ssize_t>TILE_ROWS, stop - start))
        else:
            assign_tile_avx2(task, start, min(<Py_ssize_t>TILE_ROWS, stop - start))
        start += TILE_ROWS
