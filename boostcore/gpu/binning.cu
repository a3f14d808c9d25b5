// Bins `block`, shape (n_rows, n_features) with strides in bytes, into `column_major_bins`, shape
// (n_columns, n_total_rows), from `row_offset` on. `column_features` is the feature of each stored column;
// `edge_offsets` and `upper_edges` are the arrays of a BinEdges.
KERNEL write_bins(
    int64 n_rows, const char* block, int64 row_stride, int64 feature_stride, int64 itemsize,
    const int64* column_features, int64 n_columns, const int64* edge_offsets, const double* upper_edges,
    uint8* column_major_bins, int64 n_total_rows, int64 row_offset
) {
    FOR_EACH(row, n_rows) {
        for (int64 column = 0; column < n_columns; column++) {
            int64 feature = column_features[column];
            double value = load_value(block + row * row_stride + feature * feature_stride, itemsize);
            const double* edges = upper_edges + edge_offsets[feature];
            int n_edges_below = 0;  // by branch-free binary search
            for (int size = edge_offsets[feature + 1] - edge_offsets[feature]; size > 1; size -= size / 2)
                n_edges_below += edges[n_edges_below + size / 2 - 1] < value ? size / 2 : 0;
            column_major_bins[column * n_total_rows + row_offset + row] = isnan(value) ? 0 : n_edges_below + 1;
        }
    }
}
