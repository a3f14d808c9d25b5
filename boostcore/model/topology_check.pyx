"""Validation that the child indices of a Forest form binary trees."""

from libc.stdint cimport int32_t, int64_t, uint8_t, uint32_t

import numpy as np


def check_topology(
    const int64_t[::1] tree_start, const uint8_t[::1] is_leaf, const int32_t[::1] left,
    const int32_t[::1] right,
):
    """Raise ValueError unless children follow their only parent in the same tree, and are -1 at a leaf.

    `tree_start` has shape (n_trees + 1,) and must already be valid. The other arrays have shape (n_nodes,).
    """
    cdef uint8_t[::1] is_reachable = np.zeros(len(is_leaf), np.uint8)
    cdef Py_ssize_t tree, root, node, tree_size
    cdef Py_ssize_t n_splits = 0
    cdef int32_t left_child, right_child
    cdef bint leaves_have_no_children = True
    cdef bint children_after_parent = True
    cdef bint is_split, has_valid_children
    for tree in range(len(tree_start) - 1):
        root = tree_start[tree]
        tree_size = tree_start[tree + 1] - root
        is_reachable[root] = True
        for node in range(tree_size):
            # Branch-free, because the order of leaves and splits is unpredictable.
            is_split = not is_leaf[root + node]
            left_child = left[root + node]
            right_child = right[root + node]
            has_valid_children = (node < min(left_child, right_child)) & (
                max(<uint32_t>left_child, <uint32_t>right_child) < tree_size
            )
            leaves_have_no_children &= is_split | ((left_child & right_child) == -1)
            children_after_parent &= has_valid_children | (not is_split)
            # An invalid child index is replaced by 0, the root.
            is_reachable[root + left_child * has_valid_children] = True
            is_reachable[root + right_child * has_valid_children] = True
            n_splits += is_split
    if not leaves_have_no_children:
        raise ValueError("Forest.left and Forest.right must be -1 at a leaf.")
    if not children_after_parent:
        raise ValueError("A child in Forest.left or Forest.right must follow its parent in the same tree.")
    if len(tree_start) - 1 + 2 * n_splits != len(is_leaf) or not np.all(is_reachable):
        raise ValueError("Each non-root node of a Forest must have exactly one parent.")
