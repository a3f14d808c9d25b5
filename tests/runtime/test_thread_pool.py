import os
import subprocess
import sys
import threading
import warnings
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from reference.datasets import make_smooth_regression

from boostcore import BoostRegressor
from boostcore.runtime.thread_count import resolve_thread_count
from boostcore.runtime.thread_pool import get_thread_pool


@pytest.mark.parametrize("n_threads", [1, 2, 7])
def test_map_runs_each_task_once_and_preserves_order(n_threads):
    for n_items in (0, 1, 5, 300):
        actual = get_thread_pool(n_threads).map(lambda item, _: item * item, range(n_items))
        assert actual == [item * item for item in range(n_items)]


def test_map_runs_tasks_concurrently():
    barrier = threading.Barrier(3, timeout=60)

    def wait_for_all_threads(_, thread):
        barrier.wait()
        return thread

    assert sorted(get_thread_pool(3).map(wait_for_all_threads, range(3))) == [0, 1, 2]


def test_map_propagates_exception_and_pool_remains_usable():
    with pytest.raises(ZeroDivisionError):
        get_thread_pool(3).map(lambda item, _: 1 / item, range(-5, 5))
    assert get_thread_pool(3).map(lambda item, _: item, "ab") == ["a", "b"]


def test_map_completes_nested_and_concurrent_calls():
    thread_pool = get_thread_pool(3)

    def sum_range(stop, _):
        return sum(thread_pool.map(lambda item, _: item, range(stop)))

    with ThreadPoolExecutor(4) as executor:
        actual = list(executor.map(lambda _: thread_pool.map(sum_range, range(9)), range(40)))
    assert actual == [[sum(range(stop)) for stop in range(9)]] * 40


@pytest.mark.skipif(not hasattr(os, "fork"), reason="requires os.fork")
def test_forked_process_restarts_pool_and_fits_identical_model(rng):
    X, y = make_smooth_regression(rng, 20_000)
    model = BoostRegressor(n_estimators=3, n_jobs=3)
    expected = model.fit(X, y).predict(X)
    with warnings.catch_warnings(action="ignore", category=DeprecationWarning):
        child_pid = os.fork()
    if child_pid == 0:
        has_passed = False
        try:
            actual = model.fit(X, y).predict(X)
            has_passed = np.array_equal(actual, expected) and threading.active_count() == 3
        finally:
            os._exit(0 if has_passed else 1)
    assert os.waitpid(child_pid, 0)[1] == 0


def test_default_thread_count_respects_omp_num_threads(monkeypatch):
    monkeypatch.setenv("OMP_NUM_THREADS", "1")
    assert [resolve_thread_count(n_jobs) for n_jobs in (None, -1, -5, 6)] == [1, 1, 1, 6]


def test_pools_of_different_sizes_share_worker_threads():
    get_thread_pool(12)
    expected = threading.active_count()
    for n_threads in (11, 8, 12, 9):
        barrier = threading.Barrier(n_threads, timeout=60)
        threads = get_thread_pool(n_threads).map(
            lambda _, thread, barrier=barrier: (barrier.wait(), thread)[1], range(n_threads)
        )
        assert sorted(threads) == list(range(n_threads))
    assert threading.active_count() <= expected


def test_concurrent_pools_pass_thread_indices_below_their_size():
    def get_max_thread(n_threads):
        return max(get_thread_pool(n_threads).map(lambda _, thread: thread, range(50)))

    sizes = [2, 3, 5, 7] * 50
    with ThreadPoolExecutor(4) as executor:
        assert (np.array(list(executor.map(get_max_thread, sizes))) < sizes).all()


def test_fit_uses_native_threads_under_gevent():
    pytest.importorskip("gevent")
    script = """
from gevent import monkey
allocate_lock = monkey.get_original("_thread", "allocate_lock")
monkey.patch_all()
import numpy as np
from boostcore import BoostRegressor
from boostcore.runtime.thread_pool import get_thread_pool

lock = allocate_lock()
lock.acquire()
assert get_thread_pool(2).map(lambda task, _: task(), [lambda: lock.acquire(timeout=60), lock.release])[0]
X = np.random.default_rng(0).normal(size=(60, 2))
y = np.sign(X[:, 0]) + X[:, 1]
models = [BoostRegressor(learning_rate=0.5, n_jobs=n_jobs).fit(X, y) for n_jobs in (3, 1)]
assert np.array_equal(models[0].predict(X), models[1].predict(X))
"""
    subprocess.run([sys.executable, "-c", script], check=True, timeout=120)
