"""Expansion queues that split nodes in a faster order than that of the growth policy.

A node's best split does not depend on when it is searched. So the final tree, with its nodes numbered in
policy order, can be extracted from the MutableTree afterward, and all other splits are discarded.
"""

from boostcore.tree.expansion_queue cimport BEST_FIRST, BREADTH_FIRST, DEPTH_FIRST, ExpansionOrder
from boostcore.tree.nodes cimport LEAF

import numpy as np

MAX_DEPTH_FOR_BREADTH_FIRST = 12

# A batch has at most max(SPECULATION_BATCH_DIVISOR, remaining splits / SPECULATION_BATCH_DIVISOR) leaves.
cdef int SPECULATION_BATCH_DIVISOR = 4
# A leaf is not split speculatively if its gain is below this fraction of the previous tree's minimum gain.
cdef double MIN_SPECULATIVE_GAIN_RATIO = 0.95


cdef ExpansionQueue create_expansion_queue(params, int max_leaves, SplitEvaluator evaluator):
    """Create the fastest queue that gives the tree specified by the TreeParams `params`."""
    if params.max_leaves is None:  # every order makes the same splits
        if params.max_depth is None or params.max_depth > MAX_DEPTH_FOR_BREADTH_FIRST:
            return ExpansionQueue(DEPTH_FIRST, max_leaves)
        if not evaluator.prefers_batches:
            # The histograms of one path fit in the CPU cache; those of a level do not.
            return ReorderingQueue(DEPTH_FIRST, BREADTH_FIRST, max_leaves, evaluator)
    elif params.grow_policy == "lossguide":
        if evaluator.prefers_batches:
            return SpeculativeQueue(BEST_FIRST, BEST_FIRST, max_leaves, evaluator)
        return ExpansionQueue(BEST_FIRST, max_leaves)
    return ExpansionQueue(BREADTH_FIRST, max_leaves)


cdef class ReorderingQueue(ExpansionQueue):
    """Expands leaves in `order`, and finalizes the tree as if they had been expanded in `policy_order`."""

    def __init__(
        self, ExpansionOrder order, ExpansionOrder policy_order, int max_leaves, SplitEvaluator evaluator
    ):
        super().__init__(order, max_leaves)
        self.tree = evaluator.tree
        self.evaluator = evaluator
        self.policy_queue = ExpansionQueue(policy_order, max_leaves)
        self.retained_nodes, self.left_children = np.empty((2, 64), np.intc)

    cdef int clear(self) except -1 nogil:
        self.n_retained_nodes = 0
        self.policy_queue.clear()
        return ExpansionQueue.clear(self)

    cdef int commit_splits(self) except -1 nogil:
        """Extend the final tree in policy order, up to the first split that `tree` has not made yet."""
        cdef int left
        if self.n_retained_nodes == 0:
            self.append_node(0)
        while self.policy_queue.size and self.n_retained_nodes < 2 * self.max_leaves - 1:
            left = self.tree.nodes[self.retained_nodes[self.policy_queue.heap[0].node]].left
            if left == LEAF:
                break
            self.left_children[self.policy_queue.pop()] = self.n_retained_nodes
            self.append_node(left)
            self.append_node(left + 1)
        self.n_leaves = self.n_retained_nodes // 2 + 1
        return 0

    cdef int append_node(self, int node) except -1 nogil:
        """Append `node` of `tree` to the final tree as a leaf, and enqueue it if it has a valid split."""
        cdef int final_index = self.n_retained_nodes
        if final_index == self.retained_nodes.shape[0]:
            with gil:
                self.retained_nodes, self.left_children = np.tile(
                    [self.retained_nodes, self.left_children], 2
                )
        if self.tree.nodes[node].gain > self.tree.gamma:
            self.policy_queue.push(final_index, self.tree.states[node].depth, self.tree.nodes[node].gain)
        self.retained_nodes[final_index] = node
        self.left_children[final_index] = LEAF
        self.n_retained_nodes += 1
        return 0

    cdef int finish_tree(self) except -1 nogil:
        self.commit_splits()
        self.tree.compact_nodes(&self.retained_nodes[0], &self.left_children[0], self.n_retained_nodes)
        return self.evaluator.renumber_nodes(&self.retained_nodes[0], self.n_retained_nodes)


cdef class SpeculativeQueue(ReorderingQueue):
    """Best-first growth in batches: leaves that are likely to be split later are split speculatively."""

    cdef double previous_min_gain  # over the splits of the previous tree

    cdef int finish_tree(self) except -1 nogil:
        cdef int node
        ReorderingQueue.finish_tree(self)
        self.previous_min_gain = self.tree.nodes[0].gain
        for node in range(self.tree.n_nodes):
            if self.tree.nodes[node].left != LEAF:
                self.previous_min_gain = min(self.previous_min_gain, self.tree.nodes[node].gain)
        return 0

    cdef int pop_batch(self, int* nodes, int max_batch_size) except -1 nogil:
        """Write the leaf that the policy splits next to `nodes`, followed by the best other leaves."""
        cdef int node, n_nodes = 1
        self.commit_splits()
        if self.policy_queue.size == 0 or self.n_leaves == self.max_leaves:
            return 0
        nodes[0] = self.retained_nodes[self.policy_queue.heap[0].node]
        cdef int n_remaining = self.max_leaves - self.n_leaves
        cdef int n_speculative = (n_remaining + SPECULATION_BATCH_DIVISOR - 1) // SPECULATION_BATCH_DIVISOR
        max_batch_size = min(max_batch_size, n_remaining, max(SPECULATION_BATCH_DIVISOR, n_speculative))
        cdef double next_gain = self.policy_queue.heap[0].gain
        cdef double min_gain = MIN_SPECULATIVE_GAIN_RATIO * min(self.previous_min_gain, next_gain)
        while self.size and n_nodes < max_batch_size and self.heap[0].gain >= min_gain:
            node = self.pop()
            if node != nodes[0] and self.tree.nodes[node].left == LEAF:
                nodes[n_nodes] = node
                n_nodes += 1
        self.n_leaves += 1
        return n_nodes
