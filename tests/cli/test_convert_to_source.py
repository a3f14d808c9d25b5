import sqlite3
from contextlib import closing
from pathlib import Path

import pytest

FIT_COMMAND = "fit homes.csv --target price -o m.boost --n-estimators 20"


def test_converted_query_matches_predict_command(run_cli, homes):
    pandas = pytest.importorskip("pandas")
    assert run_cli(FIT_COMMAND).exit_status == 0
    assert (
        run_cli("convert m.boost -o m.sql --dialect sqlite --table main homes --keep price").exit_status == 0
    )
    with closing(sqlite3.connect(":memory:")) as connection:
        homes.to_sql("homes", connection)
        actual = pandas.read_sql(Path("m.sql").read_text("utf-8"), connection)
    expected = run_cli("predict m.boost homes.csv --keep price").read_frame()
    pandas.testing.assert_frame_equal(actual, expected, rtol=1e-9)


def test_convert_writes_c_and_rejects_sql_options_for_it(run_cli, homes):
    run_cli(FIT_COMMAND)
    assert "--table applies only to SQL" in run_cli("convert m.boost -o m.c --table t").get_error_line()
    assert run_cli("convert m.boost -o m.c").exit_status == 0
    assert "int boostcore_predict(" in Path("m.c").read_text("ascii")
