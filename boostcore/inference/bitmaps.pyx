"""Converts quantized columns to bitmaps, in which a row is one bit and a comparison is two operations.

A byte exceeds a bound if its high nibble is greater than the bound's, or is at least equal while the low
nibble is greater. So each nibble gets *range-encoded bitmaps*: one of the rows in which it is greater than 0,
one of those in which it is greater than 1, and so on.
"""

import numpy as np

from libc.string cimport memset

from boostcore.data.binning.tile_reader cimport TILE_ROWS
from boostcore.runtime.simd cimport BASELINE, get_simd_level, void_avx2

from boostcore.inference.quantized_layout import NO_MASK

RANGE_BITMAPS_DTYPE = np.dtype([("offset", np.uint32), ("n_low", np.int32), ("n_high", np.int32)])


cdef class Bitmaps:
    """The layout of a forest's bitmaps. MAX_QUANTIZED_COLUMNS ensures that their offsets fit in uint32."""

    def __init__(self, layout):
        n_columns = len(layout.columns)
        max_bounds = np.full(n_columns, -1)  # stays -1 for a categorical column
        is_numeric = layout.is_split & (layout.mask == NO_MASK)
        bounds = layout.bound[is_numeric].astype(max_bounds.dtype)
        np.maximum.at(max_bounds, layout.column[is_numeric], bounds)
        columns = np.empty(n_columns, RANGE_BITMAPS_DTYPE)
        columns["n_low"] = (np.minimum(max_bounds, 15) + 4) // 4 * 4  # bitmaps are written four at a time
        columns["n_high"] = np.where(max_bounds < 0, 8, (max_bounds // 16 + 4) // 4 * 4)
        bitmap_counts = np.append([2], columns["n_low"] + columns["n_high"])  # the constant bitmaps first
        offsets = BITMAP_BYTES * np.cumsum(bitmap_counts, dtype=np.int64)
        columns["offset"] = offsets[:n_columns]
        self.columns = columns
        self.n_bytes = offsets[n_columns]

    cdef BitmapSplit encode_split(self, int column, uint8_t mask, uint8_t bound) noexcept:
        """Express `byte & mask > bound` on a quantized column in terms of its bitmaps."""
        cdef RangeBitmaps bitmaps = self.columns[column]
        cdef uint32_t high_greater = bitmaps.offset + BITMAP_BYTES * (bitmaps.n_low + bound // 16)
        if bitmaps.n_low:
            return BitmapSplit(
                high_greater,
                high_greater - BITMAP_BYTES if bound >= 16 else <uint32_t>ALL_ONES_OFFSET,
                bitmaps.offset + BITMAP_BYTES * (bound % 16),
            )
        while mask > 1:
            mask >>= 1
            high_greater += BITMAP_BYTES
        return BitmapSplit(high_greater, ALL_ZEROS_OFFSET, ALL_ZEROS_OFFSET)

    cdef void fill_half(self, const uint8_t* tile, int half, uint8_t* bitmaps) noexcept nogil:
        """Write half 0 or 1 of every bitmap from a tile of quantized columns."""
        memset(bitmaps + ALL_ZEROS_OFFSET, 0, BITMAP_BYTES)
        memset(bitmaps + ALL_ONES_OFFSET, 255, BITMAP_BYTES)
        if self.columns.shape[0] == 0:
            return
        bitmaps += half * BITMAP_BYTES // 2
        if get_simd_level() == BASELINE:
            encode_columns(&self.columns[0], self.columns.shape[0], tile, bitmaps)
        else:
            encode_columns_avx2(&self.columns[0], self.columns.shape[0], tile, bitmaps)


cdef void_avx2 encode_columns_avx2(
    const RangeBitmaps* columns, Py_ssize_t n_columns, const uint8_t* tile, uint8_t* bitmaps
) noexcept nogil:
    encode_columns(columns, n_columns, tile, bitmaps)


cdef inline inline_void encode_columns(
    const RangeBitmaps* columns, Py_ssize_t n_columns, const uint8_t* tile, uint8_t* bitmaps
) noexcept nogil:
    cdef WordVector bits[8]
    cdef RangeBitmaps column
    cdef uint8_t* out
    cdef Py_ssize_t column_index, chunk, i
    for column_index in range(n_columns):
        column = columns[column_index]
        for chunk in range(TILE_ROWS // sizeof(bits)):
            out = bitmaps + column.offset + chunk * sizeof(WordVector)
            for i in range(8):
                bits[i] = (<const WordVector*>(tile + column_index * TILE_ROWS))[8 * chunk + i]
            transpose_bits(bits)
            if column.n_low:
                write_range_bitmaps(bits, column.n_low, out)
                write_range_bitmaps(bits + 4, column.n_high, out + column.n_low * BITMAP_BYTES)
            else:
                for i in range(8):
                    (<WordVector*>(out + i * BITMAP_BYTES))[0] = bits[i]


cdef inline inline_void write_range_bitmaps(
    const WordVector* bits, int n_bitmaps, uint8_t* out
) noexcept nogil:
    """Write the bitmaps of `nibble > 0`, `nibble > 1` and so on, by the same rule applied to bit pairs."""
    cdef WordVector high_at_least[5]  # element k: whether the high pair is at least k
    cdef WordVector low_greater[4]  # element k: whether the low pair is greater than k
    cdef WordVector zeros = bits[0] ^ bits[0]
    cdef int high, low
    low_greater[0] = bits[1] | bits[0]
    low_greater[1] = bits[1]
    low_greater[2] = bits[1] & bits[0]
    low_greater[3] = zeros
    high_at_least[0] = ~zeros
    high_at_least[1] = bits[3] | bits[2]
    high_at_least[2] = bits[3]
    high_at_least[3] = bits[3] & bits[2]
    high_at_least[4] = zeros
    for high in range(4):
        if 4 * high == n_bitmaps:
            break
        for low in range(4):
            (<WordVector*>(out + (4 * high + low) * BITMAP_BYTES))[0] = (
                high_at_least[high + 1] | (high_at_least[high] & low_greater[low])
            )
