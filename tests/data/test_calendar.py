"""Calendar features match pandas, in the column's zone, through every prediction path."""

from zoneinfo import ZoneInfo

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from boostcore import BoostRegressor, Dataset, load
from boostcore.data.derived.calendar import fit_calendar_transform
from boostcore.data.ingest.schema_reader import as_table, infer_schema
from boostcore.data.table_views import read_column


def fit_transform(X):
    schema = infer_schema(X)
    values = read_column(as_table(X, schema), 0)
    return fit_calendar_transform(schema, 0, values), values


def make_shifts(n_rows=1500):
    """Return times in New York, and a target that is high during office hours there."""
    seconds = np.random.default_rng(0).integers(1.6e9, 1.66e9, n_rows)
    times = pd.to_datetime(seconds, unit="s", utc=True).tz_convert("America/New_York")
    return pd.DataFrame({"time": times}), (
        (times.hour >= 9) & (times.hour < 17) & (times.day_of_week < 5)
    ) * 1.0


@pytest.mark.parametrize("zone", [None, "UTC", "Europe/London", "Australia/Lord_Howe", "+05:30"])
def test_calendar_parts_match_pandas(zone, rng):
    times = pd.to_datetime(
        rng.integers(-4e9 if zone is None else 0, 2e9, 4000), unit="s", utc=zone is not None
    )
    times = times if zone is None else times.tz_convert(zone)
    transform, values = fit_transform(pd.DataFrame({"time": times}))
    actual = np.empty((len(values), 4))
    transform.transform_block(values[:, None], actual)
    leap_day_of_year = times.day_of_year + ((times.month > 2) & ~times.is_leap_year)
    time_of_day = times.hour * 3600 + times.minute * 60 + times.second
    assert_array_equal(actual, np.column_stack([time_of_day, times.day_of_week, times.day, leap_day_of_year]))
    assert_array_equal([transform.transform_row([value]) for value in values[:200]], actual[:200])
    assert np.isnan(transform.transform_row([np.nan])).all()


@pytest.mark.parametrize(
    ("frequency", "n_rows", "expected"),
    [
        ("min", 600, None),
        ("h", 100, ("time_of_day",)),
        ("D", 60, ("weekday",)),
        ("D", 800, ("weekday", "day_of_month", "day_of_year")),
        ("W", 150, ("day_of_month", "day_of_year")),
        ("MS", 60, ("day_of_year",)),
    ],
)
def test_parts_follow_range_and_resolution(frequency, n_rows, expected):
    transform, _ = fit_transform(
        pd.DataFrame({"time": pd.date_range("2020-01-01", periods=n_rows, freq=frequency)})
    )
    assert (transform and transform.parts) == expected


@pytest.mark.parametrize(
    "convert",
    [
        pl.from_pandas,
        pa.Table.from_pandas,
        lambda X: X.astype(pd.ArrowDtype(pa.timestamp("s", "America/New_York"))),
        lambda X: [
            {"time": time.to_pydatetime().astimezone(ZoneInfo("America/New_York"))} for time in X["time"]
        ],
        lambda X: X.assign(time=X["time"].dt.tz_convert("dateutil/America/New_York")),
    ],
)
def test_schema_records_zone_of_every_container(convert):
    assert infer_schema(convert(make_shifts(20)[0])).columns[0].time_zone == "America/New_York"


def test_schema_records_offset_of_strings():
    times = [f"2024-01-{day:02}T09:30:00+05:30" for day in range(1, 20)]
    assert infer_schema({"time": times}).columns[0].time_zone == "+0530"


def test_fixed_rounds_learn_local_time_through_every_path(tmp_path):
    import onnxruntime

    X, y = make_shifts()
    model = BoostRegressor(n_estimators=40, learning_rate=0.3).fit(X[:1200], y[:1200])
    X, y = X[1200:], y[1200:]
    expected = model.predict(X)
    assert np.mean((expected > 0.5) == y) > 0.98
    assert_array_equal(model.predict(X.assign(time=X["time"].dt.tz_convert("Asia/Tokyo"))), expected)
    assert model.predict({"time": X["time"].iloc[0].isoformat()})[0] == expected[0]
    assert_array_equal(model.feature_importances_, [1.0])
    explanation = model.explain(X)
    assert_allclose(explanation.values[:, 0] + explanation.base_values, expected, atol=1e-12)
    model.save(tmp_path / "model.boost")
    assert_array_equal(load(tmp_path / "model.boost").predict(X), expected)
    model.export(tmp_path / "model.onnx", format="onnx")
    nanoseconds = X["time"].dt.as_unit("ns").astype("int64").to_numpy()[:, None]
    actual = onnxruntime.InferenceSession(tmp_path / "model.onnx").run(None, {"time": nanoseconds})[0]
    assert_allclose(actual.ravel(), expected, atol=1e-6)


def test_stream_gives_same_calendar_model():
    X, y = make_shifts(600)
    stream = Dataset.from_batches([X[:250], X[250:]])
    expected, actual = (BoostRegressor(n_estimators=5).fit(rows, y).predict(X) for rows in (X, stream))
    assert_array_equal(actual, expected)


def test_difference_of_datetimes_is_learned(rng):
    ordered = pd.to_datetime(rng.integers(1.5e9, 1.7e9, 800), unit="s")
    days = rng.uniform(0, 10, 800)
    X = pd.DataFrame({"ordered": ordered, "delivered": ordered + pd.to_timedelta(days, "D")})
    assert BoostRegressor(n_estimators=50).fit(X[:600], days[:600]).score(X[600:], days[600:]) > 0.99


@pytest.mark.parametrize("parameters", [{"derived_features": False}, {"monotone_constraints": {"time": 1}}])
def test_calendar_features_can_be_excluded(parameters):
    assert len(BoostRegressor(n_estimators=3, **parameters).fit(*make_shifts(300)).model_.derived) == 0
