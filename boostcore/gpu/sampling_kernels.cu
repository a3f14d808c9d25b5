// Counterparts of the kernels in tree/sampling_kernels.pyx. Gradient pairs have shape (n_outputs, n_rows).

enum SamplingMethod { UNIFORM, BOOTSTRAP, GOSS, MVS };

// Must match runtime/random.pxd.
__device__ float draw_row_uniform(uint64 key, unsigned row) {
    unsigned bits = (row + (unsigned)key) * 0x9E3779B1U;
    bits = (bits ^ bits >> 16 ^ (unsigned)(key >> 32)) * 0x85EBCA6BU;
    bits = (bits ^ bits >> 13) * 0xC2B2AE35U;
    return (int)((bits ^ bits >> 16) >> 8) * (1.0f / 16777216);
}

__device__ float invert_poisson_cdf(float uniform) {
    float cdf = 0.36787944, pmf = cdf, count = 0;
    for (int k = 1; k < 9; k++) {
        count += uniform >= cdf;
        pmf /= k;
        cdf += pmf;
    }
    return count;
}

KERNEL sample_rows(
    int64 n_rows, int64 n_outputs, int64 method, float probability, float threshold, float hessian_factor,
    uint64 key, int64 row_offset, const int64* query_ids, const float2* gradient_pairs, float2* weighted_pairs,
    uint8* row_mask
) {
    FOR_EACH(row, n_rows) {
        float uniform = draw_row_uniform(key, query_ids ? query_ids[row] : row_offset + row);
        float weight = uniform < probability;
        if (method == BOOTSTRAP) weight = invert_poisson_cdf(uniform);
        if (method == GOSS || method == MVS) {
            float squared_magnitude = 0;
            for (int64 output = 0; output < n_outputs; output++) {
                float2 pair = gradient_pairs[output * n_rows + row];
                squared_magnitude += pair.x * pair.x + hessian_factor * pair.y * pair.y;
            }
            float magnitude = sqrtf(squared_magnitude);
            float row_probability = probability;
            if (magnitude > threshold) row_probability = 1.0f;
            else if (method == MVS) row_probability = magnitude / threshold;
            weight = uniform < row_probability ? 1.0f / row_probability : 0.0f;
        }
        row_mask[row] = weight > 0;
        for (int64 output = 0; output < n_outputs; output++)
            weighted_pairs[output * n_rows + row] = multiply_no_ftz(gradient_pairs[output * n_rows + row], weight);
    }
}

// `projection_matrix` has shape (sketch_size, n_outputs). The grid is (row chunks, sketch_size).
KERNEL sketch_gradients(
    int64 n_rows, int64 n_outputs, const float2* gradient_pairs, const float* projection_matrix,
    float2* sketched_pairs
) {
    float hessian_weight = 1.0 / n_outputs;
    FOR_EACH(row, n_rows) {
        float2 sum = {0, 0};
        for (int64 output = 0; output < n_outputs; output++) {
            sum.x += gradient_pairs[output * n_rows + row].x * projection_matrix[blockIdx.y * n_outputs + output];
            sum.y += gradient_pairs[output * n_rows + row].y * hessian_weight;
        }
        sketched_pairs[blockIdx.y * n_rows + row] = sum;
    }
}
