import datetime

import numpy as np
import pytest

from boostcore import BoostRegressor, Dataset, load
from boostcore.data.ingest.schema_inference import scan_table
from boostcore.data.ingest.schema_reader import (
    as_table,
    get_record_reader,
    infer_schema,
    merge_table_statistics,
)
from boostcore.data.string_format import create_string_options
from boostcore.data.table_views import read_column

NAN = float("nan")


def convert_strings(values, decimal=None, date_format=None):
    """Return the schema entry and the converted values, which must be equal for a table and for records."""
    X = {"x": values}
    schema = infer_schema(X, string_options=create_string_options(decimal, date_format))
    converted = read_column(as_table(X, schema), 0)
    np.testing.assert_array_equal([get_record_reader(schema)({"x": value})[0] for value in values], converted)
    return schema.columns[0], converted


def to_seconds(text):
    return datetime.datetime.fromisoformat(text).replace(tzinfo=datetime.UTC).timestamp()


@pytest.mark.parametrize(
    ("values", "expected"),
    [
        (["1.5", " ", "?", " -2e3 ", None, "inf"], [1.5, NAN, NAN, -2000, NAN, np.inf]),
        (["1", "2", "N/A"], [1, 2, NAN]),
        (["1.250", "900"], [1.25, 900]),
        (["$1,234.50", "-$5", "($7.25)", "3"], [1234.5, -5, -7.25, 3]),
        (["US$1,234", "US$900"], [1234, 900]),
        (["1.234,5 €", "7,25\u00a0€"], [1234.5, 7.25]),
        (["1\u202f234,5", "\u22120,5", "3,5-"], [1234.5, -0.5, -3.5]),
        (["1'234.5", "12,34,567"], [1234.5, 1234567]),
        (["12%", "1.1 %", "0"], [0.12, 0.011, 0]),
        (["21.1 kmpl", "9 kmpl"], [21.1, 9]),
        (["1 year", "2 years"], [1, 2]),
        ([1.5, "?", "2.5", 3], [1.5, NAN, 2.5, 3]),
        ([*(f"{index}.5" for index in range(40)), "unknown"], [*np.arange(40) + 0.5, NAN]),
    ],
)
def test_numbers_are_parsed(values, expected):
    column, converted = convert_strings(values)
    assert column.kind == "number"
    np.testing.assert_array_equal(converted, expected)


@pytest.mark.parametrize(
    ("values", "expected"),
    [
        (["2004-12-31", "2004-02-01T10:30:00+01:00"], ["2004-12-31", "2004-02-01T09:30"]),
        (["31/12/2004", "01/02/2004 9:30"], ["2004-12-31", "2004-02-01T09:30"]),
        (["12/31/04", "1/2/04 12:05 AM"], ["2004-12-31", "2004-01-02T00:05"]),
        (["31.12.2004 23:00:01 UTC", "2004/2/1"], ["2004-12-31T23:00:01", "2004-02-01"]),
        (["Friday, December 31st, 2004", "01-FEB-04 1:00 pm"], ["2004-12-31", "2004-02-01T13:00"]),
        (["2004-12", "Feb-2004"], ["2004-12-01", "2004-02-01"]),
    ],
)
def test_datetimes_are_parsed(values, expected):
    column, converted = convert_strings(values)
    assert column.kind == "datetime"
    assert converted.tolist() == list(map(to_seconds, expected))


def test_durations_are_parsed():
    column, converted = convert_strings(["09:30", "100:00:01.5"])
    assert (column.kind, converted.tolist()) == ("duration", [34_200, 360_001.5])


@pytest.mark.parametrize(
    "values",
    [
        ["02134", *map(str, range(10_000, 10_100))],
        ["1", "2", "3"],
        ["1", "2", "3+"],
        ["4G", "5G"],
        ["900", "1.2K", "3.4K", "1.1M"],
        ["1.2.10", "1.3.11"],
        ["NA", "?"],
        ["true", "false"],
        ["2 rooms with a view", "3 rooms near the park"],
        [str(2**60 + index) for index in range(50)],
    ],
)
def test_labels_are_not_parsed(values):
    assert convert_strings(values)[0].labels.tolist() == sorted(values)


def test_declared_categories_are_not_parsed():
    pandas = pytest.importorskip("pandas")
    X = pandas.DataFrame({"a": pandas.Categorical(["1.5", "2.5"]), "b": ["01/02/2004", "03/04/2004"]})
    assert [column.kind for column in infer_schema(X, ["b"]).columns] == ["category", "category"]


@pytest.mark.parametrize(
    ("values", "options", "expected"),
    [
        (["1,250", "900"], {"decimal": "point"}, 1250),
        (["1,250", "900"], {"decimal": "comma"}, 1.25),
        (["01/02/2004", "03/04/2004"], {"date_format": "%d/%m/%Y"}, to_seconds("2004-02-01")),
        (["01/02/2004 06:00", "03/04/2004"], {"date_format": ["%m/%d/%Y"]}, to_seconds("2004-01-02T06:00")),
    ],
)
def test_ambiguous_format_requires_parameter(values, options, expected):
    X = {"cell": values}
    with pytest.raises(ValueError, match=f"column 'cell' is ambiguous.*{next(iter(options))}="):
        BoostRegressor(n_estimators=1).fit(X, [0, 1])
    schemas = [
        BoostRegressor(n_estimators=1, **options).fit(X, [0, 1]).model_.schema,
        Dataset(X, **options).schema,
        Dataset.from_batches([X], **options).schema,
    ]
    assert [get_record_reader(schema)({"cell": values[0]}) for schema in schemas] == [[expected]] * 3


def test_format_is_independent_of_partitioning():
    X = {"date": ["01/02/2004", "03/04/2004", "31/12/2004"], "price": ["1,250", "?", "2,5"]}
    partitions = [{name: values[row : row + 1] for name, values in X.items()} for row in range(3)]
    expected = [column.string_format for column in infer_schema(X).columns]
    assert (expected[0].date_order, expected[1].decimal) == ("dmy", "comma")
    for ordered_partitions in (partitions, partitions[::-1]):
        schema = merge_table_statistics(map(scan_table, ordered_partitions))
        assert [column.string_format for column in schema.columns] == expected


@pytest.fixture
def string_table():
    """Columns of strings, the same columns with native types, and y."""
    rng = np.random.default_rng(0)
    prices = rng.uniform(0, 5000, 200).round(2)
    dates = np.datetime64("2020-01-01") + rng.integers(0, 900, 200).astype("m8[D]")
    strings = {
        "price": [f"${price:,.2f}" for price in prices],
        "date": [date.strftime("%d/%m/%Y") for date in dates.tolist()],
    }
    return strings, {"price": prices, "date": dates}, prices + 5.0 * dates.astype(int)


@pytest.mark.parametrize("library", ["pandas", "polars", "pyarrow"])
def test_strings_give_model_of_native_types(string_table, library, tmp_path):
    strings, native, y = string_table
    module = pytest.importorskip(library)
    X = module.table(strings) if library == "pyarrow" else module.DataFrame(strings)
    expected = BoostRegressor(n_estimators=10).fit(native, y).predict(native)
    BoostRegressor(n_estimators=10).fit(X, y).save(tmp_path / "model.boost")
    model = load(tmp_path / "model.boost")
    np.testing.assert_array_equal(model.predict(X), expected)
    np.testing.assert_array_equal(model.predict(native), expected)
    np.testing.assert_array_equal(model.explain(X).values, model.explain(native).values)
    streamed = Dataset.from_batches([X[:70], X[70:]])
    np.testing.assert_array_equal(BoostRegressor(n_estimators=10).fit(streamed, y).predict(X), expected)


@pytest.mark.parametrize(("name", "text"), [("price", "€5"), ("price", "1,5"), ("date", "12/31/2020")])
def test_predict_rejects_another_notation(string_table, name, text):
    strings, _, y = string_table
    model = BoostRegressor(n_estimators=1).fit(strings, y)
    with pytest.raises(ValueError, match=f"Column '{name}'.*another notation"):
        model.predict({"price": "$5", "date": "01/02/2020", name: text})


def test_export_rejects_unit_by_column_name(string_table, tmp_path):
    strings, _, y = string_table
    with pytest.raises(ValueError, match="column 'price'"):
        BoostRegressor(n_estimators=1).fit(strings, y).export(tmp_path / "model.onnx", "onnx")


def test_integer_strings_are_both_numbers_and_codes(tmp_path):
    rng = np.random.default_rng(0)
    codes = rng.integers(10_000, 10_600, 12_000)
    effects = rng.normal(size=600)
    X = {"zip": codes.astype(str)}
    model = BoostRegressor(n_estimators=40, n_jobs=1).fit(X, effects[codes - 10_000])
    assert model.score(X, effects[codes - 10_000]) > 0.9
    even_codes = codes // 2 * 2
    trend_model = BoostRegressor(n_estimators=40, n_jobs=1).fit({"zip": even_codes.astype(str)}, even_codes)
    assert trend_model.score({"zip": (even_codes + 1).astype(str)}, even_codes) > 0.9

    onnxruntime = pytest.importorskip("onnxruntime")
    model.export(tmp_path / "model.onnx", "onnx")
    session = onnxruntime.InferenceSession(tmp_path / "model.onnx")
    actual = session.run(None, {"X": codes[:, None].astype(float)})[0]
    np.testing.assert_allclose(actual.ravel(), model.predict(X), atol=1e-6)
