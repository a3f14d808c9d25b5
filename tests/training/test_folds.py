from dataclasses import replace

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from reference.barrier_collective import run_on_row_shards
from sklearn.model_selection import GroupKFold, KFold

from boostcore.data.dataset import Dataset
from boostcore.data.target import Target
from boostcore.training.folds import create_folds
from boostcore.training.problem import RowStructure, TrainingProblem

N_ROWS = 203


def make_problem(query=None, groups=None, seed=0, time_ordered=False):
    y = np.random.default_rng(0).choice(3, N_ROWS, p=[0.8, 0.15, 0.05]).astype(np.float32)
    return TrainingProblem(
        data=Dataset(np.zeros((N_ROWS, 1))),
        target=Target(y=y, query=query),
        task="multiclass",
        classes=np.arange(3),
        objective="logloss",
        groups=groups,
        seed=seed,
        structure=RowStructure("time" if time_ordered else "shuffled"),
    )


def test_folds_partition_rows_and_stratify_classes():
    problem = make_problem()
    folds = create_folds(problem, 5)
    assert_array_equal(np.sort(np.concatenate([test for _, test in folds])), np.arange(N_ROWS))
    for train, test in folds:
        assert_array_equal(np.sort(np.concatenate([train, test])), np.arange(N_ROWS))
    counts = np.array([np.bincount(problem.target.y[test].astype(int), minlength=3) for _, test in folds])
    assert np.ptp(counts, axis=0).max() <= 1
    assert np.ptp(counts.sum(axis=1)) <= 1
    assert not np.array_equal(folds[0][1], create_folds(make_problem(seed=2), 5)[0][1])


@pytest.mark.parametrize("cv", [4, GroupKFold(4)])
def test_folds_do_not_split_groups(cv):
    groups = np.random.default_rng(1).integers(30, size=N_ROWS)
    folds = create_folds(make_problem(groups=groups), cv)
    assert len(folds) == 4
    assert not any(set(groups[train]) & set(groups[test]) for train, test in folds)


def test_time_ordered_folds_train_on_preceding_rows():
    folds = create_folds(make_problem(time_ordered=True), 4)
    assert all(train.max() < test.min() for train, test in folds)
    assert folds[-1][1][-1] == N_ROWS - 1


@pytest.mark.parametrize("time_ordered", [False, True])
@pytest.mark.parametrize("has_queries", [False, True])
def test_distributed_folds_match_single_process(time_ordered, has_queries):
    problem = make_problem(
        query=99 - np.arange(N_ROWS) // 7 if has_queries else None, time_ordered=time_ordered
    )

    def get_local_test_rows(rows, collective):
        local_problem = replace(
            problem, data=problem.data[rows], target=problem.target.take(rows), collective=collective
        )
        return [rows[test] for _, test in create_folds(local_problem, 5)]

    test_rows_by_worker = run_on_row_shards(get_local_test_rows, [0, 70, 70, 147, N_ROWS])
    test_rows_by_fold = zip(*test_rows_by_worker, strict=True)
    expected_folds = create_folds(problem, 5)
    for shards, (_, expected) in zip(test_rows_by_fold, expected_folds, strict=True):
        assert_array_equal(np.concatenate(shards), expected)


@pytest.mark.parametrize(
    ("cv", "message"),
    [
        (1, "at least 2"),
        ("five", "number of folds"),
        ([([0, 1], [1, 2])], "both sides"),
        ([([0], [N_ROWS])], "row indices"),
        (KFold(3), "groups"),
    ],
)
@pytest.mark.filterwarnings("ignore:The groups parameter")
def test_create_folds_rejects_invalid_cv(cv, message):
    with pytest.raises(ValueError, match=message):
        create_folds(make_problem(groups=np.arange(N_ROWS) % 9), cv)
