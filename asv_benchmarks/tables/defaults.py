"""Test loss and CPU time with each library's default parameters, on datasets that need no download."""

import time
from functools import partial
from importlib import import_module

import numpy as np
from benchmarks.datasets import (
    CATEGORICAL_COLUMNS,
    DatasetSpec,
    TrainTestSplit,
    compute_test_loss,
    generate_dataset,
)
from benchmarks.libraries import INSTALLED_LIBRARIES
from benchmarks.timing import IS_QUICK, N_THREADS, measure_min_seconds
from sklearn import datasets
from sklearn.model_selection import train_test_split

from .common import compute_geometric_mean, create_process_pool, print_header, print_row

BUNDLED_SPLIT_COUNTS = {"iris": 3, "wine": 3, "breast_cancer": 3, "diabetes": 3, "digits": 1}
SYNTHETIC_SPECS = {
    "synthetic regression": DatasetSpec(5_000, 20),
    "synthetic binary": DatasetSpec(5_000, 20, 2),
    "synthetic multiclass": DatasetSpec(3_000, 12, 4),
    "synthetic categorical": DatasetSpec(5_000, 16, 2, "frame"),
}
DATASET_NAMES = [*BUNDLED_SPLIT_COUNTS, *SYNTHETIC_SPECS]
# The class name prefix, and the parameters that select one thread, no logging and categorical support.
ESTIMATORS = {
    "boostcore": ("Boost", {"n_jobs": 1, "verbose": 0}),
    "catboost": ("CatBoost", {"thread_count": 1, "verbose": 0, "allow_writing_files": False}),
    "lightgbm": ("LGBM", {"n_jobs": 1, "verbose": -1}),
    "xgboost": ("XGB", {"n_jobs": 1, "enable_categorical": True}),
}


def add_arguments(parser):
    peers = [library for library in INSTALLED_LIBRARIES[1:] if library in ESTIMATORS]
    parser.add_argument("--datasets", nargs="+", choices=DATASET_NAMES, default=DATASET_NAMES)
    parser.add_argument("--peers", nargs="+", choices=peers, default=peers)


def load_split(name, seed, split_index):
    """Return a TrainTestSplit with a random quarter of a bundled dataset as the test set."""
    if name in SYNTHETIC_SPECS:
        return generate_dataset(SYNTHETIC_SPECS[name], seed)
    X, y = getattr(datasets, f"load_{name}")(return_X_y=True)
    random_state = np.random.RandomState([seed, split_index])
    X, X_test, y, y_test = train_test_split(
        X, y, test_size=0.25, random_state=random_state, stratify=y if y.dtype.kind == "i" else None
    )
    return TrainTestSplit(X, y, X_test, y_test)


def measure_defaults(library, name, seed):
    """Return the test loss and the CPU seconds of a fit, both averaged over the splits."""
    class_prefix, parameters = ESTIMATORS[library]
    results = []
    for split_index in range(1 if IS_QUICK else BUNDLED_SPLIT_COUNTS.get(name, 1)):
        data = load_split(name, seed, split_index)
        is_classifier = data.y.dtype.kind == "i"
        if library == "catboost" and not isinstance(data.X, np.ndarray):
            parameters = parameters | {"cat_features": CATEGORICAL_COLUMNS}
        class_name = class_prefix + ("Classifier" if is_classifier else "Regressor")
        model = getattr(import_module(library), class_name)(**parameters)
        seconds = measure_min_seconds(partial(model.fit, data.X, data.y), clock=time.process_time)
        results.append((compute_test_loss(model, data, is_classifier), seconds))
    return np.mean(results, axis=0)


def print_table(options):
    libraries = ["boostcore", *options.peers]
    loss_headers = [f"{peer} loss ratio" for peer in options.peers]
    time_headers = [f"{peer} CPU ratio" for peer in options.peers]
    print_header(["dataset"], ["loss", *loss_headers, "CPU s", *time_headers])
    all_ratios = []
    with create_process_pool(N_THREADS, ["boostcore.estimators.boosting", *options.peers]) as pool:
        futures = {
            name: [pool.submit(measure_defaults, library, name, options.seed) for library in libraries]
            for name in options.datasets
        }
        for name, dataset_futures in futures.items():
            results = np.array([future.result() for future in dataset_futures])  # (n_libraries, 2)
            all_ratios.append(results[1:] / results[0])
            print_ratios(name, *results[0], all_ratios[-1])
    print_ratios("geometric mean", "", "", compute_geometric_mean(all_ratios))


def print_ratios(name, loss, seconds, ratios):
    print_row(name, loss, *(f"{ratio:.3f}" for ratio in ratios[:, 0]), seconds, *ratios[:, 1])
