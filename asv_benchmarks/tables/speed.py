"""Fit time, prediction time, memory and loss relative to the best installed peer, at equal parameters."""

import sys
from functools import partial

import numpy as np
from benchmarks.datasets import generate_dataset, get_predict_method
from benchmarks.libraries import (
    ESTIMATOR_FACTORIES,
    INSTALLED_LIBRARIES,
    MAX_DEPTH,
    WORKLOADS,
    get_module_name,
    is_supported,
)
from benchmarks.library_comparison import measure_model
from benchmarks.timing import N_THREADS, measure_min_seconds

from .common import (
    compute_geometric_mean,
    create_process_pool,
    format_cell,
    print_header,
    print_row,
    read_peak_megabytes,
    reset_peak_memory,
)

MAX_LOSS_FACTOR = 1.1  # a peer whose loss exceeds the best peer's by more has not done equal work
SINGLE_ROW_BUDGET_SECONDS = 0.05
UNIT_FACTORS = {"fit": 1, "predict": 1e3, "row": 1e6, "memory": 1}


def add_arguments(parser):
    peers = INSTALLED_LIBRARIES[1:]
    parser.add_argument("--workloads", nargs="+", choices=WORKLOADS, default=list(WORKLOADS))
    parser.add_argument("--peers", nargs="+", choices=peers, default=peers)
    parser.add_argument("--threads", type=int, default=N_THREADS)
    parser.add_argument("--scale", type=float, default=1.0, help="multiplies the number of rows")
    parser.add_argument("--verbose", action="store_true", help="write each library's results to stderr")


def bind_single_row_prediction(library, model, X, is_classifier):
    """Return a function that predicts the first row of X through the library's fastest public call."""
    if isinstance(X, np.ndarray):
        if library == "hessboost":
            return partial(model.get_booster().predict_row, X[0])
        if library == "xgboost":
            return partial(model.get_booster().inplace_predict, X[:1])
        if get_module_name(library) == "lightgbm":
            return partial(model.booster_.predict, X[:1], num_threads=1)
    return partial(get_predict_method(model, is_classifier), X[:1])


def measure_library(library, workload, seed):
    """Return the measurements of one library. Memory is valid only in a new process."""
    data = generate_dataset(workload.spec, seed)
    model = ESTIMATOR_FACTORIES[library](workload.reduce_if_quick())
    reset_peak_memory()
    initial_megabytes = read_peak_megabytes()
    first_fit_seconds = measure_min_seconds(lambda: model.fit(data.X, data.y))
    megabytes = np.maximum(read_peak_megabytes() - initial_megabytes, 1)
    result = measure_model(model, data, workload.is_classification, first_fit_seconds)
    predict_row = bind_single_row_prediction(library, model, data.X_test, workload.is_classification)
    return result | {"row": measure_min_seconds(predict_row, SINGLE_ROW_BUDGET_SECONDS), "memory": megabytes}


def compare_with_peers(results):
    """Return the peer with the fastest fit, and the best peer's value over boostcore's for each measure."""
    peers = {library: result for library, result in results.items() if library != "boostcore"}
    max_loss = MAX_LOSS_FACTOR * min(result["loss"] for result in peers.values())
    peers = {library: result for library, result in peers.items() if result["loss"] <= max_loss}
    ratios = {
        measure: min(result[measure] for result in peers.values()) / value
        for measure, value in results["boostcore"].items()
    }
    return min(peers, key=lambda library: peers[library]["fit"]), ratios


def print_workloads(workloads):
    print_header(["workload", "dataset", "boosting rounds"], [])
    for name, workload in workloads.items():
        size = f"{workload.max_leaves} leaves" if workload.max_leaves else f"depth {MAX_DEPTH}"
        print_row(name, workload.spec.format_description(), f"{workload.n_estimators}, {size}")
    print()


def print_table(options):
    libraries = ["boostcore", *options.peers]
    workloads = {
        name: WORKLOADS[name].scale_rows(options.scale)._replace(n_threads=options.threads)
        for name in options.workloads
    }
    for name, workload in workloads.items():
        if not any(is_supported(peer, workload) for peer in options.peers):
            sys.exit(f"No peer in --peers {options.peers} supports the workload {name!r}.")
    print_workloads(workloads)
    print_header(
        ["workload", "fastest peer to fit"],
        ["fit s", "ratio", "batch ms", "ratio", "one row µs", "ratio", "MB", "ratio", "loss ratio"],
    )
    modules = ["boostcore.estimators.boosting", *map(get_module_name, libraries)]
    all_ratios = []
    with create_process_pool(1, modules, max_tasks_per_child=1) as pool:
        for name, workload in workloads.items():
            results = {
                library: pool.submit(measure_library, library, workload, options.seed).result()
                for library in libraries
                if is_supported(library, workload)
            }
            if options.verbose:
                for library, result in results.items():
                    values = (f"{measure}={format_cell(value)}" for measure, value in result.items())
                    print(name, library, *values, file=sys.stderr)
            fastest_peer, ratios = compare_with_peers(results)
            all_ratios.append([ratios[measure] for measure in (*UNIT_FACTORS, "loss")])
            cells = []
            for measure, factor in UNIT_FACTORS.items():
                cells += [factor * results["boostcore"][measure], ratios[measure]]
            print_row(name, fastest_peer, *cells, f"{ratios['loss']:.3f}")
    *mean_ratios, mean_loss_ratio = compute_geometric_mean(all_ratios)
    cells = [cell for ratio in mean_ratios for cell in ("", ratio)]
    print_row("geometric mean", "", *cells, f"{mean_loss_ratio:.3f}")
