"""The growth policy: a priority queue of the leaves that have a valid split."""

import numpy as np

# Must match the struct ExpandEntry.
EXPAND_ENTRY_DTYPE = np.dtype([("gain", np.float64), ("depth_key", np.int32), ("node", np.int32)])


cdef inline bint has_higher_priority(ExpandEntry lhs, ExpandEntry rhs) noexcept nogil:
    if lhs.depth_key != rhs.depth_key:
        return lhs.depth_key < rhs.depth_key
    if lhs.gain != rhs.gain:
        return lhs.gain > rhs.gain
    return lhs.node < rhs.node


cdef class ExpansionQueue:
    """A binary heap of leaves, ordered by depth as `order` specifies, then by gain, then by node index."""

    def __init__(self, ExpansionOrder order, int max_leaves):
        self.order = order
        self.max_leaves = max_leaves
        self.heap = np.zeros(64, EXPAND_ENTRY_DTYPE)

    cdef int clear(self) except -1 nogil:
        self.size = 0
        self.n_leaves = 1
        return 0

    cdef int push(self, int node, int depth, double gain) except -1 nogil:
        cdef ExpandEntry entry = ExpandEntry(gain, depth * self.order, node)
        cdef Py_ssize_t index = self.size
        if self.size == self.heap.shape[0]:
            with gil:
                self.heap = np.resize(self.heap.base, 2 * self.size)
        while index and has_higher_priority(entry, self.heap[(index - 1) // 2]):
            self.heap[index] = self.heap[(index - 1) // 2]
            index = (index - 1) // 2
        self.heap[index] = entry
        self.size += 1
        return 0

    cdef int pop(self) noexcept nogil:
        """Remove the entry with the highest priority, and return its node. The queue must not be empty."""
        cdef int node = self.heap[0].node
        cdef Py_ssize_t index = 0, child = 1
        self.size -= 1
        while child < self.size:
            child += child + 1 < self.size and has_higher_priority(self.heap[child + 1], self.heap[child])
            if has_higher_priority(self.heap[self.size], self.heap[child]):
                break
            self.heap[index] = self.heap[child]
            index = child
            child = 2 * index + 1
        self.heap[index] = self.heap[self.size]
        return node

    cdef int pop_batch(self, int* nodes, int max_batch_size) except -1 nogil:
        """Write the next leaves to split to `nodes`, and return their number: 0 if the tree is complete.

        A BREADTH_FIRST batch has leaves of a single level. In the other orders a batch is one leaf.
        """
        cdef int n_nodes = 0
        cdef int depth_key = self.heap[0].depth_key
        if self.order != BREADTH_FIRST:
            max_batch_size = 1
        max_batch_size = min(max_batch_size, self.max_leaves - self.n_leaves)
        while self.size and n_nodes < max_batch_size and self.heap[0].depth_key == depth_key:
            nodes[n_nodes] = self.pop()
            n_nodes += 1
        self.n_leaves += n_nodes
        return n_nodes

    cdef int finish_tree(self) except -1 nogil:
        """Finalize the MutableTree after the last batch. Only queues that reorder splits need this."""
        return 0
