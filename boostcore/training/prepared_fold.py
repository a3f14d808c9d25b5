"""Folds, their bins and their derived features, each computed once for all the trainers that use it."""

import hashlib
import threading
import weakref
from collections.abc import Callable, Hashable, Iterable
from dataclasses import replace
from typing import Any, TypeVar

import numpy as np

from boostcore.data.binning.binned_table import (
    BinnedTable,
    bin_for_scoring,
    bin_for_training,
    concatenate_binned_tables,
)
from boostcore.data.dataset import Dataset, bin_columns
from boostcore.data.derived.features import DerivedFeatures
from boostcore.data.table import Table
from boostcore.data.table_views import ALL, ArrayTable, concatenate_columns
from boostcore.runtime.thread_pool import ThreadPool
from boostcore.training.features import Features, FeatureSpec, count_categories, fit_statistics
from boostcore.training.folds import Fold
from boostcore.training.linear.features import fit_linear_features
from boostcore.training.problem import TrainingProblem

Value = TypeVar("Value")

# For each of the user's Datasets, the cache entries that its latest fit used.
_RETAINED_ENTRIES: weakref.WeakKeyDictionary[Dataset, dict[Hashable, Any]] = weakref.WeakKeyDictionary()


class PreparationCache:
    """Computes each value once per fit, even if several threads request it.

    Values are also taken from `previous_entries`, those of the previous fit on the same Dataset. Entries that
    this fit does not request are freed with it, which bounds the memory that a Dataset retains.
    """

    def __init__(self, previous_entries: dict[Hashable, Any]) -> None:
        self.entries: dict[Hashable, Any] = {}
        self._previous_entries = previous_entries
        self._locks: dict[Hashable, threading.Lock] = {}

    def get_value(self, key: Hashable, compute: Callable[[], Value]) -> Value:
        with self._locks.setdefault(key, threading.Lock()):
            if key not in self.entries:
                is_retained = key in self._previous_entries
                self.entries[key] = self._previous_entries[key] if is_retained else compute()
            return self.entries[key]


class PreparedFold:
    """All rows of a problem, or one fold of them, with cached bins and features.

    Cache keys are built from `rows_key`, which identifies the rows within the Dataset, and `target_key`,
    which identifies their targets and weights.
    """

    def __init__(
        self,
        problem: TrainingProblem,
        cache: PreparationCache,
        rows_key: Hashable = (),
        target_key: Hashable = (),
        parent: tuple["PreparedFold", np.ndarray] | None = None,  # and this fold's training rows in it
    ) -> None:
        self.problem = problem
        self._cache = cache
        self._rows_key = rows_key
        self._target_key = target_key
        self._parent = parent

    def get_fold(self, fold: Fold) -> "PreparedFold":
        """Return the fold's training rows, with its held-out rows as the evaluation set."""
        train, test = fold
        # Workers must agree on every cache hit, since a computation makes collective calls.
        digests = tuple(self.problem.collective.allgather(compute_digest(fold)))
        rows_key = (self._rows_key, digests)
        data = self._cache.get_value(("rows", rows_key), lambda: self.problem.data[train])
        problem = self.problem.take_fold(train, test, data)
        return PreparedFold(problem, self._cache, rows_key, self._target_key, (self, train))

    def with_problem(self, problem: TrainingProblem) -> "PreparedFold":
        """Return these rows for a problem with the same tables, whose target may differ."""
        target_key = self._target_key
        if problem.target is not self.problem.target:
            target_key = tuple(problem.collective.allgather(_compute_target_key(problem)))
        return PreparedFold(problem, self._cache, self._rows_key, target_key, self._parent)

    def get_features(self, spec: FeatureSpec, thread_pool: ThreadPool) -> Features:
        """Return the binned training and evaluation rows, with the derived features of `spec`."""
        has_statistics = bool(spec.statistics.source_tuples)
        statistics_key = (spec.statistics, self._target_key) if has_statistics else None
        linear_key = (self.problem.seed, self._target_key) if self.problem.data.schema.raw_columns else None
        key = (
            self._rows_key,
            spec.max_bin,
            spec.device,
            statistics_key,
            linear_key,
            self.problem.allows_statistics,
            spec.disabled_columns,
            (self.problem.calendar + spec.arithmetic).get_cache_key(),
        )
        derived, columns, binned = self._cache.get_value(
            ("features", key), lambda: self._compute_features(spec, statistics_key, linear_key, thread_pool)
        )
        evaluation = tuple(
            self._get_evaluation_bins(key, index, derived, binned, thread_pool)
            for index in range(len(self.problem.evaluation_sets))
        )
        return Features(derived, concatenate_columns(self.problem.data.table, columns), binned, evaluation)

    def _compute_features(
        self, spec: FeatureSpec, statistics_key: Hashable, linear_key: Hashable, thread_pool: ThreadPool
    ) -> tuple[DerivedFeatures, Table, BinnedTable]:
        """Return the derived features, their values for the training rows, and the bins of all features."""
        problem = self.problem
        derived, columns = self._cache.get_value(
            ("statistics", self._rows_key, statistics_key), lambda: fit_statistics(problem, spec.statistics)
        )
        if linear_key is not None:
            linear, scores = self._cache.get_value(
                ("linear", self._rows_key, linear_key), lambda: fit_linear_features(problem, thread_pool)
            )
            columns = concatenate_columns(columns, scores) if len(derived) else scores
            derived += linear
        unsupervised = problem.calendar + spec.arithmetic
        if len(unsupervised):
            table = problem.data.table
            values = ArrayTable(unsupervised.extend_table(table).read(ALL, slice(table.n_columns, None)))
            columns = concatenate_columns(columns, values) if len(derived) else values
            derived += unsupervised
        binned = self._get_column_bins(spec.max_bin, thread_pool)
        if spec.disabled_columns:
            binned = _disable_features(binned, spec.disabled_columns)
        if len(derived):
            derived_bins = bin_for_training(columns, spec.max_bin, {}, thread_pool, problem.collective)
            binned = concatenate_binned_tables(binned, derived_bins)
        if spec.device == "cpu":
            binned = binned.with_row_major_bins(thread_pool)
        return derived, columns, binned

    def _get_column_bins(self, max_bin: int, thread_pool: ThreadPool) -> BinnedTable:
        """Return the bins of the input columns. A fold has the bin edges of all rows."""
        data = self.problem.data
        if max_bin == data.max_bin:
            return data.binned

        def compute_bins() -> BinnedTable:
            if self._parent is None:
                return bin_columns(
                    data.table,
                    data.schema,
                    max_bin,
                    thread_pool,
                    self.problem.collective,
                    allows_statistics=self.problem.allows_statistics,
                )
            parent, train = self._parent
            return parent._get_column_bins(max_bin, thread_pool).take(train)

        return self._cache.get_value(
            ("bins", self._rows_key, max_bin, self.problem.allows_statistics), compute_bins
        )

    def _get_evaluation_bins(
        self,
        key: Hashable,
        index: int,
        derived: DerivedFeatures,
        binned: BinnedTable,
        thread_pool: ThreadPool,
    ) -> BinnedTable:
        table = self.problem.evaluation_sets[index].table
        if self._parent is not None:
            table_key: Hashable = None  # the rows key includes the held-out rows
        elif isinstance(table, Dataset):
            table_key = weakref.ref(table)  # a Dataset does not change, so its bins serve later fits too
        else:
            table_key = (index, weakref.ref(self._cache))
        features = derived.extend_table(table)
        bins = self._cache.get_value(
            ("evaluation", key, table_key), lambda: bin_for_scoring(features, binned.bin_edges, thread_pool)
        )
        return replace(bins, source_table=features)  # not in the cache, which must not keep the table alive


def prepare_problem(problem: TrainingProblem, is_reusable: bool) -> PreparedFold:
    """Return all rows of a problem. If `is_reusable`, the next fit on `problem.data` shares the results."""
    if not is_reusable or problem.collective.world_size > 1:
        return PreparedFold(problem, PreparationCache({}))
    cache = PreparationCache(_RETAINED_ENTRIES.get(problem.data, {}))
    _RETAINED_ENTRIES[problem.data] = cache.entries
    schema = problem.data.schema
    uses_target = bool(schema.raw_columns) or any(count_categories(problem))
    return PreparedFold(problem, cache, target_key=_compute_target_key(problem) if uses_target else ())


def _compute_target_key(problem: TrainingProblem) -> Hashable:
    """Identify all that target statistics and linear scores depend on, apart from the table."""
    arrays = [*vars(problem.target).values(), problem.groups, problem.time_quantiles]
    return problem.task, problem.is_time_ordered, compute_digest(arrays)


def compute_digest(arrays: Iterable[np.ndarray | None]) -> str:
    """Return a hash of the shapes and contents of the arrays."""
    digest = hashlib.sha256()
    for array in arrays:
        digest.update(b"none" if array is None else str(array.shape).encode())
        if array is not None:
            digest.update(np.ravel(array).data)
    return digest.hexdigest()


def _disable_features(binned: BinnedTable, features: frozenset[int]) -> BinnedTable:
    """Mark features as unusable, so that a concatenation omits their stored columns. Bundles stay intact."""
    column_features = [
        [] if len(members) == 1 and members[0] in features else members
        for members in binned.layout.column_features
    ]
    is_usable = binned.bin_edges.is_usable.copy()
    is_usable[list(features)] = False
    is_usable[[feature for members in column_features for feature in members]] = True
    return replace(
        binned,
        bin_edges=replace(binned.bin_edges, is_usable=is_usable),
        layout=replace(binned.layout, column_features=column_features),
    )
