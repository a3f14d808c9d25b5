/* The prelude of the scalar formulas, which are compiled both as C for the CPU and by NVRTC for the GPU. */
#pragma once

#ifdef __CUDACC__
typedef unsigned char uint8_t;
typedef unsigned short uint16_t;
typedef int int32_t;
typedef unsigned uint32_t;
typedef long long int64_t;
typedef unsigned long long uint64_t;
#define SCALAR_FUNCTION __device__ inline
#else
#include <math.h>
#include <stdint.h>
#ifdef __GNUC__
#define SCALAR_FUNCTION static inline __attribute__((always_inline))
#else
#define SCALAR_FUNCTION static inline
#endif
#endif
