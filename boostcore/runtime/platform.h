/* Compiler features that Cython lacks: function attributes, prefetching, CPU feature detection, spin-waiting. */
#pragma once

#if defined(__GNUC__)
#define INLINE_VOID __attribute__((always_inline)) void
#define PREFETCH(address) __builtin_prefetch(address, 0, 3)
#define OPTIMIZATION_BARRIER(value) __asm__("" : "+r"(value))
#else
#define INLINE_VOID void
#define PREFETCH(address) ((void)0)
#define OPTIMIZATION_BARRIER(value) ((void)0)
#endif

#if defined(__GNUC__) && defined(__x86_64__)
#include <immintrin.h>
#define X86_VECTORS 1
#define VOID_AVX2 __attribute__((flatten, target("avx2,bmi,bmi2,popcnt"))) void
#define VOID_AVX512 __attribute__((flatten, target("avx512f,avx512bw,avx512dq,avx512vl,bmi,bmi2,popcnt"))) void
#define CPU_SUPPORTS(feature) __builtin_cpu_supports(feature)
#define HAS_AVX2 (CPU_SUPPORTS("avx2") && CPU_SUPPORTS("bmi") && CPU_SUPPORTS("bmi2") && CPU_SUPPORTS("popcnt"))
#define HAS_AVX512 (CPU_SUPPORTS("avx512f") && CPU_SUPPORTS("avx512bw") && CPU_SUPPORTS("avx512dq") && CPU_SUPPORTS("avx512vl"))
#define SPIN_PAUSE() _mm_pause()
#else
#define X86_VECTORS 0
#define VOID_AVX2 void
#define VOID_AVX512 void
#define HAS_AVX2 0
#define HAS_AVX512 0
#define SPIN_PAUSE() ((void)0)
#endif

#ifdef _WIN32
__declspec(dllimport) int __stdcall SwitchToThread(void); /* <windows.h> would define min and max */
#define YIELD_CORE() ((void)SwitchToThread())
#else
#include <sched.h>
#define YIELD_CORE() ((void)sched_yield())
#endif
