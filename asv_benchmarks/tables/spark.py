"""Time from Parquet files to a model on a local Spark session, for boostcore and xgboost.spark."""

import os
import sys
import tempfile
from functools import partial

from benchmarks.datasets import generate_rows
from benchmarks.libraries import create_boostcore, create_xgboost
from benchmarks.timing import N_THREADS

import boostcore

from .common import measure_wall_and_cpu_seconds, print_header, print_row
from .large_data import WORKLOAD, write_parquet_files

N_WARMUP_ROWS = 20_000
LOOPBACK_ADDRESS = "127.0.0.1"
XGBOOST_PARAMETERS = ("n_estimators", "learning_rate", "reg_lambda", "grow_policy", "max_leaves", "max_depth")


def add_arguments(parser):
    parser.add_argument("--libraries", nargs="+", choices=list(FIT_FUNCTIONS), default=list(FIT_FUNCTIONS))
    parser.add_argument("--rows", type=int, default=4_000_000)


def fit_boostcore(table, workload):
    boostcore.spark.fit(create_boostcore(workload), table, target="y")


def fit_xgboost(table, workload):
    """On a CPU, xgboost.spark takes the features only as one vector column."""
    from pyspark.ml.feature import VectorAssembler
    from xgboost.collective import Config
    from xgboost.spark import SparkXGBClassifier

    parameters = create_xgboost(workload).get_params()
    classifier = SparkXGBClassifier(
        label_col="y",
        num_workers=N_THREADS,
        coll_cfg=Config(tracker_host_ip=LOOPBACK_ADDRESS),
        **{name: parameters[name] for name in XGBOOST_PARAMETERS},
    )
    assembler = VectorAssembler(inputCols=table.columns[:-1], outputCol="features", handleInvalid="keep")
    classifier.fit(assembler.transform(table))


FIT_FUNCTIONS = {"boostcore": fit_boostcore, "xgboost": fit_xgboost}


def start_session(directory):
    from pyspark.sql import SparkSession

    os.environ.update(
        SPARK_LOCAL_IP=LOOPBACK_ADDRESS, SPARK_LOCAL_HOSTNAME=LOOPBACK_ADDRESS, PYSPARK_PYTHON=sys.executable
    )
    options = {
        "spark.driver.host": LOOPBACK_ADDRESS,
        "spark.driver.memory": "4g",
        "spark.local.dir": directory,
        "spark.log.level": "ERROR",
        "spark.ui.enabled": "false",
        "spark.ui.showConsoleProgress": "false",
    }
    return SparkSession.builder.master(f"local[{N_THREADS}]").config(map=options).getOrCreate()


def print_table(options):
    X, y = generate_rows(WORKLOAD.spec._replace(n_rows=options.rows), options.seed)
    workload = WORKLOAD._replace(n_threads=1)
    results = {}
    with tempfile.TemporaryDirectory() as directory, start_session(directory) as session:
        paths = list(map(str, write_parquet_files(X, y, directory)))
        for library in options.libraries:
            fit_model = FIT_FUNCTIONS[library]
            # Starts the Python workers, and loads the library and Spark's classes.
            warmup_rows = session.read.parquet(paths[0]).limit(N_WARMUP_ROWS)
            fit_model(warmup_rows, workload._replace(n_estimators=1))
            results[library] = measure_wall_and_cpu_seconds(
                partial(fit_model, session.read.parquet(*paths), workload)
            )
    print_header(["library"], ["Parquet to model s", "CPU s", "relative to the first"])
    for library, (seconds, cpu_seconds) in results.items():
        print_row(library, seconds, cpu_seconds, seconds / results[options.libraries[0]][0])
