/* AVX2 intrinsics for bin_search.pyx and tile_reader.pyx. On other architectures they are unused stubs. */
#pragma once
#include "platform.h"

#if X86_VECTORS
typedef __m256 Float32x8;
typedef __m256i Int32x8;
#define ON_X86(expression) (expression)
#else
typedef int Float32x8, Int32x8;
#define ON_X86(expression) 0
#endif

#define load_floats(address) ON_X86(_mm256_loadu_ps(address))
#define load_two_m128(low, high) ON_X86(_mm256_loadu2_m128((const float*)(high), (const float*)(low)))
#define store_floats(address, values) (void)ON_X86(_mm256_storeu_ps(address, values))
#define unpack_low(left, right) ON_X86(_mm256_unpacklo_ps(left, right))
#define unpack_high(left, right) ON_X86(_mm256_unpackhi_ps(left, right))
#define broadcast_float(value) ON_X86(_mm256_set1_ps(value))
#define load_integers(address) ON_X86(_mm256_loadu_si256((const __m256i*)(address)))
#define store_integers(address, values) (void)ON_X86(_mm256_storeu_si256((__m256i*)(address), values))
/* A mask is -1 where true and 0 where false. */
#define compare_less(left, right) ON_X86(_mm256_castps_si256(_mm256_cmp_ps(right, left, _CMP_GT_OQ)))
#define permute_8(table, index) ON_X86(_mm256_permutevar8x32_ps(table, index))
#define blend_by_bit_3(if_clear, if_set, index) \
    ON_X86(_mm256_blendv_ps(if_clear, if_set, _mm256_castsi256_ps(_mm256_slli_epi32(index, 28))))
#define shift_and_subtract(values, bits, subtrahend) \
    ON_X86(_mm256_sub_epi32(_mm256_slli_epi32(values, bits), subtrahend))
/* Pack four masks into bytes: lane k gets the low half of mask k, and lane k + 4 its high half. */
#define pack_masks(a, b, c, d) ON_X86(_mm256_packs_epi16(_mm256_packs_epi32(a, b), _mm256_packs_epi32(c, d)))
/* Sum each of eight packed masks horizontally: lane k gets the sum of mask k. */
#define sum_packed_masks(a, b)                                                                          \
    ON_X86(_mm256_madd_epi16(_mm256_set1_epi16(1), _mm256_maddubs_epi16(_mm256_set1_epi8(1),            \
        _mm256_add_epi8(_mm256_blend_epi32(a, b, 0xF0), _mm256_permute2x128_si256(a, b, 0x21)))))
