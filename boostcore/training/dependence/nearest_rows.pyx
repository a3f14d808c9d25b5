"""Brute-force search for the nearest neighbors of a few rows. The result is the same at every SIMD level."""

from libc.stdint cimport int64_t

from boostcore.runtime.simd cimport BASELINE, get_simd_level, inline_void, void_avx2

import numpy as np

cdef enum:
    TILE_ROWS = 32  # their distances to one probe fit in the registers

cdef struct SearchTask:
    const double* tile  # (n_columns, TILE_ROWS)
    const double* probes  # (n_probes, n_columns)
    double* distances  # (n_probes, n_neighbors), ascending
    int64_t* neighbors
    Py_ssize_t n_probes, n_columns, n_neighbors
    Py_ssize_t first_row, n_rows  # of the tile


cdef inline void insert_neighbor(
    double* distances, int64_t* neighbors, Py_ssize_t index, double distance, int64_t row
) noexcept nogil:
    """Replace the farthest neighbor, which is at `index`, and keep the order."""
    while index and distances[index - 1] > distance:
        distances[index] = distances[index - 1]
        neighbors[index] = neighbors[index - 1]
        index -= 1
    distances[index] = distance
    neighbors[index] = row


cdef inline inline_void search_tile(const SearchTask* task) noexcept nogil:
    cdef double sums[TILE_ROWS]
    cdef double value, difference, limit
    cdef double* distances
    cdef int64_t* neighbors
    cdef Py_ssize_t probe, column, row, last = task.n_neighbors - 1
    cdef int64_t n_nearer
    for probe in range(task.n_probes):
        for row in range(TILE_ROWS):
            sums[row] = 0
        for column in range(task.n_columns):
            value = task.probes[probe * task.n_columns + column]
            for row in range(TILE_ROWS):
                difference = task.tile[column * TILE_ROWS + row] - value
                sums[row] += difference * difference
        distances = task.distances + probe * task.n_neighbors
        neighbors = task.neighbors + probe * task.n_neighbors
        limit = distances[last]
        n_nearer = 0
        for row in range(TILE_ROWS):
            n_nearer += sums[row] < limit
        for row in range(task.n_rows if n_nearer else 0):
            if sums[row] < distances[last]:
                insert_neighbor(distances, neighbors, last, sums[row], task.first_row + row)


cdef void_avx2 search_tile_avx2(const SearchTask* task) noexcept nogil:
    search_tile(task)


def find_nearest_rows(values, probes, Py_ssize_t n_neighbors):
    """Find the rows of `values` that are nearest to each probe. The lower index wins a tie.

    Parameters
    ----------
    values : ndarray of shape (n_rows, n_columns)
        A row with NaN or infinity is never selected.
    probes : ndarray of shape (n_probes, n_columns)
        Neither dimension may be 0.
    n_neighbors : int

    Returns
    -------
    squared_distances : ndarray of float64, shape (n_probes, n_neighbors)
        In ascending order, and infinite where there are too few rows.
    neighbors : ndarray of int64, shape (n_probes, n_neighbors)
        Row indices, and -1 where there are too few rows.
    """
    cdef const double[:, :] rows = np.asarray(values, np.float64)
    cdef const double[:, ::1] probe_view = np.ascontiguousarray(probes, np.float64)
    cdef double[:, ::1] tile = np.zeros((probe_view.shape[1], TILE_ROWS))
    cdef double[:, ::1] distances = np.full((len(probes), n_neighbors), np.inf)
    cdef int64_t[:, ::1] neighbors = np.full((len(probes), n_neighbors), -1, np.int64)
    cdef SearchTask task = SearchTask(
        &tile[0, 0], &probe_view[0, 0], &distances[0, 0], &neighbors[0, 0], len(probes), len(tile),
        n_neighbors, 0, 0,
    )
    cdef Py_ssize_t row, column
    with nogil:
        while task.first_row < rows.shape[0]:
            task.n_rows = min(<Py_ssize_t>TILE_ROWS, rows.shape[0] - task.first_row)
            for column in range(task.n_columns):
                for row in range(task.n_rows):
                    tile[column, row] = rows[task.first_row + row, column]
            if get_simd_level() == BASELINE:
                search_tile(&task)
            else:
                search_tile_avx2(&task)
            task.first_row += task.n_rows
    return distances.base, neighbors.base
