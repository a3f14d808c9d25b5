"""Run-time selection of the SIMD instruction set. All levels give bitwise identical results."""

import os

cdef extern from "platform.h":
    const bint HAS_AVX2
    const bint HAS_AVX512

SIMD_LEVELS = ("baseline", "avx2", "avx512")

cdef SimdLevel active_level = BASELINE


cdef SimdLevel get_simd_level() noexcept nogil:
    return active_level


def get_available_simd_levels():
    """Return the names of the SIMD levels that this CPU supports, slowest first."""
    return SIMD_LEVELS[:1 + <int>HAS_AVX2 + <int>(HAS_AVX2 and HAS_AVX512)]


def get_simd_level_name():
    """Return the name of the active SIMD level."""
    return SIMD_LEVELS[<int>active_level]


def set_max_simd_level(name):
    """Activate the highest SIMD level that this CPU supports and that is not above the level `name`."""
    global active_level
    if name not in SIMD_LEVELS:
        raise ValueError(f"BOOSTCORE_VECTOR_LEVEL must be one of {', '.join(SIMD_LEVELS)}; got {name!r}.")
    active_level = <SimdLevel><int>min(SIMD_LEVELS.index(name), len(get_available_simd_levels()) - 1)


set_max_simd_level(os.environ.get("BOOSTCORE_VECTOR_LEVEL") or "avx512")
