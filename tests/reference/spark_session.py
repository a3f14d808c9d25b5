"""A Spark session on the loopback interface, and the rows that the Spark tests train on."""

import os
import sys
import tempfile
from contextlib import contextmanager
from pathlib import Path
from unittest.mock import patch

import numpy as np
import pandas as pd
import pyspark
from pyspark.sql import SparkSession

from boostcore.formats.model_file import to_bytes

JAVA_OPTIONS = "-XX:TieredStopAtLevel=1 -XX:+UseSerialGC"  # halves the CPU time of a short session


@contextmanager
def start_session(master, directory, **options):
    """Yield a session whose files are in `directory`. Its JVM has exited when the context does."""
    spark_home = Path(tempfile.mkdtemp(dir=directory))  # local-cluster writes its executors' logs there
    for name in ("bin", "jars", "python"):
        (spark_home / name).symlink_to(Path(pyspark.__path__[0], name))
    environment = {
        "SPARK_LOCAL_IP": "127.0.0.1",
        "SPARK_LOCAL_HOSTNAME": "127.0.0.1",
        "SPARK_HOME": str(spark_home),
        "SPARK_SCALA_VERSION": "2.13",
        "PYSPARK_PYTHON": sys.executable,
    }
    options = {
        "spark.driver.host": "127.0.0.1",
        "spark.driver.bindAddress": "127.0.0.1",
        "spark.driver.extraJavaOptions": JAVA_OPTIONS,
        "spark.executor.extraJavaOptions": JAVA_OPTIONS,
        "spark.local.dir": str(directory),
        "spark.log.level": "OFF",
        "spark.sql.session.timeZone": "UTC",
        "spark.sql.shuffle.partitions": "3",
        "spark.sql.warehouse.dir": str(directory / "warehouse"),
        "spark.ui.enabled": "false",
        "spark.ui.showConsoleProgress": "false",
        **options,
    }
    with patch.dict(os.environ, environment):
        session = SparkSession.builder.master(master).config(map=options).getOrCreate()
    gateway = session.sparkContext._gateway
    try:
        yield session
    finally:
        session.stop()
        gateway.shutdown()
        gateway.proc.stdin.close()  # which ends the JVM
        gateway.proc.wait(60)
        pyspark.SparkContext._gateway = pyspark.SparkContext._jvm = None


def make_frame(n_rows):
    rng = np.random.default_rng(0)
    frame = pd.DataFrame(rng.normal(size=(n_rows, 3)), columns=["a", "b", "price.eur"])
    frame["town"] = [f"t{code}" for code in rng.integers(40, size=n_rows)]
    frame["count"] = pd.array(np.where(frame["b"] > 1, None, rng.integers(9, size=n_rows)), "Int64")
    frame["time"] = pd.Timestamp("2024-01-01", tz="UTC") + pd.to_timedelta(
        rng.integers(9000, size=n_rows), "h"
    )
    signal = frame["a"] * frame["b"] + frame["town"].str.endswith("3") + (frame["time"].dt.day_of_week > 4)
    return frame.assign(y=signal + rng.normal(size=n_rows) / 2)


def assert_same_model(actual, expected):
    assert to_bytes(actual.model_) == to_bytes(expected.model_)
