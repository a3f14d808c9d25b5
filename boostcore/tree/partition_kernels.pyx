"""Stable partition of 16-bit row indices by a split condition, and their selection by a mask."""

from libc.string cimport memcpy, memset

from boostcore.data.binning.feature_layout cimport NO_DEFAULT, get_stored_bin_index, is_stored
from boostcore.runtime.simd cimport AVX2, get_simd_level, void_avx2
from boostcore.tree.nodes cimport goes_left

cdef extern from "avx2.h" nogil:
    ctypedef struct UInt16x8:
        pass
    UInt16x8 load_rows(const uint16_t* address)
    void store_shuffled(uint16_t* address, UInt16x8 rows, const uint16_t* shuffle)
    UInt16x8 make_row_range(int start)
    unsigned int compute_equal_mask(const uint8_t* values, uint8_t value)
    int count_bits(unsigned int mask)

# The state in which a SIMD loop ends, from which the scalar loop continues.
cdef struct CompactionState:
    Py_ssize_t n_read
    Py_ssize_t n_selected

# For each 8-bit mask, the byte shuffle that moves the lanes of its set bits to the front.
cdef uint16_t shuffle_table[256][8]


cdef void fill_shuffle_table() noexcept:
    cdef int mask, lane, n_selected
    for mask in range(256):
        n_selected = 0
        for lane in range(8):
            shuffle_table[mask][n_selected] = 0x0100 + 0x0202 * lane
            n_selected += mask >> lane & 1


fill_shuffle_table()


cdef void_avx2 partition_rows_avx2(
    uint16_t* rows, Py_ssize_t n_rows, const bin_t* column,
    const uint8_t* is_left, uint16_t* right_rows, CompactionState* state,
) noexcept nogil:
    cdef Py_ssize_t i = 0, n_left = 0
    cdef unsigned int mask
    cdef int lane
    cdef UInt16x8 row_vector
    while i + 8 <= n_rows:
        mask = 0
        for lane in range(7, -1, -1):
            mask = 2 * mask + is_left[column[rows[i + lane]]]
        row_vector = load_rows(rows + i)
        store_shuffled(rows + n_left, row_vector, shuffle_table[mask])
        store_shuffled(right_rows + i - n_left, row_vector, shuffle_table[mask ^ 255])
        n_left += count_bits(mask)
        i += 8
    state[0] = CompactionState(i, n_left)


cdef Py_ssize_t partition_rows(
    uint16_t* rows, Py_ssize_t n_rows, const bin_t* column, const uint8_t* is_left, uint16_t* right_rows
) noexcept nogil:
    """Stably move the rows with `is_left[column[row]]` to the front of `rows`, and return their count.

    `right_rows` is scratch space for `n_rows` indices.
    """
    cdef CompactionState state = CompactionState(0, 0)
    if get_simd_level() >= AVX2:
        partition_rows_avx2(rows, n_rows, column, is_left, right_rows, &state)
    cdef Py_ssize_t i, n_left = state.n_selected
    cdef uint16_t row
    for i in range(state.n_read, n_rows):
        row = rows[i]
        rows[n_left] = row
        right_rows[i - n_left] = row
        n_left += is_left[column[row]]
    memcpy(rows + n_left, right_rows, (n_rows - n_left) * sizeof(uint16_t))
    return n_left


cdef void_avx2 select_rows_avx2(
    const uint8_t* row_mask, uint8_t mask_value, Py_ssize_t n_rows, uint16_t* rows, CompactionState* state
) noexcept nogil:
    cdef Py_ssize_t i = 0, n_selected = 0
    cdef unsigned int mask
    while i + 8 <= n_rows:
        mask = compute_equal_mask(row_mask + i, mask_value)
        store_shuffled(rows + n_selected, make_row_range(i), shuffle_table[mask])
        n_selected += count_bits(mask)
        i += 8
    state[0] = CompactionState(i, n_selected)


cdef int select_rows(
    const uint8_t* row_mask, uint8_t mask_value, Py_ssize_t n_rows, uint16_t* rows
) noexcept nogil:
    """Write the indices with `row_mask == mask_value` to `rows`, and return their count.

    A NULL `row_mask` selects all `n_rows` rows.
    """
    cdef CompactionState state = CompactionState(0, 0)
    cdef Py_ssize_t row
    if row_mask == NULL:
        for row in range(n_rows):
            rows[row] = row
        return n_rows
    if get_simd_level() >= AVX2:
        select_rows_avx2(row_mask, mask_value, n_rows, rows, &state)
    cdef Py_ssize_t n_selected = state.n_selected
    for row in range(state.n_read, n_rows):
        rows[n_selected] = row
        n_selected += row_mask[row] == mask_value
    return n_selected


cdef void build_direction_table(
    const SplitCondition* split, const FeatureLayout* layout, uint8_t* is_left
) noexcept nogil:
    """Set `is_left[value]` to 1 or 0 for every stored value that the feature's column can contain."""
    cdef int bin
    if layout.default_bin == NO_DEFAULT and not split.is_categorical:
        memset(is_left, 0, layout.n_bins)
        memset(is_left, 1, split.bin + 1)
        is_left[0] = split.missing_left
        return
    if layout.default_bin != NO_DEFAULT:
        memset(is_left, goes_left(split, layout.default_bin), 256)
    for bin in range(layout.n_bins):
        if is_stored(layout, bin):
            is_left[layout.first_stored_value + get_stored_bin_index(layout, bin)] = goes_left(split, bin)
