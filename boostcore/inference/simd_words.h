/* A vector of 64-bit words. The compiler maps its operators to SSE2, AVX2 or NEON. */
#pragma once

#if defined(__GNUC__)
typedef unsigned long long WordVector __attribute__((vector_size(32), aligned(1), may_alias));
#define UNLIKELY(condition) __builtin_expect(condition, 0)
#else
typedef unsigned long long WordVector;
#define UNLIKELY(condition) (condition)
#endif
