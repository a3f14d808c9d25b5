"""Folds, bins and target statistics are computed once per fit, and are reused by the next on a Dataset."""

import threading
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from unittest.mock import Mock

import numpy as np
import pandas as pd
import pytest

from boostcore import BoostRegressor, Dataset
from boostcore.data.binning.binned_table import BinnedTable
from boostcore.training import prepared_fold
from boostcore.training.prepared_fold import PreparationCache, compute_digest

N_ROWS = 400


@pytest.fixture
def data(rng):
    codes = rng.integers(40, size=N_ROWS)
    X = pd.DataFrame({"a": rng.normal(size=N_ROWS), "b": rng.normal(size=N_ROWS), "c": pd.Categorical(codes)})
    return X, (X["a"] + rng.normal(size=40)[codes] + rng.normal(size=N_ROWS)).to_numpy()


@pytest.fixture
def operations(monkeypatch):
    """Counters of the row copies, transposes and target statistic fits, each keyed by its input."""
    counters = {"copy": Counter(), "transpose": Counter(), "statistics": Counter()}
    take = BinnedTable.take
    with_row_major_bins = BinnedTable.with_row_major_bins
    fit_statistics = prepared_fold.fit_statistics

    def count_copy(table, rows):
        counters["copy"][compute_digest([table.column_major_bins, rows])] += 1
        return take(table, rows)

    def count_transpose(table, thread_pool):
        if table.row_major_bins is None:
            counters["transpose"][compute_digest([table.column_major_bins])] += 1
        return with_row_major_bins(table, thread_pool)

    def count_statistics(problem, spec):
        if spec.source_tuples:
            counters["statistics"][compute_digest([problem.target.y]), spec] += 1
        return fit_statistics(problem, spec)

    monkeypatch.setattr(BinnedTable, "take", count_copy)
    monkeypatch.setattr(BinnedTable, "with_row_major_bins", count_transpose)
    monkeypatch.setattr(prepared_fold, "fit_statistics", count_statistics)
    return counters


def pop_totals(operations):
    totals = {name: counter.total() for name, counter in operations.items()}
    for counter in operations.values():
        counter.clear()
    return totals


def test_default_fit_repeats_no_operation_and_second_fit_performs_none(data, operations):
    X, y = data
    dataset = Dataset(X)
    expected = BoostRegressor(n_jobs=1).fit(dataset, y).predict(X)
    assert {name: set(counter.values()) for name, counter in operations.items()} == {
        "copy": {1},
        "transpose": {1},
        "statistics": {1},
    }
    pop_totals(operations)
    np.testing.assert_array_equal(BoostRegressor(n_jobs=1).fit(dataset, y).predict(X), expected)
    assert pop_totals(operations) == {"copy": 0, "transpose": 0, "statistics": 0}


def test_other_tree_parameters_reuse_features(data, operations):
    X, y = data
    dataset = Dataset(X)
    for max_leaves in (4, 8, 16):
        BoostRegressor(n_estimators=3, max_leaves=max_leaves, category_pairs=1).fit(dataset, y)
    assert pop_totals(operations) == {"copy": 0, "transpose": 1, "statistics": 1}


@pytest.mark.parametrize("changed_argument", ["y", "sample_weight"])
def test_changed_target_refits_statistics(rng, data, operations, changed_argument):
    X, y = data
    dataset = Dataset(X)
    arguments = {"y": y.copy(), "sample_weight": rng.uniform(1, 2, N_ROWS)}
    model = BoostRegressor(n_estimators=5, category_pairs=1).fit(dataset, **arguments)
    rng.shuffle(arguments[changed_argument])  # in place, so that object identity cannot detect it
    actual = model.fit(dataset, **arguments).predict(X)
    assert pop_totals(operations)["statistics"] == 2
    np.testing.assert_array_equal(actual, model.fit(X, **arguments).predict(X))


def test_cache_computes_once_for_concurrent_requests():
    cache = PreparationCache({})
    barrier = threading.Barrier(4)
    compute = Mock(side_effect=lambda: np.sort(np.arange(200_000)))  # releases the GIL

    def request_value(_):
        barrier.wait(timeout=60)
        return cache.get_value("key", compute)

    with ThreadPoolExecutor(4) as executor:
        values = list(executor.map(request_value, range(4)))
    assert compute.call_count == 1
    assert all(value is values[0] for value in values)


def test_cache_retains_only_requested_entries():
    cache = PreparationCache({"requested": 1, "unrequested": 2})
    assert cache.get_value("requested", lambda: 3) == 1
    assert cache.entries == {"requested": 1}
