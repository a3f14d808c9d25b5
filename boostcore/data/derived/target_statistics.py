"""Ordered target statistics: the mean target of a category, over the rows that precede the encoded row.

A statistic is `sum(weight * z) / (sum(weight) + smoothing)`, where z is the target, centered and scaled
into [-1, 1]. This is the smoothed target mean, independent of the unit of the target. The sums are
integers, so they do not depend on the partitioning of the rows among workers.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from boostcore.data.derived.feature_kernels import KeyIndex, compute_category_keys
from boostcore.data.derived.features import DerivedFeatures
from boostcore.data.derived.lookups import CategoryLookup
from boostcore.data.derived.target_statistics_kernel import compute_ordered_statistics
from boostcore.data.schema import Schema
from boostcore.data.table import Table
from boostcore.data.table_views import ArrayTable, read_column
from boostcore.runtime.collective import SINGLE_PROCESS, Collective
from boostcore.runtime.exact_sum import compute_exact_mean
from boostcore.runtime.random import draw_row_uniforms

MAX_NATIVE_CATEGORIES = 255  # the bins of one byte, minus one for missing values
MAX_ALWAYS_NATIVE_CATEGORIES = 12  # these have too few subsets for a split to overfit
MIN_ROWS_PER_NATIVE_CATEGORY = 100

SMOOTHING = 2.0  # the weight of the prior, in rows of average weight
N_BLOCKS = 64  # a statistic omits 1/64 of the rows that it would include with a row-by-row permutation
# Only the first rows of each category have the prior as their statistic. Unless rows of new categories are
# this common, they are so few that the trees memorize them, and score an unseen category as one of them.
MIN_SINGLE_ROW_FRACTION = 0.02
MAX_ENCODED_OUTPUTS = {1: 8, 2: 3}  # by the number of source columns

# At most this fraction and this number of the values in each tail can be outliers.
OUTLIER_FRACTION = 0.005
MAX_OUTLIERS = 1000
DEFAULT_RANGE_FACTOR = 4.0


def select_statistics_columns(schema: Schema, n_rows: int) -> list[int]:
    """Return the categorical columns on which native splits would overfit or exceed the number of bins.

    Parameters
    ----------
    schema : Schema
        The input columns.
    n_rows : int
        The number of training rows of all workers.

    Returns
    -------
    list of int
        Column indices in increasing order.
    """
    max_categories = max(MAX_ALWAYS_NATIVE_CATEGORIES, n_rows // MIN_ROWS_PER_NATIVE_CATEGORY)
    max_categories = min(MAX_NATIVE_CATEGORIES, max_categories)
    return [index for index, column in schema.encoded_columns.items() if column.n_categories > max_categories]


class _CategoryEncoding(NamedTuple):
    """The categories of one column or pair of columns, and the destination of their statistics."""

    sources: tuple[int, ...]
    keys: np.ndarray  # the distinct keys of all workers, in increasing order
    category_indices: np.ndarray  # the index in `keys` of each local row
    category_slice: slice  # its rows in the arrays that concatenate the categories of all encodings
    out: np.ndarray  # its training-time statistics, of shape (n_rows, n_encoded_outputs)


def fit_target_statistics(
    table: Table,
    schema: Schema,
    source_tuples: Sequence[tuple[int, ...]],
    targets: np.ndarray,
    weight: np.ndarray | None,
    *,
    key: int,
    time_ordered: bool = False,
    row_blocks: np.ndarray | None = None,
    include_counts: bool = False,
    smoothing: float = SMOOTHING,
    collective: Collective = SINGLE_PROCESS,
    row_offset: int = 0,
) -> tuple[DerivedFeatures, Table]:
    """Encode categorical columns, or pairs of them, by their target statistics.

    Parameters
    ----------
    table : Table
        The local training rows.
    schema : Schema
        The columns of `table`.
    source_tuples : sequence of tuple of int
        One or two indices of categorical columns for each encoding.
    targets : ndarray of shape (n_rows,) or (n_rows, n_outputs)
        The targets, with NaN for a missing value.
    weight : ndarray of shape (n_rows,) or None
        The sample weights.
    key : int
        The random key of the row permutation.
    time_ordered : bool, default=False
        Whether to use the order of the rows instead of a random permutation.
    row_blocks : ndarray of int, shape (n_rows,), optional
        Indices below N_BLOCKS, which replace either order: a row sees the rows of lower blocks only.
    include_counts : bool, default=False
        Whether to add the row count of the category as a feature.
    smoothing : float, default=SMOOTHING
        The weight of the prior, in rows of average weight.
    collective : Collective, default=SINGLE_PROCESS
        The workers that hold the rows. All of them must make this call.
    row_offset : int, default=0
        The global index of the first local row.

    Returns
    -------
    derived : DerivedFeatures
        The features for prediction, computed from all rows.
    training_features : Table
        The same features for the local training rows. The mean of a row includes only preceding rows.
    """
    if not source_tuples:
        return DerivedFeatures(), ArrayTable(np.empty((table.n_rows, 0), np.float32))
    suffixes, z = normalize_targets(targets, weight, collective)
    weighted_targets, unit_weight = _quantize_targets(z, weight, collective)
    prior_weight = smoothing * unit_weight

    output_counts = [min(len(suffixes), MAX_ENCODED_OUTPUTS[len(sources)]) for sources in source_tuples]
    offsets = np.cumsum([0] + [n_outputs + include_counts for n_outputs in output_counts])
    features = np.empty((table.n_rows, offsets[-1]), np.float32, order="F")
    feature_views = [
        features[:, start : start + n_outputs]
        for start, n_outputs in zip(offsets[:-1], output_counts, strict=True)
    ]
    encodings = _index_categories(table, schema, source_tuples, feature_views, collective)
    if time_ordered and row_blocks is None:
        sums = _encode_in_row_order(encodings, weighted_targets, prior_weight, collective)
    else:
        if row_blocks is None:
            row_blocks = draw_row_uniforms(key, row_offset, table.n_rows) * N_BLOCKS
        row_blocks = row_blocks.astype(np.uint8)
        sums = _encode_in_block_order(encodings, weighted_targets, row_blocks, prior_weight, collective)

    all_counts = _count_category_rows(encodings, collective)
    mean_names = [f"mean{suffix}" for suffix in suffixes]
    transforms = []
    for encoding, n_outputs, stop in zip(encodings, output_counts, offsets[1:], strict=True):
        counts = all_counts[encoding.category_slice]
        if include_counts:
            features[:, stop - 1] = counts[encoding.category_indices]
        category_sums = sums[encoding.category_slice]
        transforms.append(
            _build_lookup_table(
                encoding, category_sums, prior_weight, mean_names[:n_outputs], counts, include_counts
            )
        )
    return DerivedFeatures(transforms=tuple(transforms)), ArrayTable(features)


def normalize_targets(
    targets: np.ndarray, weight: np.ndarray | None, collective: Collective
) -> tuple[list[str], np.ndarray]:
    """Return the name suffix of each encoded output, and z, of shape (n_rows, n_encoded_outputs)."""
    if targets.ndim == 1:
        targets = targets[:, None]
    outputs = _select_outputs(targets, weight, collective)
    z = np.column_stack([_normalize_target(targets[:, output], weight, collective) for output in outputs])
    return [""] if targets.shape[1] == 1 else [f"_{output}" for output in outputs], z


def _select_outputs(targets: np.ndarray, weight: np.ndarray | None, collective: Collective) -> list[int]:
    """Return the outputs to encode: all, or those that vary most, such as the most frequent classes."""
    if targets.shape[1] <= MAX_ENCODED_OUTPUTS[2]:
        return list(range(targets.shape[1]))
    mean_deviations = [
        compute_exact_mean(np.abs(_normalize_target(y, weight, collective)), weight, collective)
        for y in targets.T
    ]
    return np.argsort(np.negative(mean_deviations), kind="stable")[: MAX_ENCODED_OUTPUTS[1]].tolist()


def _normalize_target(y: np.ndarray, weight: np.ndarray | None, collective: Collective) -> np.ndarray:
    """Return z, with 0 for a missing target. Outliers are clipped, or they would dominate all statistics."""
    is_observed = ~np.isnan(y)
    low, high = compute_inlier_range(y[is_observed], collective)
    if not low < high:
        return np.zeros(len(y))
    z = (np.clip(y, low, high, dtype=np.float64) - low) / (high - low)
    z -= compute_exact_mean(z[is_observed], None if weight is None else weight[is_observed], collective)
    return np.where(is_observed, z, 0.0)


def compute_inlier_range(
    y: np.ndarray, collective: Collective, range_factor: float = DEFAULT_RANGE_FACTOR
) -> tuple[float, float]:
    """Return the range of the values of all workers, limited so that it excludes outliers.

    Parameters
    ----------
    y : ndarray of shape (n_rows,)
        The local values, without NaN.
    collective : Collective
        The workers that hold the values. All of them must make this call.
    range_factor : float, default=DEFAULT_RANGE_FACTOR
        The central range omits about OUTLIER_FRACTION of the values in each tail. An outlier is more than
        `range_factor` times its width outside it.

    Returns
    -------
    low, high : float
        The minimum and maximum if there are no outliers; (0, 0) if there are no values.
    """
    n_total_rows = collective.get_row_offset_and_total(len(y))[1]
    if not n_total_rows:
        return 0.0, 0.0
    tail_size = min(int(n_total_rows * OUTLIER_FRACTION) + 1, MAX_OUTLIERS, (n_total_rows - 1) // 2)
    tails = y
    if len(tails) > 2 * tail_size + 2:
        tails = np.partition(y, tail_size)  # two calls are faster than one with both indices
        tails[tail_size + 1 :].partition(-tail_size - 1)
        tails = np.concatenate([tails[: tail_size + 1], tails[-tail_size - 1 :]])
    tails = np.sort(np.concatenate(collective.allgather(tails))).astype(np.float64)
    low, high = tails[tail_size], tails[-tail_size - 1]
    margin = range_factor * (high - low) or np.inf  # the indicator of a rare class has no outliers
    return max(tails[0], low - margin), min(tails[-1], high + margin)


def _quantize_targets(
    z: np.ndarray, weight: np.ndarray | None, collective: Collective
) -> tuple[np.ndarray, float]:
    """Return the columns [weight * z, weight] in int64 fixed point, and the weight of an average row."""
    n_total_rows = collective.get_row_offset_and_total(len(z))[1]
    unit_weight = 2.0 ** (62 - n_total_rows.bit_length())
    weighted_targets = np.column_stack([z, np.ones(len(z))])
    if weight is None:
        weighted_targets *= unit_weight
    else:
        weighted_targets *= (weight * (unit_weight / compute_exact_mean(weight, None, collective)))[:, None]
    return np.rint(weighted_targets, out=weighted_targets).astype(np.int64), unit_weight


def _index_categories(
    table: Table,
    schema: Schema,
    source_tuples: Sequence[tuple[int, ...]],
    feature_views: list[np.ndarray],
    collective: Collective,
) -> list[_CategoryEncoding]:
    """Find the distinct keys of each source tuple on all workers, and the category of each local row."""
    source_columns = sorted({int(source) for sources in source_tuples for source in sources})
    for source in source_columns:
        column = schema.columns[source]
        if column.kind != "category" and not column.n_codes:
            raise ValueError(
                f"Target statistics require categorical columns; column {column.name!r} has "
                f"kind={column.kind!r}."
            )
    codes = {
        source: np.require(read_column(table, source), np.float32, ["C", "A"]) for source in source_columns
    }
    encodings = []
    start = 0
    for sources, out in zip(source_tuples, feature_views, strict=True):
        row_keys = compute_category_keys(*(codes[source] for source in sources))
        keys = _sort_unique(np.concatenate(collective.allgather(_sort_unique(row_keys))))
        category_indices = KeyIndex(keys).find_indices(row_keys)
        category_slice = slice(start, start + len(keys))
        encodings.append(
            _CategoryEncoding(tuple(map(int, sources)), keys, category_indices, category_slice, out)
        )
        start = category_slice.stop
    return encodings


def _sort_unique(keys: np.ndarray) -> np.ndarray:
    """Return the sorted distinct keys, several times faster than `np.unique`, which hashes integers."""
    keys = np.sort(keys)
    return np.concatenate([keys[:1], keys[1:][keys[1:] != keys[:-1]]])


def _encode_in_block_order(
    encodings: list[_CategoryEncoding],
    weighted_targets: np.ndarray,
    row_blocks: np.ndarray,
    prior_weight: float,
    collective: Collective,
) -> np.ndarray:
    """Encode each row from the preceding blocks of all workers, and return the sums over all rows."""
    order = np.argsort(row_blocks, kind="stable").astype(np.int32)
    block_offsets = np.searchsorted(row_blocks[order], np.arange(N_BLOCKS + 1)).astype(np.int64)
    encoder = _OrderedEncoder(encodings, weighted_targets[order], order, prior_weight)
    local_sums = encoder.allocate_sums()
    if collective.world_size == 1:
        encoder.encode_blocks(block_offsets, local_sums, local_sums)
        return local_sums
    global_sums = local_sums
    for block in range(N_BLOCKS):
        encoder.encode_blocks(block_offsets[block : block + 2], global_sums, local_sums)
        global_sums = collective.allreduce(local_sums.copy())
    return global_sums


def _encode_in_row_order(
    encodings: list[_CategoryEncoding],
    weighted_targets: np.ndarray,
    prior_weight: float,
    collective: Collective,
) -> np.ndarray:
    """Encode each row from all preceding rows, also of lower ranks, and return the sums over all rows."""
    n_rows = len(weighted_targets)
    encoder = _OrderedEncoder(encodings, weighted_targets, np.arange(n_rows, dtype=np.int32), prior_weight)
    row_offsets = np.arange(n_rows + 1, dtype=np.int64)  # each row is a block
    local_sums = encoder.allocate_sums()
    if collective.world_size == 1:
        encoder.encode_blocks(row_offsets, local_sums, local_sums)
        return local_sums
    encoder.encode_blocks(np.array([0, n_rows], np.int64), local_sums, local_sums)  # only for the sums
    worker_sums = collective.allgather(local_sums)
    prefix_sums = sum(worker_sums[: collective.rank], encoder.allocate_sums())
    global_sums = sum(worker_sums, encoder.allocate_sums())
    encoder.encode_blocks(row_offsets, prefix_sums, prefix_sums)
    return global_sums


class _OrderedEncoder(NamedTuple):
    """Runs the kernel for all encodings. Their sums are in one array, so that workers send one message."""

    encodings: list[_CategoryEncoding]
    weighted_targets: np.ndarray
    order: np.ndarray
    prior_weight: float

    def allocate_sums(self) -> np.ndarray:
        """Return zeros of shape (n_categories of all encodings, n_outputs + 1)."""
        return np.zeros((self.encodings[-1].category_slice.stop, self.weighted_targets.shape[1]), np.int64)

    def encode_blocks(
        self, block_offsets: np.ndarray, prefix_sums: np.ndarray, running_sums: np.ndarray
    ) -> None:
        if not len(self.order):
            return
        for encoding in self.encodings:
            compute_ordered_statistics(
                encoding.category_indices,
                self.order,
                block_offsets,
                self.weighted_targets,
                prefix_sums[encoding.category_slice],
                running_sums[encoding.category_slice],
                self.prior_weight,
                encoding.out,
            )


def _count_category_rows(encodings: list[_CategoryEncoding], collective: Collective) -> np.ndarray:
    """Count the rows of each category. Weighted counts would leak the target when classes are weighted."""
    counts = [np.bincount(encoding.category_indices, minlength=len(encoding.keys)) for encoding in encodings]
    return collective.allreduce(np.concatenate(counts))


def _build_lookup_table(
    encoding: _CategoryEncoding,
    sums: np.ndarray,
    prior_weight: float,
    mean_names: list[str],
    counts: np.ndarray,
    include_counts: bool,
) -> CategoryLookup:
    """Build the table for prediction. Its last row, for unseen categories, is the prior and a count of 0.

    The category of a single row is treated as unseen, because its mean would reveal that row's target.
    If such rows are rare, the last row is NaN instead, for which the trees average over the categories.
    """
    is_repeated = counts > 1
    sums = sums[is_repeated]
    statistic_names = (*mean_names, "count") if include_counts else tuple(mean_names)
    values = np.zeros((len(sums) + 1, len(statistic_names)), np.float32)
    values[:-1, : len(mean_names)] = sums[:, : len(mean_names)] / (sums[:, -1:] + prior_weight)
    if include_counts:
        values[:-1, -1] = counts[is_repeated]
    if np.count_nonzero(counts == 1) < MIN_SINGLE_ROW_FRACTION * counts.sum():
        values[-1] = np.nan
    return CategoryLookup(
        sources=encoding.sources,
        statistic_names=statistic_names,
        keys=encoding.keys[is_repeated],
        values=values,
    )
