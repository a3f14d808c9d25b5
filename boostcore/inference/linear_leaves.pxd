from libc.float cimport DBL_MAX
from libc.math cimport fabs
from libc.stdint cimport int64_t, uint64_t

from boostcore.inference.block_view cimport load_value
from boostcore.runtime.exp_log cimport DoubleBits

cdef enum:
    TERMS_PER_GROUP = 3  # the terms of a leaf are padded to whole groups, so that the loop is predictable

cdef struct LinearTerm:
    double center
    double slope  # 0 in a padding term
    int64_t feature

# The terms of value `i` of an engine are terms[term_start[i]:term_start[i + 1]].
cdef struct LinearLeafArrays:
    const int64_t* term_start  # NULL if the forest has no linear leaves
    const LinearTerm* terms


cdef class LinearLeaves:
    cdef LinearLeafArrays arrays
    cdef const int64_t[::1] term_start
    cdef const LinearTerm[::1] terms


cdef inline double compute_deviation(double value, double center) noexcept nogil:
    """Return `value - center`, or 0 if that is not finite. It has no branch to mispredict."""
    cdef DoubleBits deviation
    deviation.value = value - center
    deviation.bits &= -<uint64_t>(fabs(deviation.value) <= DBL_MAX)
    return deviation.value


cdef inline double add_term_group(
    double total, const LinearTerm* terms, const char* row, Py_ssize_t column_stride, bint is_double
) noexcept nogil:
    """Return `total` plus TERMS_PER_GROUP terms. Training and all engines round as this function does."""
    cdef Py_ssize_t index
    cdef double value
    for index in range(TERMS_PER_GROUP):
        value = load_value(row + terms[index].feature * column_stride, is_double)
        total += terms[index].slope * compute_deviation(value, terms[index].center)
    return total


cdef inline double add_leaf_terms(
    double total, LinearLeafArrays leaves, Py_ssize_t value_index, const char* row, Py_ssize_t column_stride,
    bint is_double,
) noexcept nogil:
    """Return `total` plus all terms of one leaf value."""
    cdef const LinearTerm* terms = leaves.terms + leaves.term_start[value_index]
    cdef const LinearTerm* end = leaves.terms + leaves.term_start[value_index + 1]
    while terms < end:
        total = add_term_group(total, terms, row, column_stride, is_double)
        terms += TERMS_PER_GROUP
    return total
