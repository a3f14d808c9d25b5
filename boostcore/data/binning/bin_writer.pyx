"""Write blocks of values as stored bins."""

from libc.math cimport isnan
from libc.stdint cimport int32_t, int64_t

from boostcore.data.binning.bin_search cimport EdgeTable, find_bins
from boostcore.data.binning.block_types cimport index_t, value_t
from boostcore.data.binning.feature_layout cimport (
    NO_COLUMN,
    NO_DEFAULT,
    FeatureLayout,
    bin_t,
    get_stored_bin_index,
)
from boostcore.data.binning.tile_reader cimport (
    TILE_ROWS,
    StridedColumn,
    TileReader,
    initialize_tile_reader,
    read_tile_column,
)

import numpy as np

cdef struct SparseEntryBuffer:
    int32_t* triplets  # (row, feature, stored value) of each entry
    Py_ssize_t capacity
    Py_ssize_t size  # continues to count past `capacity`


cdef inline void store_bin(
    bin_t[:, ::1] column_major_bins, const FeatureLayout* layout, int feature, Py_ssize_t row, int bin,
    SparseEntryBuffer* entries,
) noexcept nogil:
    """Write `bin` to the feature's column, or to `entries` if it has none or its bundle has a conflict."""
    if bin == layout.default_bin:
        return
    cdef int stored_value = layout.first_stored_value + get_stored_bin_index(layout, bin)
    if layout.column != NO_COLUMN and (
        layout.default_bin == NO_DEFAULT or column_major_bins[layout.column, row] == 0
    ):
        column_major_bins[layout.column, row] = stored_value
        return
    if entries.size < entries.capacity:
        entries.triplets[3 * entries.size] = row
        entries.triplets[3 * entries.size + 1] = feature
        entries.triplets[3 * entries.size + 2] = stored_value
    entries.size += 1


cdef class BinWriter:
    """Bins a block of rows into `column_major_bins[:, row_offset:]` and `sparse_entries`.

    The target rows must be initialized to the stored values of an all-zero row. `sparse_entries` has shape
    (capacity, 3) and receives (row, feature, stored value) triplets. Both methods return the number of
    sparse entries; if it exceeds the capacity, reinitialize the rows and repeat with a larger buffer.
    """

    cdef const FeatureLayout[::1] feature_layouts
    cdef const int64_t[::1] edge_offsets
    cdef const double[::1] upper_edges
    cdef EdgeTable edge_table  # for dense blocks only

    def __init__(self, bin_edges, layout, is_sparse):
        self.feature_layouts = layout.feature_layouts
        self.edge_offsets = bin_edges.offsets
        self.upper_edges = bin_edges.upper_edges
        if not is_sparse:
            edges = [bin_edges.get_edges(feature) for feature in range(len(layout.feature_layouts))]
            self.edge_table = EdgeTable(edges, layout.bin_type is np.uint8)

    def write_dense(
        self, const value_t[:, :] block, bin_t[:, ::1] column_major_bins, Py_ssize_t row_offset,
        int32_t[:, ::1] sparse_entries,
    ):
        """Bin `block`, of shape (n_rows, n_features)."""
        cdef SparseEntryBuffer entries = SparseEntryBuffer(&sparse_entries[0, 0], sparse_entries.shape[0], 0)
        cdef bin_t tile_bins[TILE_ROWS]
        cdef bin_t* out
        cdef bint has_dedicated_column
        cdef const FeatureLayout* layout
        cdef TileReader reader
        cdef StridedColumn column
        cdef Py_ssize_t tile_start, first_row, feature, n_rows, i, n_features = block.shape[1]
        with nogil:
            for tile_start in range(0, block.shape[0], 256):  # Cython needs a literal step: TILE_ROWS
                first_row = row_offset + tile_start
                n_rows = min(<Py_ssize_t>TILE_ROWS, block.shape[0] - tile_start)
                initialize_tile_reader(
                    &reader, <const char*>&block[tile_start, 0], n_rows, n_features, block.strides[0],
                    block.strides[1], value_t is double, n_features,
                )
                for feature in range(n_features):
                    layout = &self.feature_layouts[feature]
                    if not layout.is_usable:
                        continue
                    has_dedicated_column = layout.default_bin == NO_DEFAULT
                    column = read_tile_column(&reader, feature)
                    if has_dedicated_column:
                        out = &column_major_bins[layout.column, first_row]
                    else:
                        out = &tile_bins[0]
                    find_bins(
                        column.values, column.stride, value_t is double, n_rows,
                        &self.edge_table.columns[feature], out,
                    )
                    if not has_dedicated_column:
                        for i in range(n_rows):
                            store_bin(
                                column_major_bins, layout, feature, first_row + i, tile_bins[i], &entries
                            )
        return entries.size

    def write_sparse(
        self, const value_t[::1] data, const index_t[::1] indices, const index_t[::1] indptr,
        bin_t[:, ::1] column_major_bins, Py_ssize_t row_offset, int32_t[:, ::1] sparse_entries,
    ):
        """Bin the CSR block (`data`, `indices`, `indptr`)."""
        cdef SparseEntryBuffer entries = SparseEntryBuffer(&sparse_entries[0, 0], sparse_entries.shape[0], 0)
        cdef const FeatureLayout* layout
        cdef Py_ssize_t row, entry, feature
        cdef int bin
        with nogil:
            for row in range(indptr.shape[0] - 1):
                for entry in range(indptr[row], indptr[row + 1]):
                    feature = indices[entry]
                    layout = &self.feature_layouts[feature]
                    if layout.is_usable:
                        bin = self.find_bin(feature, data[entry])
                        store_bin(column_major_bins, layout, feature, row_offset + row, bin, &entries)
        return entries.size

    cdef inline int find_bin(self, Py_ssize_t feature, double value) noexcept nogil:
        cdef int64_t start = self.edge_offsets[feature]
        cdef int64_t size = self.edge_offsets[feature + 1] - start
        cdef int64_t half
        while size > 1:
            half = size >> 1
            start += half if self.upper_edges[start + half - 1] < value else 0
            size -= half
        return 0 if isnan(value) else start - self.edge_offsets[feature] + 1


def copy_to_row_major(
    const bin_t[:, ::1] column_major_bins, bin_t[:, :, ::1] row_major_bins, Py_ssize_t start, Py_ssize_t stop
):
    """Copy rows [start, stop) from shape (n_columns, n_rows) to shape (n_panels, n_rows, panel_width)."""
    cdef Py_ssize_t tile_start, column, row, panel_width = row_major_bins.shape[2]
    cdef const bin_t* source
    cdef bin_t* target
    with nogil:
        for tile_start in range(start, stop, 256):
            for column in range(column_major_bins.shape[0]):
                source = &column_major_bins[column, tile_start]
                target = &row_major_bins[column // panel_width, tile_start, column % panel_width]
                for row in range(min(256, stop - tile_start)):
                    target[row * panel_width] = source[row]
