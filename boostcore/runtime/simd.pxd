# A kernel is one `cdef inline inline_void` body and three one-line wrappers that return `void`,
# `void_avx2` and `void_avx512`. The caller dispatches to a wrapper on `get_simd_level()`.

cdef extern from "platform.h" nogil:
    ctypedef void inline_void "INLINE_VOID"
    ctypedef void void_avx2 "VOID_AVX2"
    ctypedef void void_avx512 "VOID_AVX512"
    void prefetch "PREFETCH"(const void* address)
    # Makes `value` opaque to the optimizer. Emits no instruction.
    void optimization_barrier "OPTIMIZATION_BARRIER"(size_t value)

cdef enum:
    CACHE_LINE = 64  # bytes

cdef enum SimdLevel:
    BASELINE = 0
    AVX2 = 1
    AVX512 = 2

cdef SimdLevel get_simd_level() noexcept nogil
