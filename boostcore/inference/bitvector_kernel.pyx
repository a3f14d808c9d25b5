"""Executes tree programs on bitmaps, and converts the result to a one-byte leaf index per row."""

from libc.string cimport memset

from boostcore.inference.bitmaps cimport BITMAP_BYTES, BITMAP_ROWS, WordVector, transpose_bits
from boostcore.inference.bitvector_programs cimport MAX_LEAVES
from boostcore.runtime.simd cimport BASELINE, get_simd_level, inline_void, void_avx2


cdef void compute_leaf_indices(
    const TreeProgram* trees, Py_ssize_t n_trees, const Instruction* instructions, const uint8_t* bitmaps,
    uint8_t* leaf_indices,
) noexcept nogil:
    """Write the leaf index of each row in each tree to `leaf_indices`, of shape (n_trees, BITMAP_ROWS)."""
    if get_simd_level() == BASELINE:
        run_programs(trees, n_trees, instructions, bitmaps, leaf_indices)
    else:
        run_programs_avx2(trees, n_trees, instructions, bitmaps, leaf_indices)


cdef void_avx2 run_programs_avx2(
    const TreeProgram* trees, Py_ssize_t n_trees, const Instruction* instructions, const uint8_t* bitmaps,
    uint8_t* leaf_indices,
) noexcept nogil:
    run_programs(trees, n_trees, instructions, bitmaps, leaf_indices)


cdef inline inline_void run_programs(
    const TreeProgram* trees, Py_ssize_t n_trees, const Instruction* instructions, const uint8_t* bitmaps,
    uint8_t* leaf_indices,
) noexcept nogil:
    cdef uint8_t buffer[(MAX_LEAVES + 2) * BITMAP_BYTES]
    cdef uint8_t* boundaries = buffer + -<size_t>buffer % BITMAP_BYTES  # each is aligned to a cache line
    cdef Py_ssize_t tree, chunk
    memset(boundaries, 255, BITMAP_BYTES)
    memset(boundaries + MAX_LEAVES * BITMAP_BYTES, 0, BITMAP_BYTES)
    for tree in range(n_trees):
        run_instructions(
            instructions + trees[tree].instruction_offset, trees[tree].n_instructions, bitmaps, boundaries
        )
        for chunk in range(BITMAP_BYTES // sizeof(WordVector)):
            decode_leaf_indices(
                trees[tree].n_instructions, trees[tree].is_lookup, <WordVector*>boundaries + chunk,
                <WordVector*>(leaf_indices + tree * BITMAP_ROWS) + 8 * chunk,
            )


cdef inline inline_void run_instructions(
    const Instruction* instructions, Py_ssize_t n_instructions, const uint8_t* bitmaps, uint8_t* boundaries
) noexcept nogil:
    cdef Instruction instruction
    cdef WordVector goes_right
    cdef Py_ssize_t index, chunk
    for index in range(n_instructions):
        instruction = instructions[index]
        for chunk in range(BITMAP_BYTES // sizeof(WordVector)):
            goes_right = (
                get_chunk(bitmaps, instruction.split.high_greater_equal, chunk)[0]
                & get_chunk(bitmaps, instruction.split.low_greater, chunk)[0]
            )
            goes_right = goes_right | get_chunk(bitmaps, instruction.split.high_greater, chunk)[0]
            goes_right = goes_right & get_chunk(boundaries, instruction.start, chunk)[0]
            get_chunk(boundaries, instruction.middle, chunk)[0] = (
                goes_right | get_chunk(boundaries, instruction.stop, chunk)[0]
            )


cdef inline WordVector* get_chunk(const uint8_t* bitmaps, size_t offset, Py_ssize_t chunk) noexcept nogil:
    return <WordVector*>(bitmaps + offset) + chunk


cdef inline inline_void decode_leaf_indices(
    Py_ssize_t n_instructions, bint is_lookup, WordVector* boundaries, WordVector* leaf_indices
) noexcept nogil:
    """Convert one chunk of the boundaries to bytes.

    Bit j of a row's leaf index is the parity of the boundaries that contain the row and whose index is a
    multiple of 2^j.
    """
    cdef WordVector bits[8]
    cdef WordVector zeros = boundaries[0] ^ boundaries[0]
    cdef WordVector parity = zeros
    cdef WordVector parity_1 = zeros  # parity_k: of the boundaries at the odd multiples of k
    cdef WordVector parity_2 = zeros
    cdef WordVector parity_4 = zeros
    cdef const WordVector* block
    cdef Py_ssize_t bit, boundary, stride = BITMAP_BYTES // sizeof(WordVector)
    if is_lookup:
        for bit in range(8):
            bits[bit] = boundaries[(bit + 1 if bit < n_instructions else MAX_LEAVES) * stride]
    else:
        for boundary in range(n_instructions + 1, (n_instructions | 7) + 1):
            boundaries[boundary * stride] = zeros
        for bit in range(7, 2, -1):
            boundary = 1 << bit
            while boundary <= n_instructions:
                parity = parity ^ boundaries[boundary * stride]
                boundary += 2 << bit
            bits[bit] = parity
        for boundary in range(0, n_instructions + 1, 8):
            block = boundaries + boundary * stride
            parity_1 = (
                parity_1 ^ (block[stride] ^ block[3 * stride]) ^ (block[5 * stride] ^ block[7 * stride])
            )
            parity_2 = parity_2 ^ (block[2 * stride] ^ block[6 * stride])
            parity_4 = parity_4 ^ block[4 * stride]
        bits[2] = parity ^ parity_4
        bits[1] = bits[2] ^ parity_2
        bits[0] = bits[1] ^ parity_1
    transpose_bits(bits)
    for bit in range(8):
        leaf_indices[bit] = bits[bit]
