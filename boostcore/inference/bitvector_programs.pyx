"""Compiles each tree to a branch-free list of instructions, which is executed for every row.

A *boundary program* has one instruction per split. It computes the boundary between the split's children:
the rows that are to the right of its node, or in the node and going right. The leaf index of a row is the
number of boundaries that contain it.

A *lookup program* has one instruction per distinct split, and their results are the bits of an index into
a table of leaves. It is for trees that repeat their splits, as symmetric trees do.

For a tree of more than MAX_LEAVES leaves, a boundary program covers the top N_TOP_LEVELS levels, and its
"leaves" are the nodes below them.
"""

import numpy as np

from libc.stdint cimport uint8_t

from boostcore.inference.bitmaps cimport BITMAP_BYTES, Bitmaps

cdef enum:
    MAX_LOOKUP_SPLITS = 8
    MAX_LOOKUP_ENTRIES_PER_LEAF = 4

cdef struct SourceTree:
    const int32_t* left  # this and the next two are indexed by node, from the root of one tree
    const int32_t* right
    const int32_t* split_indices
    const int32_t* column  # this and the next two are indexed by distinct split
    const uint8_t* mask
    const uint8_t* bound
    void* bitmaps  # a borrowed reference to a Bitmaps


cdef class ForestProgram:
    def __init__(self, forest, layout, Bitmaps bitmaps):
        cdef const int32_t[::1] left = forest.left
        cdef const int32_t[::1] right = forest.right
        cdef const int32_t[::1] split_indices = layout.split_indices
        cdef const int32_t[::1] column = layout.column
        cdef const uint8_t[::1] mask = layout.mask
        cdef const uint8_t[::1] bound = layout.bound
        cdef const int64_t[:] tree_start = forest.tree_start
        cdef const int32_t[:] tree_output = forest.tree_output
        cdef Py_ssize_t max_nodes = min(len(left), 2 * MAX_LEAVES * forest.n_trees)
        cdef uint8_t[::1] tree_buffer = np.zeros((forest.n_trees + 1) * sizeof(TreeProgram), np.uint8)
        cdef uint8_t[::1] instruction_buffer = np.empty((max_nodes // 2 + 1) * sizeof(Instruction), np.uint8)
        cdef int64_t[::1] leaf_nodes = np.empty(MAX_LOOKUP_ENTRIES_PER_LEAF * max_nodes + 1, np.int64)
        cdef Py_ssize_t index, tree, root, entry, n_entries
        cdef Py_ssize_t instruction_offset = 0
        cdef Py_ssize_t leaf_offset = 0
        cdef SourceTree source
        self.n_trees = forest.n_trees
        self.buffers = [tree_buffer, instruction_buffer]
        self.trees = <TreeProgram*>&tree_buffer[0]
        self.instructions = <Instruction*>&instruction_buffer[0]
        self.tree_order = np.argsort(forest.tree_output, kind="stable")
        for index, tree in enumerate(self.tree_order.tolist()):
            root = tree_start[tree]
            source = SourceTree(
                &left[root], &right[root], &split_indices[root], &column[0], &mask[0], &bound[0],
                <void*>bitmaps,
            )
            self.trees[index] = TreeProgram(instruction_offset, leaf_offset, 0, tree_output[tree], False)
            n_entries = compile_tree(
                &source,
                (tree_start[tree + 1] - root + 1) // 2,
                &self.trees[index],
                self.instructions + instruction_offset,
                &leaf_nodes[leaf_offset],
            )
            for entry in range(leaf_offset, leaf_offset + n_entries):
                leaf_nodes[entry] += root
            instruction_offset += self.trees[index].n_instructions
            leaf_offset += n_entries
        self.leaf_nodes = np.array(leaf_nodes[:leaf_offset])


cdef Py_ssize_t compile_tree(
    const SourceTree* tree, Py_ssize_t n_tree_leaves, TreeProgram* program, Instruction* instructions,
    int64_t* leaf_nodes,
) except -1:
    """Write a tree's instructions and the node of each leaf index. Return the number of leaf indices."""
    cdef BitmapSplit distinct_splits[MAX_LOOKUP_SPLITS + 1]
    cdef Instruction depth_first[MAX_LEAVES]
    cdef bint is_complete = n_tree_leaves <= MAX_LEAVES
    cdef int max_depth = <int>MAX_LEAVES if is_complete else N_TOP_LEVELS
    cdef Py_ssize_t n_leaves = compile_subtree(tree, 0, 0, max_depth, depth_first, leaf_nodes)
    cdef int n_splits = n_leaves - 1
    cdef int index, n_distinct = 0
    reorder_breadth_first(depth_first, n_splits, instructions)
    for index in range(n_splits):
        if instructions[index].stop == n_leaves * BITMAP_BYTES:
            instructions[index].stop = MAX_LEAVES * BITMAP_BYTES
        if (
            n_distinct <= MAX_LOOKUP_SPLITS
            and find_split_index(instructions[index].split, distinct_splits, n_distinct) == n_distinct
        ):
            distinct_splits[n_distinct] = instructions[index].split
            n_distinct += 1
    program.is_lookup = (
        is_complete
        and n_distinct <= MAX_LOOKUP_SPLITS
        and n_distinct < n_splits
        and 1 << n_distinct <= MAX_LOOKUP_ENTRIES_PER_LEAF * n_leaves
    )
    if not program.is_lookup:
        program.n_instructions = n_splits
        return n_leaves
    program.n_instructions = n_distinct
    for index in range(n_distinct):
        instructions[index] = Instruction(
            distinct_splits[index], 0, MAX_LEAVES * BITMAP_BYTES, (index + 1) * BITMAP_BYTES
        )
    for index in range(1 << n_distinct):
        leaf_nodes[index] = find_lookup_leaf(tree, distinct_splits, n_distinct, index)
    return 1 << n_distinct


cdef int compile_subtree(
    const SourceTree* tree, int node, int start, int max_depth, Instruction* instructions, int64_t* leaf_nodes
) noexcept:
    """Write, depth first, a subtree whose leftmost leaf has index `start`. Return the next leaf index."""
    if tree.left[node] < 0 or max_depth == 0:
        leaf_nodes[start] = node
        return start + 1
    cdef int middle = compile_subtree(
        tree, tree.left[node], start, max_depth - 1, instructions + 1, leaf_nodes
    )
    cdef int stop = compile_subtree(
        tree, tree.right[node], middle, max_depth - 1, instructions + middle - start, leaf_nodes
    )
    instructions[0] = Instruction(
        encode_node_split(tree, node), start * BITMAP_BYTES, stop * BITMAP_BYTES, middle * BITMAP_BYTES
    )
    return stop


cdef void reorder_breadth_first(
    const Instruction* depth_first, int n_instructions, Instruction* out
) noexcept:
    """Copy the instructions in breadth-first order, in which one rarely depends on its predecessor."""
    cdef int queue[MAX_LEAVES + 1]
    cdef int index, n_left_leaves, n_queued = 1
    queue[0] = 0
    for index in range(n_instructions):
        out[index] = depth_first[queue[index]]
        n_left_leaves = (out[index].middle - out[index].start) // BITMAP_BYTES
        queue[n_queued] = queue[index] + 1
        n_queued += n_left_leaves > 1
        queue[n_queued] = queue[index] + n_left_leaves
        n_queued += out[index].stop - out[index].middle > BITMAP_BYTES


cdef inline BitmapSplit encode_node_split(const SourceTree* tree, int node) noexcept:
    cdef int split = tree.split_indices[node]
    return (<Bitmaps>tree.bitmaps).encode_split(tree.column[split], tree.mask[split], tree.bound[split])


cdef int find_lookup_leaf(
    const SourceTree* tree, const BitmapSplit* splits, int n_splits, int lookup_index
) noexcept:
    """Return the leaf of a row that goes right at `splits[k]` if bit k of `lookup_index` is set."""
    cdef int bit, node = 0
    while tree.left[node] >= 0:
        bit = find_split_index(encode_node_split(tree, node), splits, n_splits)
        node = tree.right[node] if lookup_index >> bit & 1 else tree.left[node]
    return node


cdef inline int find_split_index(BitmapSplit split, const BitmapSplit* splits, int n_splits) noexcept:
    """Return the index of `split` in `splits`, or `n_splits` if it is absent."""
    cdef int index
    for index in range(n_splits):
        if (
            splits[index].high_greater == split.high_greater
            and splits[index].low_greater == split.low_greater
        ):
            return index
    return n_splits
