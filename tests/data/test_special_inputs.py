"""Containers and dtypes that need their own conversion."""

import datetime

import numpy as np
import pandas as pd
import polars as pl
import pyarrow
import pytest
from numpy.testing import assert_array_equal

from boostcore import BoostRegressor, BoostSurvival
from boostcore.data.ingest import schema_inference
from boostcore.data.ingest.schema_reader import as_table, infer_schema
from boostcore.data.limits import LIMITS

LABELS = ["a", "a", "b", None, "c"] * 40
ARROW_COLUMNS = {
    "string_view": pyarrow.array(LABELS, pyarrow.string_view()),
    "binary_view": pyarrow.array(LABELS, pyarrow.binary_view()),
    "run_end_encoded": pyarrow.array(["z", *LABELS], pyarrow.run_end_encoded("int32", pyarrow.string()))[1:],
    "run_end_encoded_view": pyarrow.RunEndEncodedArray.from_arrays(
        np.arange(1, len(LABELS) + 1), pyarrow.array(LABELS, pyarrow.string_view())
    ),
}


@pytest.mark.parametrize("is_pandas", [False, True])
@pytest.mark.parametrize("name", ARROW_COLUMNS)
def test_rows_of_arrow_types_without_take_kernel_are_selected(name, is_pandas):
    column = ARROW_COLUMNS[name]
    X = (
        pd.DataFrame({"a": pd.arrays.ArrowExtensionArray(column)})
        if is_pandas
        else pyarrow.table({"a": column})
    )
    y, weight = np.arange(len(LABELS)) % 5.0, np.arange(len(LABELS)) > 0
    actual = BoostRegressor(n_estimators=2).fit(X, y, weight).predict(X)
    expected = BoostRegressor(n_estimators=2).fit({"a": LABELS}, y, weight).predict({"a": LABELS})
    assert_array_equal(actual, expected)


def test_series_indexed_by_column_names_is_one_row():
    X = pd.DataFrame({"size": np.arange(60), "city": ["a", "b", None] * 20})
    X["date"] = pd.date_range("2024-01-01", periods=60)
    model = BoostRegressor(n_estimators=5).fit(X, X["size"] % 3 + X["size"])
    for row in (7, 8):
        assert_array_equal(model.predict(X.iloc[row][::-1]), model.predict(X)[[row]])
    assert_array_equal(model.explain(X.iloc[7]).values, model.explain(X.iloc[[7]]).values)
    with pytest.raises(ValueError, match="missing 1 column"):
        model.predict(X.iloc[7][:2])
    with pytest.raises(ValueError, match="Expected a 2D table"):
        model.predict(X["size"][:3])


@pytest.mark.parametrize(
    "to_durations",
    [
        lambda seconds: pd.Series(pd.to_timedelta(seconds, "s")),
        lambda seconds: pl.Series(seconds.astype("m8[s]").astype("m8[ms]")),
        lambda seconds: [datetime.timedelta(seconds=int(value)) for value in seconds],
    ],
    ids=["pandas", "polars", "list"],
)
def test_survival_durations_are_seconds(to_durations, rng):
    X = rng.normal(size=(200, 2))
    seconds, event = (1e6 * np.exp(-X[:, 0])).astype(np.int64), rng.random(200) < 0.7
    expected = BoostSurvival(n_estimators=5).fit(X, (seconds, event)).predict_survival(X, seconds[:3])
    model = BoostSurvival(n_estimators=5).fit(X, (to_durations(seconds), event))
    assert_array_equal(model.predict_survival(X, to_durations(seconds[:3])), expected)
    assert_array_equal(model.predict_survival(X, to_durations(seconds)[0]), expected[:, :1])


def test_missing_survival_duration_is_rejected():
    y = pd.DataFrame({"time": pd.to_timedelta([1, None, 2], "D"), "event": True})
    with pytest.raises(ValueError, match=r"time in y contains NaN.*row 1"):
        BoostSurvival(n_estimators=1).fit(np.eye(3), y)


@pytest.mark.parametrize("dtype", [float, bool, np.int64])
def test_sparse_dataframe_is_read_as_sparse_and_matches_dense(dtype, rng):
    frame = pd.DataFrame({"size": rng.normal(size=500), "item": rng.integers(30, size=500).astype(str)})
    X, dense = (pd.get_dummies(frame, sparse=is_sparse, dtype=dtype) for is_sparse in (True, False))
    for table in (X, dense):
        table.insert(5, "city", ["a", "b"] * 250)
    X["rare"] = pd.arrays.SparseArray([np.nan] * 400 + [0.0] * 100)  # an absent entry is missing
    dense["rare"] = X["rare"].sparse.to_dense()
    y = frame["size"] + frame["item"].astype(int) % 3 + (X["city"] == "a") + dense["rare"].isna()
    expected = BoostRegressor(n_estimators=10).fit(dense, y).predict(dense)
    model = BoostRegressor(n_estimators=10).fit(X, y)
    assert as_table(X, model.model_.schema).is_sparse
    assert_array_equal(model.predict(X), expected)
    assert_array_equal(model.predict(X.iloc[:, ::-1]), expected)


@pytest.mark.parametrize(
    "to_column",
    [
        np.asarray,
        pd.Categorical,
        lambda values: values.astype(str).astype(object),
        lambda values: pd.array(values.astype(str), "string"),
        lambda values: pl.Series(values.astype(str)),
        lambda values: pyarrow.array(values.astype(str)),
    ],
)
def test_label_limit_is_checked_after_the_first_chunk(to_column, monkeypatch):
    monkeypatch.setitem(LIMITS, "categories", 100)
    monkeypatch.setattr(schema_inference, "ROWS_PER_CHUNK", 16)
    with pytest.raises(ValueError, match=r"'id' has 1,000 categories"):
        infer_schema({"id": to_column(np.arange(1000))}, ["id"])
    assert infer_schema({"id": to_column(np.arange(1000) % 100)}, ["id"]).columns[0].n_categories == 100
