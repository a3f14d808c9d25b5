"""Link functions, applied in insert_index to row-major raw scores of shape (n_rows, n_outputs)."""

from boostcore.runtime.exp_log cimport clip, exp_double, logistic
from boostcore.runtime.simd cimport AVX2, AVX512, inline_void, get_simd_level, void_avx2, void_avx512

cdef enum:
    TILE_ELEMENTS = 2048  # a tile stays in the L1 cache across the three passes of the softmax


cdef inline inline_void apply_softmax(
    double* scores, Py_ssize_t n_rows, Py_ssize_t n_outputs
) noexcept nogil:
    """Apply softmax to a tile. One exp loop covers all rows, so it vectorizes even with few classes."""
    cdef Py_ssize_t row, index
    cdef double* row_scores
    cdef double max_score, total
    for row in range(n_rows):
        row_scores = scores + row * n_outputs
        max_score = row_scores[0]
        for index in range(1, n_outputs):
            max_score = max(max_score, row_scores[index])
        for index in range(n_outputs):
            row_scores[index] -= max_score
    for index in range(n_rows * n_outputs):
        scores[index] = exp_double(scores[index])
    for row in range(n_rows):
        row_scores = scores + row * n_outputs
        total = 0
        for index in range(n_outputs):
            total += row_scores[index]
        for index in range(n_outputs):
            row_scores[index] /= total


cdef inline inline_void sort_row(double* row_scores, Py_ssize_t n_outputs) noexcept nogil:
    """Sort one row by insertion sort: quantiles rarely cross, so the row is usually already sorted."""
    cdef Py_ssize_t index, insert_index
    cdef double value
    for index in range(1, n_outputs):
        value = row_scores[index]
        insert_index = index
        while insert_index and row_scores[insert_index - 1] > value:
            row_scores[insert_index] = row_scores[insert_index - 1]
            insert_index -= 1
        row_scores[insert_index] = value


cdef inline inline_void apply_link_generic(
    LinkCode link, double* scores, Py_ssize_t n_rows, Py_ssize_t n_outputs
) noexcept nogil:
    cdef Py_ssize_t index, row, tile_rows
    if link == LOGISTIC:
        for index in range(n_rows * n_outputs):
            scores[index] = logistic(scores[index])
    elif link == EXP:
        for index in range(n_rows * n_outputs):
            scores[index] = exp_double(scores[index])
    elif link == PROBABILITY:
        for index in range(n_rows * n_outputs):
            scores[index] = clip(scores[index], 0, 1)
    elif link == NORMAL:
        for row in range(n_rows):
            index = row * n_outputs + n_outputs - 1
            scores[index] = exp_double(scores[index])
    elif link == SORT:
        for row in range(n_rows):
            sort_row(scores + row * n_outputs, n_outputs)
    elif link == SOFTMAX:
        tile_rows = TILE_ELEMENTS // n_outputs + 1
        while n_rows > 0:
            apply_softmax(scores, min(tile_rows, n_rows), n_outputs)
            scores += min(tile_rows, n_rows) * n_outputs
            n_rows -= tile_rows


cdef void_avx2 apply_link_avx2(
    LinkCode link, double* scores, Py_ssize_t n_rows, Py_ssize_t n_outputs
) noexcept nogil:
    apply_link_generic(link, scores, n_rows, n_outputs)


cdef void_avx512 apply_link_avx512(
    LinkCode link, double* scores, Py_ssize_t n_rows, Py_ssize_t n_outputs
) noexcept nogil:
    apply_link_generic(link, scores, n_rows, n_outputs)


cdef void apply_link(LinkCode link, double* scores, Py_ssize_t n_rows, Py_ssize_t n_outputs) noexcept nogil:
    if link == IDENTITY or n_outputs == 0:
        return
    if get_simd_level() == AVX512:
        apply_link_avx512(link, scores, n_rows, n_outputs)
    elif get_simd_level() == AVX2:
        apply_link_avx2(link, scores, n_rows, n_outputs)
    else:
        apply_link_generic(link, scores, n_rows, n_outputs)


def apply_in_place(LinkCode link, double[:, ::1] scores):
    """Replace raw scores of shape (n_rows, n_outputs) with predictions."""
    if scores.shape[0] and scores.shape[1]:
        with nogil:
            apply_link(link, &scores[0, 0], scores.shape[0], scores.shape[1])
