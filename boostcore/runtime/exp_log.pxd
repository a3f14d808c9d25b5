from libc.stdint cimport uint64_t

cdef extern from "exp_log.h" nogil:
    ctypedef union DoubleBits:
        double value
        uint64_t bits

    double clip "clip_double"(double x, double low, double high)
    float exp_float(float x)
    double exp_double(double x)
    double log_double(double x)
    double logistic(double x)
    double softplus(double x)
