"""Histogram accumulation, addition and subtraction kernels.

Memory layout
-------------
A *stored column* contains the bin indices of one feature or of one bundle. LANES (8) consecutive stored
columns form a *group*, and a column's position in its group is its *lane*. Consecutive groups form a
*panel*. HistogramLayout assigns the columns and the offsets.

row_major_bins : uint8 or uint16, shape (n_panels, n_rows, groups_per_panel * LANES)
    The columns of one panel are contiguous within a row, and take at most 64 bytes as uint8.
quantized_gradients : int64, shape (n_channels, n_rows)
    A *channel* is a packed gradient and hessian, a wide gradient, a wide hessian or a row count (see
    gradient_quantization.pyx). These kernels sum each channel without interpreting it. Integer sums are
    exact, so the result does not depend on the order of the rows or on the number of threads.
histogram : int64, shape (n_channels, n_total_bins)
    Within a channel, each group is a `[bin][lane]` block, so that the split scan reads the same bin of
    eight features as one vector. The entry for a stored value is::

        histogram[channel, group_offsets[group] + value * LANES + lane]

        | group 0                       | group 1 | ... | features without a stored column |
        | bin 0     | bin 1     | ...   |         |     | feature a | feature b | ...      |
        | lanes 0-7 | lanes 0-7 |       |         |     | its bins  | its bins  |          |

sparse entries : CSR, by row
    The values that are in no stored column. Row r adds to the histogram offsets
    `sparse_bin_offsets[sparse_row_offsets[r]:sparse_row_offsets[r + 1]]`, which may be in any group.
"""

from libc.stdint cimport uint16_t
from libc.string cimport memcpy, memset

from boostcore.data.binning.feature_layout cimport LANES, bin_t
from boostcore.runtime.simd cimport AVX2, CACHE_LINE, get_simd_level, inline_void, prefetch, void_avx2
from boostcore.tree.histogram_inner_loop cimport FEATURE_MAJOR_STRIDE, accumulate_lanes
from boostcore.tree.partition cimport INDEX_LIST, IndexRange, NodeRows

cdef enum:
    TILE_ROWS = 1536
    PREFETCH_INTERVAL_ROWS = 64  # contiguous rows between two batches of prefetches
    ROWS_PER_GATHER = 6
    PREFETCH_DISTANCE = 36  # rows between a prefetch and the use of its data
    SECOND_PREFETCH_DISTANCE = 12  # a busy processor drops many of the first prefetches
    SPARSE_PREFETCH_DISTANCE = 8
    STRIP_BYTES = 16  # bytes of a row that are copied by one instruction
    STRIPS_PER_TILE = 4
    MAX_GROUPS_PER_BLOCK = STRIPS_PER_TILE * STRIP_BYTES // LANES
    MIN_ROWS_FOR_FEATURE_MAJOR = 4000  # enough to amortize transposing the histogram

# Adjacent groups of one panel, which are accumulated in one pass over the rows.
cdef struct GroupBlock:
    int n_groups
    int n_columns  # from the block's first column to the table's last
    int64_t* histograms[MAX_GROUPS_PER_BLOCK]  # each group's part of channel 0

# An iterator over a RowRange.
cdef struct RowCursor:
    int node
    Py_ssize_t segment
    int64_t offset  # of the next row, from the node's first row in `segment` or in its index list
    int64_t n_remaining

# Contiguous copies of the bins and gradients of non-contiguous rows.
cdef struct GatheredTile:
    Py_ssize_t n_rows
    uint32_t row_indices[TILE_ROWS + PREFETCH_DISTANCE]
    int64_t gradients[TILE_ROWS]
    uint8_t strips[STRIPS_PER_TILE][TILE_ROWS + 4][STRIP_BYTES]


cdef inline RowCursor create_cursor(RowRange rows) noexcept nogil:
    return RowCursor(rows.node, 0, rows.start, rows.stop - rows.start)


cdef void read_row_indices(RowPartition partition, RowCursor* cursor, GatheredTile* tile) noexcept nogil:
    """Write the next row indices of `cursor` to `tile`, followed by zeros for the prefetches to read."""
    cdef IndexRange span
    cdef Py_ssize_t n_rows, i
    cdef uint32_t segment_start
    cdef uint32_t* out
    cdef const uint16_t* segment_indices
    cdef NodeRows node_rows = partition.node_rows[cursor.node]
    tile.n_rows = 0
    if node_rows.slot == INDEX_LIST and cursor.n_remaining:
        tile.n_rows = min(cursor.n_remaining, <int64_t>TILE_ROWS)
        memcpy(
            tile.row_indices, &partition.index_lists[node_rows.list_range.start + cursor.offset],
            tile.n_rows * sizeof(uint32_t),
        )
        cursor.offset += tile.n_rows
        cursor.n_remaining -= tile.n_rows
    while cursor.n_remaining and tile.n_rows < TILE_ROWS:
        span = partition.segment_ranges[node_rows.slot, cursor.segment]
        if cursor.offset >= span.stop - span.start:
            cursor.offset -= span.stop - span.start
            cursor.segment += 1
            continue
        n_rows = min(span.stop - span.start - cursor.offset, cursor.n_remaining, TILE_ROWS - tile.n_rows)
        segment_indices = &partition.segment_indices[cursor.segment, span.start + cursor.offset]
        segment_start = cursor.segment * partition.rows_per_segment
        out = tile.row_indices + tile.n_rows
        for i in range(n_rows):
            out[i] = segment_start + segment_indices[i]
        tile.n_rows += n_rows
        cursor.offset += n_rows
        cursor.n_remaining -= n_rows
    memset(tile.row_indices + tile.n_rows, 0, PREFETCH_DISTANCE * sizeof(uint32_t))


cdef inline const bin_t* get_tile_bins(
    GatheredTile* tile, size_t group, size_t row, const bin_t* type_tag
) noexcept nogil:
    """Return the bins of `group` in a row of `tile`. `type_tag` only selects the specialization."""
    cdef size_t offset = group * LANES * sizeof(bin_t)
    return <const bin_t*>&tile.strips[offset // STRIP_BYTES][row][offset % STRIP_BYTES]


cdef inline inline_void prefetch_row(
    const int64_t* gradient, const uint8_t* bins, size_t n_bytes
) noexcept nogil:
    prefetch(gradient)
    prefetch(bins)
    if n_bytes & (n_bytes - 1):  # rows whose size is a power of two do not cross cache lines
        prefetch(bins + n_bytes - 1)


cdef inline inline_void gather_fixed_width(
    const HistogramInput* data, const uint8_t* panel, size_t row_stride, size_t n_bytes, GatheredTile* tile,
    Py_ssize_t start, Py_ssize_t stop,
) noexcept nogil:
    """Gather `n_bytes` of bins per row. `n_bytes` must be a compile-time constant."""
    cdef const int64_t* gradients = data.quantized_gradients
    cdef Py_ssize_t i
    cdef size_t row, strip, n_strips = n_bytes // STRIP_BYTES, tail_bytes = n_bytes % STRIP_BYTES
    for i in range(start, stop):
        row = tile.row_indices[i + PREFETCH_DISTANCE]
        prefetch_row(gradients + row, panel + row * row_stride, n_bytes)
        row = tile.row_indices[i + SECOND_PREFETCH_DISTANCE]
        prefetch_row(gradients + row, panel + row * row_stride, n_bytes)
        row = tile.row_indices[i]
        tile.gradients[i] = gradients[row]
        for strip in range(n_strips):
            memcpy(tile.strips[strip][i], panel + row * row_stride + strip * STRIP_BYTES, STRIP_BYTES)
        if tail_bytes:
            memcpy(tile.strips[n_strips][i], panel + row * row_stride + n_bytes - tail_bytes, tail_bytes)


cdef inline inline_void gather_rows(
    const HistogramInput* data, const bin_t* panel, int n_groups, GatheredTile* tile, Py_ssize_t start,
    Py_ssize_t stop,
) noexcept nogil:
    """Copy the bins and channel 0 of the tile's rows [start, stop) into it, and prefetch later rows."""
    cdef size_t row_stride = data.groups_per_panel * LANES * sizeof(bin_t)
    cdef size_t n_bytes = n_groups * LANES * sizeof(bin_t)
    cdef const uint8_t* panel_bytes = <const uint8_t*>panel
    if n_bytes <= 16:  # the constant argument specializes the loop for each width
        gather_fixed_width(data, panel_bytes, row_stride, 16, tile, start, stop)
    elif n_bytes <= 24:
        gather_fixed_width(data, panel_bytes, row_stride, 24, tile, start, stop)
    elif n_bytes <= 32:
        gather_fixed_width(data, panel_bytes, row_stride, 32, tile, start, stop)
    elif n_bytes <= 40:
        gather_fixed_width(data, panel_bytes, row_stride, 40, tile, start, stop)
    elif n_bytes <= 48:
        gather_fixed_width(data, panel_bytes, row_stride, 48, tile, start, stop)
    elif n_bytes <= 56:
        gather_fixed_width(data, panel_bytes, row_stride, 56, tile, start, stop)
    else:
        gather_fixed_width(data, panel_bytes, row_stride, 64, tile, start, stop)


cdef inline inline_void accumulate_contiguous_rows(
    const HistogramInput* data, const bin_t* panel, const GroupBlock* block, RowRange rows,
    bint is_feature_major,
) noexcept nogil:
    """Accumulate contiguous rows without copying them, tile by tile, while prefetching the next tile."""
    cdef Py_ssize_t channel, group, row, stop, line, start = rows.start
    cdef Py_ssize_t row_stride = data.groups_per_panel * LANES
    cdef Py_ssize_t lines_per_prefetch = (
        (PREFETCH_INTERVAL_ROWS * row_stride * sizeof(bin_t) // CACHE_LINE - 1) // block.n_groups + 1
    )
    cdef const char* prefetch_address
    while start < rows.stop:
        stop = min(start + TILE_ROWS, rows.stop)
        prefetch_address = <const char*>(panel + stop * row_stride)
        for channel in range(data.n_channels):
            for group in range(block.n_groups):
                row = start
                while row < stop:
                    if channel == 0:
                        for line in range(lines_per_prefetch):
                            prefetch(prefetch_address + line * CACHE_LINE)
                    accumulate_lanes(
                        panel + row * row_stride + group * LANES, row_stride, block.n_columns - group * LANES,
                        data.quantized_gradients + channel * data.n_rows + row,
                        min(<Py_ssize_t>PREFETCH_INTERVAL_ROWS, stop - row),
                        block.histograms[group] + channel * data.n_total_bins, is_feature_major,
                    )
                    row += PREFETCH_INTERVAL_ROWS
                    prefetch_address += lines_per_prefetch * CACHE_LINE
        start = stop


cdef inline inline_void accumulate_indexed_rows(
    const HistogramInput* data, const bin_t* panel, const GroupBlock* block, RowPartition partition,
    RowRange rows, bint is_feature_major,
) noexcept nogil:
    """Accumulate non-contiguous rows, tile by tile.

    Gathering the next tile is interleaved with accumulating the current one, to hide memory latency.
    """
    cdef GatheredTile tiles[2]
    cdef GatheredTile* tile = &tiles[0]
    cdef GatheredTile* next_tile = &tiles[1]
    cdef RowCursor cursor = create_cursor(rows)
    cdef int n_groups = block.n_groups
    cdef Py_ssize_t i, channel, group, start, n_gathered, step = ROWS_PER_GATHER * n_groups
    read_row_indices(partition, &cursor, tile)
    gather_rows(data, panel, n_groups, tile, 0, tile.n_rows)
    while tile.n_rows:
        read_row_indices(partition, &cursor, next_tile)
        n_gathered = 0
        for channel in range(data.n_channels):
            if channel > 0:
                for i in range(tile.n_rows):
                    tile.gradients[i] = data.quantized_gradients[channel * data.n_rows + tile.row_indices[i]]
            for group in range(n_groups):
                start = 0
                while start < tile.n_rows:
                    gather_rows(
                        data, panel, n_groups, next_tile, n_gathered,
                        min(n_gathered + ROWS_PER_GATHER, next_tile.n_rows),
                    )
                    accumulate_lanes(
                        get_tile_bins(tile, group, start, panel), STRIP_BYTES // sizeof(bin_t),
                        block.n_columns - group * LANES, tile.gradients + start,
                        min(step, tile.n_rows - start),
                        block.histograms[group] + channel * data.n_total_bins, is_feature_major,
                    )
                    start += step
                    n_gathered += ROWS_PER_GATHER
        tile, next_tile = next_tile, tile


cdef inline inline_void accumulate_block(
    const HistogramInput* data, const bin_t* panel, const GroupBlock* block, RowPartition partition,
    RowRange rows, bint is_feature_major,
) noexcept nogil:
    """Accumulate `rows` into one group at a time, since one group's histogram fits in the L1 cache."""
    if rows.node == 0 and partition.count_rows(0) == data.n_rows:
        accumulate_contiguous_rows(data, panel, block, rows, is_feature_major)
    else:
        accumulate_indexed_rows(data, panel, block, partition, rows, is_feature_major)


cdef void accumulate_feature_major(
    const HistogramInput* data, const uint8_t* panel, const GroupBlock* block, const int64_t* group_offsets,
    RowPartition partition, RowRange rows,
) noexcept nogil:
    """Accumulate one channel in the faster `[lane][bin]` order, then transpose it into the histogram."""
    cdef int64_t sums[MAX_GROUPS_PER_BLOCK][LANES][FEATURE_MAJOR_STRIDE]
    cdef GroupBlock transposed = block[0]
    cdef Py_ssize_t group, bin, lane
    memset(sums, 0, block.n_groups * sizeof(sums[0]))
    for group in range(block.n_groups):
        transposed.histograms[group] = sums[group][0]
    accumulate_block(data, panel, &transposed, partition, rows, True)
    for group in range(block.n_groups):
        for bin in range((group_offsets[group + 1] - group_offsets[group]) // LANES):
            for lane in range(LANES):
                block.histograms[group][bin * LANES + lane] += sums[group][lane][bin]


cdef void accumulate_panels(
    const HistogramInput* data, const bin_t* panels, RowPartition partition, RowRange rows, int start_group,
    int stop_group, int64_t* histogram,
) noexcept nogil:
    """Divide the groups [start_group, stop_group) into GroupBlocks, and accumulate each block."""
    cdef Py_ssize_t group_in_panel, group, max_groups = MAX_GROUPS_PER_BLOCK // sizeof(bin_t)
    cdef const bin_t* panel
    cdef GroupBlock block
    while start_group < stop_group:
        group_in_panel = start_group % data.groups_per_panel
        panel = panels + ((start_group - group_in_panel) * data.n_rows + group_in_panel) * LANES
        block.n_groups = min(stop_group - start_group, data.groups_per_panel - group_in_panel, max_groups)
        block.n_columns = data.n_columns - start_group * LANES
        for group in range(block.n_groups):
            block.histograms[group] = histogram + data.group_offsets[start_group + group]
        if bin_t is uint8_t and data.n_channels == 1 and rows.stop - rows.start >= MIN_ROWS_FOR_FEATURE_MAJOR:
            accumulate_feature_major(data, panel, &block, data.group_offsets + start_group, partition, rows)
        else:
            accumulate_block(data, panel, &block, partition, rows, False)
        start_group += block.n_groups


cdef void accumulate_groups(
    const HistogramInput* data, RowPartition partition, RowRange rows, int start_group, int stop_group,
    int64_t* histogram,
) noexcept nogil:
    """Add `rows` to `histogram`, for the stored columns of the groups [start_group, stop_group)."""
    stop_group = min(stop_group, (data.n_columns + LANES - 1) // LANES)
    if data.bin_itemsize == 1:
        accumulate_panels(data, data.row_major_bins, partition, rows, start_group, stop_group, histogram)
    else:
        accumulate_panels(
            data, <const uint16_t*>data.row_major_bins, partition, rows, start_group, stop_group, histogram
        )


cdef void accumulate_sparse_entries(
    const HistogramInput* data, RowPartition partition, RowRange rows, int64_t* histogram
) noexcept nogil:
    """Add the sparse entries of `rows` to `histogram`."""
    cdef GatheredTile tile
    cdef RowCursor cursor = create_cursor(rows)
    cdef Py_ssize_t channel, i, row, entry
    cdef int64_t gradient
    cdef int64_t* channel_histogram
    while cursor.n_remaining:
        read_row_indices(partition, &cursor, &tile)
        for channel in range(data.n_channels):
            channel_histogram = histogram + channel * data.n_total_bins
            for i in range(tile.n_rows):
                row = tile.row_indices[min(i + SPARSE_PREFETCH_DISTANCE, tile.n_rows - 1)]
                prefetch(data.sparse_bin_offsets + data.sparse_row_offsets[row])
                row = tile.row_indices[i]
                gradient = data.quantized_gradients[channel * data.n_rows + row]
                for entry in range(data.sparse_row_offsets[row], data.sparse_row_offsets[row + 1]):
                    channel_histogram[data.sparse_bin_offsets[entry]] += gradient


cdef inline inline_void combine_bins(
    int64_t* histogram, const int64_t* operand, Py_ssize_t n_bins, bint is_addition
) noexcept nogil:
    cdef Py_ssize_t i
    for i in range(n_bins):
        histogram[i] = histogram[i] + operand[i] if is_addition else histogram[i] - operand[i]


cdef void_avx2 combine_bins_avx2(
    int64_t* histogram, const int64_t* operand, Py_ssize_t n_bins, bint is_addition
) noexcept nogil:
    combine_bins(histogram, operand, n_bins, is_addition)


cdef void add_histograms(int64_t* histogram, const int64_t* operand, Py_ssize_t n_bins) noexcept nogil:
    """Add `n_bins` entries of `operand` to `histogram`, in place."""
    if get_simd_level() >= AVX2:
        combine_bins_avx2(histogram, operand, n_bins, True)
    else:
        combine_bins(histogram, operand, n_bins, True)


cdef void subtract_histograms(int64_t* histogram, const int64_t* operand, Py_ssize_t n_bins) noexcept nogil:
    """Subtract `n_bins` entries of `operand` from `histogram`, in place."""
    if get_simd_level() >= AVX2:
        combine_bins_avx2(histogram, operand, n_bins, False)
    else:
        combine_bins(histogram, operand, n_bins, False)
