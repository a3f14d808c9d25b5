// Counterparts of the kernels in tree/gradient_quantizer.pyx. In a pair, x is the gradient and y the hessian.

// Reduces each thread's `value` into `*result` by sum or by maximum, with one global atomic per block.
template <bool IS_SUM>
__device__ void reduce_block(int64 value, int64* result) {
    __shared__ int64 warp_results[THREADS_PER_BLOCK / 32];
    auto combine = [](int64 lhs, int64 rhs) { return IS_SUM ? lhs + rhs : max(lhs, rhs); };
    for (int distance = 16; distance; distance /= 2)
        value = combine(value, __shfl_xor_sync(FULL_WARP_MASK, value, distance));
    warp_results[threadIdx.x / 32] = value;
    __syncthreads();
    if (threadIdx.x == 0) {
        for (int warp = 1; warp < THREADS_PER_BLOCK / 32; warp++) value = combine(value, warp_results[warp]);
        if (IS_SUM) atomicAdd((uint64*)result, value);
        else atomicMax(result, value);
    }
    __syncthreads();
}

KERNEL compute_max_magnitudes(int64 n_pairs, const int2* gradient_pairs, int64* results) {
    int max_gradient = 0, max_hessian = 0;
#pragma unroll 4
    FOR_EACH(i, n_pairs) {
        int2 bits = gradient_pairs[i];
        max_gradient = max(max_gradient, bits.x & 0x7FFFFFFF);
        max_hessian = max(max_hessian, bits.y & 0x7FFFFFFF);
    }
    reduce_block<false>(max_gradient, results);
    reduce_block<false>(max_hessian, results + 1);
}

KERNEL compute_totals(
    int64 n_pairs, const int2* gradient_pairs, double gradient_multiplier, double hessian_multiplier, int64* results
) {
    int64 totals[6] = {};
#pragma unroll 4
    FOR_EACH(i, n_pairs) {
        int2 bits = gradient_pairs[i];
        bits.x &= 0x7FFFFFFF;
        bits.y &= 0x7FFFFFFF;
        totals[0] += (int)multiply_no_ftz(__int_as_float(bits.x), (float)gradient_multiplier);
        totals[1] += (int)multiply_no_ftz(__int_as_float(bits.y), (float)hessian_multiplier);
        totals[2] += bits.x >> 23;
        totals[3] += bits.y >> 23;
        totals[4] += bits.x != 0;
        totals[5] += bits.y != 0;
    }
    for (int i = 0; i < 6; i++) reduce_block<true>(totals[i], results + i);
}

// `out` may alias `gradient_pairs`.
KERNEL quantize_packed(
    int64 n_pairs, const float2* gradient_pairs, double gradient_multiplier, double hessian_multiplier, int2* out
) {
    FOR_EACH(i, n_pairs) {
        float2 pair = gradient_pairs[i];
        float gradient = multiply_no_ftz(pair.x, (float)gradient_multiplier);
        float hessian = multiply_no_ftz(pair.y, (float)hessian_multiplier);
        out[i] = make_int2(max(1, (int)(hessian + 0.5f)), (int)(gradient + copysignf(0.5f, gradient)));
    }
}

// The grid is (row chunks, n_outputs).
KERNEL quantize_wide(
    int64 n_rows, const float2* gradient_pairs, double gradient_multiplier, double hessian_multiplier, int64* out
) {
    FOR_EACH(row, n_rows) {
        float2 pair = gradient_pairs[blockIdx.y * n_rows + row];
        out[2 * blockIdx.y * n_rows + row] = to_double_no_ftz(pair.x) * gradient_multiplier;
        out[(2 * blockIdx.y + 1) * n_rows + row] = max(1LL, (int64)(to_double_no_ftz(pair.y) * hessian_multiplier));
    }
}
