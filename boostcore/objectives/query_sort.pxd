# Sorts the rows of one query by score, for the ranking objectives and metrics.

from libc.stdint cimport int32_t, int64_t

from boostcore.runtime.simd cimport inline_void

cdef enum:
    RUN_LENGTH = 32  # up to this many rows, vectorized comparison counting is faster than merging

cdef struct ScoredRow:
    double score
    int64_t index_in_query


cdef inline inline_void sort_run(const ScoredRow* rows, Py_ssize_t size, ScoredRow* out) noexcept nogil:
    """Sort at most RUN_LENGTH rows by counting, for each row, the rows with a higher score."""
    cdef double scores[RUN_LENGTH]
    cdef int32_t n_tied[RUN_LENGTH]
    cdef Py_ssize_t row, other_row
    cdef int64_t n_higher
    for row in range(size):
        scores[row] = rows[row].score
        n_tied[row] = 0
    for row in range(size):
        n_higher = 0
        for other_row in range(size):
            n_higher += scores[other_row] > scores[row]
        out[n_higher + n_tied[n_higher]] = rows[row]  # equal scores get consecutive indices
        n_tied[n_higher] += 1


cdef inline inline_void merge_runs(
    const ScoredRow* rows, Py_ssize_t middle, Py_ssize_t size, ScoredRow* out
) noexcept nogil:
    """Merge the sorted runs `rows[:middle]` and `rows[middle:size]`."""
    cdef Py_ssize_t index, left = 0, right = middle
    cdef bint from_right
    for index in range(size):
        if left == middle or right == size:
            from_right = left == middle
        else:
            from_right = rows[right].score > rows[left].score
        out[index] = rows[left + (right - left) * from_right]
        right += from_right
        left += 1 - from_right


cdef inline inline_void sort_query(
    const double* scores, const int64_t* row_indices, Py_ssize_t size, ScoredRow* buffer, ScoredRow** result
) noexcept nogil:
    """Stably sort `scores[row_indices[:size]]` in descending order.

    `buffer` must have 2 * size elements. `result[0]` is set to the half that contains the sorted rows.
    """
    cdef ScoredRow* source = buffer
    cdef ScoredRow* scratch = buffer + size
    cdef Py_ssize_t row, start, width = RUN_LENGTH
    cdef double score
    for row in range(size):
        score = scores[row_indices[row]]
        scratch[row].score = score if score == score else 0  # with a NaN, sort_run would skip output indices
        scratch[row].index_in_query = row
    start = 0
    while start < size:
        sort_run(scratch + start, min(width, size - start), source + start)
        start += width
    while width < size:
        start = 0
        while start < size:
            merge_runs(
                source + start, min(width, size - start), min(2 * width, size - start), scratch + start
            )
            start += 2 * width
        source, scratch = scratch, source
        width *= 2
    result[0] = source
