"""Every split of a forest, expressed as a comparison of one byte.

A *quantized column* holds one byte per row of a tile. A row goes right at a split if `byte & mask > bound`,
for numeric and categorical splits and for missing values alike.

- A numeric column counts the thresholds below the value, within a window of 255 of one feature's
  thresholds. A missing value counts as 0 or as 255, so each window has up to two columns.
- A categorical column holds the directions of eight category sets, looked up by the category code.
"""

from itertools import pairwise
from typing import NamedTuple

import numpy as np

from boostcore.data.binning.bin_search import MAX_EDGES, MAX_UINT8_EDGES, EdgeTable
from boostcore.inference.split_deduplication import deduplicate_splits
from boostcore.model.forest import LEAF, NUMERIC, Forest

WINDOW_SIZE = 255
SETS_PER_COLUMN = 8
NO_MASK = 255
MAX_BITSET_BITS = 1 << 27  # per feature; a larger lookup table would not stay in any cache
MAX_QUANTIZED_COLUMNS = (1 << 21) - 1  # each has up to 2,048 bytes of bitmaps, which have uint32 offsets

# These mirror the structs of quantized_columns.pxd.
QUANTIZED_FEATURE_DTYPE = np.dtype(
    [(name, np.int64) for name in ("feature", "n_codes", "edges_index", "column_start", "column_stop")]
)
QUANTIZED_COLUMN_DTYPE = np.dtype([("start", np.int64), ("missing_count", np.int64)])


class NumericSplits(NamedTuple):
    """The distinct numeric splits of a forest, sorted by feature and threshold."""

    splits: np.ndarray  # (n_splits,): indices among all distinct splits
    edges_indices: np.ndarray  # (n_splits,): indices into `features` and `thresholds`
    ranks: np.ndarray  # (n_splits,): indices into the feature's thresholds
    features: list[int]
    thresholds: list[np.ndarray]  # the distinct ones of each feature
    max_thresholds: int


class QuantizedLayout:
    """The quantized columns that a forest needs, and the comparison for each of its distinct splits.

    Construct it with `build_quantized_layout`, which checks the limits.

    Attributes
    ----------
    split_indices : ndarray of int32, shape (n_nodes,)
        The index of each node's distinct split. Leaves have entries too, with `is_split` False.
    is_split, column, mask, bound : ndarray of shape (n_distinct_splits,)
        The comparison of each distinct split; `column` is an index into `columns`.
    features : ndarray of QUANTIZED_FEATURE_DTYPE, shape (n_used_features,)
    columns : ndarray of QUANTIZED_COLUMN_DTYPE, shape (n_columns,)
    edges : EdgeTable
        The distinct thresholds of each used numeric feature.
    category_lookup_table : ndarray of uint8
        The concatenated lookup tables of the categorical columns.
    """

    def __init__(
        self,
        forest: Forest,
        split_indices: np.ndarray,
        split_nodes: np.ndarray,
        numeric_splits: NumericSplits,
        categorical_splits: dict[int, np.ndarray],
    ) -> None:
        self.split_indices = split_indices
        self.edges = EdgeTable(
            numeric_splits.thresholds, is_uint8=numeric_splits.max_thresholds <= MAX_UINT8_EDGES
        )
        self.is_split = forest.feature[split_nodes] != LEAF
        self.column = np.zeros(len(split_nodes), np.int32)
        self.mask = np.full(len(split_nodes), NO_MASK, np.uint8)
        self.bound = np.zeros(len(split_nodes), np.uint8)

        self._column_records: list[tuple[int, int]] = []
        self._lookup_bytes = bytearray()
        feature_records = self._add_numeric_columns(numeric_splits, forest.missing_left[split_nodes])
        for feature, splits in categorical_splits.items():
            column_start = len(self._column_records)
            n_codes = self._add_categorical_columns(forest, splits, split_nodes[splits])
            feature_records.append((feature, n_codes, 0, column_start, len(self._column_records)))
        self.features = np.array(sorted(feature_records), QUANTIZED_FEATURE_DTYPE)
        self.columns = np.array(self._column_records, QUANTIZED_COLUMN_DTYPE)
        self.category_lookup_table = np.frombuffer(self._lookup_bytes, np.uint8)

    def _add_numeric_columns(self, numeric: NumericSplits, missing_left: np.ndarray) -> list[tuple[int, ...]]:
        """Add a column for each used (feature, window, missing-value direction), and return the features."""
        windows, self.bound[numeric.splits] = np.divmod(numeric.ranks, WINDOW_SIZE)
        keys_per_feature = 2 * (numeric.max_thresholds // WINDOW_SIZE + 1)
        column_keys = numeric.edges_indices * keys_per_feature + 2 * windows + ~missing_left[numeric.splits]
        is_used = np.bincount(column_keys) > 0
        self.column[numeric.splits] = (np.cumsum(is_used) - 1)[column_keys]
        edges_indices, keys = np.divmod(np.flatnonzero(is_used), keys_per_feature)
        self._column_records += [(key // 2 * WINDOW_SIZE + 1, key % 2 * WINDOW_SIZE) for key in keys.tolist()]
        offsets = np.searchsorted(edges_indices, np.arange(len(numeric.features) + 1)).tolist()
        return [
            (feature, 0, index, *offsets[index : index + 2]) for index, feature in enumerate(numeric.features)
        ]

    def _add_categorical_columns(self, forest: Forest, splits: np.ndarray, nodes: np.ndarray) -> int:
        """Add the columns of one feature's splits, and return the number of category codes.

        A lookup table has an entry for each code, then one for any other number, then one for NaN.
        """
        words = _gather_bitsets(forest, nodes)
        n_codes = 32 * (words.shape[1] - 1)
        words[:, -1] = 2 * forest.missing_left[nodes]
        # Bitsets are indexed in order of first appearance, so that consecutive trees share columns.
        index_by_bitset: dict[bytes, int] = {}
        indices = np.array([index_by_bitset.setdefault(row.tobytes(), len(index_by_bitset)) for row in words])
        bitsets = np.frombuffer(b"".join(index_by_bitset), np.uint8).reshape(len(index_by_bitset), -1)
        goes_right = np.unpackbits(~bitsets, axis=1, count=n_codes + 2, bitorder="little")
        self.column[splits] = len(self._column_records) + indices // SETS_PER_COLUMN
        self.mask[splits] = 1 << (indices % SETS_PER_COLUMN)
        for lookup_table in np.packbits(goes_right, axis=0, bitorder="little"):
            self._column_records.append((len(self._lookup_bytes), 0))
            self._lookup_bytes += lookup_table.tobytes()
        return n_codes


def build_quantized_layout(forest: Forest) -> QuantizedLayout | None:
    """Return the layout, or None if it would exceed MAX_EDGES, MAX_BITSET_BITS or MAX_QUANTIZED_COLUMNS."""
    split_indices, split_nodes = deduplicate_splits(forest)
    features = forest.feature[split_nodes]
    is_categorical = forest.category_set[split_nodes] != NUMERIC
    numeric_splits = _rank_thresholds(
        np.flatnonzero((features != LEAF) & ~is_categorical), features, forest.threshold[split_nodes]
    )
    if numeric_splits.max_thresholds > MAX_EDGES:
        return None
    categorical_splits = _group_by_feature(np.flatnonzero(is_categorical), features)
    for splits in categorical_splits.values():
        n_words = int(_count_bitset_words(forest, split_nodes[splits]).max(initial=1)) + 1
        if 32 * n_words * len(splits) > MAX_BITSET_BITS:
            return None
    layout = QuantizedLayout(forest, split_indices, split_nodes, numeric_splits, categorical_splits)
    return layout if len(layout.columns) <= MAX_QUANTIZED_COLUMNS else None


def _rank_thresholds(splits: np.ndarray, features: np.ndarray, thresholds: np.ndarray) -> NumericSplits:
    splits = _sort_by_feature(splits[np.argsort(thresholds[splits])], features)
    features, thresholds = features[splits], thresholds[splits]
    is_new_feature = np.ones(len(splits), bool)
    is_new_feature[1:] = features[1:] != features[:-1]
    is_new_threshold = is_new_feature.copy()
    is_new_threshold[1:] |= thresholds[1:] != thresholds[:-1]
    edges_indices, threshold_indices = np.cumsum(is_new_feature) - 1, np.cumsum(is_new_threshold) - 1
    starts = threshold_indices[is_new_feature]
    ranks = threshold_indices - starts[edges_indices]
    distinct = thresholds[is_new_threshold]
    return NumericSplits(
        splits,
        edges_indices,
        ranks,
        features[is_new_feature].tolist(),
        [distinct[start:stop] for start, stop in pairwise([*starts.tolist(), len(distinct)])],
        int(ranks.max(initial=-1)) + 1,
    )


def _sort_by_feature(splits: np.ndarray, features: np.ndarray) -> np.ndarray:
    dtype = np.min_scalar_type(features.max(initial=0))  # small integer types sort faster
    return splits[np.argsort(features[splits].astype(dtype), kind="stable")]


def _group_by_feature(splits: np.ndarray, features: np.ndarray) -> dict[int, np.ndarray]:
    """Map each feature of `splits`, in increasing order, to those of them that use it."""
    counts = np.bincount(features[splits])
    used_features = np.flatnonzero(counts)
    groups = np.split(_sort_by_feature(splits, features), np.cumsum(counts[used_features]))
    return dict(zip(used_features.tolist(), groups, strict=False))


def _count_bitset_words(forest: Forest, nodes: np.ndarray) -> np.ndarray:
    bitset_indices = forest.category_set[nodes]
    return forest.set_start[bitset_indices + 1] - forest.set_start[bitset_indices]


def _gather_bitsets(forest: Forest, nodes: np.ndarray) -> np.ndarray:
    """Return the category bitsets of `nodes` as the rows of a matrix, with an extra last word of zeros."""
    offsets = forest.set_start[forest.category_set[nodes]]
    n_words = _count_bitset_words(forest, nodes)
    width = int(n_words.max(initial=1)) + 1
    row, column = np.nonzero(np.arange(width) < n_words[:, None])
    words = np.zeros((len(nodes), width), "<u4")
    words[row, column] = forest.set_words[offsets[row] + column]
    return words
