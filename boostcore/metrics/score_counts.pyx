"""Merges the sorted scores of the positive and the negative rows, for the areas under curves."""

import numpy as np


def count_sorted_scores(const double[::1] positives, const double[::1] negatives):
    """Return the number of `positives` and of `negatives` at each distinct score, from the highest down.

    Both arguments are in ascending order. Both results are float64, shape (n_distinct,).
    """
    cdef Py_ssize_t positive = len(positives) - 1, negative = len(negatives) - 1, index = -1
    counts = np.zeros((2, len(positives) + len(negatives)))
    cdef double[:, ::1] out = counts
    cdef double score, previous_score = 0
    cdef bint is_negative
    with nogil:
        while positive >= 0 or negative >= 0:
            is_negative = positive < 0 or (negative >= 0 and negatives[negative] > positives[positive])
            score = negatives[negative] if is_negative else positives[positive]
            index += (score != previous_score) | (index < 0)
            out[is_negative, index] += 1
            previous_score = score
            positive -= not is_negative
            negative -= is_negative
    return counts[0, :index + 1], counts[1, :index + 1]
