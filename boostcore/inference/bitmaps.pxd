from libc.stdint cimport int32_t, uint8_t, uint32_t, uint64_t

from boostcore.runtime.simd cimport inline_void

cdef extern from "simd_words.h" nogil:
    ctypedef unsigned long long WordVector  # an integer to Cython; its operators act on every word

cdef enum:
    BITMAP_ROWS = 512
    BITMAP_BYTES = 64
    ALL_ZEROS_OFFSET = 0  # the byte offsets of two constant bitmaps
    ALL_ONES_OFFSET = 64

# The byte offsets of three bitmaps. The rows that go right at the split are
# `high_greater | (high_greater_equal & low_greater)`.
cdef struct BitmapSplit:
    uint32_t high_greater
    uint32_t high_greater_equal
    uint32_t low_greater

# The bitmaps of one quantized column: those of the low nibble, then those of the high nibble.
cdef struct RangeBitmaps:
    uint32_t offset  # in bytes
    int32_t n_low  # 0 for a categorical column, which needs only one bitmap for each of its eight bits
    int32_t n_high


cdef class Bitmaps:
    cdef RangeBitmaps[::1] columns
    cdef Py_ssize_t n_bytes

    cdef BitmapSplit encode_split(self, int column, uint8_t mask, uint8_t bound) noexcept
    cdef void fill_half(self, const uint8_t* tile, int half, uint8_t* bitmaps) noexcept nogil


cdef inline inline_void swap_bits(WordVector* words, int distance, uint64_t mask) noexcept nogil:
    cdef WordVector delta
    cdef int pair, low
    for pair in range(4):
        low = pair + (pair & -distance)
        delta = ((words[low] >> distance) ^ words[low + distance]) & mask
        words[low + distance] = words[low + distance] ^ delta
        words[low] = words[low] ^ (delta << distance)


cdef inline inline_void transpose_bits(WordVector* words) noexcept nogil:
    """In every byte, swap bit j of word i with bit i of word j. This converts bytes to bitmaps, and back."""
    swap_bits(words, 1, 0x5555555555555555ULL)
    swap_bits(words, 2, 0x3333333333333333ULL)
    swap_bits(words, 4, 0x0F0F0F0F0F0F0F0FULL)
