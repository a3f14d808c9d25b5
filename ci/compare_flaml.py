"""Compare the test loss that FLAML reaches with its LightGBM learner and with boostcore's, in equal time.

Needs flaml[automl] and pyarrow. Each table is split into 75% training rows and 25% test rows.
"""

import argparse
import time
from pathlib import Path

import numpy as np
import pandas as pd
from flaml import AutoML
from sklearn.metrics import log_loss, root_mean_squared_error
from sklearn.model_selection import train_test_split

from boostcore.integrations.flaml import BoostLearner

MAX_CLASSES = 30  # a target with more distinct values is a regression


def measure_loss(frame: pd.DataFrame, target: str, learner: str, seconds: float, seed: int) -> float:
    is_regression = frame[target].nunique() > MAX_CLASSES
    y = frame[target] if is_regression else pd.Series(pd.factorize(frame[target])[0])
    X_train, X_test, y_train, y_test = train_test_split(frame.drop(columns=target), y, random_state=seed)
    automl = AutoML()
    automl.add_learner("boostcore", BoostLearner)
    task, metric = ("regression", "rmse") if is_regression else ("classification", "log_loss")
    options = {"estimator_list": [learner], "time_budget": seconds, "seed": seed, "n_jobs": 1, "verbose": 0}
    automl.fit(X_train, y_train, task=task, metric=metric, **options)
    if is_regression:
        return root_mean_squared_error(y_test, automl.predict(X_test))
    return log_loss(y_test, automl.predict_proba(X_test))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("tables", nargs="+", metavar="PARQUET_FILE:TARGET")
    parser.add_argument("--seconds", type=float, default=10, help="The time budget of each search.")
    parser.add_argument("--seeds", type=int, default=1, help="The number of splits to average.")
    parser.add_argument("--cpu-time", action="store_true", help="Count CPU time, for a busy machine.")
    parser.add_argument(
        "--drop", nargs="+", default=[], metavar="COLUMN", help="Columns that are no features."
    )
    arguments = parser.parse_args()
    if arguments.cpu_time:
        time.time = time.monotonic = time.process_time
    print("| data | LightGBM | boostcore | change |\n" + "| --- " * 4 + "|")
    for table in arguments.tables:
        path, _, target = table.rpartition(":")
        frame = pd.read_parquet(path).drop(columns=arguments.drop, errors="ignore")
        peer_loss, loss = (
            np.mean(
                [
                    measure_loss(frame, target, name, arguments.seconds, seed)
                    for seed in range(arguments.seeds)
                ]
            )
            for name in ("lgbm", "boostcore")
        )
        print(
            f"| {Path(path).stem} | {peer_loss:.5g} | {loss:.5g} | {loss / peer_loss - 1:+.1%} |", flush=True
        )


if __name__ == "__main__":
    main()
