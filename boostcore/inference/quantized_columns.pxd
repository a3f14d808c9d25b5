from libc.stdint cimport int32_t, int64_t, uint8_t

from boostcore.data.binning.bin_search cimport EdgeTable
from boostcore.inference.block_view cimport BlockView

# A feature, and the range of quantized columns that are computed from it.
cdef struct QuantizedFeature:
    int64_t feature
    int64_t n_codes  # 0 for a numeric feature
    int64_t edges_index  # of a numeric feature, in the EdgeTable
    int64_t column_start
    int64_t column_stop

cdef struct QuantizedColumn:
    int64_t start  # numeric: the lowest bin of the window; categorical: the offset of the lookup table
    int64_t missing_count  # numeric: the byte for NaN


cdef class QuantizedColumns:
    cdef Py_ssize_t n_columns
    cdef const QuantizedFeature[::1] features
    cdef const QuantizedColumn[::1] columns
    cdef const uint8_t[::1] category_lookup_table
    cdef int32_t[::1] feature_indices  # by feature of the forest: its index in `features`, or -1 if unused
    cdef uint8_t[::1] zero_bytes  # by column: the byte for the value 0
    cdef EdgeTable edges

    cdef void fill_tile(
        self, BlockView block, Py_ssize_t row_start, Py_ssize_t n_rows, uint8_t* tile
    ) noexcept nogil
