"""Choose the fixed-point format of each tree's gradient pairs.

The scales are derived from the sum of all magnitudes, so no histogram bin can overflow. In the packed
format, a gradient and its hessian are the two halves of one int64. If that would quantize a typical row
too coarsely, as happens with a single huge target or weight, the wide format uses an int64 for each.
"""

cimport cython
from libc.math cimport INFINITY, floor, frexp, isfinite, ldexp, pow
from libc.stdint cimport int32_t, int64_t

import numpy as np

from boostcore.tree.gradient_quantizer import MAGNITUDE_BITS

MAX_OUTPUTS = 8  # must match nodes.pxd
WIDE_RANGE = 2.0**60

cdef double PACKED_RANGE = 2.1e9  # slightly below 2^31
cdef double MIN_MAGNITUDE = 1e-20  # keeps the reciprocal of every scale finite in float32
cdef int64_t STEPS_PER_MAGNITUDE = 1 << MAGNITUDE_BITS

cdef enum:
    MIN_QUANTIZATION_STEPS = 32  # that a typical gradient and hessian must span in the packed format
    MIN_QUANTIZATION_STEPS_LARGE_DATA = 8  # rounding errors average out over many values
    LARGE_DATA_MIN_VALUES = 1 << 24


@cython.final
cdef class GradientQuantization:
    """The fixed-point format of one tree's gradient pairs.

    Attributes
    ----------
    n_outputs : int
        Number of gradient pairs per row.
    gradient_scale, hessian_scale : float
        The real values that the integer 1 represents.
    is_wide : bool
        True if each output has separate gradient and hessian channels, False if they are packed in one.
    has_count_channel : bool
        True if an additional last channel counts rows.
    constant_hessian : float
        The quantized hessian of a row, summed over the outputs, if it is the same for all rows, so that
        a hessian sum also gives the row count. Otherwise 0.
    mean_hessian : float
        The mean quantized hessian.
    null_split_score : float
        ``mean(|gradient|)**2 / mean(hessian) * n_outputs``: roughly the score of an uninformative split.
    """

    cdef readonly int n_outputs
    cdef readonly double gradient_scale, hessian_scale
    cdef readonly bint is_wide, has_count_channel
    cdef readonly double constant_hessian, mean_hessian, null_split_score

    def round_scale_to_power_of_two(self):
        """Round `gradient_scale` up.

        This costs at most one bit of precision, and quantizes short binary fractions exactly.
        """
        self.gradient_scale = next_power_of_two(self.gradient_scale)

    @property
    def n_channels(self):
        """Number of int64 values per row and per histogram bin."""
        return self.n_outputs * (1 + self.is_wide) + self.has_count_channel


cpdef (double, double) compute_max_magnitudes(quantizer, collective) except *:
    """Return (max |gradient|, max hessian) over all workers, each at least MIN_MAGNITUDE."""
    cdef int32_t[2] bits = allreduce(quantizer.compute_max_magnitudes(), collective, np.maximum)
    cdef double max_gradient = (<float*>bits)[0], max_hessian = (<float*>bits)[1]
    if not isfinite(max_gradient + max_hessian):
        raise ValueError(
            f"Training diverged: max |gradient| is {max_gradient:g} and max hessian is {max_hessian:g}; "
            "both must be finite. Reduce learning_rate."
        )
    return max(max_gradient, MIN_MAGNITUDE), max(max_hessian, MIN_MAGNITUDE)


def choose_quantization(
    quantizer, int n_outputs, int64_t n_rows, bint needs_count, double quantization_tolerance, collective
):
    """Choose the format and the scales for the gradient pairs of `quantizer`.

    Parameters
    ----------
    quantizer : GradientQuantizer
        Bound to the local gradient pairs. Those of rows outside the sample must be zero.
    n_outputs : int
        Number of gradient pairs per row.
    n_rows : int
        Number of rows that the tree is grown on, over all workers.
    needs_count : bool
        True if the split search needs row counts.
    quantization_tolerance : float
        A magnitude below which gradients and hessians need not be resolved.
    collective : Collective
        The workers that hold the rows.

    Returns
    -------
    GradientQuantization
        Identical on all workers.
    """
    cdef double max_gradient, max_hessian
    max_gradient, max_hessian = compute_max_magnitudes(quantizer, collective)
    cdef double gradient_step = max_gradient / STEPS_PER_MAGNITUDE
    cdef double hessian_step = max_hessian / STEPS_PER_MAGNITUDE
    cdef int64_t gradient_step_count, gradient_exponent_sum, n_nonzero_gradients
    cdef int64_t hessian_step_count, hessian_exponent_sum, n_nonzero_hessians
    (
        gradient_step_count,
        hessian_step_count,
        gradient_exponent_sum,
        hessian_exponent_sum,
        n_nonzero_gradients,
        n_nonzero_hessians,
    ) = allreduce(quantizer.compute_totals(1 / gradient_step, 1 / hessian_step), collective, np.add)
    cdef int64_t n_values = max(1, n_rows * n_outputs)
    # Upper bounds: each value was rounded down by less than one step.
    cdef double gradient_total = (gradient_step_count + n_values) * gradient_step
    cdef double hessian_total = (hessian_step_count + n_values) * hessian_step

    cdef double packed_range = max(1.0, PACKED_RANGE - 2 * n_values)  # rounding may add 1 per value
    cdef int min_steps = (
        MIN_QUANTIZATION_STEPS if n_values < LARGE_DATA_MIN_VALUES else MIN_QUANTIZATION_STEPS_LARGE_DATA
    )
    cdef double typical_gradient = estimate_geometric_mean(gradient_exponent_sum, n_nonzero_gradients)
    cdef double typical_hessian = estimate_geometric_mean(hessian_exponent_sum, n_nonzero_hessians)
    cdef GradientQuantization result = GradientQuantization.__new__(GradientQuantization)
    result.n_outputs = n_outputs
    result.is_wide = (
        gradient_total / packed_range * min_steps > max(quantization_tolerance, typical_gradient)
        or hessian_total / packed_range * min_steps > max(quantization_tolerance, typical_hessian)
    )
    cdef double integer_range = WIDE_RANGE if result.is_wide else packed_range
    result.gradient_scale = gradient_total / integer_range
    result.hessian_scale = next_power_of_two(hessian_total / integer_range)  # keeps 1 and 1/4 exact
    cdef double max_quantized_hessian = max_hessian / result.hessian_scale
    cdef bint is_hessian_constant = (
        hessian_step_count == n_values * STEPS_PER_MAGNITUDE
        and max_quantized_hessian == floor(max_quantized_hessian)
    )
    result.has_count_channel = needs_count and not is_hessian_constant
    result.constant_hessian = max_quantized_hessian * n_outputs if is_hessian_constant else 0
    result.mean_hessian = hessian_total / n_values / result.hessian_scale
    result.null_split_score = gradient_total * gradient_total / hessian_total / n_values * n_outputs
    return result


cpdef double next_power_of_two(double value) noexcept:
    """Return the smallest power of two that is strictly greater than the positive `value`."""
    cdef int exponent
    frexp(value, &exponent)
    return ldexp(1, exponent)


cdef double estimate_geometric_mean(double exponent_sum, int64_t count) noexcept:
    """Estimate the geometric mean of `count` float32 magnitudes from the sum of their biased exponents."""
    return pow(2, exponent_sum / count - 126.5) if count else INFINITY


cdef allreduce(values, collective, operation):
    if collective.world_size == 1:
        return values
    return collective.allreduce(np.array(values), operation).tolist()
