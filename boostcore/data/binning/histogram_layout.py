"""The stored column and the histogram offset of every feature.

A stored column contains the bins of one feature or of one bundle. Eight columns form a group, whose histogram
is indexed `[bin][lane]`, so that the split scan is vectorized across features. The bins of a sparse feature
that has no column are contiguous, in additional groups at the end of the histogram.
"""

from dataclasses import dataclass, replace

import numpy as np

from boostcore.data.binning.bin_edges import MAX_UINT8_BINS, BinEdges

LANES = 8
NO_COLUMN = -1
NO_DEFAULT = 65536
PANEL_GROUPS = 8  # maximum groups per panel, so that a panel row of uint8 bins is at most one cache line
BINS_PER_SPARSE_GROUP = 2048

# Must match the FeatureLayout struct, which documents the fields.
FEATURE_LAYOUT_DTYPE = np.dtype(
    [
        ("histogram_offset", np.int64),
        ("histogram_stride", np.int32),
        ("column", np.int32),
        ("n_bins", np.int32),
        ("first_bin", np.int32),
        ("default_bin", np.int32),
        ("first_stored_value", np.int32),
        ("is_categorical", np.int32),
        ("is_usable", np.int32),
    ],
    align=True,
)


@dataclass(frozen=True, eq=False)
class HistogramLayout:
    """Maps features to stored columns, groups and histogram bins.

    Attributes
    ----------
    bin_edges : BinEdges
        The bins that the layout was built for.
    feature_layouts : ndarray of FEATURE_LAYOUT_DTYPE, shape (n_features,)
    column_features : list of list of int
        The features of each stored column.
    group_offsets : ndarray of int64, shape (n_groups + 1,)
        The histogram index at which each group starts.
    lane_features : ndarray of int32, shape (n_groups, LANES)
        The feature of each lane whose histogram is scanned in place, or -1.
    staged_offsets : ndarray of int64, shape (n_groups + 1,)
        The index in `staged_features` at which each group starts.
    staged_features : ndarray of int32
        The features whose histogram must be copied into scan order before it is scanned.
    binary_offsets : ndarray of int64, shape (n_groups + 1,)
        The index in `binary_features` at which each group starts.
    binary_features : ndarray of int32
        The features with a single stored bin, and therefore a single threshold.
    """

    bin_edges: BinEdges
    feature_layouts: np.ndarray
    column_features: list[list[int]]
    group_offsets: np.ndarray
    lane_features: np.ndarray
    staged_offsets: np.ndarray
    staged_features: np.ndarray
    binary_offsets: np.ndarray
    binary_features: np.ndarray

    @property
    def n_columns(self) -> int:
        return len(self.column_features)

    @property
    def n_total_bins(self) -> int:
        """The length of one histogram channel, rounded up to a multiple of the cache line."""
        return _divide_rounding_up(int(self.group_offsets[-1]), LANES) * LANES

    @property
    def bin_type(self) -> type:
        return np.uint8 if self.feature_layouts["n_bins"].max() <= MAX_UINT8_BINS + 1 else np.uint16

    @property
    def panel_shape(self) -> tuple[int, int]:
        """The number of panels of the row-major bins, and the number of columns per panel."""
        n_groups = _divide_rounding_up(self.n_columns, LANES)
        n_panels = _divide_rounding_up(n_groups, PANEL_GROUPS)
        return n_panels, _divide_rounding_up(n_groups, n_panels) * LANES

    def restrict_search(self, feature_mask: np.ndarray) -> "HistogramLayout":
        """Return the layout without the staged and binary features whose entry in `feature_mask` is False."""

        def select_features(offsets: np.ndarray, features: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
            is_selected = feature_mask[features]
            return np.append(0, np.cumsum(is_selected))[offsets], features[is_selected]

        staged_offsets, staged_features = select_features(self.staged_offsets, self.staged_features)
        binary_offsets, binary_features = select_features(self.binary_offsets, self.binary_features)
        return replace(
            self,
            staged_offsets=staged_offsets,
            staged_features=staged_features,
            binary_offsets=binary_offsets,
            binary_features=binary_features,
        )


def count_stored_bins(bin_edges: BinEdges) -> np.ndarray:
    """Return the number of bins that each feature stores if it has no dedicated column.

    The default bin is implicit, and the missing bin is omitted if the feature has no missing values.
    """
    return bin_edges.n_bins - 2 + bin_edges.has_missing


def build_histogram_layout(bin_edges: BinEdges, column_features: list[list[int]]) -> HistogramLayout:
    """Order the stored columns into groups, and assign histogram offsets to all features.

    Parameters
    ----------
    bin_edges : BinEdges
    column_features : list of list of int
        The features of each stored column. A usable feature that is in none is stored as sparse entries.

    Returns
    -------
    HistogramLayout
    """
    layouts = _create_feature_layouts(bin_edges)
    stored_bin_counts = count_stored_bins(bin_edges)
    column_features = _sort_into_groups(column_features, bin_edges)
    if not column_features or len(column_features[0]) > 1:
        # The histogram of column 0 gives the totals of a node. That of a bundle cannot, because sparse
        # entries also accumulate into its bins, so an empty column is prepended.
        column_features = [[], *column_features]

    column_bin_counts = _assign_columns(layouts, column_features, stored_bin_counts)
    group_offsets = np.cumsum([0, *(LANES * column_bin_counts.reshape(-1, LANES).max(axis=1))])
    groups, lanes = np.divmod(layouts["column"], LANES)
    layouts["histogram_offset"] = group_offsets[groups] + layouts["first_stored_value"] * LANES + lanes
    layouts["histogram_stride"] = LANES

    sparse_features = np.flatnonzero(bin_edges.is_usable & (layouts["column"] == NO_COLUMN))
    if len(sparse_features):
        stops = group_offsets[-1] + np.cumsum(stored_bin_counts[sparse_features])
        layouts["histogram_offset"][sparse_features] = stops - stored_bin_counts[sparse_features]
        layouts["histogram_stride"][sparse_features] = 1
        is_last_in_group = np.diff(stops // BINS_PER_SPARSE_GROUP, append=-1) != 0
        groups[sparse_features] = len(group_offsets) - 1 + np.cumsum(is_last_in_group) - is_last_in_group
        group_offsets = np.append(group_offsets, stops[is_last_in_group])

    n_groups = len(group_offsets) - 1
    has_dedicated_column = layouts["default_bin"] == NO_DEFAULT
    is_in_place = has_dedicated_column & ~bin_edges.is_categorical
    lane_features = np.full((n_groups, LANES), -1, np.int32)
    lane_features[groups[is_in_place], lanes[is_in_place]] = np.flatnonzero(is_in_place)
    is_binary = (
        bin_edges.is_usable & ~has_dedicated_column & (stored_bin_counts == 1) & ~bin_edges.has_missing
    )
    is_staged = bin_edges.is_usable & ~is_in_place & ~is_binary
    return HistogramLayout(
        bin_edges,
        layouts,
        column_features,
        group_offsets,
        lane_features,
        *_index_by_group(is_staged, groups, n_groups),
        *_index_by_group(is_binary, groups, n_groups),
    )


def _create_feature_layouts(bin_edges: BinEdges) -> np.ndarray:
    """Return the layouts of features that have no column, without their histogram offsets."""
    layouts = np.zeros(len(bin_edges.n_bins), FEATURE_LAYOUT_DTYPE)
    layouts["column"] = NO_COLUMN
    layouts["n_bins"] = bin_edges.n_bins
    layouts["first_bin"] = ~bin_edges.has_missing
    layouts["default_bin"] = bin_edges.zero_bin
    layouts["first_stored_value"] = 1
    layouts["is_categorical"] = bin_edges.is_categorical
    layouts["is_usable"] = bin_edges.is_usable
    return layouts


def _assign_columns(
    layouts: np.ndarray, column_features: list[list[int]], stored_bin_counts: np.ndarray
) -> np.ndarray:
    """Update `layouts` in place, and return the bin count of each column, padded to a multiple of LANES."""
    column_bin_counts = np.zeros(_divide_rounding_up(len(column_features), LANES) * LANES, np.int64)
    dedicated_columns = [column for column, features in enumerate(column_features) if len(features) == 1]
    dedicated_features = [column_features[column][0] for column in dedicated_columns]
    layouts["column"][dedicated_features] = dedicated_columns
    layouts["first_bin"][dedicated_features] = 0
    layouts["first_stored_value"][dedicated_features] = 0
    layouts["default_bin"][dedicated_features] = NO_DEFAULT
    column_bin_counts[dedicated_columns] = layouts["n_bins"][dedicated_features]
    for column, features in enumerate(column_features):
        if len(features) != 1:
            counts = stored_bin_counts[features]
            layouts["column"][features] = column
            layouts["first_stored_value"][features] = 1 + np.cumsum(counts) - counts
            column_bin_counts[column] = 1 + counts.sum()
    return column_bin_counts


def _index_by_group(
    feature_mask: np.ndarray, groups: np.ndarray, n_groups: int
) -> tuple[np.ndarray, np.ndarray]:
    """Return the offsets of the groups, and the features in `feature_mask` sorted by group."""
    features = np.flatnonzero(feature_mask).astype(np.int32)
    features = features[np.argsort(groups[features], kind="stable")]
    return np.searchsorted(groups[features], np.arange(n_groups + 1)), features


def _sort_into_groups(column_features: list[list[int]], bin_edges: BinEdges) -> list[list[int]]:
    """Order the columns so that each group has similar ones, because its scan covers its largest bin count.

    Within a group, features stay in index order, by which the scan breaks ties.
    """
    bin_counts = bin_edges.n_bins.tolist()
    is_categorical = bin_edges.is_categorical.tolist()
    sorted_columns = sorted(
        column_features,
        key=lambda features: (len(features) > 1, is_categorical[features[0]], -bin_counts[features[0]]),
    )
    grouped_columns = []
    for start in range(0, len(sorted_columns), LANES):
        group = sorted_columns[start : start + LANES]
        grouped_columns += sorted(group, key=lambda features: (len(features) > 1, features[0]))
    return grouped_columns


def _divide_rounding_up(dividend: int, divisor: int) -> int:
    return -(-dividend // divisor)
