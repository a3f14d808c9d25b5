# Fused types of the values of a block and, if it is sparse, of its CSR indices.

from libc.stdint cimport int32_t, int64_t

ctypedef fused value_t:
    float
    double

ctypedef fused index_t:
    int32_t
    int64_t
