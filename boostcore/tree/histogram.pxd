from libc.stdint cimport int64_t, uint8_t, uint32_t

from boostcore.tree.partition cimport RowPartition

# The arrays that histograms are built from. histogram.pyx describes their memory layout.
cdef struct HistogramInput:
    const uint8_t* row_major_bins
    Py_ssize_t n_rows
    int bin_itemsize  # 1 or 2 bytes
    int groups_per_panel
    int n_columns
    const int64_t* group_offsets  # (n_groups + 1,)
    const int64_t* sparse_row_offsets  # (n_rows + 1,), or NULL if there are no sparse entries
    const uint32_t* sparse_bin_offsets
    const int64_t* quantized_gradients  # (n_channels, n_rows)
    int n_channels
    Py_ssize_t n_total_bins  # per channel

# The positions [start, stop) among a node's rows, counted through its segments in order.
cdef struct RowRange:
    int node
    int64_t start
    int64_t stop

cdef void accumulate_groups(
    const HistogramInput* data, RowPartition partition, RowRange rows, int start_group, int stop_group,
    int64_t* histogram,
) noexcept nogil
cdef void accumulate_sparse_entries(
    const HistogramInput* data, RowPartition partition, RowRange rows, int64_t* histogram
) noexcept nogil
cdef void add_histograms(int64_t* histogram, const int64_t* operand, Py_ssize_t n_bins) noexcept nogil
cdef void subtract_histograms(int64_t* histogram, const int64_t* operand, Py_ssize_t n_bins) noexcept nogil
