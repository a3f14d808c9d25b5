"""Kills and stops processes of local Dask and Spark clusters at random rounds.

Run it with ci/test-cluster-failures. Every signal goes to a process that the test itself started.
"""

import math
import os
import signal
import subprocess
import sys
import time
from contextlib import closing, contextmanager, suppress
from pathlib import Path

import dask.dataframe as dd
import distributed
import numpy as np
import psutil
import pyarrow
import pytest
from pyspark import TaskContext
from reference.spark_session import make_frame, start_session
from sklearn.base import clone

import boostcore
from boostcore import BoostRegressor
from boostcore.spark.jobs import BackgroundJob, count_task_slots

SEED = int(os.environ.get("FAILURE_SEED", "0"))
N_ROUNDS = 40
FRAME = make_frame(6000)
X, y = FRAME.drop(columns="y"), FRAME["y"]
ESTIMATOR = BoostRegressor(n_estimators=N_ROUNDS, subsample=0.8)
DEFAULT_ESTIMATOR = BoostRegressor(learning_rate=0.3, effort="low")


@contextmanager
def start_dask(directory, n_workers):
    """Yield a function that fits an estimator."""
    options = {
        "host": "127.0.0.1",
        "dashboard_address": None,
        "silence_logs": 50,
        "local_directory": directory,
    }
    scheduler_options = {"dashboard": False, "dashboard_address": "127.0.0.1:0"}
    with (
        distributed.LocalCluster(
            n_workers=n_workers, threads_per_worker=1, scheduler_kwargs=scheduler_options, **options
        ) as cluster,
        distributed.Client(cluster) as client,
    ):
        table = dd.from_pandas(FRAME, npartitions=7)
        yield lambda estimator, **options: boostcore.dask.fit(
            estimator, table[list(X)], table["y"], client=client, **options
        )


@contextmanager
def start_spark(directory, n_workers):
    """Yield a function that fits an estimator. Each executor is a JVM with one task slot."""
    options = {"spark.sql.execution.arrow.maxRecordsPerBatch": "500"}
    with start_session(f"local-cluster[{n_workers},1,1024]", directory, **options) as session:
        while count_task_slots(session.sparkContext) < n_workers:
            time.sleep(0.5)
        table = session.createDataFrame(pyarrow.table(FRAME))
        yield lambda estimator, **options: boostcore.spark.fit(estimator, table, "y", **options)


ENGINES = {"dask": start_dask, "spark": start_spark}


def create_fault_callback(directory, round_indices, inject_fault):
    """Return a callback by which the first worker to finish each of the rounds calls `inject_fault`, once.

    It also appends the index of every round to a file for each process. Workers receive it by value.
    """

    def run_callback(progress):
        with (directory / f"rounds-{os.getpid()}").open("a") as file:
            print(progress.round, file=file)
        from boostcore.cluster import worker

        worker.MAX_STATE_TIME_FRACTION = math.inf  # reports the state after every round
        if progress.round in round_indices:
            with suppress(FileExistsError):
                (directory / f"fault-{progress.round}").touch(exist_ok=False)
                inject_fault()

    return run_callback


def count_first_rounds(directory):
    return sum(path.read_text().split().count("0") for path in directory.glob("rounds-*"))


def assert_same_predictions(actual, estimator):
    np.testing.assert_array_equal(actual.predict(X), clone(estimator).fit(X, y).predict(X))


@pytest.fixture(scope="class", params=list(ENGINES))
def fit_model(request, tmp_path_factory):
    with ENGINES[request.param](tmp_path_factory.mktemp("cluster"), 3) as fit_model:
        yield fit_model


class TestLostWorker:
    def test_fit_resumes_after_two_workers_are_killed(self, fit_model, tmp_path):
        def kill_worker():
            if TaskContext.get() is not None:  # kill the whole executor, with its cached and shuffled batches
                next(parent for parent in psutil.Process().parents() if parent.name() == "java").kill()
            os.kill(os.getpid(), signal.SIGKILL)

        first_round = int(np.random.default_rng(SEED).integers(15, N_ROUNDS - 2))
        callback = create_fault_callback(tmp_path, [first_round, first_round + 1], kill_worker)
        with pytest.warns(RuntimeWarning, match="Resuming the fit") as warnings:
            fitted = fit_model(clone(ESTIMATOR).set_params(callbacks=[callback]), max_retries=4)
        assert_same_predictions(fitted, ESTIMATOR)
        assert not [warning for warning in warnings if "restarts" in str(warning.message)]
        assert len(list(tmp_path.glob("fault-*"))) == 2
        assert count_first_rounds(tmp_path) == 3  # only the workers of the first attempt trained round 0

    def test_default_fit_resumes_after_worker_process_is_killed(self, fit_model, tmp_path):
        round_index = int(np.random.default_rng(SEED).integers(5, 30))
        callback = create_fault_callback(
            tmp_path, [round_index], lambda: os.kill(os.getpid(), signal.SIGKILL)
        )
        with pytest.warns(RuntimeWarning, match="Resuming the fit"):
            fitted = fit_model(clone(DEFAULT_ESTIMATOR).set_params(callbacks=[callback]))
        assert_same_predictions(fitted, DEFAULT_ESTIMATOR)

    def test_fit_resumes_after_worker_stalls(self, fit_model, tmp_path):
        def stall_worker():
            if TaskContext.get() is not None:
                os.kill(os.getpid(), signal.SIGSTOP)
            time.sleep(3600)

        callback = create_fault_callback(tmp_path, [5], stall_worker)
        with pytest.warns(RuntimeWarning, match="no progress for timeout=40 s"):
            fitted = fit_model(clone(ESTIMATOR).set_params(callbacks=[callback]), timeout=40)
        assert_same_predictions(fitted, ESTIMATOR)


def test_spark_fit_raises_instead_of_waiting_for_slots(tmp_path):
    options = {"spark.sql.execution.arrow.maxRecordsPerBatch": "500"}
    with start_session("local[2]", tmp_path, **options) as session:
        table = session.createDataFrame(pyarrow.table(FRAME))
        sleeping_task = session.sparkContext.parallelize([600], 1).map(time.sleep)
        with closing(BackgroundJob(session, sleeping_task.collect)):
            with pytest.raises(TimeoutError, match="None of the 2 training task"):
                boostcore.spark.fit(clone(ESTIMATOR), table, "y", timeout=5)
            assert_same_predictions(boostcore.spark.fit(clone(ESTIMATOR), table, "y", n_workers=1), ESTIMATOR)
        assert_same_predictions(boostcore.spark.fit(clone(ESTIMATOR), table, "y", n_workers=50), ESTIMATOR)
    # No executor fits on this cluster's one machine with one core.
    with (
        start_session("local-cluster[1,1,1024]", tmp_path, **{"spark.executor.cores": "2"}) as session,
        pytest.raises(TimeoutError, match="no task slot"),
    ):
        boostcore.spark.fit(clone(ESTIMATOR), session.range(9).selectExpr("id", "id y"), "y", timeout=3)


@pytest.mark.parametrize("engine", list(ENGINES))
def test_checkpoint_survives_killed_driver(engine, tmp_path):
    command = [sys.executable, __file__, engine, str(tmp_path)]
    environment = os.environ | {"PYTHONPATH": os.pathsep.join(sys.path)}
    with subprocess.Popen(command, env=environment, start_new_session=True) as driver:
        while not list(tmp_path.glob("fault-*")):
            assert driver.poll() is None
            time.sleep(0.1)
        descendants = psutil.Process(driver.pid).children(recursive=True)
        driver.kill()
    for process in descendants:
        with suppress(psutil.NoSuchProcess):
            process.kill()
    callback = create_fault_callback(tmp_path, [], None)
    estimator = clone(ESTIMATOR).set_params(callbacks=[callback], checkpoint=tmp_path / "state")
    with ENGINES[engine](tmp_path, 1) as fit_model:
        assert_same_predictions(fit_model(estimator), ESTIMATOR)
    assert count_first_rounds(tmp_path) == 2  # by the workers of the killed driver


def run_driver(engine, directory):
    """Start a fit that blocks at a random round, until the test kills this process."""
    round_index = int(np.random.default_rng(SEED).integers(15, N_ROUNDS - 1))
    callback = create_fault_callback(directory, [round_index], lambda: time.sleep(3600))
    estimator = clone(ESTIMATOR).set_params(
        callbacks=[callback], checkpoint=directory / "state", checkpoint_interval=0
    )
    with ENGINES[engine](directory, 2) as fit_model:
        fit_model(estimator)


if __name__ == "__main__":
    run_driver(sys.argv[1], Path(sys.argv[2]))
