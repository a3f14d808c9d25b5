"""Finds the columns whose values identify an entity that has several rows, such as a customer.

An entity is recognized by all columns (repeated rows), by an identifier, or by attributes that are constant
within it. Each such candidate key is then tested: it matters only if rows with the same key have correlated
residuals under a model that has not seen that key.
"""

import re
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from boostcore.data.row_hashing import hash_rows, mix_keys
from boostcore.training.dependence.near_copies import Neighborhood, estimate_neighborhood
from boostcore.training.dependence.residuals import RowPairs, compute_pair_correlation, compute_residuals
from boostcore.training.dependence.sample import DependenceSample, compute_ranks

MIN_ENTITIES = 12  # with several rows; fewer cannot fill the folds
MAX_ENTITY_FRACTION = 0.1  # of the rows; a more frequent key is a default value, not an entity
# Leakage is the residual correlation times the fraction of rows that repeat a key: about the fraction of
# the error that shuffled folds would hide. Similar rows also share the small model's bias, so a key of
# attributes needs more than an identifier does.
MIN_LEAKAGE = 0.05
MIN_ATTRIBUTE_LEAKAGE = 0.15
MIN_NAMED_IDENTIFIER_LEAKAGE = 0.25  # for a long-tailed column that only its name marks as an identifier
IDENTIFIER_NAME = re.compile(
    r"(?<![a-z])(id|uid|uuid|key)$|(?-i:[a-z]I[dD])$|^(customer|user|patient|account|subject|client)$",
    re.IGNORECASE,
)
MIN_COPY_FRACTION = 0.01
MAX_START_COLUMNS = 4
MAX_PROBES = 3
MAX_REFINEMENTS = 3
MIN_CONSTANT_AGREEMENT = 0.95
MIN_PARTIAL_AGREEMENT = 0.2
MAX_ATTRIBUTE_COLLISION_RATE = 0.02  # attributes that collide more often do not let a tree isolate an entity
MAX_ATTRIBUTE_LABELS = 32
MAX_SMOOTH_REVERSALS = 0.1  # changes of direction for each distinct value
MAX_IDENTIFIER_ROWS = 100  # on average; a larger group is an ordinary category
MAX_IDENTIFIER_SINGLETONS = 0.05  # fraction of the rows


class EntityKey(NamedTuple):
    columns: tuple[int, ...] | None  # of the sample; None for all columns of the table
    hashes: np.ndarray  # int64 (n_rows,)
    pairs: RowPairs  # each row with the next one of the same key
    is_identifier: bool = False  # the one column is a name, and has no meaning as a feature
    min_leakage: float = MIN_ATTRIBUTE_LEAKAGE


def find_copies(sample: DependenceSample) -> EntityKey | None:
    """Return the key of all columns, if repeated rows are copies of one record.

    Copies have the same y, and values so nearly unique that two records cannot coincide.
    """
    key = _create_key(sample, None)
    lhs, rhs = key.pairs
    if len(lhs) == 0 or _get_repeated_fraction(sample, key) < MIN_COPY_FRACTION:
        return None
    has_same_target = (
        np.mean(sample.target_hashes[lhs] == sample.target_hashes[rhs]) >= MIN_CONSTANT_AGREEMENT
    )
    has_unique_values = sample.n_distinct.max() >= 0.9 * len(np.unique(key.hashes))
    is_sparse_in_space = np.prod(np.sort(sample.collision_rates)[1:]) < MAX_ATTRIBUTE_COLLISION_RATE
    return key if has_same_target and has_unique_values and is_sparse_in_space else None


def find_entity_key(sample: DependenceSample) -> EntityKey | None:
    """Return the candidate key with the most leakage between its rows, or None if none has enough."""
    centered_targets = sample.targets - sample.targets.mean(axis=0)
    candidates: dict[bytes, tuple[float, EntityKey]] = {}  # by pairs, since keys may group rows identically
    for key in _generate_candidate_keys(sample):
        fraction = _get_repeated_fraction(sample, key)
        leakage = fraction * compute_pair_correlation(centered_targets, key.pairs)
        if leakage >= key.min_leakage and len(np.unique(key.hashes[key.pairs.lhs])) >= MIN_ENTITIES:
            candidates.setdefault(key.pairs.rhs[np.argsort(key.pairs.lhs)].tobytes(), (leakage, key))
    best_key, best_leakage = None, 0.0
    for _, key in sorted(candidates.values(), key=lambda candidate: -candidate[0])[:MAX_PROBES]:
        leakage = _measure_leakage(sample, key)
        if leakage >= key.min_leakage and leakage > best_leakage:
            best_key, best_leakage = key, leakage
    return best_key


def find_near_copies(sample: DependenceSample) -> Neighborhood | None:
    """Return the neighborhood of near copies, if they are common and have correlated residuals."""
    neighborhood = estimate_neighborhood(sample)
    if neighborhood is None:
        return None
    key = _pair_rows(None, neighborhood.assign_clusters(sample.values[:, neighborhood.columns]))
    return neighborhood if _measure_leakage(sample, key) >= MIN_ATTRIBUTE_LEAKAGE else None


def _measure_leakage(sample: DependenceSample, key: EntityKey) -> float:
    is_second_fold = (mix_keys(key.hashes, salt=1) & np.uint64(1)).astype(bool)
    residuals = compute_residuals(
        sample, is_second_fold, key.columns if key.columns and key.is_identifier else ()
    )
    return _get_repeated_fraction(sample, key) * compute_pair_correlation(residuals, key.pairs)


def get_default_hashes(hashes: np.ndarray) -> np.ndarray:
    """Return the keys that are too frequent to be entities."""
    distinct, counts = np.unique(hashes, return_counts=True)
    return distinct[counts > max(MAX_ENTITY_FRACTION * len(hashes), 10)]


def _create_key(sample: DependenceSample, columns: tuple[int, ...] | None) -> EntityKey:
    return _pair_rows(columns, sample.row_hashes if columns is None else hash_rows(sample.values, columns))


def _pair_rows(columns: tuple[int, ...] | None, hashes: np.ndarray) -> EntityKey:
    order = np.argsort(hashes, kind="stable")
    sorted_hashes = hashes[order]
    is_pair = (sorted_hashes[:-1] == sorted_hashes[1:]) & ~np.isin(
        sorted_hashes[1:], get_default_hashes(hashes)
    )
    return EntityKey(columns, hashes, RowPairs(order[:-1][is_pair], order[1:][is_pair]))


def _get_repeated_fraction(sample: DependenceSample, key: EntityKey) -> float:
    """Estimate the fraction of the table's rows that repeat a key. A sample has few of the distant pairs."""
    n_adjacent = np.count_nonzero(key.pairs.rhs - key.pairs.lhs == 1)
    n_distant = len(key.pairs.lhs) - n_adjacent
    return min(1.0, (n_adjacent + n_distant / sample.sampling_fraction) / sample.n_rows)


def _generate_candidate_keys(sample: DependenceSample) -> Iterator[EntityKey]:
    """Yield identifiers first, so that they are preferred to other keys that group the rows identically."""
    has_repeats = (sample.n_distinct >= MIN_ENTITIES) & (
        sample.collision_rates * sample.n_rows - 1 >= MIN_LEAKAGE * sample.sampling_fraction
    )
    is_number = np.array([not column.n_labels for column in sample.columns])
    start_columns = [
        index for index in np.lexsort((is_number, -sample.n_distinct)).tolist() if has_repeats[index]
    ]
    keys = [_create_key(sample, (index,)) for index in start_columns[:MAX_START_COLUMNS]]
    for key in keys:
        if _is_identifier(sample, key):
            yield key._replace(is_identifier=True, min_leakage=MIN_LEAKAGE)
        elif IDENTIFIER_NAME.search(sample.columns[(key.columns or ())[0]].name):
            yield key._replace(is_identifier=True, min_leakage=MIN_NAMED_IDENTIFIER_LEAKAGE)
    repeated_rows = _create_key(sample, None)
    if len(repeated_rows.pairs.lhs) and not _is_one_quantity(sample, np.arange(len(sample.columns))):
        yield repeated_rows
    for key in keys:
        yield from _refine_key(sample, key)
    agreement = _compute_excess_agreement(sample, RowPairs(sample.adjacent_rows, sample.adjacent_rows + 1))
    if agreement.max() > 2 * MIN_PARTIAL_AGREEMENT:  # the attributes of consecutive rows of one entity
        columns = np.flatnonzero(agreement > 0.9 * agreement.max())
        if _can_isolate_entities(sample, columns):
            yield _create_key(sample, tuple(columns.tolist()))


def _is_identifier(sample: DependenceSample, key: EntityKey) -> bool:
    """Return whether a column of labels or integers names entities, and is not an ordinary category.

    Rows drawn independently from a long-tailed category give labels of very different sizes, and shuffled
    folds contain as many unseen labels as new data will. Rows collected entity by entity do not.
    """
    (index,) = key.columns or ()
    values, column = sample.values[:, index], sample.columns[index]
    kind = "category" if column.n_labels else column.kind
    is_integer = kind == "number" and np.array_equal(values, np.floor(values), equal_nan=True)
    if len(key.pairs.lhs) == 0 or not (kind == "category" or is_integer):
        return False
    is_contiguous = np.mean(key.pairs.rhs - key.pairs.lhs == 1) > 0.9
    counts = np.unique(key.hashes, return_counts=True)[1]
    if (
        kind != "category"
    ):  # a measurement has a density that varies along its range; a serial number does not
        return bool(
            is_contiguous and counts.mean() <= MAX_IDENTIFIER_ROWS and len(counts) >= 4 * MIN_ENTITIES
        )
    attributes = np.flatnonzero(_compute_excess_agreement(sample, key.pairs) >= MIN_CONSTANT_AGREEMENT)
    if _can_isolate_entities(sample, attributes[attributes != index]):
        return True
    has_few_singletons = np.count_nonzero(counts == 1) <= MAX_IDENTIFIER_SINGLETONS * sample.n_rows
    is_small = (
        counts.mean() <= MAX_IDENTIFIER_ROWS * sample.sampling_fraction and len(counts) >= 4 * MIN_ENTITIES
    )
    has_even_sizes = has_few_singletons and counts.std() <= counts.mean()
    return bool(is_small and (is_contiguous or has_even_sizes))


def _refine_key(sample: DependenceSample, key: EntityKey) -> Iterator[EntityKey]:
    """Yield the attributes that are constant within a key, adding columns while entities share its values."""
    for _ in range(MAX_REFINEMENTS):
        if len(key.pairs.lhs) < MIN_ENTITIES:
            return
        agreement = _compute_excess_agreement(sample, key.pairs)
        is_constant = agreement >= MIN_CONSTANT_AGREEMENT
        attributes = np.flatnonzero(is_constant)
        if len(attributes) > 1 and _can_isolate_entities(sample, attributes):
            if not _is_one_quantity(sample, attributes):
                yield _create_key(sample, tuple(attributes.tolist()))
            return
        agreement[is_constant] = 0
        best_column = int(np.argmax(agreement * (1 - sample.collision_rates)))
        if agreement[best_column] < MIN_PARTIAL_AGREEMENT:
            return
        key = _create_key(sample, (*(key.columns or ()), best_column))


def _compute_excess_agreement(sample: DependenceSample, pairs: RowPairs) -> np.ndarray:
    """Return how often each column is equal within pairs: 0 at the rate of random rows, and 1 if always."""
    lhs, rhs = sample.values[pairs.lhs], sample.values[pairs.rhs]
    agreement = np.mean((lhs == rhs) | (np.isnan(lhs) & np.isnan(rhs)), axis=0)
    return (agreement - sample.collision_rates) / np.maximum(1 - sample.collision_rates, 0.1)


def _is_one_quantity(sample: DependenceSample, columns: np.ndarray) -> bool:
    """Return whether the columns are smooth functions of one of them, such as an age and its square."""
    columns = columns[np.argsort(-sample.n_distinct[columns], kind="stable")]
    ranks = np.column_stack([compute_ranks(sample.values[:, index]) for index in columns])
    directions = np.sign(np.diff(np.unique(ranks, axis=0), axis=0))
    n_reversals = [np.count_nonzero(np.diff(column[column != 0])) for column in directions.T]
    return bool(max(n_reversals) < MAX_SMOOTH_REVERSALS * len(directions))


def _can_isolate_entities(sample: DependenceSample, columns: np.ndarray) -> bool:
    """Return whether splits on these columns separate entities. Target statistics of labels do not count."""
    columns = columns[[sample.columns[index].n_labels <= MAX_ATTRIBUTE_LABELS for index in columns]]
    if len(columns) == 0:
        return False
    counts = np.unique(hash_rows(sample.values, columns.tolist()), return_counts=True)[1]
    return bool(counts @ counts / sample.n_rows**2 <= MAX_ATTRIBUTE_COLLISION_RATE)
