/* Counter-based random numbers: each is a hash of a key and an index, so none depends on execution order. */
#pragma once
#include "../runtime/scalar.h"

/* Returns output `index` of the SplitMix64 generator seeded with `key`: 64 random bits, or a new key. */
SCALAR_FUNCTION uint64_t splitmix64(uint64_t key, uint64_t index) {
    uint64_t bits = key + (index + 1) * 0x9E3779B97F4A7C15ULL;
    bits = (bits ^ (bits >> 30)) * 0xBF58476D1CE4E5B9ULL;
    bits = (bits ^ (bits >> 27)) * 0x94D049BB133111EBULL;
    return bits ^ (bits >> 31);
}

/* Converts 64 random bits to a uniform number in [0, 1). */
SCALAR_FUNCTION double to_unit_interval(uint64_t bits) { return (bits >> 11) * (1.0 / 9007199254740992.0); }

/* Draws from [0, 1) for a global row index, in 32-bit arithmetic, which every SIMD level supports. */
SCALAR_FUNCTION float draw_row_uniform(uint64_t key, uint64_t row) {
    uint32_t bits = ((uint32_t)row + (uint32_t)key) * 0x9E3779B1U;
    bits = (bits ^ (bits >> 16) ^ (uint32_t)(key >> 32)) * 0x85EBCA6BU;
    bits = (bits ^ (bits >> 13)) * 0xC2B2AE35U;
    return (int)((bits ^ (bits >> 16)) >> 8) * (float)(1.0 / 16777216.0);
}

/* Maps a uniform variate to a Poisson(1) count, at most 8: a row's multiplicity in a bootstrap sample. */
SCALAR_FUNCTION float invert_poisson_cdf(float uniform) {
    float cdf = (float)0.36787944, pmf = cdf, count = 0;
    for (int k = 1; k < 9; k++) {
        count += uniform >= cdf ? 1.0f : 0.0f;
        pmf /= (float)k;
        cdf += pmf;
    }
    return count;
}
