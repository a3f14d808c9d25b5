"""Histograms of current rows over the bins of a Profile."""

from collections import Counter
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

from boostcore.data.ingest.column_chunk import read_column_chunk
from boostcore.data.ingest.scalars import to_label
from boostcore.data.ingest.schema_reader import SchemaReader
from boostcore.data.ingest.sources import create_input_adapter
from boostcore.data.row_sample import get_profile_sample_size, sample_rows_stratified
from boostcore.data.schema import Schema
from boostcore.data.table import Block, Table
from boostcore.data.table_views import get_rows_per_block
from boostcore.diagnostics.clustering import MAX_CLUSTERED_COLUMNS, estimate_design_effects, to_dense_sample
from boostcore.diagnostics.profile_builder import find_value_runs, make_sort_keys
from boostcore.model.profile import POOLED_LABELS_EDGE, Profile, encode_omitted_label

# The labels of a column recur if those of this fraction of the reference rows are in the current rows too.
MIN_RECURRING_FRACTION = 0.8
MAX_BLOCK_VALUES = 2**15


class BinCounts(NamedTuple):
    """The row counts of the reference and current samples, in bins that cover all non-missing values."""

    bin_columns: np.ndarray  # (n_bins,): the column index of each bin
    reference: np.ndarray  # (n_bins,)
    current: np.ndarray  # (n_bins,)
    out_of_range: np.ndarray  # (n_columns,): current numeric values outside the reference range
    unseen: np.ndarray  # (n_columns,): current rows whose label is in neither the schema nor the profile
    design_effects: np.ndarray  # (n_columns,): of the current rows


def count_bins(profile: Profile, schema: Schema, X: Any, table: Table) -> BinCounts:
    """Count the rows of X in each bin. `table` is X converted to the forest's features.

    The bins are those of `profile`, plus one per column for out-of-range values and one per category that
    is not in the profile.
    """
    is_numeric = np.array([column.labels is None for column in schema.columns], bool)
    current_counts, out_of_range = _count_numeric_values(profile, table)
    out_of_range = out_of_range * is_numeric
    unseen = np.zeros(profile.n_columns)
    # Each block has three rows: column index, reference count and current count.
    bin_blocks = [
        np.array([profile.bin_columns, profile.count, current_counts])[:, is_numeric[profile.bin_columns]],
        np.array([np.arange(profile.n_columns), np.zeros_like(out_of_range), out_of_range]),
    ]
    sample_size = min(table.n_rows, get_profile_sample_size(profile.n_columns, is_sparse=False))
    sampled_rows = sample_rows_stratified(table.n_rows, sample_size)
    sampled_codes, identifier_columns, recurring_columns = {}, set(), set()
    for column, label_counts, codes in _count_categories(X, schema):
        reference, current, unseen[column] = _count_label_bins(profile, schema, column, label_counts)
        bin_blocks.append(np.array([np.full(len(current), column), reference, current]))
        sampled_codes[column] = np.where(codes[sampled_rows] < 0, np.nan, codes[sampled_rows])
        if unseen[column] > label_counts.total() / 2:
            identifier_columns.add(column)
        elif reference[:-1] @ (current[:-1] > 0) > MIN_RECURRING_FRACTION * reference.sum():
            recurring_columns.add(column)
    design_effects = np.ones(profile.n_columns)
    if profile.n_columns <= MAX_CLUSTERED_COLUMNS:
        sample = to_dense_sample(table.read(sampled_rows, slice(0, profile.n_columns)))
        for column, codes in sampled_codes.items():
            sample[:, column] = codes
        design_effects = estimate_design_effects(sample, table.n_rows, identifier_columns, recurring_columns)
    bin_columns, reference, current = np.concatenate(bin_blocks, axis=1)
    return BinCounts(bin_columns.astype(np.intp), reference, current, out_of_range, unseen, design_effects)


def _count_label_bins(
    profile: Profile, schema: Schema, column: int, label_counts: Counter[Any]
) -> tuple[np.ndarray, np.ndarray, int]:
    """Return the reference and current count of each bin, and the number of rows with an unknown label.

    The last bin is for all unknown labels if the profile pools some. Otherwise each has its own bin.
    """
    bins = slice(*profile.bin_offsets[column : column + 2])
    reference_counts = dict(zip(profile.edge[bins].tolist(), profile.count[bins].tolist(), strict=True))
    n_pooled_rows = reference_counts.pop(POOLED_LABELS_EDGE, 0)
    has_checksums = min(reference_counts, default=0) < 0
    codes = {label: code for code, label in enumerate(np.asarray(schema.columns[column].labels).tolist())}
    current_counts = Counter[float]()
    unknown_counts = []
    for label, count in label_counts.items():
        edge = codes.get(label, encode_omitted_label(label) if has_checksums else POOLED_LABELS_EDGE)
        if edge >= 0 or edge in reference_counts:
            current_counts[edge] += count
        else:
            unknown_counts.append(count)
    edges = sorted(reference_counts.keys() | current_counts.keys())
    pairs = [(reference_counts.get(edge, 0), current_counts[edge]) for edge in edges]
    if n_pooled_rows:
        pairs.append((n_pooled_rows, sum(unknown_counts)))
    else:
        pairs += [(0, count) for count in (*unknown_counts, 0)]
    reference, current = np.array(pairs).T
    return reference, current, sum(unknown_counts)


def _count_numeric_values(profile: Profile, table: Table) -> tuple[np.ndarray, np.ndarray]:
    """Return the row count of each bin, and each column's count of non-missing values outside all bins."""
    bin_columns = profile.bin_columns
    edge_keys = make_sort_keys(bin_columns, profile.edge)
    is_first_bin = np.diff(bin_columns, prepend=-1) > 0
    bin_counts = np.zeros(len(bin_columns))
    non_missing_counts = np.zeros(profile.n_columns)
    for block in _iterate_small_blocks(table, len(bin_columns)):
        runs = find_value_runs(block[:, : profile.n_columns])
        run_keys = make_sort_keys(runs.columns, runs.values)
        cumulative_counts = np.append(0, runs.cumulative_counts)
        n_at_most_edge = cumulative_counts[np.searchsorted(run_keys, edge_keys, "right")]
        n_below_edge = cumulative_counts[np.searchsorted(run_keys, edge_keys)]
        bin_counts += n_at_most_edge - np.where(is_first_bin, n_below_edge, np.roll(n_at_most_edge, 1))
        run_offsets = np.searchsorted(runs.columns, np.arange(profile.n_columns + 1))
        non_missing_counts += np.diff(cumulative_counts[run_offsets])
    return bin_counts, non_missing_counts - np.bincount(bin_columns, bin_counts, profile.n_columns)


def _iterate_small_blocks(table: Table, n_bins: int) -> Iterator[Block]:
    """Yield the rows in blocks whose runs, of about 50 bytes per value, are much smaller than the table."""
    # Every block costs a search for each bin, so it has several values per bin.
    max_rows = get_rows_per_block(max(MAX_BLOCK_VALUES, 4 * n_bins), table.n_columns)
    for _, block in table.iter_blocks():
        if table.is_sparse:
            yield block
        else:
            yield from (block[start : start + max_rows] for start in range(0, len(block), max_rows))


def _count_categories(X: Any, schema: Schema) -> Iterator[tuple[int, Counter[Any], np.ndarray]]:
    """Yield the index, the row count by label and a code for each row of each categorical column.

    This reads X itself, because conversion to a Table replaces unseen labels with missing values.
    """
    adapter = create_input_adapter(X)
    input_indices = SchemaReader(schema).find_input_indices(adapter)
    for index, column in enumerate(schema.columns):
        if column.labels is None:
            continue
        input_name = f"column {column.name!r}"
        input_column = adapter.get_column(input_indices[index])
        chunk = read_column_chunk(input_column, slice(None), input_name).to_categorical()
        categories = chunk.get_category_list()
        codes, code_counts = np.unique(chunk.values[chunk.values >= 0], return_counts=True)
        label_counts = Counter[Any]()
        for code, count in zip(codes, code_counts, strict=True):
            label_counts[to_label(categories[code], input_name)] += int(count)
        del label_counts[None]  # missing values
        yield index, label_counts, chunk.values
