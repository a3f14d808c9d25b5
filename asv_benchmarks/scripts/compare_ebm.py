"""Compares additive models with InterpretML's default EBM: test loss and CPU seconds on one thread.

Usage: python asv_benchmarks/scripts/compare_ebm.py [--pairwise] [FILE.parquet ...]
Needs the package interpret-core. A file has a column "target": 0 and 1, or numbers for regression.
Without files, it uses scikit-learn's diabetes and breast cancer tables.
"""

import argparse
import time
from pathlib import Path

import numpy as np
import pandas as pd
from interpret.glassbox import ExplainableBoostingClassifier, ExplainableBoostingRegressor
from sklearn import datasets, metrics

from boostcore import BoostClassifier, BoostRegressor

MAX_TRAINING_ROWS = 8000


def measure_model(model, frame, is_binary):
    """Fit on 70% of the shuffled rows, and return the log loss or RMSE on the others, and the fit time."""
    X = frame.sample(frac=1, random_state=0)
    y = X.pop("target").to_numpy()
    n_training_rows = min(int(0.7 * len(X)), MAX_TRAINING_ROWS)
    start_time = time.process_time()
    model.fit(X[:n_training_rows], y[:n_training_rows])
    seconds = time.process_time() - start_time
    X_test, y_test = X[n_training_rows:], y[n_training_rows:]
    if is_binary:
        return metrics.log_loss(y_test, model.predict_proba(X_test)), seconds
    return metrics.root_mean_squared_error(y_test, model.predict(X_test)), seconds


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("files", nargs="*", type=Path)
    parser.add_argument("--pairwise", action="store_true", help="Allow pairs in both models.")
    arguments = parser.parse_args()
    frames = {path.stem: pd.read_parquet(path) for path in arguments.files} or {
        "diabetes": datasets.load_diabetes(as_frame=True).frame,
        "breast_cancer": datasets.load_breast_cancer(as_frame=True).frame,
    }
    constraint, ebm_options = (
        ("pairwise", {}) if arguments.pairwise else ("no_interactions", {"interactions": 0})
    )
    print(f"{'table':20} {'loss':>10} {'EBM':>10} {'seconds':>8} {'EBM':>8}")
    for name, frame in frames.items():
        is_binary = bool(np.isin(frame["target"], (0, 1)).all())
        model = (BoostClassifier if is_binary else BoostRegressor)(
            interaction_constraints=constraint, n_jobs=1
        )
        ebm = (ExplainableBoostingClassifier if is_binary else ExplainableBoostingRegressor)(
            n_jobs=1, **ebm_options
        )
        (loss, seconds), (ebm_loss, ebm_seconds) = (
            measure_model(item, frame, is_binary) for item in (model, ebm)
        )
        print(f"{name:20} {loss:10.5g} {ebm_loss:10.5g} {seconds:8.2f} {ebm_seconds:8.2f}", flush=True)


if __name__ == "__main__":
    main()
