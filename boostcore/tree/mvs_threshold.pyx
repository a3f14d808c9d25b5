"""The two per-round constants of minimal-variance sampling (MVS).

They are compiled because NumPy's call overhead would be significant in the short rounds of a small fit.
"""

from libc.math cimport INFINITY, fabsf
from libc.string cimport memset

cdef enum:
    LANES = 8

cdef double MIN_DIVISOR = 1e-30


def compute_mean_newton_step(const float[:, :, ::1] gradient_pairs):
    """Return sum(|gradient|) / sum(|hessian|) of float32 `gradient_pairs`, shape (n_outputs, n_rows, 2)."""
    cdef const float* values = &gradient_pairs[0, 0, 0]
    cdef Py_ssize_t i, lane, n_values = 2 * gradient_pairs.shape[0] * gradient_pairs.shape[1]
    cdef double sums[LANES]  # even lanes sum gradients, odd lanes hessians
    memset(sums, 0, sizeof(sums))
    for i in range(0, n_values - n_values % LANES, 8):
        for lane in range(LANES):
            sums[lane] += fabsf(values[i + lane])
    for i in range(n_values - n_values % LANES, n_values):
        sums[i % LANES] += fabsf(values[i])
    return (sums[0] + sums[2] + sums[4] + sums[6]) / max(MIN_DIVISOR, sums[1] + sums[3] + sums[5] + sums[7])


def find_mvs_threshold(const float[::1] magnitudes, double sample_size):
    """Find the threshold at which the probabilities min(1, magnitude / threshold) sum to `sample_size`.

    Each iteration fixes the probability of the rows above the current threshold at 1, which lowers the
    threshold. It stops when no further row exceeds the threshold.

    Parameters
    ----------
    magnitudes : ndarray of float32, shape (n_rows,)
        The result of `compute_row_magnitudes`.
    sample_size : float
        The expected number of selected rows.

    Returns
    -------
    float
    """
    cdef float threshold = INFINITY
    cdef int n_always_selected = -1, previous_count
    cdef double remaining_sum
    while True:
        previous_count = n_always_selected
        n_always_selected = count_above_threshold(&magnitudes[0], len(magnitudes), threshold, &remaining_sum)
        if n_always_selected <= previous_count or n_always_selected >= sample_size:
            return threshold
        threshold = max(MIN_DIVISOR, remaining_sum / (sample_size - n_always_selected))


cdef int count_above_threshold(
    const float* magnitudes, Py_ssize_t n_rows, float threshold, double* remaining_sum
) noexcept:
    """Count the magnitudes above `threshold`, and write the sum of the others to `remaining_sum`.

    The number of lanes is fixed, so the order of summation does not depend on the processor.
    """
    cdef float sums[LANES]
    cdef float zero = 0
    cdef int count = 0
    cdef Py_ssize_t i, lane
    memset(sums, 0, sizeof(sums))
    for i in range(n_rows):
        count += magnitudes[i] > threshold
    for i in range(0, n_rows - n_rows % LANES, 8):
        for lane in range(LANES):
            sums[lane] += zero if magnitudes[i + lane] > threshold else magnitudes[i + lane]
    for i in range(n_rows - n_rows % LANES, n_rows):
        sums[i % LANES] += zero if magnitudes[i] > threshold else magnitudes[i]
    remaining_sum[0] = 0
    for lane in range(LANES):
        remaining_sum[0] += sums[lane]
    return count
