"""Runs exported queries on the in-process engines, and compares any engine's result with `predict`."""

import sqlite3
from contextlib import closing

import numpy as np
import pandas as pd
import pytest
from reference.exported_models import get_offset_names, predict_expected

from boostcore.formats.exporting import export_model
from boostcore.model.class_labels import select_labels

TABLE_NAME = 'my "rows"; --'


def run_sqlite(query, frame):
    durations = {name: frame[name].dt.total_seconds() for name in frame.select_dtypes("timedelta")}
    with closing(sqlite3.connect(":memory:")) as connection:
        frame.assign(**durations).to_sql(TABLE_NAME, connection, index=False)
        cursor = connection.execute(query)
        return pd.DataFrame(cursor.fetchall(), columns=[column[0] for column in cursor.description])


def run_duckdb(query, frame):
    with pytest.importorskip("duckdb").connect(config={"threads": 1}) as connection:
        connection.execute("SET TimeZone = 'Asia/Tokyo'")
        connection.register(TABLE_NAME, frame)
        return connection.execute(query).df()


def run_exported_query(model, frame, path, dialect, run_query):
    offset = get_offset_names(frame) or None
    export_model(model, path, "sql", dialect=dialect, table=TABLE_NAME, keep="row index", offset=offset)
    result = run_query(path.read_bytes().decode(), frame.assign(**{"row index": np.arange(len(frame))}))
    return result.set_index("row index").sort_index()


def assert_query_matches_predict(model, frame, path, dialect, run_query):
    result = run_exported_query(model, frame, path, dialect, run_query)
    expected = predict_expected(model, frame)
    values = result.filter(regex="^probability" if model.is_classifier else "^prediction")
    np.testing.assert_allclose(values.to_numpy(float), expected, rtol=1e-11, atol=1e-11)
    if model.is_classifier:
        labels = select_labels(model, expected).reshape(len(frame), -1)
        assert result.filter(regex="^prediction").to_numpy().tolist() == labels.tolist()
    return result
