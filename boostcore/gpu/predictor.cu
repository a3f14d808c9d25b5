// Must match GPU_NODE_DTYPE in predictor.py. `left` and `right` are indices into the nodes of the entire forest.
struct __align__(16) GpuNode {
    double threshold;
    int feature, left, right, missing_left, bitset_offset;
    int n_bitset_words;  // -1 for a numeric split
};

__device__ bool goes_left(const GpuNode& node, const unsigned* bitset_words, double value) {
    if (isnan(value)) return node.missing_left;
    if (node.n_bitset_words < 0) return value <= node.threshold;
    if (value <= -1 || value >= 32.0 * node.n_bitset_words) return false;
    return bitset_words[node.bitset_offset + (int64)value / 32] >> (int64)value % 32 & 1;
}

// Adds the trees, in order, to `scores`, shape (n_rows, n_outputs). `leaf_values` has shape (n_nodes, leaf_width),
// and the strides of `block` are in bytes. The grid is (row chunks, n_outputs).
KERNEL add_scores(
    int64 n_rows, const char* block, int64 row_stride, int64 feature_stride, int64 itemsize, int64 n_trees,
    const int64* tree_start, const int* tree_output, const GpuNode* nodes, const unsigned* bitset_words,
    const double* leaf_values, int64 leaf_width, double* scores
) {
    FOR_EACH(row, n_rows) {
        double score = scores[row * gridDim.y + blockIdx.y];
        for (int64 tree = 0; tree < n_trees; tree++) {
            int64 leaf_output = (int64)blockIdx.y - tree_output[tree];
            int64 node_index = tree_start[tree];
            if (leaf_output < 0 || leaf_output >= leaf_width) continue;
            while (true) {
                GpuNode node = nodes[node_index];
                if (node.feature == LEAF) break;
                double value = load_value(block + row * row_stride + node.feature * feature_stride, itemsize);
                node_index = goes_left(node, bitset_words, value) ? node.left : node.right;
            }
            score += leaf_values[node_index * leaf_width + leaf_output];
        }
        scores[row * gridDim.y + blockIdx.y] = score;
    }
}
