// Operations on the leaf of each selected row. A row is selected if `row_mask` is null or equals `mask_value`.

#define TRAVERSAL_PARAMETERS \
    int64 n_rows, const PackedSplit* splits, int64 n_nodes, const uint8* row_major_bins, const uint8* row_mask, \
    int64 mask_value
#define FOR_EACH_SELECTED(row) FOR_EACH(row, n_rows) if (!row_mask || row_mask[row] == mask_value)

// Returns the node index of the leaf of `row`. `splits` has one entry per node.
__device__ int find_leaf(
    int64 row, int64 n_rows, const PackedSplit* splits, int64 n_nodes, const uint8* row_major_bins
) {
    for (int node = 0;;) {
        int4 bits = __ldg((const int4*)splits + node);  // one load; a struct copy would take one per field
        PackedSplit split;
        memcpy(&split, &bits, sizeof split);
        if (split.left == LEAF) return node;
        unsigned column = split.column;
        int bin = row_major_bins[(column / PANEL_COLUMNS * n_rows + row) * PANEL_COLUMNS + column % PANEL_COLUMNS];
        node = split.left + !goes_left(split, splits, n_nodes, node, bin);
    }
}

KERNEL write_leaf_indices(TRAVERSAL_PARAMETERS, int* leaf_indices) {
    FOR_EACH_SELECTED(row) leaf_indices[row] = find_leaf(row, n_rows, splits, n_nodes, row_major_bins);
}

// `values` has shape (n_nodes, n_outputs), and `scores` (n_outputs, n_rows).
KERNEL add_leaf_values(TRAVERSAL_PARAMETERS, int64 n_outputs, const double* values, double* scores) {
    FOR_EACH_SELECTED(row) {
        int leaf = find_leaf(row, n_rows, splits, n_nodes, row_major_bins);
        for (int64 output = 0; output < n_outputs; output++)
            scores[output * n_rows + row] += values[leaf * n_outputs + output];
    }
}

constexpr int NODES_PER_BLOCK = 2048;  // nodes whose sums one block accumulates in shared memory

// `gradient_pairs` has shape (n_outputs, n_rows), and `sums` (n_nodes, n_outputs, 2).
// The grid is (row chunks, n_outputs, node ranges).
KERNEL sum_gradients(
    TRAVERSAL_PARAMETERS, const float2* gradient_pairs, double gradient_multiplier, double hessian_multiplier,
    uint64* sums
) {
    __shared__ unsigned low[2 * NODES_PER_BLOCK], high[2 * NODES_PER_BLOCK];
    int64 start_node = blockIdx.z * NODES_PER_BLOCK;
    for (int i = threadIdx.x; i < 2 * NODES_PER_BLOCK; i += THREADS_PER_BLOCK) low[i] = high[i] = 0;
    __syncthreads();
    FOR_EACH_SELECTED(row) {
        int64 i = 2 * (find_leaf(row, n_rows, splits, n_nodes, row_major_bins) - start_node);
        if (i < 0 || i >= 2 * NODES_PER_BLOCK) continue;
        float2 pair = gradient_pairs[blockIdx.y * n_rows + row];
        atomic_add_halves(low + i, high + i, (int64)(to_double_no_ftz(pair.x) * gradient_multiplier));
        atomic_add_halves(low + i + 1, high + i + 1, (int64)(to_double_no_ftz(pair.y) * hessian_multiplier));
    }
    __syncthreads();
    for (int i = threadIdx.x; i < 2 * NODES_PER_BLOCK; i += THREADS_PER_BLOCK) {
        uint64 sum = (uint64)high[i] << 32 | low[i];
        if (sum) atomicAdd(sums + ((start_node + i / 2) * gridDim.y + blockIdx.y) * 2 + i % 2, sum);
    }
}
