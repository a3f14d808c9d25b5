/* AVX2 intrinsics on eight rows or eight features. On other architectures they are stubs that are never run. */
#pragma once
#include "platform.h"

/* The sum of two leaves' scores, with a single division, for any scalar or vector floating-point type.
   `left` and `right` are the soft-thresholded G, and the denominators are H + reg_lambda. */
#define compute_children_score(left, left_denominator, right, right_denominator) \
    (((left) * (left) * (right_denominator) + (right) * (right) * (left_denominator)) / \
     ((left_denominator) * (right_denominator)))

#if X86_VECTORS
typedef __m128i UInt16x8;
typedef __m256 Float32x8;
typedef int Int32x8 __attribute__((vector_size(32), aligned(4), may_alias));
#define ON_X86(expression) (expression)
#else
typedef int UInt16x8, Int32x8;
typedef float Float32x8;
#define ON_X86(expression) 0
#endif

/* Row partitioning: eight 16-bit row indices. */
#define load_rows(address) ON_X86(_mm_loadu_si128((const __m128i*)(address)))
#define store_shuffled(address, rows, shuffle) \
    (void)ON_X86(_mm_storeu_si128((__m128i*)(address), _mm_shuffle_epi8(rows, load_rows(shuffle))))
#define make_row_range(start) ON_X86(_mm_add_epi16(_mm_set1_epi16(start), _mm_setr_epi16(0, 1, 2, 3, 4, 5, 6, 7)))
/* Bit i of the result is set if bytes[i] == value, for i < 8. */
#define compute_equal_mask(bytes, value) \
    ON_X86(255 & _mm_movemask_epi8(_mm_cmpeq_epi8(_mm_loadl_epi64((const __m128i*)(bytes)), _mm_set1_epi8(value))))
#define count_bits(mask) ON_X86(__builtin_popcount(mask))

/* Split search: the 32-bit halves of eight int64 values are loaded in the lane order 0 1 4 5 2 3 6 7, which
   `restore_lane_order` undoes. */
#define LOAD_HALVES(values, selector) \
    ON_X86((Int32x8)_mm256_shuffle_ps( \
        _mm256_loadu_ps((float*)(values)), _mm256_loadu_ps((float*)(values) + 8), selector))
#define load_low_halves(values) LOAD_HALVES(values, 0x88)
#define load_high_halves(values) LOAD_HALVES(values, 0xDD)
#define restore_lane_order(floats) ON_X86((Float32x8)_mm256_permute4x64_pd((__m256d)(floats), 0xD8))
#define broadcast_int(value) ON_X86((Int32x8)_mm256_set1_epi32(value))
#define broadcast_float(value) ON_X86(_mm256_set1_ps(value))
#define to_float(integers) ON_X86(_mm256_cvtepi32_ps((__m256i)(integers)))
#define min_float(lhs, rhs) ON_X86(_mm256_min_ps(lhs, rhs))
#define max_float(lhs, rhs) ON_X86(_mm256_max_ps(lhs, rhs))
/* `floats` in the lanes where lhs >= rhs, and 0 in the others. */
#define zero_unless_at_least(floats, lhs, rhs) ON_X86(_mm256_and_ps(floats, _mm256_cmp_ps(lhs, rhs, _CMP_GE_OQ)))
