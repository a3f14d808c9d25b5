"""The sample of rows on which dependence is tested. Every worker has all of it, so all decide alike."""

from dataclasses import dataclass

import numpy as np

from boostcore.data.block_parallel import map_blocks
from boostcore.data.column import Column
from boostcore.data.row_hashing import hash_rows
from boostcore.data.row_sample import sample_row_runs, stack_rows, to_local_rows
from boostcore.data.table import Block, to_dense
from boostcore.runtime.cached_property import unlocked_cached_property
from boostcore.runtime.thread_pool import ThreadPool
from boostcore.training.problem import TrainingProblem

MAX_SAMPLE_COLUMNS = 128
MAX_TARGET_COLUMNS = 4


@dataclass(frozen=True, eq=False, kw_only=True)
class DependenceSample:
    values: np.ndarray  # float64 (n_rows, n_columns), column-major
    columns: tuple[Column, ...]
    column_indices: np.ndarray  # (n_columns,): in the schema
    row_hashes: np.ndarray  # int64 (n_rows,): of all the schema's columns
    target_hashes: np.ndarray  # int64 (n_rows,)
    targets: np.ndarray  # float64 (n_rows, n_targets): ranks or class indicators, which have no outliers
    adjacent_rows: np.ndarray  # each row whose successor in the table is also its successor here
    sampling_fraction: float

    @property
    def n_rows(self) -> int:
        return len(self.values)

    @unlocked_cached_property
    def n_distinct(self) -> np.ndarray:
        """Each column's number of distinct values, excluding NaN."""
        return np.array([np.count_nonzero(~np.isnan(distinct)) for distinct, _ in self._value_counts])

    @unlocked_cached_property
    def collision_rates(self) -> np.ndarray:
        """For each column, the probability that two random rows have the same value."""
        return np.array([counts @ counts for _, counts in self._value_counts]) / self.n_rows**2

    @unlocked_cached_property
    def _value_counts(self) -> list[tuple[np.ndarray, np.ndarray]]:
        return [np.unique(column, return_counts=True) for column in self.values.T]


def draw_dependence_sample(problem: TrainingProblem) -> DependenceSample:
    """Gather all rows of a small table, or evenly distributed runs of a large one, in their order."""
    data, collective = problem.data, problem.collective
    n_total_rows = problem.n_total_rows
    rows = sample_row_runs(n_total_rows, data.n_columns)
    local_rows = to_local_rows(rows, problem.row_offset, data.n_rows)
    block = stack_rows(collective.allgather(data.table.read(local_rows)))
    target = problem.target.take(local_rows)
    y = np.column_stack([target.y] if target.event is None else [target.y, target.event])
    y = collective.concatenate(y.astype(np.float64))

    column_indices = np.arange(data.n_columns)
    if data.n_columns > MAX_SAMPLE_COLUMNS:  # prefer dates and labels, and then the columns with few zeros
        is_number = np.ones(data.n_columns, bool)
        is_number[
            [index for index, column in data.schema.encoded_columns.items() if column.kind != "number"]
        ] = False
        n_nonzero = np.asarray((block != 0).sum(axis=0)).ravel()
        column_indices = np.sort(np.lexsort((-n_nonzero, is_number))[:MAX_SAMPLE_COLUMNS])
    return DependenceSample(
        values=np.asfortranarray(select_dense_columns(block, column_indices), np.float64),
        columns=tuple(data.schema.columns[index] for index in column_indices),
        column_indices=column_indices,
        row_hashes=hash_rows(block),
        target_hashes=hash_rows(y),
        targets=_encode_targets(y, is_multiclass=problem.task == "multiclass"),
        adjacent_rows=np.flatnonzero(np.diff(rows) == 1),
        sampling_fraction=len(rows) / n_total_rows,
    )


def select_dense_columns(block: Block, columns: np.ndarray) -> np.ndarray:
    return to_dense(block[:, columns])


def gather_columns(problem: TrainingProblem, columns: np.ndarray, thread_pool: ThreadPool) -> np.ndarray:
    """Return the schema's `columns` for the rows of all workers, as float64 (n_total_rows, n_columns)."""
    table = problem.data.table
    blocks = map_blocks(lambda _, block, __: select_dense_columns(block, columns), table, thread_pool)
    return problem.collective.concatenate(np.concatenate([np.empty((0, len(columns))), *blocks]))


def _encode_targets(y: np.ndarray, is_multiclass: bool) -> np.ndarray:
    if is_multiclass:
        most_frequent = np.argsort(-np.bincount(y[:, 0].astype(np.intp)), kind="stable")[:MAX_TARGET_COLUMNS]
        return (y == most_frequent).astype(np.float64)
    return np.column_stack([compute_ranks(column) for column in y.T[:MAX_TARGET_COLUMNS]])


def compute_ranks(values: np.ndarray) -> np.ndarray:
    """Return each value's mean rank, scaled into (0, 1). NaN counts as the largest value."""
    _, indices, counts = np.unique(values, return_inverse=True, return_counts=True)
    return (np.cumsum(counts) - counts / 2)[indices] / len(values)
