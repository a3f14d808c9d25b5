from libc.stdint cimport uint8_t

from boostcore.data.binning.feature_layout cimport FeatureLayout
from boostcore.tree.nodes cimport TreeNode

# A tree, the uint8 bins that its splits read, and the output array.
cdef struct LeafAssignmentTask:
    const TreeNode* tree
    int n_nodes
    const FeatureLayout* feature_layouts
    const uint8_t* column_major_bins  # (n_columns, n_rows)
    Py_ssize_t n_rows
    uint8_t* leaf_indices  # (n_rows,)

cdef bint can_assign_leaves(
    const TreeNode* tree, int n_nodes, const FeatureLayout* feature_layouts
) noexcept nogil
cdef void assign_row_range(const LeafAssignmentTask* task, Py_ssize_t start, Py_ssize_t stop) noexcept nogil
