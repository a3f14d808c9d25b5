from libc.stdint cimport uint8_t, uint16_t

from boostcore.data.binning.feature_layout cimport FeatureLayout, bin_t
from boostcore.tree.nodes cimport SplitCondition

cdef void build_direction_table(
    const SplitCondition* split, const FeatureLayout* layout, uint8_t* is_left
) noexcept nogil
cdef Py_ssize_t partition_rows(
    uint16_t* rows, Py_ssize_t n_rows, const bin_t* column, const uint8_t* is_left, uint16_t* right_rows
) noexcept nogil
cdef int select_rows(
    const uint8_t* row_mask, uint8_t mask_value, Py_ssize_t n_rows, uint16_t* rows
) noexcept nogil
