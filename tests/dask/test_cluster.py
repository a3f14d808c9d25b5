"""Tests on a LocalCluster of worker processes that listen on the loopback interface."""

import os
import signal
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from sklearn.base import clone
from sklearn.exceptions import NotFittedError

pytest.importorskip("distributed")
pytest.importorskip("dask.dataframe")

import dask
import dask.array as da
import dask.dataframe as dd
import distributed
import pandas as pd

import boostcore
from boostcore import BoostClassifier, BoostRanker, BoostRegressor, Dataset
from boostcore.formats.model_file import to_bytes

LONG_RUNNING_ESTIMATOR = BoostRegressor(n_estimators=10**8)
rng = np.random.default_rng(0)
X = rng.normal(size=(3000, 5))
y = X[:, 0] * X[:, 1] + rng.normal(size=3000)
FRAME = pd.DataFrame(X, columns=list("abcde"), index=np.arange(3000) * 2).assign(
    town=[f"t{code}" for code in rng.integers(200, size=3000)], shade=np.repeat(["dark", "pale"], 1500)
)
LABELED_FRAME = FRAME.assign(
    y=np.where(y > 0, "up", np.where(np.arange(3000) > 2900, "rare", "down")),
    grade=np.clip(y, 0, 3).round(),
    weight=rng.integers(3, size=3000),
    qid=np.arange(3000) // 17,
)


def start_cluster(n_workers, **options):
    return distributed.LocalCluster(
        n_workers=n_workers,
        threads_per_worker=1,
        host="127.0.0.1",
        dashboard_address=None,
        scheduler_kwargs={"dashboard": False, "dashboard_address": "127.0.0.1:0"},
        silence_logs=50,
        **options,
    )


@pytest.fixture(scope="module")
def shared_client():
    with dask.config.set({"distributed.scheduler.work-stealing": False}):  # stealing moves partitions
        cluster = start_cluster(3)
    with cluster, distributed.Client(cluster) as client:
        yield client


@pytest.fixture
def client(shared_client):
    shared_client.wait_for_workers(3, timeout=60)
    yield shared_client
    wait_until(lambda: not any(get_training_flags(shared_client)))


@pytest.fixture
def default_sigint_handler():
    """Make SIGINT raise KeyboardInterrupt. A process started as a background job inherits SIG_IGN."""
    if threading.current_thread() is not threading.main_thread():
        pytest.skip("signal handlers run only on the main thread")
    previous_handler = signal.signal(signal.SIGINT, signal.default_int_handler)
    yield
    signal.signal(signal.SIGINT, previous_handler)


def wait_until(condition):
    deadline = time.monotonic() + 60
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.05)


def get_training_flags(client):
    """Return for each worker whether it is executing a training task."""

    def is_training(dask_worker):
        return any(str(key).startswith("train") for key in dask_worker.active_threads.values())

    return list(client.run(is_training).values())


def count_transferred_bytes(client):
    logs = client.run(
        lambda dask_worker: [transfer["total"] for transfer in dask_worker.transfer_incoming_log]
    )
    return sum(map(sum, logs.values()))


def make_dask_arrays(chunks=1000):
    return da.from_array(X, (chunks, 3)), da.from_array(y, 700)


def test_fit_matches_in_memory_and_streamed_fits_for_any_chunks(client):
    estimator = BoostRegressor(n_estimators=8, subsample=0.7)
    expected = to_bytes(clone(estimator).fit(X, y).model_)
    assert to_bytes(clone(estimator).fit(Dataset.from_batches(np.split(X, 6)), y).model_) == expected
    for chunks in [3000, (2999, 1), 1000, (0, 5, 0, 1995, 400, 600, 0)]:
        assert to_bytes(boostcore.dask.fit(clone(estimator), *make_dask_arrays(chunks)).model_) == expected


def test_fit_supports_arrays_with_categories_and_zero_weights(client):
    X_with_codes = np.column_stack([X, np.arange(3000) % 7])
    weight = np.arange(3000) % 3
    for categories in (None, [5]):
        estimator = BoostRegressor(n_estimators=5, categorical_features=categories)
        arrays = [
            da.from_array(values, chunks=(350, -1)[: values.ndim]) for values in (X_with_codes, y, weight)
        ]
        actual = boostcore.dask.fit(estimator, *arrays[:2], sample_weight=arrays[2])
        expected = clone(estimator).fit(X_with_codes, y, sample_weight=weight)
        assert to_bytes(actual.model_) == to_bytes(expected.model_)


def test_fit_supports_dataframes_with_weights_and_early_stopping(client):
    estimator = BoostClassifier(n_estimators=50, learning_rate=0.8, early_stopping_rounds=2)
    table = dd.from_pandas(LABELED_FRAME, npartitions=7)
    table = table[(table.qid < 20) | (table.qid > 60)]
    local = LABELED_FRAME.query("qid < 20 or qid > 60")
    validation = dd.from_pandas(LABELED_FRAME[400:900], npartitions=1)
    features = list(FRAME)
    fitted = boostcore.dask.fit(
        clone(estimator),
        table[features],
        table.y,
        table.weight,
        eval_set=[(validation[features], validation.y)],
    )
    estimator.fit(
        local[features], local.y, local.weight, eval_set=[(FRAME[400:900], LABELED_FRAME.y[400:900])]
    )
    assert fitted.best_iteration_ < 40
    assert to_bytes(fitted.model_) == to_bytes(estimator.model_)

    lazy_result = boostcore.dask.predict(fitted, table[features], method="predict_proba")
    expected = pd.DataFrame(estimator.predict_proba(local), local.index, estimator.classes_)
    pd.testing.assert_frame_equal(lazy_result.compute(), expected, check_exact=True, check_column_type=False)
    assert boostcore.dask.predict(fitted, table).compute().tolist() == estimator.predict(local).tolist()


def test_fit_merges_queries_split_across_partitions(client):
    table = dd.from_pandas(LABELED_FRAME, npartitions=5)
    fitted = boostcore.dask.fit(BoostRanker(n_estimators=4), table[list(FRAME)], table.grade, qid=table.qid)
    expected = BoostRanker(n_estimators=4).fit(FRAME, LABELED_FRAME.grade, qid=LABELED_FRAME.qid)
    np.testing.assert_array_equal(fitted.predict(FRAME), expected.predict(FRAME))


@pytest.mark.parametrize("quantile", [0.5, [0.1, 0.9]])
def test_predict_supports_lazy_arrays_with_offsets(client, quantile):
    model = BoostRegressor(n_estimators=3, objective="quantile", quantile=quantile)
    offset = np.tile(X[:, :1], np.size(quantile)).squeeze()
    expected = model.fit(X, y, offset=offset).predict(X, offset=offset)
    lazy_result = boostcore.dask.predict(
        model, make_dask_arrays((0, 1000, 2000))[0], offset=da.from_array(offset, 700)
    )
    model.fit(X, -y, offset=offset)
    assert lazy_result.shape == expected.shape
    np.testing.assert_array_equal(lazy_result.compute(), expected)


@pytest.mark.parametrize("is_persisted", [False, True])
def test_fit_does_not_transfer_array_partitions(client, is_persisted):
    rows = da.random.default_rng(int(is_persisted)).normal(size=(60_000, 10), chunks=(10_000, 10))
    if is_persisted:
        workers = sorted(client.nthreads(), reverse=True)
        shards = [rows[:10_000], rows[10_000:50_000], rows[50_000:]]
        rows = da.concatenate(
            [client.persist(shard, workers=[worker]) for shard, worker in zip(shards, workers, strict=True)]
        )
        distributed.wait(rows)
    initial_bytes = count_transferred_bytes(client)
    boostcore.dask.fit(BoostRegressor(n_estimators=1), rows, rows[:, 0])
    assert count_transferred_bytes(client) == initial_bytes
    assert rows[:, 0].compute().shape == (60_000,)  # the fit has not released the caller's partitions


def test_fit_does_not_transfer_parquet_partitions(client, tmp_path):
    dd.from_pandas(LABELED_FRAME, npartitions=12).to_parquet(tmp_path)
    table = dd.read_parquet(tmp_path)
    initial_bytes = count_transferred_bytes(client)
    fitted = boostcore.dask.fit(BoostRegressor(n_estimators=2), table[list(FRAME)], table.grade)
    assert count_transferred_bytes(client) == initial_bytes
    np.testing.assert_array_equal(
        fitted.predict(FRAME), clone(fitted).fit(FRAME, LABELED_FRAME.grade).predict(FRAME)
    )


def test_fit_aligns_arrays_from_differently_fused_parquet_partitions(client, tmp_path):
    dd.from_pandas(LABELED_FRAME, npartitions=12).to_parquet(tmp_path)
    table = dd.read_parquet(tmp_path)
    columns = list("abcde")
    fitted = boostcore.dask.fit(BoostRegressor(n_estimators=2), table[columns].values, table.grade.values)
    np.testing.assert_array_equal(fitted.predict(X), clone(fitted).fit(X, LABELED_FRAME.grade).predict(X))


def test_fit_skips_paused_workers_and_raises_if_all_are_paused(client, monkeypatch):
    def set_status(workers, status):
        client.run(lambda dask_worker: setattr(dask_worker, "status", status), workers=workers)
        wait_until(lambda: client.scheduler_info()["workers"][workers[-1]]["status"] == status.name)

    def set_pause_fraction(fraction):  # the memory monitor resumes a worker unless this is False
        client.run(lambda dask_worker: setattr(dask_worker.memory_manager, "memory_pause_fraction", fraction))

    workers = sorted(client.nthreads())
    estimator = BoostRegressor(n_estimators=2)
    set_pause_fraction(False)
    try:
        set_status(workers[:1], distributed.Status.paused)
        fitted = boostcore.dask.fit(clone(estimator), *make_dask_arrays())
        assert to_bytes(fitted.model_) == to_bytes(clone(estimator).fit(X, y).model_)
        set_status(workers[1:], distributed.Status.paused)
        monkeypatch.setattr("boostcore.dask.futures.PAUSE_TIMEOUT_SECONDS", 0.1)
        with pytest.raises(RuntimeError, match="has been paused"):
            boostcore.dask.fit(estimator, *make_dask_arrays())
    finally:
        set_status(workers, distributed.Status.running)
        set_pause_fraction(dask.config.get("distributed.worker.memory.pause"))


def test_fit_keeps_rows_and_targets_aligned_after_shuffle(client):
    table = dd.from_pandas(LABELED_FRAME.assign(copy=LABELED_FRAME.grade), npartitions=6).shuffle(
        "qid", ignore_index=True
    )
    fitted = boostcore.dask.fit(BoostRegressor(n_estimators=1, learning_rate=1), table[["copy"]], table.grade)
    np.testing.assert_allclose(fitted.predict({"copy": [0, 1, 2]}), [0, 1, 2], atol=0.01)


def test_fit_supports_concurrent_calls(client):
    estimators = [BoostRegressor(n_estimators=n_rounds) for n_rounds in (3, 5)]
    with ThreadPoolExecutor(2) as pool:
        fitted = pool.map(
            lambda estimator: boostcore.dask.fit(clone(estimator), *make_dask_arrays(), client=client),
            estimators,
        )
    for actual, estimator in zip(fitted, estimators, strict=True):
        np.testing.assert_array_equal(actual.predict(X), estimator.fit(X, y).predict(X))


def test_fit_pauses_and_resumes_worker_profiler(client):
    def is_profiling(dask_worker):
        callbacks = dask_worker.periodic_callbacks
        return callbacks["profile"].is_running() and callbacks["tick"].callback_time == 20

    def wait_until_profiler_stops(_):
        """Poll without `wait_until`, because the workers cannot import this module."""
        profiler = distributed.get_worker().periodic_callbacks["profile"]
        deadline = time.monotonic() + 30
        while profiler.is_running():
            if time.monotonic() > deadline:
                raise TimeoutError("The profiler is still running after 30 seconds.")
            time.sleep(0.05)

    boostcore.dask.fit(
        BoostRegressor(n_estimators=2, callbacks=[wait_until_profiler_stops]), *make_dask_arrays()
    )
    wait_until(lambda: all(client.run(is_profiling).values()))


def test_fit_raises_root_cause_of_worker_error(client):
    estimator = clone(LONG_RUNNING_ESTIMATOR)
    target = np.append(y[1:], np.nan)
    with pytest.raises(ValueError, match="y contains NaN"):
        boostcore.dask.fit(estimator, make_dask_arrays()[0], da.from_array(target))
    with pytest.raises(NotFittedError):
        estimator.predict(X)


def test_fit_raises_error_from_partition_task(client):
    features, target = make_dask_arrays()
    with pytest.raises(ZeroDivisionError):
        boostcore.dask.fit(
            clone(LONG_RUNNING_ESTIMATOR), features.map_blocks(lambda _: 1 / 0, meta=X[:0]), target
        )


@pytest.mark.skipif(os.name == "nt", reason="requires signal.pthread_kill")
def test_fit_releases_workers_on_keyboard_interrupt(client, default_sigint_handler):
    def send_interrupt():
        wait_until(lambda: all(get_training_flags(client)))
        signal.pthread_kill(threading.main_thread().ident, signal.SIGINT)

    threading.Thread(target=send_interrupt).start()
    with pytest.raises(KeyboardInterrupt):
        boostcore.dask.fit(clone(LONG_RUNNING_ESTIMATOR), *make_dask_arrays())


@pytest.mark.parametrize("chunks", [3000, 1000])
def test_fit_releases_workers_on_client_disconnect(client, chunks):
    second_client = distributed.Client(client.scheduler.address, set_as_default=False)
    with ThreadPoolExecutor(1) as pool:
        fit_future = pool.submit(
            boostcore.dask.fit, clone(LONG_RUNNING_ESTIMATOR), *make_dask_arrays(chunks), client=second_client
        )
        wait_until(lambda: sum(get_training_flags(client)) == 3000 // chunks)
        second_client.close()
        assert fit_future.exception(60) is not None


def test_fit_rejects_invalid_arguments(client):
    table = dd.from_pandas(LABELED_FRAME, npartitions=3)
    features, target = make_dask_arrays()
    for estimator, args, kwargs, error_type, message in [
        (LONG_RUNNING_ESTIMATOR, (features, y), {}, TypeError, "y must be a Dask"),
        (
            LONG_RUNNING_ESTIMATOR,
            (table, table.grade.repartition(npartitions=2)),
            {},
            ValueError,
            "3 partitions",
        ),
        (
            LONG_RUNNING_ESTIMATOR,
            (table, table.grade[table.grade > 0]),
            {},
            ValueError,
            "A partition of X has 1000 rows",
        ),
        (LONG_RUNNING_ESTIMATOR, (features, target), {"qid": target}, TypeError, "does not accept qid"),
        (BoostRegressor(), (features, target), {"timeout": 0}, ValueError, "timeout must be"),
        (BoostRegressor(), (features, target), {"ports": 9000}, ValueError, "ports must be"),
        (BoostRegressor(cv=[([0], [1])]), (features, target), {}, ValueError, "cv must be a number"),
    ]:
        with pytest.raises(error_type, match=message):
            boostcore.dask.fit(clone(estimator), *args, **kwargs)


def test_fit_supports_groups_and_checkpoint(client, tmp_path):
    estimator = BoostRegressor(
        effort="low", learning_rate=1, early_stopping_rounds=2, checkpoint=tmp_path / "state"
    )
    groups = np.arange(3000) % 50
    fitted = boostcore.dask.fit(clone(estimator), *make_dask_arrays(), groups=da.from_array(groups))
    resumed_rounds = []
    resumed = clone(estimator).set_params(callbacks=[resumed_rounds.append]).fit(X, y, groups=groups)
    expected = estimator.set_params(checkpoint=None).fit(X, y, groups=groups)
    assert to_bytes(fitted.model_) == to_bytes(expected.model_)
    assert not resumed_rounds
    np.testing.assert_array_equal(resumed.predict(X), expected.predict(X))


def create_kill_callback(client, round_index):
    """Return a callback that ends the process of one worker after the round `round_index`."""
    killed_worker = sorted(client.nthreads())[1]

    def kill_worker(progress):
        if progress.round == round_index and distributed.get_worker().address == killed_worker:
            os._exit(1)

    return kill_worker


def test_fit_resumes_after_worker_dies_during_training(client, tmp_path):
    def check_first_round(progress):
        if progress.round == 0:
            (tmp_path / f"started-{os.getpid()}").touch(exist_ok=False)

    estimator = BoostRegressor(n_estimators=12, subsample=0.7)
    interrupted = clone(estimator).set_params(
        callbacks=[check_first_round, create_kill_callback(client, 6)],
        checkpoint=tmp_path / "state",
        checkpoint_interval=0,
    )
    with pytest.warns(RuntimeWarning, match=r"died .* Resuming the fit \(retry 1 of 3\)"):
        boostcore.dask.fit(interrupted, *make_dask_arrays())
    np.testing.assert_array_equal(interrupted.predict(X), estimator.fit(X, y).predict(X))


def test_fit_raises_if_lost_partitions_were_scattered(client):
    futures = [client.scatter(X, workers=[worker], hash=False) for worker in sorted(client.nthreads())]
    rows = da.concatenate([da.from_delayed(future, X.shape, X.dtype) for future in futures])
    estimator = BoostRegressor(n_estimators=5, callbacks=[create_kill_callback(client, 1)])
    with pytest.warns(RuntimeWarning, match="died"), pytest.raises(RuntimeError, match="cannot recompute"):
        boostcore.dask.fit(estimator, rows, rows[:, 0])


def test_fit_resumes_after_worker_dies_while_loading_partition(client):
    killed_worker = sorted(client.nthreads())[0]

    def load_or_kill_worker(block):
        return os._exit(1) if distributed.get_worker().address == killed_worker else block

    features, target = make_dask_arrays()
    with pytest.warns(RuntimeWarning, match=f"{killed_worker} died"):
        fitted = boostcore.dask.fit(
            BoostRegressor(n_estimators=1), features.map_blocks(load_or_kill_worker, meta=X[:0]), target
        )
    assert to_bytes(fitted.model_) == to_bytes(clone(fitted).fit(X, y).model_)


def test_fit_supports_workers_in_client_process():
    with (
        start_cluster(2, processes=False, protocol="tcp://") as cluster,
        distributed.Client(cluster, set_as_default=False) as client,
    ):
        fitted = boostcore.dask.fit(BoostRegressor(n_estimators=2), *make_dask_arrays(), client=client)
    np.testing.assert_array_equal(fitted.predict(X), clone(fitted).fit(X, y).predict(X))


def test_fit_supports_tls_cluster():
    pytest.importorskip("cryptography")
    with (
        start_cluster(2, security=True) as cluster,
        distributed.Client(cluster, set_as_default=False) as client,
    ):
        assert all(address.startswith("tls://") for address in client.nthreads())
        fitted = boostcore.dask.fit(BoostRegressor(n_estimators=2), *make_dask_arrays(), client=client)
    np.testing.assert_array_equal(fitted.predict(X), clone(fitted).fit(X, y).predict(X))
