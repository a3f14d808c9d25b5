// Row partitioning and histogram construction.
//
// `row_indices` is a double buffer of 2 * n_rows entries. A node is a range of one half, and its children occupy
// the same range of the other half. The order of a node's rows is unspecified: integer sums do not depend on it.

struct IndexRange { unsigned start, stop; };

constexpr int MIN_ROWS_PER_BLOCK = 4096;  // fewer do not amortize clearing and merging a histogram

// Divides the concatenated rows of the nodes evenly among the blocks, so the host does not need the nodes' sizes.
// Calls process_range(i, start, stop) for the part of each node i that is assigned to this block.
template <class GetRange, class ProcessRange>
__device__ void for_each_block_range(int n_nodes, GetRange get_range, ProcessRange process_range) {
    int64 n_total_rows = 0;
    for (int i = 0; i < n_nodes; i++) n_total_rows += get_range(i).stop - get_range(i).start;
    int64 rows_per_block = max((int64)MIN_ROWS_PER_BLOCK, n_total_rows / gridDim.x + 1);
    int64 offset = rows_per_block * blockIdx.x;  // of this block's first row, relative to node i
    for (int i = 0; i < n_nodes && offset + rows_per_block > 0; i++) {
        IndexRange range = get_range(i);
        int64 n_node_rows = range.stop - range.start;
        int64 start = max(offset, 0LL), stop = min(offset + rows_per_block, n_node_rows);
        if (start < stop) process_range(i, range.start + start, range.start + stop);
        offset -= n_node_rows;
    }
}

// Assigns `selected_rows` to the root, or the rows [0, n_selected) if it is null.
KERNEL initialize_root(int64 n_selected, const int64* selected_rows, IndexRange* node_ranges, int* row_indices) {
    FOR_EACH(i, n_selected) row_indices[i] = selected_rows ? selected_rows[i] : i;
    if (blockIdx.x + threadIdx.x == 0) node_ranges[0] = {0, (unsigned)n_selected};
}

// The two children start empty at opposite ends of the parent's range in the other half, and grow inward.
KERNEL initialize_children(int64 n_splits, const PackedSplit* splits, int64 n_rows, IndexRange* node_ranges) {
    FOR_EACH(i, n_splits) {
        IndexRange range = node_ranges[splits[i].node];
        unsigned shift = range.start < n_rows ? n_rows : -n_rows;
        node_ranges[splits[i].left] = {range.start + shift, range.start + shift};
        node_ranges[splits[i].left + 1] = {range.stop + shift, range.stop + shift};
    }
}

constexpr int ROWS_PER_THREAD = 8;
constexpr int ROWS_PER_WARP = 32 * ROWS_PER_THREAD;
constexpr int ROWS_PER_TILE = THREADS_PER_BLOCK * ROWS_PER_THREAD;

// Stably moves `n_rows` <= ROWS_PER_TILE row indices to the two `children`.
template <class EvaluateSplit>
__device__ void partition_tile(
    int* row_indices, int64 start, int n_rows, EvaluateSplit evaluate_split, IndexRange* children
) {
    __shared__ unsigned warp_left_counts[THREADS_PER_BLOCK / 32], child_offsets[2];
    int warp = threadIdx.x / 32, lane = threadIdx.x % 32, thread_offset = warp * ROWS_PER_WARP + lane;
    int rows[ROWS_PER_THREAD];
    unsigned left_bits[ROWS_PER_THREAD];  // first this thread's flags, then the ballots of its warp
    unsigned n_warp_left = 0, n_left_before = 0, n_left = 0;
    for (int k = 0; k < ROWS_PER_THREAD; k++) rows[k] = row_indices[start + min(thread_offset + 32 * k, n_rows - 1)];
    evaluate_split(rows, left_bits);
    for (int k = 0; k < ROWS_PER_THREAD; k++) {
        left_bits[k] = __ballot_sync(FULL_WARP_MASK, left_bits[k] && thread_offset + 32 * k < n_rows);
        n_warp_left += __popc(left_bits[k]);
    }
    if (lane == 0) warp_left_counts[warp] = n_warp_left;
    __syncthreads();
    for (int i = 0; i < THREADS_PER_BLOCK / 32; i++) {
        n_left += warp_left_counts[i];
        n_left_before += i < warp ? warp_left_counts[i] : 0;
    }
    if (threadIdx.x == 0) child_offsets[0] = atomicAdd(&children[0].stop, n_left);
    if (threadIdx.x == 32) child_offsets[1] = atomicSub(&children[1].start, n_rows - n_left) - (n_rows - n_left);
    __syncthreads();
    for (int k = 0; k < ROWS_PER_THREAD; k++) {
        unsigned index = thread_offset + 32 * k;
        unsigned left_rank = n_left_before + __popc(left_bits[k] & ((1u << lane) - 1));
        if (index < n_rows) {
            bool is_left = left_bits[k] >> lane & 1;
            row_indices[is_left ? child_offsets[0] + left_rank : child_offsets[1] + index - left_rank] = rows[k];
        }
        n_left_before += __popc(left_bits[k]);
    }
}

// Moves the rows of each split's node to its children, which initialize_children has set up.
KERNEL __launch_bounds__(THREADS_PER_BLOCK, 2) partition_rows(
    int64 n_splits, const PackedSplit* splits, int64 n_rows, IndexRange* node_ranges, int* row_indices,
    const uint8* column_major_bins
) {
    auto get_range = [&](int i) { return node_ranges[splits[i].node]; };
    for_each_block_range(n_splits, get_range, [&](int i, int64 start, int64 stop) {
        PackedSplit split = splits[i];
        const uint8* column = column_major_bins + split.column * n_rows;
        auto evaluate_split = [&](const int* rows, unsigned* out) {
            for (int k = 0; k < ROWS_PER_THREAD; k++) out[k] = column[rows[k]];  // all loads before the first use
            for (int k = 0; k < ROWS_PER_THREAD; k++) out[k] = goes_left(split, splits, n_splits, i, out[k]);
        };
        for (; start < stop; start += ROWS_PER_TILE) {
            int n_tile_rows = min(stop - start, (int64)ROWS_PER_TILE);
            partition_tile(row_indices, start, n_tile_rows, evaluate_split, node_ranges + split.left);
        }
    });
}

constexpr int LANES = 8;  // columns per group; must match histogram_layout.py
constexpr int GROUPS_PER_PANEL = PANEL_COLUMNS / LANES;
constexpr int BINS_PER_PANEL = 256 * PANEL_COLUMNS;
constexpr int ROWS_PER_LOAD = 4;  // rows that a thread loads before it accumulates the first

// Accumulates rows into `halves`, a shared histogram with the layout [low or high 32 bits][bin][column].
// A thread handles one group of a row. Each of a warp's eight rows starts at a different lane of its groups,
// so there are no bank conflicts.
__device__ void accumulate_rows(
    const int* row_indices, int64 start, int64 stop, const uint2* panel, const uint64* quantized_gradients,
    unsigned* halves
) {
    constexpr int ROW_STRIDE = THREADS_PER_BLOCK / GROUPS_PER_PANEL;
    int group = threadIdx.x % GROUPS_PER_PANEL, row_offset = threadIdx.x / GROUPS_PER_PANEL;
    for (int64 i = start + row_offset; i < stop; i += ROWS_PER_LOAD * ROW_STRIDE) {
        int rows[ROWS_PER_LOAD];
        uint2 bins[ROWS_PER_LOAD];
        uint64 gradients[ROWS_PER_LOAD];
        for (int k = 0; k < ROWS_PER_LOAD; k++) rows[k] = row_indices[min(i + k * ROW_STRIDE, stop - 1)];
        for (int k = 0; k < ROWS_PER_LOAD; k++) {
            bins[k] = panel[(int64)rows[k] * GROUPS_PER_PANEL + group];
            gradients[k] = quantized_gradients[rows[k]];
        }
        for (int k = 1; k < ROWS_PER_LOAD; k++) gradients[k] *= i + k * ROW_STRIDE < stop;  // 0 past the end
#pragma unroll
        for (int j = 0; j < LANES; j++) {
            int lane = (j + row_offset) % LANES;
#pragma unroll
            for (int k = 0; k < ROWS_PER_LOAD; k++) {
                unsigned bin = __byte_perm(bins[k].x, bins[k].y, lane) & 255;
                unsigned* low = halves + bin * PANEL_COLUMNS + group * LANES + lane;
                atomic_add_halves(low, low + BINS_PER_PANEL, gradients[k]);
            }
        }
    }
}

// Accumulates into the zeroed `histograms`, shape (n_nodes, n_channels, n_total_bins), in the layout that
// tree/histogram.pyx describes. The grid is (row chunks, n_panels, n_channels).
KERNEL __launch_bounds__(THREADS_PER_BLOCK, 2) build_histograms(
    int64 n_nodes, const int* node_indices, int64 n_rows, const IndexRange* node_ranges, const int* row_indices,
    const uint2* row_major_bins, const uint64* quantized_gradients, int64 n_columns, const int64* group_offsets,
    int64 n_total_bins, uint64* histograms
) {
    extern __shared__ unsigned halves[];
    auto get_range = [&](int i) { return node_ranges[node_indices[i]]; };
    for_each_block_range(n_nodes, get_range, [&](int i, int64 start, int64 stop) {
        for (int entry = threadIdx.x; entry < BINS_PER_PANEL; entry += THREADS_PER_BLOCK)
            halves[entry] = halves[BINS_PER_PANEL + entry] = 0;
        __syncthreads();
        const uint2* panel = row_major_bins + blockIdx.y * n_rows * GROUPS_PER_PANEL;
        accumulate_rows(row_indices, start, stop, panel, quantized_gradients + blockIdx.z * n_rows, halves);
        __syncthreads();
        int column = blockIdx.y * PANEL_COLUMNS + threadIdx.x % PANEL_COLUMNS;
        if (column >= n_columns) return;
        uint64* column_histogram =
            histograms + (i * gridDim.z + blockIdx.z) * n_total_bins + group_offsets[column / LANES] + column % LANES;
        for (int entry = threadIdx.x; entry < BINS_PER_PANEL; entry += THREADS_PER_BLOCK) {
            uint64 sum = (uint64)halves[BINS_PER_PANEL + entry] << 32 | halves[entry];
            if (sum) atomicAdd(column_histogram + entry / PANEL_COLUMNS * LANES, sum);
        }
    });
}
