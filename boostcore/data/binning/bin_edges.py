"""Quantile bin edges for every feature, from a row sample and at most one scan of all rows."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from boostcore.data.binning.bin_ranges import UnsampledValueScanner, find_bin_ranges
from boostcore.data.block_parallel import map_blocks
from boostcore.data.row_sample import RowSample
from boostcore.data.table import Block, Table
from boostcore.runtime.collective import SINGLE_PROCESS, Collective
from boostcore.runtime.thread_pool import ThreadPool

MISSING_BIN = 0
MAX_UINT8_BINS = 255  # excluding the missing bin
MIN_COLUMNS_PER_TASK = 4
MIN_VALUES_PER_TASK = 1 << 15

BinRanges = tuple[np.ndarray, np.ndarray, np.ndarray]  # the result of find_bin_ranges


@dataclass(frozen=True, eq=False)
class BinEdges:
    """The bins of all features.

    Bin 0 of a feature is for missing values. Bin b >= 1 is for the values greater than upper edge b - 1
    and at most upper edge b, counting the feature's edges from 1.

    Attributes
    ----------
    offsets : ndarray of int64, shape (n_features + 1,)
        The edges of feature f are `upper_edges[offsets[f]:offsets[f + 1]]`.
    upper_edges : ndarray of float64, shape (offsets[-1],)
        The last edge of each feature is +inf.
    value_ranges : ndarray of float64, shape (offsets[-1], 2)
        The minimum and maximum sampled value of the bin below each edge.
    has_missing : ndarray of bool, shape (n_features,)
        False only if no row has a missing value.
    is_categorical : ndarray of bool, shape (n_features,)
        The bin of a categorical feature is its category code + 1.
    is_usable : ndarray of bool, shape (n_features,)
        False if the feature is constant, or is replaced by target statistics.
    """

    offsets: np.ndarray
    upper_edges: np.ndarray
    value_ranges: np.ndarray
    has_missing: np.ndarray
    is_categorical: np.ndarray
    is_usable: np.ndarray

    @cached_property
    def n_bins(self) -> np.ndarray:
        """The number of bins of each feature, including the missing bin."""
        return np.diff(self.offsets) + 1

    @cached_property
    def zero_bin(self) -> np.ndarray:
        """The bin of the value 0 for each feature."""
        return np.add.reduceat(self.upper_edges < 0, self.offsets[:-1], dtype=np.int64) + 1

    def get_edges(self, feature: int) -> np.ndarray:
        """Return the upper edges of `feature` without the final +inf, of shape (n_bins[feature] - 2,)."""
        return self.upper_edges[self.offsets[feature] : self.offsets[feature + 1] - 1]

    def __add__(self, other: "BinEdges") -> "BinEdges":
        """Return the edges of these features followed by those of `other`."""
        return BinEdges(
            np.append(self.offsets, self.offsets[-1] + other.offsets[1:]),
            np.concatenate([self.upper_edges, other.upper_edges]),
            np.concatenate([self.value_ranges, other.value_ranges]),
            np.concatenate([self.has_missing, other.has_missing]),
            np.concatenate([self.is_categorical, other.is_categorical]),
            np.concatenate([self.is_usable, other.is_usable]),
        )


def normalize_max_bin(max_bin: int) -> int:
    """Map `max_bin=256` to 255, so that the bins and the missing bin fit in a uint8."""
    return MAX_UINT8_BINS if max_bin == MAX_UINT8_BINS + 1 else max_bin


def get_edge_sample_size(n_columns: int, max_bin: int) -> int:
    """Return the number of rows from which the quantiles are computed."""
    return max(32 * max_bin, min(1 << 15, (1 << 21) // n_columns))


def compute_bin_edges(
    table: Table,
    max_bin: int,
    category_counts: Mapping[int, int],
    thread_pool: ThreadPool,
    collective: Collective = SINGLE_PROCESS,
) -> BinEdges:
    """Compute the bin edges of every column. The result does not depend on the sharding of the rows.

    Parameters
    ----------
    table : Table
        The local rows.
    max_bin : int
        The maximum number of bins of a numeric column, excluding the missing bin.
    category_counts : mapping of int to int
        The number of categories of each categorical column, or 0 for a column that trees must not use.
    thread_pool : ThreadPool
    collective : Collective
        The workers that hold the rows.

    Returns
    -------
    BinEdges
    """
    max_bin = normalize_max_bin(max_bin)
    all_columns = np.arange(table.n_columns)
    is_categorical = np.zeros(table.n_columns, bool)
    is_categorical[list(category_counts)] = True

    # Bin i belongs to column bin_columns[i], and ranges[i] are its minimum and maximum value.
    sample = RowSample(table, get_edge_sample_size(table.n_columns, max_bin), collective)
    bin_counts, has_missing, ranges = _find_sample_ranges(sample, max_bin, thread_pool)
    bin_columns = np.repeat(all_columns, bin_counts)

    # A column with one bin per distinct value, and bins left over, gets up to two more for unsampled values.
    if not sample.has_all_rows:
        has_unused_bins = (bin_counts < max_bin) & ~is_categorical
        has_unused_bins[bin_columns[ranges[:, 0] != ranges[:, 1]]] = False
        extremes, has_unsampled_missing = _find_unsampled_values(
            table, ranges[:, 0], bin_counts, has_unused_bins, thread_pool, collective
        )
        has_missing |= has_unsampled_missing | ~has_unused_bins  # assumed for columns that were not scanned
        extremes[(extremes[:, 0] == extremes[:, 1]) | (bin_counts + 2 > max_bin), 0] = np.nan
        needs_bin = ~np.isnan(extremes)
        bin_columns, ranges = _insert_bins(bin_columns, ranges, np.nonzero(needs_bin)[0], extremes[needs_bin])

    # A categorical column gets one bin per code instead, and a column without bins gets a placeholder.
    if category_counts:
        is_numeric_bin = ~is_categorical[bin_columns]
        bin_columns, ranges = bin_columns[is_numeric_bin], ranges.compress(is_numeric_bin, axis=0)
    code_counts = (np.bincount(bin_columns, minlength=table.n_columns) == 0).astype(np.int64)
    code_counts[list(category_counts)] = np.maximum(list(category_counts.values()), 1)
    code_columns = np.repeat(all_columns, code_counts)
    codes = np.arange(len(code_columns)) - np.searchsorted(code_columns, code_columns)
    bin_columns, ranges = _insert_bins(bin_columns, ranges, code_columns, codes)

    offsets = np.searchsorted(bin_columns, np.arange(table.n_columns + 1))
    is_usable = np.diff(offsets) + (has_missing & (is_categorical | (code_counts == 0))) > 1
    is_usable[[column for column, count in category_counts.items() if count == 0]] = False
    upper_edges = _compute_upper_edges(ranges, offsets)
    return BinEdges(
        offsets, upper_edges, np.ascontiguousarray(ranges), has_missing, is_categorical, is_usable
    )


def _find_sample_ranges(sample: RowSample, max_bin: int, thread_pool: ThreadPool) -> BinRanges:
    if sample.table.is_sparse:
        return _find_sparse_ranges(sample.read(), max_bin)

    def find_dense_ranges(columns: np.ndarray, _: int) -> BinRanges:
        values = np.array(columns, order="C")
        values.sort()
        offsets = np.arange(len(values) + 1) * sample.size
        return find_bin_ranges(values.ravel(), offsets, sample.size, max_bin)

    results = []
    step = max(MIN_COLUMNS_PER_TASK, MIN_VALUES_PER_TASK // sample.size)
    columns_per_read = max(step * thread_pool.n_threads, (1 << 20) // sample.size)
    for start in range(0, sample.table.n_columns, columns_per_read):
        columns = sample.read(slice(start, start + columns_per_read)).T
        tasks = [columns[i : i + step] for i in range(0, len(columns), step)]
        results += thread_pool.map(find_dense_ranges, tasks)
    bin_counts, has_missing, ranges = map(np.concatenate, zip(*results, strict=True))
    return bin_counts, has_missing, ranges


def _find_sparse_ranges(block: Block, max_bin: int) -> BinRanges:
    csc = block.tocsc()
    values = csc.data
    offsets = csc.indptr.astype(np.int64)
    unsorted_entries = np.flatnonzero(~(values[1:] >= values[:-1]))
    for column in np.unique(np.searchsorted(offsets, unsorted_entries, side="right") - 1):
        values[offsets[column] : offsets[column + 1]].sort()
    return find_bin_ranges(values, offsets, block.shape[0], max_bin)


def _find_unsampled_values(
    table: Table,
    sampled_values: np.ndarray,
    value_counts: np.ndarray,
    column_mask: np.ndarray,
    thread_pool: ThreadPool,
    collective: Collective,
) -> tuple[np.ndarray, np.ndarray]:
    """Scan all rows for values too rare to be in the sample, such as the 1 of a rarely set binary feature.

    `sampled_values` has `value_counts[c]` sorted values for each column c. Returns the minimum and maximum
    unsampled value, of shape (n_columns, 2) with NaN for none, and whether each column has missing values.
    Only the columns in `column_mask` are scanned.
    """
    sampled_values = np.ascontiguousarray(sampled_values)
    offsets = np.concatenate([[0], np.cumsum(value_counts)])
    scanners = [
        UnsampledValueScanner(sampled_values, offsets, column_mask) for _ in range(thread_pool.n_threads)
    ]

    def scan_block(_: slice, block: Block, thread_index: int) -> None:
        if table.is_sparse:
            scanners[thread_index].scan_sparse(block.data, block.indices, block.shape[0])
        else:
            scanners[thread_index].scan_dense(block)

    if column_mask.any():
        table = table.deduplicate_columns(column_mask)
        map_blocks(scan_block, table, thread_pool)
    signs = (-1, 1)  # negating the minima lets one fmax reduce both extremes
    extremes = np.fmax.reduce([scanner.extremes * signs for scanner in scanners])
    has_missing = np.logical_or.reduce([scanner.has_missing for scanner in scanners])
    return collective.allreduce(extremes, np.fmax) * signs, collective.allreduce(has_missing, np.logical_or)


def _insert_bins(
    bin_columns: np.ndarray, ranges: np.ndarray, new_columns: np.ndarray, new_values: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Insert a single-value bin for each (new_columns[i], new_values[i]). These pairs must be sorted."""
    if len(new_values) == 0:
        return bin_columns, ranges
    indices = np.searchsorted(
        _make_sort_keys(bin_columns, ranges[:, 0]), _make_sort_keys(new_columns, new_values)
    )
    return (
        np.insert(bin_columns, indices, new_columns),
        np.insert(ranges, indices, new_values[:, None], axis=0),
    )


def _make_sort_keys(columns: np.ndarray, values: np.ndarray) -> np.ndarray:
    """Pack (column, value) pairs into complex numbers, which NumPy orders lexicographically."""
    return np.column_stack((columns, values)).astype(np.float64).view(np.complex128)[:, 0]


def _compute_upper_edges(ranges: np.ndarray, offsets: np.ndarray) -> np.ndarray:
    bin_max = ranges[:, 1]
    next_bin_min = np.roll(ranges[:, 0], -1)
    with np.errstate(invalid="ignore", over="ignore"):
        # Slightly off the midpoint, so that the bin of a value exactly halfway is invariant to rescaling.
        upper_edges = bin_max * 0.4999 + next_bin_min * 0.5001
        upper_edges = np.where((bin_max <= upper_edges) & (upper_edges < next_bin_min), upper_edges, bin_max)
    upper_edges[offsets[1:] - 1] = np.inf
    return upper_edges
