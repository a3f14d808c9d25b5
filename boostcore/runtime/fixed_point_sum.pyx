"""A sum that is independent of the row order and fast enough to run every round.

It uses a single fixed-point digit, so it is less precise than exact_sum.py.
"""

from libc.math cimport ldexp
from libc.stdint cimport int16_t, int64_t

import numpy as np

from boostcore.runtime.exp_log cimport DoubleBits

cdef enum:
    BLOCK_SIZE = 2048  # the sum of this many 50-bit terms fits in an int64
    TERM_BITS = 50
    LOW_BITS = 30
    NON_FINITE_EXPONENT = 2047  # the biased exponent of infinity and NaN, and the mask of the exponent field
    MIN_EXPONENT = 100  # biased; keeps the scale finite


cdef int find_max_exponent(const double* values, Py_ssize_t n_values) noexcept nogil:
    """Return the maximum biased exponent of `values`, at least MIN_EXPONENT."""
    cdef DoubleBits term
    cdef int16_t max_exponent = MIN_EXPONENT
    cdef Py_ssize_t index
    for index in range(n_values):
        term.value = values[index]
        max_exponent = max(max_exponent, <int16_t>((term.bits >> 52) & NON_FINITE_EXPONENT))
    return max_exponent


cdef int64_t sum_block(const double* values, Py_ssize_t n_values, double scale) noexcept nogil:
    """Return the sum of round(value * scale) over at most BLOCK_SIZE values."""
    cdef DoubleBits term
    cdef int64_t total = 0
    cdef Py_ssize_t index
    for index in range(n_values):
        # Adding 1.5 * 2^52 rounds to an integer, stored in the low mantissa bits.
        term.value = values[index] * scale + 6755399441055744.0
        total += <int64_t>term.bits - 0x4338000000000000LL
    return total


def compute_fixed_point_sum(const double[::1] values, collective):
    """Sum `values` over all workers, rounding each term to 50 bits below the maximum magnitude.

    Parameters
    ----------
    values : ndarray of float64, shape (n_values,)
        The local terms, contiguous.
    collective : Collective
        The workers that hold the rows.

    Returns
    -------
    float
        NaN if any term on any worker is not finite.
    """
    cdef Py_ssize_t block, start, n_values = values.shape[0]
    cdef int exponent = MIN_EXPONENT
    cdef int64_t block_sum, high = 0, low = 0
    cdef bint is_distributed = collective.world_size > 1
    if n_values:
        with nogil:
            exponent = find_max_exponent(&values[0], n_values)
    if is_distributed:
        exponent = collective.allreduce(np.array([exponent], np.int64), np.maximum)[0]
    if exponent == NON_FINITE_EXPONENT:
        return np.nan
    cdef double scale = ldexp(1, TERM_BITS + 1022 - exponent)
    with nogil:
        for block in range((n_values + BLOCK_SIZE - 1) // BLOCK_SIZE):
            start = block * BLOCK_SIZE
            block_sum = sum_block(&values[start], min(<Py_ssize_t>BLOCK_SIZE, n_values - start), scale)
            high += block_sum >> LOW_BITS
            low += block_sum & ((1 << LOW_BITS) - 1)
    if is_distributed:
        high, low = collective.allreduce(np.array([high, low], np.int64))
    # After the carry from `low` to `high`, both depend only on the total.
    return (ldexp(high + (low >> LOW_BITS), LOW_BITS) + (low & ((1 << LOW_BITS) - 1))) / scale
