"""Divides a problem's rows into cross-validation folds."""

from collections.abc import Iterable, Iterator
from numbers import Integral
from typing import Any

import numpy as np

from boostcore.data.row_hashing import mix_keys
from boostcore.runtime.collective import SINGLE_PROCESS, Collective
from boostcore.runtime.random import derive_key, draw_row_uniforms
from boostcore.training.problem import TrainingProblem

Fold = tuple[np.ndarray, np.ndarray]  # the indices of the training rows and of the held-out rows

MAX_FOLDS_FOR_SMALL_DATA = 20  # cv may exceed the number of rows up to this value; each row is then one fold


MAX_ROWS_FOR_STRATIFIED_GROUPS = 1 << 18  # above this, groups are assigned by hash, with no communication


class KeptFolds:
    """The folds of an iterator, which can be read again and pickled. Pickles store this class's name."""

    def __init__(self, folds: Iterable[Any]) -> None:
        self.folds = list(folds)
        if not self.folds:
            raise ValueError("cv is an exhausted iterator. Pass a splitter, or a list of its folds.")

    def __iter__(self) -> Iterator[Any]:
        return iter(self.folds)


def has_row_indices(cv: Any) -> bool:
    """Return whether cv refers to particular rows: a list of folds, or scikit-learn's PredefinedSplit."""
    return hasattr(cv, "test_fold") or (isinstance(cv, Iterable) and not hasattr(cv, "split"))


def is_fold_count(cv: Any) -> bool:
    return isinstance(cv, Integral) and not isinstance(cv, bool)


def create_folds(problem: TrainingProblem, cv: Any) -> list[Fold]:
    """Return the folds of `iterate_folds` in their natural order."""
    folds = list(iterate_folds(problem, cv))
    return folds[::-1] if is_fold_count(cv) else folds


def iterate_folds(problem: TrainingProblem, cv: Any) -> Iterator[Fold]:
    """Yield one fold at a time.

    Parameters
    ----------
    problem : TrainingProblem
        Its `structure` determines what a number of folds means: shuffled, grouped or forward in time.
    cv : int, splitter or iterable of (train, test) pairs
        Pairs index the input rows, including those of weight 0. A number yields the last fold first, since
        in time order it trains on the most recent rows; a tiny table may get fewer folds, or none. It gives
        the same folds however workers divide the rows, provided that each query is on one worker.
    """
    groups = problem.target.query if problem.groups is None else problem.groups
    if problem.collective.world_size > 1 and not is_fold_count(cv):
        raise ValueError(f"Training on several workers takes only a number of folds as cv; got {cv!r}.")
    _check_queries_within_groups(problem)
    if is_fold_count(cv):
        yield from _generate_folds(problem, validate_fold_count(cv, problem.n_total_rows), groups)
        return
    if problem.structure.has_detected_groups:  # the user's folds need not respect them
        groups = None
    if has_row_indices(cv):
        pairs = cv.split() if hasattr(cv, "split") else cv
        folds = (_translate_fold(pair, problem) for pair in pairs)
    elif hasattr(cv, "split") and not isinstance(cv, str | type):
        pairs = cv.split(np.empty((problem.data.n_rows, 1)), problem.target.y, groups)
        folds = (_read_fold(pair, problem.data.n_rows) for pair in pairs)
    else:
        raise ValueError(f"cv must be a number of folds, a splitter, or (train, test) pairs; got {cv!r}.")
    yield from (_validate_fold(train, test, groups) for train, test in folds)


def validate_fold_count(cv: Any, n_rows: int) -> int:
    if cv < 2:
        raise ValueError(f"cv must be at least 2 folds; got {cv}.")
    if cv > max(n_rows, MAX_FOLDS_FOR_SMALL_DATA):
        raise ValueError(f"cv requests {cv:,} folds, but there are only {n_rows:,} rows.")
    return int(cv)


def _read_fold(pair: Any, n_rows: int) -> Fold:
    """Convert two lists of row indices, or two masks, to sorted row indices."""
    rows = np.arange(n_rows)
    try:
        train, test = (np.sort(rows[side]) for side in pair)
    except (IndexError, TypeError, ValueError) as error:
        raise ValueError(
            f"cv must give (train, test) pairs of row indices below {n_rows}: {error}"
        ) from error
    return train, test


def _translate_fold(pair: Any, problem: TrainingProblem) -> Fold:
    """Convert a pair that indexes the input rows to indices of the problem's rows."""
    if problem.input_mask is None:
        return _read_fold(pair, problem.data.n_rows)
    input_rows = np.flatnonzero(problem.input_mask)
    train, test = _read_fold(pair, len(problem.input_mask))
    return np.flatnonzero(np.isin(input_rows, train)), np.flatnonzero(np.isin(input_rows, test))


def _validate_fold(train: np.ndarray, test: np.ndarray, groups: np.ndarray | None) -> Fold:
    is_on_both_sides = np.isin(test, train) if groups is None else np.isin(groups[test], groups[train])
    if not (len(train) and len(test)) or is_on_both_sides.any():
        units = "rows" if groups is None else "groups or queries"
        raise ValueError(f"Each fold of cv needs training and test rows, and no {units} on both sides.")
    return train, test


def _check_queries_within_groups(problem: TrainingProblem) -> None:
    """Raise ValueError if a query spans two groups, since folds follow the groups and would divide it."""
    query, groups = problem.target.query, problem.groups
    if query is not None and groups is not None:
        query_groups = np.empty(query.max(initial=0) + 1, np.int64)
        query_groups[query] = groups
        if (query_groups[query] != groups).any():
            raise ValueError("groups must give all rows of a query the same label.")


def _generate_folds(problem: TrainingProblem, n_folds: int, groups: np.ndarray | None) -> Iterator[Fold]:
    key = derive_key(problem.seed, "folds")
    if problem.is_time_ordered:
        row_folds = _assign_time_series_folds(problem, n_folds, groups)
    elif problem.groups is not None:
        row_folds = _assign_group_folds(problem, problem.groups, n_folds, key)
    elif groups is not None:  # queries, each of which is on one worker
        _, first_rows, query_indices = np.unique(groups, return_index=True, return_inverse=True)
        strata = np.zeros(len(first_rows), np.intp)
        query_folds = _assign_stratified_folds(strata, 1, n_folds, key, problem.collective)
        row_folds = query_folds[np.argsort(np.argsort(first_rows))][query_indices]
    else:
        row_folds = _assign_stratified_folds(*_get_strata(problem), n_folds, key, problem.collective)
    for index in reversed(range(n_folds)):
        train = np.flatnonzero(row_folds < index if problem.is_time_ordered else row_folds != index)
        test = np.flatnonzero(row_folds == index)
        if problem.collective.allreduce(np.array([len(train), len(test)])).all():
            yield train, test


def _get_strata(problem: TrainingProblem) -> tuple[np.ndarray, int]:
    """Return each row's class or event indicator, and the number of strata."""
    target = problem.target
    if problem.classes is not None:
        return target.y.astype(np.intp), len(problem.classes)
    return np.zeros(len(target), np.intp) if target.event is None else target.event.astype(np.intp), 2


def _assign_group_folds(problem: TrainingProblem, groups: np.ndarray, n_folds: int, key: int) -> np.ndarray:
    """Return each row's fold, by complete groups that may span workers, stratified by their first rows."""
    if problem.n_total_rows > MAX_ROWS_FOR_STRATIFIED_GROUPS:
        return (mix_keys(groups, key) % np.uint64(n_folds)).astype(np.int64)
    strata, n_strata = _get_strata(problem)
    collective = problem.collective
    distinct, first_rows = np.unique(collective.concatenate(groups), return_index=True)
    order = np.argsort(first_rows)
    group_strata = collective.concatenate(strata)[first_rows[order]]
    group_folds = np.empty(len(distinct), np.int64)
    group_folds[order] = _assign_stratified_folds(group_strata, n_strata, n_folds, key, SINGLE_PROCESS)
    return group_folds[np.searchsorted(distinct, groups)]


def _assign_stratified_folds(
    strata: np.ndarray, n_strata: int, n_folds: int, key: int, collective: Collective
) -> np.ndarray:
    """Divide each stratum into blocks of `n_folds` items, and assign each block by a random rotation.

    A stratum's last, incomplete block continues where the previous stratum's ended, which evens the sizes.
    """
    counts = np.array(collective.allgather(np.bincount(strata, minlength=n_strata)))
    if len(strata) == 0:
        return strata
    local_counts = counts[collective.rank]
    total_counts = counts.sum(axis=0)
    index_in_stratum = np.empty(len(strata), np.int64)  # over all workers
    index_in_stratum[np.argsort(strata, kind="stable")] = np.arange(len(strata))
    index_in_stratum += (counts[: collective.rank].sum(axis=0) - (np.cumsum(local_counts) - local_counts))[
        strata
    ]
    block_index = index_in_stratum // n_folds
    first_block = int(block_index.min())
    uniforms = draw_row_uniforms(key, first_block, int(block_index.max()) - first_block + 1)[
        block_index - first_block
    ]
    is_complete_block = block_index < (total_counts // n_folds)[strata]
    rotation = np.where(is_complete_block, (uniforms * n_folds).astype(np.int64), 0)
    return (index_in_stratum + rotation + (np.cumsum(total_counts) - total_counts)[strata]) % n_folds


def _assign_time_series_folds(
    problem: TrainingProblem, n_folds: int, groups: np.ndarray | None
) -> np.ndarray:
    """Number consecutive blocks of the later half of the rows from 0. Earlier rows get negative numbers."""
    blocks = problem.assign_time_blocks(2 * n_folds)
    if groups is not None:  # a group is in the block of its last row
        (max_group,) = problem.collective.allreduce(np.array([groups.max(initial=0)]), np.maximum)
        last_blocks = np.zeros(max_group + 1, np.int64)
        np.maximum.at(last_blocks, groups, blocks)
        blocks = problem.collective.allreduce(last_blocks, np.maximum)[groups]
    return blocks - n_folds
