from libc.stdint cimport int32_t, int64_t, uint16_t

from boostcore.inference.bitmaps cimport BitmapSplit

cdef enum:
    MAX_LEAVES = 256  # a leaf index is one byte
    N_TOP_LEVELS = 8

# Boundary k is the bitmap of the rows whose leaf index, counted from the left, is at least k. Boundary 0
# contains all rows, and boundary MAX_LEAVES none. An instruction refers to them by byte offset.
cdef struct Instruction:
    BitmapSplit split
    uint16_t start  # the boundaries on either side of the node's leaves
    uint16_t stop
    uint16_t middle  # the boundary between its children, which the instruction writes

# The instructions that compute the leaf index of every row in one tree.
cdef struct TreeProgram:
    int64_t instruction_offset  # into ForestProgram.instructions
    int64_t leaf_offset  # into ForestProgram.leaf_nodes
    int32_t n_instructions
    int32_t output
    bint is_lookup


cdef class ForestProgram:
    cdef Py_ssize_t n_trees
    cdef TreeProgram* trees  # sorted by output, and then in the forest's order
    cdef object tree_order  # the forest's index of each of `trees`
    cdef Instruction* instructions
    cdef object leaf_nodes  # the forest's node for each leaf index of each tree
    cdef list buffers  # keeps the memory of the pointers alive
