from boostcore.tree.expansion_queue cimport ExpansionQueue
from boostcore.tree.mutable_tree cimport MutableTree
from boostcore.tree.split_evaluator cimport SplitEvaluator


cdef class ReorderingQueue(ExpansionQueue):
    cdef MutableTree tree
    cdef SplitEvaluator evaluator
    cdef ExpansionQueue policy_queue  # the expandable leaves of the final tree, by their indices in it
    cdef int[::1] retained_nodes  # for each node of the final tree, its index in `tree`
    cdef int[::1] left_children  # for each node of the final tree, its left child in the final tree, or LEAF
    cdef int n_retained_nodes

    cdef int commit_splits(self) except -1 nogil
    cdef int append_node(self, int node) except -1 nogil


cdef ExpansionQueue create_expansion_queue(params, int max_leaves, SplitEvaluator evaluator)
