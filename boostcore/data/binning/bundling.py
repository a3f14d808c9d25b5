"""Exclusive feature bundling: features that are rarely nonzero in the same row use one stored column."""

from dataclasses import dataclass

import numpy as np

from boostcore.data.binning.bin_edges import MAX_UINT8_BINS, BinEdges
from boostcore.data.binning.histogram_layout import count_stored_bins
from boostcore.data.row_sample import RowSample

BUNDLING_SAMPLE_SIZE = 8192
MIN_DENSITY = 1 / 8  # below this fraction of nonzero rows, sparse entries use less memory than a column
MAX_CANDIDATES = 20_000
MAX_OPEN_BUNDLES = 8  # the number of most recent bundles to which a feature may be added


@dataclass
class _Bundle:
    features: list[int]
    n_stored_bins: int
    nonzero_mask: np.ndarray  # True for each sampled row in which one of the features is nonzero


def plan_stored_columns(sample: RowSample, bin_edges: BinEdges) -> list[list[int]]:
    """Return the features of each stored column. A feature of a sparse table may be in none.

    The plan depends on `sample` but does not affect the model: if two features of a bundle conflict in an
    unsampled row, the second is stored as a sparse entry.
    """
    table = sample.table
    stored_bin_counts = count_stored_bins(bin_edges)
    max_stored_bins = MAX_UINT8_BINS // 2 if table.is_sparse else 2
    can_bundle = bin_edges.is_usable & ~bin_edges.is_categorical & (stored_bin_counts <= max_stored_bins)
    if not table.is_sparse and can_bundle.sum() < 8:
        return np.argwhere(bin_edges.is_usable).tolist()
    import scipy.sparse

    step = table.n_columns if table.is_sparse else 256
    column_slices = [slice(start, start + step) for start in range(0, table.n_columns, step)]
    nonzeros = scipy.sparse.hstack(
        [scipy.sparse.csc_array(sample.read(columns) != 0) for columns in column_slices], "csc"
    )
    density = np.diff(nonzeros.indptr) / sample.size
    candidates = np.flatnonzero(can_bundle & (density <= 0.5))
    candidates = np.sort(candidates[np.argsort(-density[candidates], kind="stable")[:MAX_CANDIDATES]])
    bundles = _bundle_features(candidates, nonzeros.indptr, nonzeros.indices, stored_bin_counts, sample.size)
    bundles = [
        features
        for features in bundles
        if len(features) > 1 and (not table.is_sparse or density[features].sum() >= MIN_DENSITY)
    ]
    has_dedicated_column = bin_edges.is_usable & (
        (density >= MIN_DENSITY) | bin_edges.is_categorical | (not table.is_sparse)
    )
    for features in bundles:
        has_dedicated_column[features] = False
    return np.argwhere(has_dedicated_column).tolist() + bundles


def _bundle_features(
    candidates: np.ndarray,
    indptr: np.ndarray,
    indices: np.ndarray,
    stored_bin_counts: np.ndarray,
    n_rows: int,
) -> list[list[int]]:
    """Group `candidates` greedily into bundles without conflicts in the CSC pattern (`indptr`, `indices`).

    The most recent bundle is tried first, because the one-hot columns of a variable are usually adjacent.
    """
    bundle_features: list[list[int]] = []
    open_bundles: list[_Bundle] = []
    for feature in candidates.tolist():
        nonzero_rows = indices[indptr[feature] : indptr[feature + 1]]
        for bundle in open_bundles:
            has_capacity = bundle.n_stored_bins + stored_bin_counts[feature] <= MAX_UINT8_BINS
            if has_capacity and not bundle.nonzero_mask[nonzero_rows].any():
                break
        else:
            bundle = _Bundle([], 0, np.zeros(n_rows, bool))
            open_bundles = [bundle, *open_bundles[: MAX_OPEN_BUNDLES - 1]]
            bundle_features.append(bundle.features)
        bundle.features.append(feature)
        bundle.n_stored_bins += stored_bin_counts[feature]
        bundle.nonzero_mask[nonzero_rows] = True
    return bundle_features
