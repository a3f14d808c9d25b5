"""Decides how the rows of a fit depend on one another, so that no row is validated or encoded by its copies.

What the user declares takes precedence: `time_column`, `time_ordered`, `groups`, a splitter or an eval_set.
Otherwise the first of these that is detected in a sample of the rows applies:

1. A time column along which the targets are autocorrelated. Validation is on later rows.
2. Repeated rows, or entities with several rows. Folds keep each of them together.
3. Autocorrelated rows without a time column. Validation is on later rows.
4. Rows that are nearly equal. Folds keep them together.

Before that, rows that an oversampler has interpolated become weights of the real rows.
"""

from dataclasses import replace

import numpy as np

from boostcore.data.block_parallel import map_blocks
from boostcore.data.derived.feature_kernels import MAX_PROJECTION_SOURCES
from boostcore.data.ingest.column_indices import resolve_column_indices
from boostcore.data.row_hashing import hash_rows, mix_keys
from boostcore.data.row_sample import RowSample
from boostcore.data.table_views import ArrayTable, read_column
from boostcore.parameters.declaration import is_auto
from boostcore.runtime.thread_pool import ThreadPool
from boostcore.training.dependence.entities import (
    MAX_ATTRIBUTE_LABELS,
    EntityKey,
    find_copies,
    find_entity_key,
    find_near_copies,
    get_default_hashes,
)
from boostcore.training.dependence.interpolated_rows import merge_interpolated_rows
from boostcore.training.dependence.sample import DependenceSample, draw_dependence_sample, gather_columns
from boostcore.training.dependence.time_order import (
    find_time_column,
    has_autocorrelated_rows,
    is_nearly_sorted,
)
from boostcore.training.params import ResolvedParams
from boostcore.training.problem import RowStructure, TrainingProblem

MIN_ROWS_FOR_DETECTION = 40
TIME_QUANTILE_SAMPLE_SIZE = 1 << 16
MAX_COLUMNS_IN_REASON = 5


def apply_row_structure(
    params: ResolvedParams,
    problem: TrainingProblem,
    thread_pool: ThreadPool,
    *,
    needs_folds: bool,
    needs_order: bool,
) -> TrainingProblem:
    """Return the problem with its `structure`, and the `groups` or `time_quantiles` that implement it.

    Parameters
    ----------
    params : ResolvedParams
    problem : TrainingProblem
    thread_pool : ThreadPool
    needs_folds : bool
        Whether the library chooses the held-out rows.
    needs_order : bool
        Whether a row is encoded by the targets of other rows, as in target statistics. That leaks through
        copies and later rows. It does not leak through an entity, whose earlier rows are legitimate input.
    """
    detects_time = is_auto(params.time_column)
    if not detects_time and params.time_column is not None:
        return _order_by_column(problem, _resolve_time_column(params, problem), "time_column is {name!r}")
    if params.explicit_settings.get("time_ordered"):
        return _apply_declared_time_order(problem, detects_time)
    if problem.groups is not None:
        return replace(problem, structure=RowStructure("groups", "groups was given"))
    if problem.target.query is not None:
        return replace(problem, structure=RowStructure("groups", "each query is kept together"))
    if not (needs_folds or needs_order) or problem.n_total_rows < MIN_ROWS_FOR_DETECTION:
        return problem

    sample = draw_dependence_sample(problem)
    if needs_folds and params.boosting != "bagging":
        merged = merge_interpolated_rows(problem, sample, thread_pool)
        if n_merged_rows := problem.n_total_rows - merged.n_total_rows:
            merged = apply_row_structure(
                params, merged, thread_pool, needs_folds=True, needs_order=needs_order
            )
            reason = (
                f"{n_merged_rows:,} rows are interpolated between others, and count as weights of those; "
                f"among the rest, {merged.structure.reason}"
            )
            return replace(merged, structure=merged.structure._replace(reason=reason))
    return _detect_structure(params, problem, sample, thread_pool, needs_folds)


def _detect_structure(
    params: ResolvedParams,
    problem: TrainingProblem,
    sample: DependenceSample,
    thread_pool: ThreadPool,
    needs_folds: bool,
) -> TrainingProblem:
    detects_time = is_auto(params.time_column)
    if detects_time and (index := find_time_column(sample)) is not None:
        reason = "rows that are close in {name!r} have similar targets"
        return _order_by_column(problem, int(sample.column_indices[index]), reason)
    copies = find_copies(sample)
    entity_key = find_entity_key(sample) if needs_folds else None
    if params.boosting == "bagging" and entity_key is not None and _is_label_key(sample, entity_key):
        entity_key = None  # a forest has no entity effects, so only its splits can use these labels
    if copies is not None and (entity_key is None or len(entity_key.pairs.lhs) <= len(copies.pairs.lhs)):
        structure = RowStructure("groups", "some rows are copies of others", has_detected_groups=True)
        return replace(
            problem, structure=structure, groups=_hash_entities(problem, sample, copies, thread_pool)
        )
    if entity_key is not None:
        index, *other_indices = entity_key.columns or (0, 0)
        if detects_time and not other_indices and sample.columns[index].kind == "datetime":
            reason = "rows with the same {name!r} have similar targets"
            return _order_by_column(problem, int(sample.column_indices[index]), reason)
        groups = _hash_entities(problem, sample, entity_key, thread_pool)
        return replace(problem, structure=_describe_entities(sample, entity_key), groups=groups)
    if detects_time and needs_folds and has_autocorrelated_rows(sample):
        return replace(
            problem, structure=RowStructure("time", "consecutive rows have similar features and targets")
        )
    if needs_folds and (neighborhood := find_near_copies(sample)) is not None:
        values = gather_columns(problem, sample.column_indices[neighborhood.columns], thread_pool)
        clusters = neighborhood.assign_clusters(values)
        structure = RowStructure(
            "groups", "some rows are near copies of others", has_detected_groups=True, entities_may_recur=True
        )
        return replace(
            problem, structure=structure, groups=clusters[problem.row_offset :][: problem.data.n_rows]
        )
    return problem


def _is_label_key(sample: DependenceSample, key: EntityKey) -> bool:
    return key.columns is not None and all(sample.columns[index].n_categories for index in key.columns)


def _resolve_time_column(params: ResolvedParams, problem: TrainingProblem) -> int:
    schema = problem.data.schema
    (index,) = resolve_column_indices([params.time_column], schema.names, "time_column")
    if schema.columns[index].kind in ("category", "text", "vector"):
        raise ValueError(
            f"time_column must hold dates or numbers; column {schema.names[index]!r} holds labels."
        )
    return index


def _apply_declared_time_order(problem: TrainingProblem, detects_time: bool) -> TrainingProblem:
    """Use the row order, unless a datetime column shows that the table is several series, each in order."""
    if detects_time and any(column.kind == "datetime" for column in problem.data.schema.columns):
        sample = draw_dependence_sample(problem)
        indices = [
            index
            for index, column in enumerate(sample.columns)
            if column.kind == "datetime" and is_nearly_sorted(sample, index, allow_descending=False)
        ]
        if indices and all((np.diff(sample.values[:, index]) < 0).any() for index in indices):
            reason = "time_ordered is set, and {name!r} restarts for each series"
            return _order_by_column(problem, int(sample.column_indices[indices[0]]), reason)
    return replace(problem, structure=RowStructure("time", "time_ordered is set"))


def _order_by_column(problem: TrainingProblem, index: int, reason_template: str) -> TrainingProblem:
    """Give each row the fraction of rows that are earlier. A missing time counts as the earliest."""
    name = problem.data.schema.columns[index].name
    times = read_column(problem.data.table, index).astype(np.float64)
    times[np.isnan(times)] = -np.inf
    sample = RowSample(ArrayTable(times[:, None]), TIME_QUANTILE_SAMPLE_SIZE, problem.collective).read()
    sorted_times = np.sort(sample[:, 0])
    n_before_latest = np.searchsorted(sorted_times, sorted_times[-1])
    if n_before_latest == 0:
        raise ValueError(f"time_column must have at least two distinct values; column {name!r} has one.")
    # The latest time is scaled to just below 1, so that it is held out even if most rows have it.
    quantiles = np.minimum(np.searchsorted(sorted_times, times), n_before_latest) / (n_before_latest + 1e-3)
    return replace(
        problem,
        structure=RowStructure("time", reason_template.format(name=name), time_column=index),
        time_quantiles=quantiles,
    )


def _hash_entities(
    problem: TrainingProblem, sample: DependenceSample, key: EntityKey, thread_pool: ThreadPool
) -> np.ndarray:
    """Return each local row's group. A row whose key is a default value is a group by itself."""
    columns = None if key.columns is None else sample.column_indices[list(key.columns)].tolist()
    blocks = map_blocks(lambda _, block, __: hash_rows(block, columns), problem.data.table, thread_pool)
    groups = np.concatenate([np.empty(0, np.int64), *blocks])
    rows = np.flatnonzero(np.isin(groups, get_default_hashes(key.hashes)))
    groups[rows] = mix_keys(rows + problem.row_offset, salt=1).view(np.int64)
    return groups


def _describe_entities(sample: DependenceSample, key: EntityKey) -> RowStructure:
    if key.columns is None:
        reason = "equal rows have similar targets"
    else:
        names = [repr(sample.columns[index].name) for index in key.columns]
        listed = ", ".join(names[:MAX_COLUMNS_IN_REASON]) + ", ..." * (len(names) > MAX_COLUMNS_IN_REASON)
        reason = f"rows with the same {listed} have similar targets"
    entity_columns = tuple(sample.column_indices[_select_lookup_columns(sample, key)].tolist())
    return RowStructure(
        "groups",
        reason,
        has_detected_groups=True,
        entities_may_recur=True,
        entity_columns=entity_columns,
        is_identifier=key.is_identifier,
    )


def _select_lookup_columns(sample: DependenceSample, key: EntityKey) -> list[int]:
    """Return the columns by which a model can recognize an entity at prediction, if there are any."""
    columns = list(range(len(sample.columns)) if key.columns is None else key.columns)
    if len(columns) == 1:
        return columns
    columns.sort(
        key=lambda index: -sample.n_distinct[index]
    )  # A model stores every label of the columns in a composite key, so columns of many labels are left out.
    composite = [index for index in columns if sample.columns[index].n_labels <= MAX_ATTRIBUTE_LABELS]
    n_entities = len(np.unique(key.hashes))
    for candidate in (sorted(composite[:MAX_PROJECTION_SOURCES]), columns[:1]):
        if candidate and len(np.unique(hash_rows(sample.values, candidate))) >= 0.95 * n_entities:
            return candidate
    return []
