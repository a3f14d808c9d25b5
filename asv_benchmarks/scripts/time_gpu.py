"""Time fits, prediction and SHAP values on one GPU, and print a Markdown table.

A fit starts from a float32 NumPy array, so it includes the upload and the binning. Prediction and SHAP start
from a CuPy array. Each time is the minimum of --repeats calls. Libraries that are not installed are skipped.
"""

import argparse
import importlib
import importlib.util
import time
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from sklearn.metrics import log_loss, root_mean_squared_error

N_TEST_ROWS = 100_000
N_PREDICTED_ROWS = 1_000_000
N_EXPLAINED_ROWS = 20_000
MAX_DEPTH = 8
LIBRARIES = ("boostcore", "xgboost", "bonsai", "falcata")


class Workload(NamedTuple):
    n_rows: int
    n_columns: int
    n_rounds: int
    is_binary: bool
    max_leaves: int | None = None  # None grows depthwise to MAX_DEPTH

    def describe(self) -> str:
        task = "binary" if self.is_binary else "regression"
        size = f"{self.max_leaves} leaves" if self.max_leaves else f"depth {MAX_DEPTH}"
        return f"{self.n_rows:,} x {self.n_columns:,}, {task}, {self.n_rounds} trees of {size}"


WORKLOADS = {
    "small": Workload(100_000, 50, 500, is_binary=True),
    "tall": Workload(10_000_000, 28, 500, is_binary=True),
    "lossguide": Workload(10_000_000, 28, 200, is_binary=False, max_leaves=255),
    "wide": Workload(400_000, 2000, 50, is_binary=True),
}


def make_data(cupy: Any, workload: Workload) -> tuple[np.ndarray, np.ndarray]:
    """Return N_TEST_ROWS test rows followed by the training rows. Twenty columns are informative."""
    rng = cupy.random.default_rng(0)
    X = rng.standard_normal((N_TEST_ROWS + workload.n_rows, workload.n_columns), dtype=np.float32)
    signal = sum(cupy.sin(2 * X[:, column]) * (X[:, column + 1] > 0) for column in range(19))
    y = (signal + rng.standard_normal(len(X), dtype=np.float32)).get()
    return X.get(), (y > 0).astype(np.int32) if workload.is_binary else y


def create_estimator(library: str, workload: Workload) -> Any:
    prefix = {"boostcore": "Boost", "xgboost": "XGB", "bonsai": "Bonsai", "falcata": "Falcata"}[library]
    suffix = "Classifier" if workload.is_binary else "Regressor"
    max_depth = None if workload.max_leaves else MAX_DEPTH
    n_leaves = workload.max_leaves or 2**MAX_DEPTH
    common = {"n_estimators": workload.n_rounds, "device": "cuda"}
    common["grow_policy"] = "depthwise" if max_depth else "lossguide"
    params = {
        "boostcore": {**common, "max_depth": max_depth, "max_leaves": workload.max_leaves, "verbose": 0},
        "xgboost": {**common, "max_depth": max_depth or 0, "max_leaves": workload.max_leaves or 0},
        "bonsai": {
            "n_iters": workload.n_rounds,
            "grower": "cuda_depthwise" if max_depth else "cuda_leafwise",
            "max_depth": max_depth or 30,
            "max_leaves": n_leaves,
            "max_bin": 255,
        },
        "falcata": {
            "n_estimators": workload.n_rounds,
            "device_type": "cuda",
            "quant_mode": "stochastic",
            "max_depth": max_depth or -1,
            "num_leaves": n_leaves,
            "min_child_samples": 1,
            "min_child_weight": 1,
            "reg_lambda": 1,
            "verbose": -1,
        },
    }[library]
    return getattr(importlib.import_module(library), prefix + suffix)(learning_rate=0.1, **params)


def measure_library(
    cupy: Any, library: str, workload: Workload, X: np.ndarray, y: np.ndarray, n_repeats: int
) -> list[str]:
    """Return the table cells: fit seconds, test loss, prediction milliseconds and SHAP seconds."""

    def measure_seconds(function: Callable[[], Any], n_calls: int) -> float:
        times = []
        for _ in range(n_calls):
            start = time.perf_counter()
            function()
            cupy.cuda.Device().synchronize()
            times.append(time.perf_counter() - start)
        return min(times)

    X_test, y_test = X[:N_TEST_ROWS], y[:N_TEST_ROWS]
    create_estimator(library, workload._replace(n_rounds=2)).fit(X_test[:20_000], y_test[:20_000])  # warms up
    model = create_estimator(library, workload)
    fit_seconds = measure_seconds(lambda: model.fit(X[N_TEST_ROWS:], y[N_TEST_ROWS:]), n_repeats)
    predict = model.predict_proba if workload.is_binary else model.predict
    loss = (log_loss if workload.is_binary else root_mean_squared_error)(y_test, predict(X_test))
    cells = [f"{fit_seconds:.2f}", f"{loss:.4f}"]
    if library not in ("boostcore", "xgboost"):  # the others take no CuPy array
        return [*cells, "", ""]
    rows = cupy.asarray(X[:N_PREDICTED_ROWS])

    def explain_rows() -> Any:
        if library == "boostcore":
            return model.explain(rows[:N_EXPLAINED_ROWS])
        matrix = importlib.import_module("xgboost").DMatrix(rows[:N_EXPLAINED_ROWS])
        return model.get_booster().predict(matrix, pred_contribs=True)

    # The first call uploads the model.
    predict_seconds = measure_seconds(lambda: predict(rows), n_repeats + 1)
    return [*cells, f"{1e3 * predict_seconds:.1f}", f"{measure_seconds(explain_rows, n_repeats + 1):.3f}"]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--workloads", nargs="+", choices=WORKLOADS, default=list(WORKLOADS))
    parser.add_argument("--libraries", nargs="+", choices=LIBRARIES, default=LIBRARIES)
    parser.add_argument("--repeats", type=int, default=2)
    options = parser.parse_args()
    cupy = importlib.import_module("cupy")
    print("| Workload | Library | Fit, s | Test loss | Predict, ms | SHAP, s |\n" + "| --- " * 6 + "|")
    for name in options.workloads:
        workload = WORKLOADS[name]
        X, y = make_data(cupy, workload)
        description = workload.describe()
        for library in filter(importlib.util.find_spec, options.libraries):
            cupy.get_default_memory_pool().free_all_blocks()
            cells = measure_library(cupy, library, workload, X, y, options.repeats)
            print("|", " | ".join([description, library, *cells]), "|", flush=True)
            description = ""


if __name__ == "__main__":
    main()
