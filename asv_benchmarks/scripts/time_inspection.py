"""Times partial dependence with ICE curves, and permutation importance, against scikit-learn's functions.

Usage: python asv_benchmarks/scripts/time_inspection.py
Both libraries get the same grid and repeats on one thread. scikit-learn's functions run on the same
boostcore model, and on a HistGradientBoostingClassifier of the size of the fixed model.
"""

import time

import numpy as np
import pandas as pd
from sklearn import datasets, inspection
from sklearn.ensemble import HistGradientBoostingClassifier
from threadpoolctl import threadpool_limits

import boostcore

N_ROWS = 5000
TIMED_COLUMNS = ("x0", "x7", "x14")  # of partial dependence


def measure_seconds(function, *arguments, **options):
    start_time = time.process_time()
    function(*arguments, **options)
    return time.process_time() - start_time


def measure_scikit_learn(model, X, y, grids):
    dependence_seconds = sum(
        measure_seconds(
            inspection.partial_dependence, model, X, [name], custom_values={name: grid}, kind="both"
        )
        for name, grid in grids.items()
    )
    return dependence_seconds, measure_seconds(
        inspection.permutation_importance, model, X, y, scoring="neg_log_loss"
    )


def main():
    values, y = datasets.make_classification(2 * N_ROWS, 20, n_informative=10, flip_y=0.1, random_state=0)
    frame = pd.DataFrame(values).add_prefix("x")
    training, (X, y) = (frame[:N_ROWS], y[:N_ROWS]), (frame[N_ROWS:], y[N_ROWS:])
    reference = HistGradientBoostingClassifier(early_stopping=False, random_state=0).fit(*training)
    grids = {name: np.quantile(X[name], np.linspace(0.01, 0.99, 100)) for name in TIMED_COLUMNS}
    reference_model = measure_scikit_learn(reference, X, y, grids)
    print(f"{'model':8} {'function':24} {'seconds':>8} {'speedup, same model':>20} {'HistGB':>10}")
    for label, n_estimators in (("fixed", 100), ("default", "auto")):
        model = boostcore.BoostClassifier(n_estimators=n_estimators, n_jobs=1).fit(*training)
        seconds = {
            "partial_dependence": sum(
                measure_seconds(boostcore.partial_dependence, model, X, name, grid=grids[name], ice=True)
                for name in grids
            ),
            "permutation_importance": measure_seconds(boostcore.permutation_importance, model, X, y),
        }
        same_model = measure_scikit_learn(model, X, y, grids)
        for (name, value), same_seconds, reference_seconds in zip(
            seconds.items(), same_model, reference_model, strict=True
        ):
            speedups = f"{same_seconds / value:20.1f} {reference_seconds / value:10.1f}"
            print(f"{label:8} {name:24} {value:8.3f} {speedups}", flush=True)


if __name__ == "__main__":
    with threadpool_limits(1):
        main()
