"""The features that trees split on: the input columns, followed by the features derived from them."""

import itertools
import math
import reprlib
import warnings
from dataclasses import dataclass, field, replace

import numpy as np

from boostcore.data.binning.binned_table import BinnedTable
from boostcore.data.derived.features import DerivedFeatures
from boostcore.data.derived.target_statistics import N_BLOCKS, fit_target_statistics
from boostcore.data.row_hashing import mix_keys
from boostcore.data.table import Table
from boostcore.runtime.random import derive_key
from boostcore.training.constraints import create_additive_sets, grows_stumps
from boostcore.training.params import ResolvedParams
from boostcore.training.problem import TrainingProblem
from boostcore.training.settings import TrainingSettings

MAX_ENCODED_CLASSES = 32
MAX_DEFAULT_PAIRS = 28


@dataclass(frozen=True, eq=False)
class Features:
    derived: DerivedFeatures
    table: Table  # all features of the training rows; no target statistic includes its row's target
    binned: BinnedTable
    evaluation: tuple[BinnedTable, ...]  # one for each evaluation set


@dataclass(frozen=True, kw_only=True)
class StatisticsSpec:
    """Which target statistics to compute."""

    source_tuples: tuple[tuple[int, ...], ...] = ()  # the categorical columns, and pairs of them
    include_counts: bool = False  # whether each also gets its number of rows
    seed: int = 0  # of the row order, unless the rows are ordered in time


@dataclass(frozen=True, eq=False, kw_only=True)
class FeatureSpec:
    """Which features a boosting run uses."""

    max_bin: int
    statistics: StatisticsSpec = StatisticsSpec()
    disabled_columns: frozenset[int] = frozenset()  # on which no tree splits
    arithmetic: DerivedFeatures = field(default_factory=DerivedFeatures)
    device: str = "cpu"


def create_default_feature_spec(problem: TrainingProblem, settings: TrainingSettings) -> FeatureSpec:
    """Select target statistics for the high-cardinality columns, and for `settings.category_pairs` pairs."""
    columns = get_high_cardinality_columns(problem)
    n_pairs = settings.category_pairs
    if n_pairs is None:
        n_pairs = min(math.comb(len(columns), 2), MAX_DEFAULT_PAIRS)
    statistics = StatisticsSpec(
        source_tuples=(*((column,) for column in columns), *select_category_pairs(problem, n_pairs)),
        seed=settings.random_state,
    )
    return FeatureSpec(max_bin=problem.data.max_bin, statistics=statistics, device=settings.device)


def check_excluded_features(params: ResolvedParams, problem: TrainingProblem) -> None:
    """Raise ValueError or warn for a column that needs a kind of feature that `derived_features` excludes."""
    schema = problem.data.schema
    if schema.raw_columns and not params.allows_derived("text"):
        raise ValueError(
            f"Column {schema.names[schema.raw_columns[0]]!r} has text or vectors, so derived_features must "
            f'include "text"; got {params.derived_features!r}.'
        )
    if problem.allows_statistics:
        return
    if params.explicit_settings.get("category_pairs"):
        raise ValueError('category_pairs has no effect unless derived_features includes "statistics".')
    ignored_names = [
        column.name
        for column, is_usable in zip(schema.columns, problem.data.binned.bin_edges.is_usable, strict=True)
        if column.n_categories > 1 and not is_usable and not column.has_text
    ]
    if ignored_names:
        warnings.warn(
            f"The columns {reprlib.repr(ignored_names)} are ignored: they have too many labels for native "
            'splits, and derived_features does not include "statistics".',
            stacklevel=2,
        )


def count_categories(problem: TrainingProblem) -> list[int]:
    """Return each column's number of categories, or 0 if it can have no target statistics."""
    schema = problem.data.schema
    n_categories = [0] * len(schema)
    for index, column in schema.encoded_columns.items():
        is_constrained = problem.monotone is not None and problem.monotone[index]
        if problem.allows_statistics and not is_constrained:  # a statistic would bypass the constraint
            n_categories[index] = column.n_labels
    if problem.structure.is_identifier:
        n_categories[problem.structure.entity_columns[0]] = 0
    return n_categories


def get_high_cardinality_columns(problem: TrainingProblem) -> list[int]:
    """Return the columns that have too many categories for native splits, and those of numeric codes."""
    bin_edges = problem.data.binned.bin_edges
    is_native = bin_edges.is_categorical & bin_edges.is_usable
    counts = count_categories(problem)
    return [
        column
        for column in problem.data.schema.encoded_columns
        if counts[column] > 1 and not is_native[column]
    ]


def select_category_pairs(problem: TrainingProblem, max_pairs: int) -> list[tuple[int, ...]]:
    """Return pairs of categorical columns that may interact, in descending order of cardinality."""
    n_categories = count_categories(problem)
    columns = [index for index, count in enumerate(n_categories) if count > 1]
    columns.sort(key=lambda column: -n_categories[column])
    pairs = (tuple(sorted((lhs, rhs))) for index, rhs in enumerate(columns) for lhs in columns[:index])
    return list(itertools.islice(filter(problem.allows_derived_from, pairs), max_pairs))


def fit_statistics(problem: TrainingProblem, spec: StatisticsSpec) -> tuple[DerivedFeatures, Table]:
    """Return the target statistics as prediction computes them, and their values for the training rows."""
    key = derive_key(spec.seed, "statistics")
    row_blocks = None  # rows of the same time or group are in one block, so they never see each other
    if problem.time_quantiles is not None:
        row_blocks = problem.assign_time_blocks(N_BLOCKS)
    elif problem.groups is not None and not problem.is_time_ordered:
        row_blocks = mix_keys(problem.groups, key) % np.uint64(N_BLOCKS)
    return fit_target_statistics(
        problem.data.table,
        problem.data.schema,
        spec.source_tuples,
        get_encoded_targets(problem) if spec.source_tuples else problem.target.y,
        problem.target.weight,
        key=key,
        time_ordered=problem.is_time_ordered,
        row_blocks=row_blocks,
        include_counts=spec.include_counts,
        collective=problem.collective,
        row_offset=problem.row_offset,
    )


def get_encoded_targets(problem: TrainingProblem) -> np.ndarray:
    """Return the values to average: y, indicators of the most frequent classes, or event and time."""
    target = problem.target
    if problem.task == "multiclass" and problem.classes is not None:
        class_counts = np.bincount(target.y.astype(np.intp), minlength=len(problem.classes))
        class_counts = problem.collective.allreduce(class_counts)
        most_frequent = np.sort(np.argsort(-class_counts, kind="stable")[:MAX_ENCODED_CLASSES])
        return (target.y[:, None] == most_frequent).astype(np.float32)
    return target.y if target.event is None else np.column_stack([target.event, target.y])


def extend_constraints(
    settings: TrainingSettings, problem: TrainingProblem, derived: DerivedFeatures
) -> TrainingSettings:
    """Return `settings` with the problem's constraints, extended to the derived features.

    A derived feature is not monotone, and is in each interaction set that has all its source columns.
    """
    monotone = problem.monotone
    if monotone is not None:
        monotone = np.append(monotone, np.zeros(len(derived), np.int8))
    sets = problem.interactions
    if problem.additive_pairs is not None and not grows_stumps(vars(settings)):
        sets = create_additive_sets(problem.data.schema, derived, problem.additive_pairs)
    elif sets is not None:
        memberships = [sets[:, sources].all(axis=1) for sources in derived.sources]
        sets = np.ascontiguousarray(np.column_stack([sets, *memberships]))
    return replace(settings, monotone=monotone, interactions=sets)
