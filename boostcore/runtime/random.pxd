from libc.stdint cimport uint64_t

cdef extern from "random.h" nogil:
    uint64_t splitmix64(uint64_t key, uint64_t index)
    double to_unit_interval(uint64_t bits)
    float draw_row_uniform(uint64_t key, uint64_t row)
    float invert_poisson_cdf(float uniform)
