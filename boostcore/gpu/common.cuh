// Shared device code. cuda.py prepends this file to every .cu file.

typedef unsigned char uint8;
typedef long long int64;
typedef unsigned long long uint64;

constexpr int THREADS_PER_BLOCK = 512;
constexpr int PANEL_COLUMNS = 32;  // columns per panel of the row-major bins: one per shared memory bank
constexpr int LEAF = -1;
constexpr unsigned FULL_WARP_MASK = 0xFFFFFFFF;

#define KERNEL extern "C" __global__ void

// A grid-stride loop over [0, n), along the x dimension of the grid.
#define FOR_EACH(i, n) \
    for (int64 i = (int64)blockIdx.x * THREADS_PER_BLOCK + threadIdx.x; i < (n); \
         i += (int64)gridDim.x * THREADS_PER_BLOCK)

// CuPy compiles with flush-to-zero (FTZ). These functions preserve subnormal floats, as the CPU does.
__device__ float to_float_no_ftz(double value) {
    float result;
    asm("cvt.rn.f32.f64 %0, %1;" : "=f"(result) : "d"(value));
    return result;
}

__device__ double to_double_no_ftz(float value) {
    double result;
    asm("cvt.f64.f32 %0, %1;" : "=d"(result) : "f"(value));
    return result;
}

__device__ float multiply_no_ftz(float lhs, float rhs) {
    float result;
    asm("mul.rn.f32 %0, %1, %2;" : "=f"(result) : "f"(lhs), "f"(rhs));
    return result;
}

__device__ float2 multiply_no_ftz(float2 pair, float factor) {
    return make_float2(multiply_no_ftz(pair.x, factor), multiply_no_ftz(pair.y, factor));
}

// Adds `value` to a 64-bit sum that is stored as two halves, with a carry. In shared memory, only 32-bit
// atomics are fast.
__device__ void atomic_add_halves(unsigned* low, unsigned* high, uint64 value) {
    unsigned previous_low = atomicAdd(low, (unsigned)value);
    atomicAdd(high, (unsigned)((value + previous_low) >> 32));
}

// Reads a float32 (itemsize 4) or a float64 (itemsize 8).
__device__ double load_value(const char* address, int64 itemsize) {
    return itemsize == 8 ? *(const double*)address : to_double_no_ftz(*(const float*)address);
}

// Must match packed_splits.pyx. An array of n splits is followed by n category bitsets of 8 words each.
struct __align__(16) PackedSplit {
    int node, left, column;
    uint8 bin, missing_left, is_categorical, padding;
};

// `split` is a copy of splits[index].
__device__ bool goes_left(PackedSplit split, const PackedSplit* splits, int64 n_splits, int index, int bin) {
    if (bin == 0) return split.missing_left;
    if (!split.is_categorical) return bin <= split.bin;
    const unsigned* bitsets = (const unsigned*)(splits + n_splits);
    return bitsets[8 * index + (bin - 1) / 32] >> (bin - 1) % 32 & 1;
}
