import datetime
import json
import tracemalloc
from decimal import Decimal
from functools import partial

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from numpy.testing import assert_array_equal
from reference.barrier_collective import run_on_row_shards
from reference.containers import CONTAINERS, MEMORY_LAYOUTS, NAMED_CONTAINERS, make_mixed_type_frame
from scipy import sparse

from boostcore.data.column import Column
from boostcore.data.ingest.encoded_input import encode_input
from boostcore.data.ingest.object_encoding import convert_floats, encode_objects
from boostcore.data.ingest.pandas_blocks import read_single_record
from boostcore.data.ingest.schema_inference import scan_table
from boostcore.data.ingest.schema_reader import (
    as_table,
    get_record_reader,
    infer_schema,
    merge_table_statistics,
)
from boostcore.data.schema import Schema


def read_dense(X, schema=None, rows=slice(None), columns=slice(None)):
    block = as_table(X, schema or infer_schema(X)).read(rows, columns)
    return block.toarray() if sparse.issparse(block) else block


def get_encodings(schema):
    return [
        (column.kind, column.origin, None if column.labels is None else column.labels.tolist())
        for column in schema.columns
    ]


def test_as_table_converts_each_column_type_as_documented():
    frame = make_mixed_type_frame(0)
    schema = infer_schema(frame)
    assert schema.columns[5].labels.tolist() == ["high", "low", "mid"]
    block = read_dense(frame, schema)
    assert_array_equal(block[:, [0, 1, 3]], frame[["size", "count", "flag"]].to_numpy(float))
    assert_array_equal(block[:, 2], frame["id"] - 2**60)
    assert_array_equal(block[:, 5], frame.grade.map({"high": 0, "low": 1, "mid": 2}).astype(float))
    np.testing.assert_allclose(block[:, 6], (frame.when - pd.Timestamp(0)).dt.total_seconds(), rtol=1e-15)
    np.testing.assert_allclose(block[:, 7], frame.wait.dt.total_seconds(), atol=1e-12)


@pytest.mark.parametrize("seed", range(2))
@pytest.mark.parametrize("container", CONTAINERS)
def test_schema_and_values_are_independent_of_container(container, seed):
    frame = make_mixed_type_frame(seed)
    schema = infer_schema(frame)
    X = CONTAINERS[container](frame)
    expected = read_dense(frame, schema)
    rows = np.random.default_rng(seed).integers(0, len(frame), 9)
    assert get_encodings(infer_schema(X)) == get_encodings(schema)
    assert get_encodings(infer_schema(X, rows=rows)) == get_encodings(infer_schema(frame.iloc[rows]))
    assert_array_equal(read_dense(X, schema), expected)
    assert_array_equal(read_dense(X, schema, rows, slice(3, 7)), expected[rows, 3:7])
    for row in range(20):
        assert_array_equal(read_dense(X, schema, slice(row, row + 1)), expected[row : row + 1])


@pytest.mark.parametrize("container", CONTAINERS)
def test_encoded_input_matches_its_container(container):
    X = CONTAINERS[container](make_mixed_type_frame(0))
    encoded, rows = encode_input(X), np.arange(1, 20, 3)
    assert get_encodings(infer_schema(encoded)) == get_encodings(infer_schema(X))
    assert get_encodings(infer_schema(encoded, rows=rows)) == get_encodings(infer_schema(X, rows=rows))
    assert_array_equal(read_dense(encoded), read_dense(X))


@pytest.mark.parametrize(
    "convert", [pd.DataFrame.copy, pd.DataFrame.convert_dtypes, lambda X: X.astype(object)]
)
def test_single_record_of_frame_matches_table_row_bitwise(convert):
    frame = convert(make_mixed_type_frame(0))
    read_record = get_record_reader(infer_schema(frame))
    actual = [read_record(read_single_record(frame[row : row + 1])) for row in range(len(frame))]
    assert_array_equal(actual, read_dense(frame))
    assert read_single_record(frame[:2]) is None
    assert read_single_record(frame.iloc[:1, [0, 1, 0]]) is None


@pytest.mark.parametrize("n_rows", [1, 1000])
def test_numeric_frame_matches_its_columns(n_rows, rng):
    columns = {
        "a": rng.random(n_rows, np.float32),
        "b": rng.integers(2**40, size=n_rows),
        "c": rng.random(n_rows) < 0.5,
    }
    frame = pd.DataFrame(columns)
    assert_array_equal(read_dense(frame), read_dense(columns))
    assert_array_equal(read_dense(frame[["c", "a", "b"]], infer_schema(frame)), read_dense(columns))


def test_object_encoding_matches_numpy(rng):
    values = rng.choice(["a", "b", "cd"], 50).tolist()
    codes, categories = encode_objects(values)
    assert_array_equal(np.array(categories)[codes], values)
    assert categories == list(dict.fromkeys(values))
    assert_array_equal(convert_floats([0.1, None, np.float32(0.1)]), [0.1, np.nan, np.float32(0.1)])
    assert convert_floats([0.5, 1]) is None


@pytest.mark.parametrize("container", ["records", "builtin records"])
def test_record_reader_matches_table_row_bitwise(container):
    frame = make_mixed_type_frame(0)
    schema = infer_schema(frame)
    records = NAMED_CONTAINERS[container](frame)
    assert_array_equal(list(map(get_record_reader(schema), records)), read_dense(frame))
    assert_array_equal(read_dense(records[3], schema), read_dense(frame)[3:4])


@pytest.mark.parametrize("layout", MEMORY_LAYOUTS)
def test_as_table_is_independent_of_memory_layout(layout, rng):
    X = rng.integers(-99, 99, (30, 4)) / 4
    X[3, 1], X[4, 2] = np.nan, np.inf
    block = read_dense(MEMORY_LAYOUTS[layout](X))
    assert_array_equal(block, X)
    assert block.dtype in (np.float32, np.float64) and block.flags.aligned


def test_as_table_does_not_copy_floats_or_canonical_csr(rng):
    X = rng.normal(size=(9, 3)).astype(np.float32)
    assert np.shares_memory(read_dense(X), X)
    matrix = sparse.csr_matrix(X)
    assert np.shares_memory(as_table(matrix, infer_schema(matrix)).read(slice(0, 9)).data, matrix.data)


def test_as_table_converts_wide_uint8_array_in_blocks():
    X = np.ones((20_000, 1000), np.uint8)
    tracemalloc.start()
    total = sum(block.sum(dtype=float) for _, block in as_table(X, infer_schema(X)).iter_blocks())
    peak_bytes = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert total == X.size and peak_bytes < X.nbytes


def test_as_table_matches_columns_by_name():
    frame = make_mixed_type_frame(0)
    schema = infer_schema(frame)
    shuffled = frame.iloc[:, ::-1].assign(extra=[[1j]] * len(frame))
    assert_array_equal(read_dense(shuffled, schema), read_dense(frame))
    for read in (partial(as_table, schema=schema), get_record_reader(schema)):
        with pytest.raises(ValueError, match=r"missing.*'city'"):
            read(frame.drop(columns="city").iloc[0].to_dict())
        with pytest.raises(ValueError, match=r"Duplicate.*'city'"):
            as_table(pd.concat([frame, frame.city], axis=1), schema)


def test_as_table_matches_integer_column_names(rng):
    frame = pd.DataFrame(rng.normal(size=(5, 3)))
    schema = infer_schema(frame)
    assert_array_equal(read_dense(frame[[2, 0, 1]], schema), frame)
    assert get_record_reader(schema)(frame.iloc[0].to_dict()) == frame.iloc[0].tolist()


@pytest.mark.parametrize("sparse_format", ["csr", "csc", "coo", "lil", "dok", "bsr", "dia"])
def test_sparse_input_matches_dense_input(sparse_format, rng):
    X = rng.integers(-2, 3, (20, 5)) * (rng.random((20, 5)) < 0.4)
    matrix = sparse.coo_matrix(X).asformat(sparse_format)
    assert_array_equal(read_dense(matrix), X)
    schema = infer_schema(matrix, [1, 3])
    assert get_encodings(schema) == get_encodings(infer_schema(X, [1, 3]))
    assert as_table(matrix, schema).is_sparse
    assert_array_equal(read_dense(matrix, schema, columns=slice(1, 5)), read_dense(X, schema)[:, 1:])


def test_non_canonical_csr_follows_scipy_semantics():
    indices = np.array([2, 0, 2, 1], np.int32)
    matrix = sparse.csr_array(([1.0, 0.0, 4.0, 3.0], indices, np.array([0, 3, 4], np.int32)), shape=(2, 3))
    assert as_table(matrix, Schema.create_numeric(3)).read(slice(None)).has_canonical_format
    assert_array_equal(read_dense(matrix), [[0, 0, 5], [0, 3, 0]])
    assert matrix.indices.tolist() == [2, 0, 2, 1]
    matrix.indices[0] = 99
    with pytest.raises(ValueError, match="ind"):
        read_dense(matrix)


@pytest.mark.parametrize("labels", [[3, -1, 70], [2**62 + 1, 2**62, 5]])
def test_integer_categories_match_numeric_input(labels):
    schema = infer_schema(pd.DataFrame({"a": pd.Categorical(labels)}))
    expected = [*np.argsort(np.argsort(labels)), np.nan]
    values = [*labels, 4]
    dictionary = pa.table({"a": pa.array(values).dictionary_encode()})
    for X in (np.array(values)[:, None], {"a": values}, pl.DataFrame({"a": values}), dictionary):
        assert_array_equal(read_dense(X, schema)[:, 0], expected)
    assert infer_schema(dictionary).columns[0].kind == "category"


def test_float_labels_match_after_float32_round_trip():
    X = np.array([[0.1], [0.2]])
    for X_fit, X_predict in ((X, np.float32(X)), (np.float32(X), X)):
        assert_array_equal(read_dense(X_predict, infer_schema(X_fit, [0])), [[0], [1]])


def test_polars_column_names_are_not_interpreted_as_patterns():
    columns = {"^a.*$": ["a", "b"] * 60, "*": [1, None] * 60, "": ["x", None] * 60}
    assert_array_equal(read_dense(pl.DataFrame(columns)), read_dense(columns))


def test_integer_labels_match_equal_floats_and_negative_zero():
    schema = infer_schema(np.array([[0], [2]]), [0])
    assert_array_equal(
        read_dense(np.array([[2.0], [-0.0], [np.nan], [2.5]]), schema)[:, 0], [1, 0, np.nan, np.nan]
    )


@pytest.mark.parametrize(
    "values",
    [
        2**62 + np.arange(5),
        -(2**62) + np.arange(5),
        np.uint64(2**64 - 9) + np.arange(5, dtype=np.uint64),
        np.array([-1, -1, -1, 2**60, 2**60 + 1]),
        np.array([0, 1, 2, 2**63 - 1, 2**63 - 1]),
        np.datetime64("2024-01-01", "ns") + np.arange(5).astype("m8[ns]"),
        np.array(["0001-01-01", "2020-01-01", "9999-12-31"], "M8[s]"),
        (10**17 + np.arange(5)).astype("m8[ns]"),
    ],
)
def test_origin_keeps_large_integers_and_nanosecond_times_distinct(values):
    schema = infer_schema(values[:, None])
    block = read_dense(values[:, None], schema)
    assert_array_equal(np.diff(block[:, 0]) > 0, values[1:] > values[:-1])
    assert_array_equal([get_record_reader(schema)({"x0": value}) for value in values], block)
    assert_array_equal(read_dense({"x0": list(values)}), block)


def test_as_table_converts_uncommon_value_types():
    frame = pd.DataFrame(
        {
            "decimal": [Decimal("0.1"), None],
            "date": [datetime.date(1970, 1, 2), None],
            "time": [datetime.time(0, 1), None],
            "period": pd.PeriodIndex(["1970-02", None], freq="M"),
            "interval": pd.cut([1, np.nan], [0, 2]),
            "bytes": [b"\xff", None],
            "nullable_bool": [True, None],
        }
    )
    expected = np.array([[0.1, 86_400, 60, 31 * 86_400, 0, 0, 1], [np.nan] * 7])
    assert_array_equal(read_dense(frame), expected)
    table = pa.Table.from_pandas(frame.drop(columns=["period", "interval"]))
    for X in (table, pl.from_arrow(table)):
        assert_array_equal(read_dense(X), expected[:, [0, 1, 2, 5, 6]])


def test_record_reader_parses_iso_8601_datetime():
    read = get_record_reader(infer_schema({"t": [datetime.datetime(2020, 1, 1)]}))
    assert read(json.loads('{"t": "1970-01-01T02:00:00+01:00"}')) == [3600]


@pytest.mark.parametrize(
    "missing_values", [[None, None], [np.nan, np.nan], pd.Categorical([None, None], ["a"])]
)
def test_all_missing_column_is_compatible_with_every_type(missing_values):
    missing_frame = pd.DataFrame({"a": missing_values})
    for values in (["a", "b"], [1, 2], pd.date_range("2020", periods=2)):
        frame = pd.DataFrame({"a": values})
        assert np.isnan(read_dense(missing_frame, infer_schema(frame))).all()
        assert read_dense(frame, infer_schema(missing_frame)).shape == (2, 1)


@pytest.mark.parametrize(
    ("fit_values", "predict_values"),
    [
        ([1.5], ["high"]),
        (["02134"], [2134]),
        (pd.Categorical([3]), ["3"]),
        ([datetime.date.min], [17]),
        ([1], [datetime.date.min]),
        ([datetime.timedelta(1)], [datetime.date.min]),
    ],
)
def test_conversion_rejects_changed_column_type(fit_values, predict_values):
    schema = infer_schema({"a": fit_values})
    for read in (
        lambda: read_dense(pd.DataFrame({"a": predict_values}), schema),
        lambda: get_record_reader(schema)({"a": predict_values[0]}),
    ):
        with pytest.raises(ValueError, match=r"'a' contained .* at fit"):
            read()


@pytest.mark.parametrize(
    ("X", "message"),
    [
        (pd.DataFrame({"age": [31, "unknown"]}), r"'age' mixes numbers \(31\) and strings \('unknown'\)"),
        (pd.DataFrame([[1, 2]], columns=["a", "a"]), "Duplicate column names: 'a'"),
        (pd.DataFrame([[1, 2]], columns=[1, "1"]), "Duplicate column names: '1'"),
        (pd.DataFrame({"a": [["x"], ["y"]]}), r"column 'a'.*argument must be .* string.* number"),
        (pl.DataFrame({"a": [["x"], ["y"]]}), "column 'a'"),
        (pl.LazyFrame({"a": [1]}), "collect"),
        (np.ones(3), "Reshape your data"),
        (pd.Series([1, 2]), "Reshape your data"),
        (np.ones((2, 2, 2)), "3D"),
        (np.ones((2, 2), complex), "Complex data not supported"),
        (np.ones((0, 3)), r"0 sample\(s\)"),
        (np.ones((3, 0)), r"0 feature\(s\) \(shape=\(3, 0\)\) while a minimum of 1 is required."),
        ([[1, 2], [3]], "differ in length"),
        ({"a": [1, 2], "b": [3]}, "'b' has 1 rows"),
        ([{"a": 1}, {"a": 1, "b": 2}], "Record 0 of X lacks the column 'b'"),
        ("table.csv", "not str"),
        (None, "not NoneType"),
        (np.broadcast_to(1.0, (2**31, 1)), "rows, and the limit"),
        (sparse.coo_array((2, 2**30)), "columns, and the limit"),
    ],
)
def test_infer_schema_rejects_invalid_tables(X, message):
    with pytest.raises((ValueError, TypeError), match=message):
        infer_schema(X)


def test_categorical_features_accepts_names_indices_or_mask():
    X = {"a": [1, 2], "b": [3, "x"]}
    for features in (["b"], "b", [1], [-1], np.array([False, True])):
        assert get_encodings(infer_schema(X, features)) == [("number", 0, None), ("category", 0, [3, "x"])]
    for features in (["c"], [2], [True], [0.5]):
        with pytest.raises(ValueError, match="categorical_features"):
            infer_schema(X, features)


def test_schema_is_independent_of_sharding_and_batching():
    frame = make_mixed_type_frame(1).sort_values("city")
    expected = get_encodings(infer_schema(frame))
    for schema in run_on_row_shards(
        lambda rows, collective: infer_schema(frame.iloc[rows], collective=collective), [0, 0, 1, 117, 120]
    ):
        assert get_encodings(schema) == expected
    batches = [frame[:60], frame[60:118].iloc[:, ::-1], frame[118:].assign(city=np.nan)]
    assert get_encodings(merge_table_statistics(map(scan_table, batches))) == expected
    with pytest.raises(ValueError, match="'wait'"):
        merge_table_statistics(map(scan_table, [frame, frame.drop(columns="wait")]))


@pytest.mark.parametrize(
    "fields",
    [{"kind": "text"}, {"kind": "category"}, {"origin": 2**70}, {"kind": "category", "labels": np.ones(2)}],
)
def test_column_rejects_invalid_fields(fields):
    with pytest.raises(ValueError, match="'a'"):
        Column(name="a", **fields)
