"""Runs the exported queries on a temporary PostgreSQL server and a local Spark session.

Run it with ci/test-sql-servers.
"""

import os
import shutil
import socket
import subprocess
import tempfile
from functools import partial

import numpy as np
import pandas as pd
import pytest
from reference.exported_models import CASES, make_fitted_case
from reference.sql_engines import TABLE_NAME, assert_query_matches_predict

LOOPBACK_ADDRESS = "127.0.0.1"
SESSION_TIME_ZONE = "America/Los_Angeles"  # results must not depend on it
SERVER_CASES = {**CASES, "default_model": partial(make_fitted_case, n_rows=1000)}
# The PostgreSQL type and the Spark type of each dtype. All other columns are strings.
COLUMN_TYPES = {
    "float64": ("float8", "double"),
    "float32": ("float4", "float"),
    "int64": ("bigint", "bigint"),
    "bool": ("boolean", "boolean"),
    "datetime64": ("timestamp", "timestamp_ntz"),
    "zoned": ("timestamptz", "timestamp"),
    "timedelta64": ("interval", "interval day to second"),
}


def get_column_types(series):
    name = "zoned" if isinstance(series.dtype, pd.DatetimeTZDtype) else str(series.dtype).partition("[")[0]
    return COLUMN_TYPES.get(name, ("text", "string"))


def convert_to_rows(frame):
    """Return rows of Python values. A missing float is NULL in even rows and NaN in odd rows."""

    def convert_value(value, keeps_nan):
        if pd.isna(value):
            return value if keeps_nan else None
        if isinstance(value, pd.Timedelta):
            return value.to_pytimedelta()
        return value.to_pydatetime() if isinstance(value, pd.Timestamp) else value

    columns = [
        [
            convert_value(value, series.dtype.kind == "f" and row % 2)
            for row, value in enumerate(series.tolist())
        ]
        for _, series in frame.items()
    ]
    return list(zip(*columns, strict=True))


@pytest.fixture(scope="module")
def postgresql():
    import psycopg
    from psycopg.sql import SQL, Identifier

    user = "nobody" if os.getuid() == 0 else None  # the server refuses to run as root

    def run_query(query, frame):
        table = Identifier(TABLE_NAME)
        columns = [Identifier(name) + SQL(f" {get_column_types(frame[name])[0]}") for name in frame]
        with connection.transaction(force_rollback=True), connection.cursor() as cursor:
            cursor.execute(SQL("CREATE TABLE {} ({})").format(table, SQL(", ").join(columns)))
            with cursor.copy(SQL("COPY {} FROM STDIN").format(table)) as copy:
                for row in convert_to_rows(frame):
                    copy.write_row(row)
            cursor.execute(query)
            return pd.DataFrame(cursor.fetchall(), columns=[column.name for column in cursor.description])

    with tempfile.TemporaryDirectory() as directory, socket.create_server((LOOPBACK_ADDRESS, 0)) as listener:
        port = listener.getsockname()[1]
        listener.close()
        if user:
            shutil.chown(directory, user)
        run = partial(subprocess.run, check=True, user=user, cwd=directory)
        run(["initdb", "--pgdata=data", "--username=test", "--auth=trust", "--encoding=UTF8", "--no-sync"])
        options = f"-h {LOOPBACK_ADDRESS} -p {port} -k '' -c jit=off -c timezone={SESSION_TIME_ZONE}"
        run(["pg_ctl", "start", "--pgdata=data", "--log=server.log", f"--options={options}"])
        try:
            with psycopg.connect(
                host=LOOPBACK_ADDRESS, port=port, user="test", dbname="postgres"
            ) as connection:
                yield run_query
        finally:
            run(["pg_ctl", "stop", "--pgdata=data", "--mode=immediate"])


@pytest.fixture(scope="module")
def spark(tmp_path_factory):
    from pyspark.sql import SparkSession
    from pyspark.sql.types import StructType

    def run_query(query, frame):
        fields = [f"c{index} {get_column_types(frame[name])[1]}" for index, name in enumerate(frame)]
        table = session.createDataFrame(convert_to_rows(frame), StructType.fromDDL(", ".join(fields)))
        table.toDF(*frame).createOrReplaceTempView(f"`{TABLE_NAME}`")
        result = session.sql(query)
        return pd.DataFrame(map(tuple, result.collect()), columns=result.columns)

    settings = {
        "spark.master": "local[1]",
        "spark.driver.host": LOOPBACK_ADDRESS,
        "spark.driver.bindAddress": LOOPBACK_ADDRESS,
        "spark.ui.enabled": "false",
        "spark.sql.codegen.wholeStage": "false",
        "spark.sql.codegen.factoryMode": "NO_CODEGEN",
        "spark.sql.subexpressionElimination.enabled": "false",
        "spark.sql.session.timeZone": SESSION_TIME_ZONE,
        "spark.sql.warehouse.dir": str(tmp_path_factory.mktemp("warehouse")),
    }
    with SparkSession.builder.config(map=settings).getOrCreate() as session:
        yield run_query


@pytest.mark.parametrize("case", SERVER_CASES)
@pytest.mark.parametrize("dialect", ["postgresql", "spark"])
def test_query_matches_predict(request, tmp_path, dialect, case):
    model, frame = SERVER_CASES[case](np.random.default_rng(0))
    run_query = request.getfixturevalue(dialect)
    assert_query_matches_predict(model, frame, tmp_path / "model.sql", dialect, run_query)
