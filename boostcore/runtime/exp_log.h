/* exp, log and erfc from arithmetic and bit operations only. Unlike those of libm, they vectorize, and are
   bitwise identical at every SIMD level, on every platform and on the GPU. */
#pragma once
#include "../runtime/scalar.h"

typedef union { float value; uint32_t bits; } FloatBits;
typedef union { double value; uint64_t bits; } DoubleBits;

/* Clips `x` to [low, high]. NaN is propagated. */
SCALAR_FUNCTION double clip_double(double x, double low, double high) {
    x = x < low ? low : x;
    return x > high ? high : x;
}

/* Returns exp(x) to a relative error of 3e-7. `x` is clipped to [-80, 80]. */
SCALAR_FUNCTION float exp_float(float x) {
    FloatBits rounded, power;
    x = x < -80.0f ? -80.0f : x;
    x = x > 80.0f ? 80.0f : x;
    /* Adding 1.5 * 2^23 rounds to an integer, stored in the low mantissa bits; 127 is the exponent bias. */
    rounded.value = x * (float)1.4426950408889634 + (float)(12582912 + 127);
    power.bits = rounded.bits << 23;
    float exponent = rounded.value - (float)(12582912 + 127);
    float remainder = x - exponent * (float)0.693359375 + exponent * (float)2.1219444005469057e-4;
    float square = remainder * remainder;
    float high_terms = (float)(1.0 / 24) + remainder * (float)(1.0 / 120) + square * (float)(1.0 / 720);
    float series = 0.5f + remainder * (float)(1.0 / 6) + square * high_terms;
    return (1.0f + (remainder + square * series)) * power.value;
}

/* Returns exp(x) to a relative error of 5e-16. `x` is clipped to [-708, 709]. */
SCALAR_FUNCTION double exp_double(double x) {
    DoubleBits rounded, power;
    x = clip_double(x, -708, 709);
    rounded.value = x * 1.4426950408889634 + (6755399441055744.0 + 1023);
    power.bits = rounded.bits << 52;
    double exponent = rounded.value - (6755399441055744.0 + 1023);
    /* The high part of log(2) has few enough significant bits for its product to be exact. */
    double remainder = x - exponent * 0.6931471803691238 - exponent * 1.9082149292705877e-10;
    double square = remainder * remainder;
    double series = 1.0 / 479001600 + remainder * (1.0 / 6227020800.0);
    series = series * square + (1.0 / 3628800 + remainder * (1.0 / 39916800));
    series = series * square + (1.0 / 40320 + remainder * (1.0 / 362880));
    series = series * square + (1.0 / 720 + remainder * (1.0 / 5040));
    series = series * square + (1.0 / 24 + remainder * (1.0 / 120));
    series = series * square + (0.5 + remainder * (1.0 / 6));
    return (1 + (remainder + square * series)) * power.value;
}

/* Returns log(x) to a relative error of 5e-16, for a positive, finite, normal `x`. */
SCALAR_FUNCTION double log_double(double x) {
    DoubleBits mantissa, float_exponent;
    mantissa.value = x;
    /* Split x into 2^n * m with m in [sqrt(1/2), sqrt(2)); the constant is bits(1) - bits(sqrt(1/2)). */
    uint64_t exponent = (mantissa.bits + 0x00095F619980C433ULL) >> 52;
    mantissa.bits -= (exponent - 1023) << 52;
    float_exponent.bits = exponent | 0x4330000000000000ULL;
    double ratio = (mantissa.value - 1) / (mantissa.value + 1); /* log(m) = 2 atanh(ratio) */
    double square = ratio * ratio;
    double fourth_power = square * square;
    double series = 2.0 / 19 + square * (2.0 / 21);
    series = series * fourth_power + (2.0 / 15 + square * (2.0 / 17));
    series = series * fourth_power + (2.0 / 11 + square * (2.0 / 13));
    series = series * fourth_power + (2.0 / 7 + square * (2.0 / 9));
    series = series * fourth_power + (2.0 / 3 + square * (2.0 / 5));
    series = 2 * ratio + ratio * square * series;
    return (float_exponent.value - (4503599627370496.0 + 1023)) * 0.6931471805599453 + series;
}

SCALAR_FUNCTION double logistic(double x) { return 1 / (1 + exp_double(-x)); }

/* Returns log(1 + exp(x)) to an absolute error of 2e-16, without overflow. */
SCALAR_FUNCTION double softplus(double x) {
    return (x > 0 ? x : 0.0) + log_double(1 + exp_double(x > 0 ? -x : x));
}

/* Returns erfc(x) to a relative error of 1e-13. `x` is clipped to [-26, 26]. */
SCALAR_FUNCTION double erfc_double(double x) {
    /* The Chebyshev approximation of (1 + 2 z) exp(z^2) erfc(z) in (z - 4) / (z + 4), from the highest power. */
    const double coefficients[21] = {
        1.5068235770945604e-08, 9.84561501081866e-08, -3.0129532491537444e-09, -8.468919364740514e-07,
        3.747387583116787e-07, 5.75280702801759e-06, -1.126847440117225e-05, -2.4431715078595377e-05,
        0.0001506374364648982, -0.00019924333694602185, -0.0007577764819070058, 0.005031966760043169,
        -0.016197733684801797, 0.03716751598778396, -0.06633036583524958, 0.0937328349643104, -0.1010390660356693,
        0.06809705425586364, 0.015379652102614088, -0.13962111684057435, 1.2329951186255526,
    };
    double z = clip_double(fabs(x), 0, 26), ratio = (z - 4) / (z + 4), cube = ratio * ratio * ratio, series = 0;
    for (int i = 0; i < 21; i += 3) /* three terms per step shorten the dependency chain */
        series = series * cube + ((coefficients[i] * ratio + coefficients[i + 1]) * ratio + coefficients[i + 2]);
    double tail = series / (1 + 2 * z) * exp_double(-z * z);
    return x < 0 ? 2 - tail : tail;
}
