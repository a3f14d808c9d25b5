from libc.stdint cimport uint8_t

from boostcore.inference.bitvector_programs cimport Instruction, TreeProgram

cdef void compute_leaf_indices(
    const TreeProgram* trees, Py_ssize_t n_trees, const Instruction* instructions, const uint8_t* bitmaps,
    uint8_t* leaf_indices,
) noexcept nogil
