"""Kernels that group the values of a feature into bins."""

from libc.math cimport isnan
from libc.stdint cimport int64_t, uint8_t, uint64_t

from boostcore.data.binning.block_types cimport index_t, value_t

import numpy as np

cdef struct CacheEntry:
    double value
    Py_ssize_t column  # 1-based, so that a zero-initialized entry matches nothing

# The distinct values of one column in increasing order, and the number of rows that have each.
cdef struct ValueCounts:
    double* values
    int64_t* counts
    Py_ssize_t size


cdef inline void append_value(ValueCounts* distinct, double value, int64_t count) noexcept nogil:
    if distinct.size == 0 or distinct.values[distinct.size - 1] != value:
        distinct.values[distinct.size] = value
        distinct.counts[distinct.size] = 0
        distinct.size += 1
    distinct.counts[distinct.size - 1] += count


cdef Py_ssize_t group_values(const ValueCounts* distinct, int max_bin, double[:, ::1] ranges) noexcept nogil:
    """Write the (min, max) of each bin to `ranges`, and return the number of bins.

    Each frequent value gets a dedicated bin. The other rows are divided evenly among the remaining bins.
    """
    cdef Py_ssize_t i, n_bins = 0, bin_start = 0
    cdef int64_t n_rows = 0, n_rows_in_bin = 0
    cdef int64_t n_infrequent_rows = 0, n_frequent_values = 0  # both count down as bins are filled
    cdef bint is_frequent, is_next_frequent, is_full, has_bin_per_value
    for i in range(distinct.size):
        n_rows += distinct.counts[i]
    cdef int64_t frequent_value_threshold = 2 * n_rows // max_bin + 1
    for i in range(distinct.size):
        is_frequent = distinct.counts[i] >= frequent_value_threshold
        n_frequent_values += is_frequent
        n_infrequent_rows += 0 if is_frequent else distinct.counts[i]
    for i in range(distinct.size):
        is_frequent = distinct.counts[i] >= frequent_value_threshold
        n_frequent_values -= is_frequent
        n_rows_in_bin += 0 if is_frequent else distinct.counts[i]
        if i + 1 < distinct.size:
            if n_bins == max_bin - 1:  # the last bin takes all remaining values
                continue
            is_next_frequent = distinct.counts[i + 1] >= frequent_value_threshold
            is_full = n_rows_in_bin * (max_bin - n_bins - n_frequent_values) >= n_infrequent_rows
            has_bin_per_value = distinct.size - i <= max_bin - n_bins
            if not (is_frequent or is_next_frequent or is_full or has_bin_per_value):
                continue
        ranges[n_bins, 0] = distinct.values[bin_start]
        ranges[n_bins, 1] = distinct.values[i]
        n_bins += 1
        bin_start = i + 1
        n_infrequent_rows -= n_rows_in_bin
        n_rows_in_bin = 0
    return n_bins


def find_bin_ranges(const value_t[::1] values, const int64_t[::1] offsets, int64_t n_rows, int max_bin):
    """Group the values of each column into at most `max_bin` bins.

    Parameters
    ----------
    values : ndarray of float, shape (n_values,)
        Column c is `values[offsets[c]:offsets[c + 1]]`, sorted with NaN last.
    offsets : ndarray of int64, shape (n_columns + 1,)
    n_rows : int
        A column with fewer values than this has implicit zeros in the other rows.
    max_bin : int

    Returns
    -------
    bin_counts : ndarray of int64, shape (n_columns,)
        The number of bins of each column, excluding the missing bin.
    has_missing : ndarray of bool, shape (n_columns,)
    ranges : ndarray of float64, shape (bin_counts.sum(), 2)
        The minimum and maximum value of each bin, ordered by column.
    """
    lengths = np.diff(offsets)
    bin_counts = np.zeros(len(lengths), np.int64)
    has_missing = np.zeros(len(lengths), bool)
    ranges = np.empty((np.minimum(lengths + 1, max_bin).sum(), 2))
    cdef int64_t[::1] bin_counts_view = bin_counts
    cdef uint8_t[::1] has_missing_view = has_missing.view(np.uint8)
    cdef double[:, ::1] ranges_view = ranges
    cdef double[::1] value_buffer = np.empty(n_rows + 1)
    cdef int64_t[::1] count_buffer = np.empty(n_rows + 1, np.int64)
    cdef ValueCounts distinct = ValueCounts(&value_buffer[0], &count_buffer[0], 0)
    cdef int64_t column, i, n_implicit_zeros, n_ranges = 0
    with nogil:
        for column in range(bin_counts_view.shape[0]):
            distinct.size = 0
            n_implicit_zeros = n_rows - (offsets[column + 1] - offsets[column])
            for i in range(offsets[column], offsets[column + 1]):
                if isnan(values[i]):
                    has_missing_view[column] = True
                    break
                if n_implicit_zeros and values[i] >= 0:
                    append_value(&distinct, 0, n_implicit_zeros)
                    n_implicit_zeros = 0
                append_value(&distinct, values[i], 1)
            if n_implicit_zeros:
                append_value(&distinct, 0, n_implicit_zeros)
            bin_counts_view[column] = group_values(&distinct, max_bin, ranges_view[n_ranges:])
            n_ranges += bin_counts_view[column]
    return bin_counts, has_missing, ranges[:n_ranges].copy()


cdef class UnsampledValueScanner:
    """Finds the minimum and maximum of the values that are in a column but not in its sample.

    Parameters
    ----------
    sampled_values : ndarray of float64, shape (n_values,)
        `sampled_values[offsets[c]:offsets[c + 1]]` are the sorted distinct sampled values of column c.
    offsets : ndarray of int64, shape (n_columns + 1,)
    column_mask : ndarray of bool, shape (n_columns,)
        The columns to scan.
    """

    cdef const double[::1] sampled_values
    cdef const int64_t[::1] offsets
    cdef const uint8_t[::1] column_mask
    cdef double[:, ::1] extremes_view
    cdef uint8_t[::1] has_missing_view
    cdef CacheEntry cache[4096]  # direct-mapped by a 12-bit hash; repeated values skip the binary search
    cdef readonly object extremes  # shape (n_columns, 2); NaN if all values of the column were sampled
    cdef readonly object has_missing  # shape (n_columns,)

    def __init__(self, sampled_values, offsets, column_mask):
        self.sampled_values = sampled_values
        self.offsets = offsets
        self.column_mask = column_mask.view(np.uint8)
        self.extremes = np.full((len(column_mask), 2), np.nan)
        self.extremes_view = self.extremes
        self.has_missing = np.zeros(len(column_mask), bool)
        self.has_missing_view = self.has_missing.view(np.uint8)

    cdef inline void record_value(self, Py_ssize_t column, double value) noexcept nogil:
        cdef CacheEntry* entry = &self.cache[((<uint64_t*>&value)[0] + column) * 0x9E3779B97F4A7C15ULL >> 52]
        if entry.value != value or entry.column != column + 1:
            entry[0] = CacheEntry(value, column + 1)
            self.record_uncached_value(column, value)

    cdef void record_uncached_value(self, Py_ssize_t column, double value) noexcept nogil:
        cdef int64_t start = self.offsets[column]
        cdef int64_t size = self.offsets[column + 1] - start
        cdef int64_t half
        while size > 1:
            half = size >> 1
            start += half if self.sampled_values[start + half] <= value else 0
            size -= half
        if size and self.sampled_values[start] == value:
            return
        if isnan(value):
            self.has_missing_view[column] = True
            return
        # The negated comparisons are also true for the initial NaN.
        if not value >= self.extremes_view[column, 0]:
            self.extremes_view[column, 0] = value
        if not value <= self.extremes_view[column, 1]:
            self.extremes_view[column, 1] = value

    def scan_dense(self, const value_t[:, :] block):
        """Record the values of `block`, of shape (n_rows, n_columns)."""
        cdef Py_ssize_t tile_start, column, row
        with nogil:
            for tile_start in range(0, block.shape[0], 256):
                for column in range(block.shape[1]):
                    if self.column_mask[column]:
                        for row in range(tile_start, min(tile_start + 256, block.shape[0])):
                            self.record_value(column, block[row, column])

    def scan_sparse(self, const value_t[::1] data, const index_t[::1] indices, Py_ssize_t n_rows):
        """Record the values of a CSR block, including its implicit zeros."""
        cdef int64_t[::1] entry_counts = np.zeros(self.column_mask.shape[0], np.int64)
        cdef Py_ssize_t entry, column
        with nogil:
            for entry in range(data.shape[0]):
                entry_counts[indices[entry]] += 1
                if self.column_mask[indices[entry]]:
                    self.record_value(indices[entry], data[entry])
            for column in range(entry_counts.shape[0]):
                if self.column_mask[column] and entry_counts[column] < n_rows:
                    self.record_value(column, 0)
