"""Time of a fit from Parquet files, or on two Dask workers, relative to the same fit in memory."""

import tempfile
from functools import partial
from pathlib import Path

import numpy as np
from benchmarks.datasets import DatasetSpec, generate_rows
from benchmarks.libraries import (
    INSTALLED_LIBRARIES,
    Workload,
    create_boostcore,
    create_lightgbm,
    create_xgboost,
)
from benchmarks.timing import N_THREADS, measure_min_seconds

import boostcore

from .common import create_process_pool, print_header, print_row, read_peak_megabytes

WORKLOAD = Workload(DatasetSpec(0, 28, 2), 100, 63).reduce_if_quick()
MAX_ROWS_PER_FILE = 500_000
N_PARTITIONS = 8


def add_arguments(parser):
    peers = [library for library in ("xgboost", "lightgbm") if library in INSTALLED_LIBRARIES]
    parser.add_argument("--cases", nargs="+", choices=["stream", "dask"], default=["stream", "dask"])
    parser.add_argument("--peers", nargs="*", choices=peers, default=peers, help="for the Dask case")
    parser.add_argument("--rows", type=int, default=4_000_000)


def measure_stream_fit(paths):
    """Return the seconds to read, bin and fit the files, and the peak memory of the process in MB."""
    from pyarrow import parquet

    def fit_stream():
        read_batches = partial(map, parquet.read_table, paths)
        dataset = boostcore.Dataset.from_batches(read_batches, target="y", n_jobs=N_THREADS)
        create_boostcore(WORKLOAD).fit(dataset, dataset.y)

    return measure_min_seconds(fit_stream), read_peak_megabytes()


def write_parquet_files(X, y, directory):
    """Write the columns "0", "1", ... and "y" to several files, and return their paths."""
    import pyarrow
    from pyarrow import parquet

    names = [*map(str, range(X.shape[1])), "y"]
    paths = []
    for start in range(0, len(y), MAX_ROWS_PER_FILE):
        rows = slice(start, start + MAX_ROWS_PER_FILE)
        paths.append(Path(directory, f"{start}.parquet"))
        parquet.write_table(
            pyarrow.table([*X[rows].T.copy(), y[rows]], names), paths[-1], use_dictionary=False
        )
    return paths


def measure_stream(X, y):
    """Write X and y to Parquet files, and return the result of `measure_stream_fit` in a new process."""
    with tempfile.TemporaryDirectory() as directory, create_process_pool(1, []) as pool:
        return pool.submit(measure_stream_fit, write_parquet_files(X, y, directory)).result()


def create_dask_fit(library, workload):
    """Return a function of X and y that trains `library` on the current cluster."""
    workload = workload._replace(n_threads=1)
    if library == "xgboost":
        from xgboost.dask import DaskXGBClassifier

        return DaskXGBClassifier(**create_xgboost(workload).get_params()).fit
    if library == "lightgbm":
        from lightgbm import DaskLGBMClassifier

        return DaskLGBMClassifier(**create_lightgbm(workload).get_params()).fit
    return partial(boostcore.dask.fit, create_boostcore(workload))


def measure_dask(X, y, libraries):
    """Yield each library and its seconds to fit on a local cluster of single-threaded workers."""
    import dask.array
    import distributed

    cluster_options = {"threads_per_worker": 1, "host": "127.0.0.1", "dashboard_address": None}
    with distributed.Client(n_workers=N_THREADS, **cluster_options) as client:
        workers = list(client.nthreads())

        def scatter_array(array):
            partitions = []
            for index, rows in enumerate(np.array_split(array, N_PARTITIONS)):
                worker = workers[index * len(workers) // N_PARTITIONS]
                future = client.scatter(rows, workers=[worker], hash=False)
                partitions.append(dask.array.from_delayed(future, rows.shape, rows.dtype))
            return dask.array.concatenate(partitions)

        arrays = scatter_array(X), scatter_array(y)
        for library in libraries:
            create_dask_fit(library, WORKLOAD._replace(n_estimators=1))(*arrays)  # imports it on the workers
            yield library, measure_min_seconds(partial(create_dask_fit(library, WORKLOAD), *arrays), 2)


def print_table(options):
    X, y = generate_rows(WORKLOAD.spec._replace(n_rows=options.rows), options.seed)
    print_header(["case"], ["fit s", "relative to in memory", "peak MB"])
    baseline_seconds = measure_min_seconds(partial(create_boostcore(WORKLOAD).fit, X, y), 2)
    print_row("in memory, two threads", baseline_seconds, 1.0, "")
    if "stream" in options.cases:
        seconds, megabytes = measure_stream(X, y)
        print_row("streamed from Parquet", seconds, seconds / baseline_seconds, megabytes)
    if "dask" in options.cases:
        # The peers log to stdout, so the rows are printed after the cluster has closed.
        for library, seconds in list(measure_dask(X, y, ["boostcore", *options.peers])):
            print_row(f"two Dask workers, {library}", seconds, seconds / baseline_seconds, "")
