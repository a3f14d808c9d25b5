"""Converts a tile of rows to the quantized columns that quantized_layout.py describes."""

import numpy as np

from libc.stdint cimport uint16_t
from libc.string cimport memset

from boostcore.data.binning.bin_search cimport ColumnEdges, find_bin, find_bins
from boostcore.data.binning.tile_reader cimport (
    TILE_ROWS,
    StridedColumn,
    TileReader,
    initialize_tile_reader,
    read_tile_column,
)
from boostcore.inference.block_view cimport DenseRows, load_value, skip_rows
from boostcore.runtime.simd cimport BASELINE, get_simd_level, inline_void, void_avx2


cdef class QuantizedColumns:
    def __init__(self, layout, Py_ssize_t n_features):
        cdef Py_ssize_t index
        self.n_columns = len(layout.columns)
        self.features = layout.features
        self.columns = layout.columns
        self.category_lookup_table = layout.category_lookup_table
        self.edges = layout.edges
        self.feature_indices = np.full(n_features, -1, np.int32)
        self.zero_bytes = np.empty(self.n_columns, np.uint8)
        for index in range(self.features.shape[0]):
            self.feature_indices[self.features[index].feature] = index
            quantize_value(self, &self.features[index], 0, &self.zero_bytes[0], 1)

    cdef void fill_tile(
        self, BlockView block, Py_ssize_t row_start, Py_ssize_t n_rows, uint8_t* tile
    ) noexcept nogil:
        """Quantize `n_rows` rows from `row_start` into `tile`, of shape (n_columns, TILE_ROWS)."""
        if block.is_sparse:
            fill_sparse_tile(self, block, row_start, n_rows, tile)
        elif get_simd_level() == BASELINE:
            fill_dense_tile(self, skip_rows(&block.dense, row_start), n_rows, tile)
        else:
            fill_dense_tile_avx2(self, skip_rows(&block.dense, row_start), n_rows, tile)


cdef inline uint8_t count_in_window(uint16_t bin, uint16_t start, uint16_t missing_count) noexcept nogil:
    """Count the thresholds of a window that are below a value. Bin 0 is the missing value."""
    cdef uint16_t count = max(bin, start) - start
    count = min(count, <uint16_t>255)
    return count | (missing_count if bin == 0 else <uint16_t>0)


cdef inline int32_t get_lookup_index(double value, int32_t n_codes) noexcept nogil:
    """Return the category code, `n_codes` for any other number, or `n_codes + 1` for NaN."""
    cdef double fallback_index = n_codes + 1.0 if value != value else n_codes
    return <int32_t>(value if (value > -1) & (value < n_codes) else fallback_index)


cdef inline void quantize_value(
    QuantizedColumns self, const QuantizedFeature* feature, double value, uint8_t* out, Py_ssize_t stride
) noexcept nogil:
    """Write `out[column * stride]` for each quantized column of `feature`."""
    cdef Py_ssize_t column, index
    if feature.n_codes:
        index = get_lookup_index(value, feature.n_codes)
        for column in range(feature.column_start, feature.column_stop):
            out[column * stride] = self.category_lookup_table[self.columns[column].start + index]
    else:
        index = find_bin(value, &self.edges.columns[feature.edges_index])
        for column in range(feature.column_start, feature.column_stop):
            out[column * stride] = count_in_window(
                index, self.columns[column].start, self.columns[column].missing_count
            )


cdef void fill_sparse_tile(
    QuantizedColumns self, BlockView block, Py_ssize_t row_start, Py_ssize_t n_rows, uint8_t* tile
) noexcept nogil:
    cdef Py_ssize_t column, row, entry, index
    for column in range(self.n_columns):
        memset(tile + column * TILE_ROWS, self.zero_bytes[column], TILE_ROWS)
    for row in range(n_rows):
        for entry in range(block.row_offsets[row_start + row], block.row_offsets[row_start + row + 1]):
            index = self.feature_indices[block.column_indices[entry]]
            if index >= 0:
                quantize_value(self, &self.features[index], block.values[entry], tile + row, TILE_ROWS)


cdef void_avx2 fill_dense_tile_avx2(
    QuantizedColumns self, DenseRows rows, Py_ssize_t n_rows, uint8_t* tile
) noexcept nogil:
    fill_dense_tile(self, rows, n_rows, tile)


cdef inline inline_void fill_dense_tile(
    QuantizedColumns self, DenseRows rows, Py_ssize_t n_rows, uint8_t* tile
) noexcept nogil:
    cdef uint16_t bins[TILE_ROWS]
    cdef int32_t lookup_indices[TILE_ROWS]
    cdef Py_ssize_t feature_index, column_index, row
    cdef QuantizedFeature feature
    cdef const ColumnEdges* edges
    cdef QuantizedColumn column
    cdef uint8_t* out
    cdef TileReader reader
    cdef StridedColumn raw_column
    initialize_tile_reader(
        &reader, rows.values, n_rows, self.feature_indices.shape[0], rows.row_stride, rows.column_stride,
        rows.is_double, self.features.shape[0],
    )
    memset(bins, 0, sizeof(bins))
    memset(lookup_indices, 0, sizeof(lookup_indices))
    for feature_index in range(self.features.shape[0]):
        feature = self.features[feature_index]
        raw_column = read_tile_column(&reader, feature.feature)
        if feature.n_codes:
            for row in range(n_rows):
                lookup_indices[row] = get_lookup_index(
                    load_value(raw_column.values + row * raw_column.stride, rows.is_double), feature.n_codes
                )
            for column_index in range(feature.column_start, feature.column_stop):
                look_up_categories(
                    &self.category_lookup_table[self.columns[column_index].start],
                    lookup_indices,
                    tile + column_index * TILE_ROWS,
                )
        else:
            edges = &self.edges.columns[feature.edges_index]
            find_bins(raw_column.values, raw_column.stride, rows.is_double, n_rows, edges, bins)
            for column_index in range(feature.column_start, feature.column_stop):
                column = self.columns[column_index]
                out = tile + column_index * TILE_ROWS
                if edges.is_uint8:
                    convert_uint8_bins(<const uint8_t*>bins, column.missing_count, out)
                else:
                    convert_uint16_bins(bins, column.start, column.missing_count, out)


cdef inline inline_void convert_uint16_bins(
    const uint16_t* bins, uint16_t start, uint16_t missing_count, uint8_t* out
) noexcept nogil:
    cdef Py_ssize_t row
    for row in range(TILE_ROWS):
        out[row] = count_in_window(bins[row], start, missing_count)


cdef inline inline_void convert_uint8_bins(
    const uint8_t* bins, uint8_t missing_count, uint8_t* out
) noexcept nogil:
    cdef Py_ssize_t row
    for row in range(TILE_ROWS):
        out[row] = <uint8_t>(bins[row] - 1) if bins[row] else missing_count


cdef inline inline_void look_up_categories(
    const uint8_t* lookup_table, const int32_t* lookup_indices, uint8_t* out
) noexcept nogil:
    cdef Py_ssize_t row, lane
    for row in range(0, TILE_ROWS, 8):
        for lane in range(8):
            out[row + lane] = lookup_table[lookup_indices[row + lane]]
