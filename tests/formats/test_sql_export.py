"""SQLite and DuckDB run the exported queries here. ci/test-sql-servers covers PostgreSQL and Spark."""

import sqlite3
from dataclasses import replace

import numpy as np
import pytest

pytest.importorskip("pandas")

from reference.exported_models import CASES, make_random_case
from reference.sql_engines import assert_query_matches_predict, run_duckdb, run_exported_query, run_sqlite

from boostcore.data.column import Column
from boostcore.data.derived.features import DerivedFeatures
from boostcore.data.schema import Schema
from boostcore.data.string_format import StringFormat
from boostcore.formats.exporting import export_model

ENGINES = {"sqlite": run_sqlite, "duckdb": run_duckdb}


def replace_column(model, index, column):
    columns = list(model.schema.columns)
    columns[index] = column
    return replace(model, schema=Schema(columns=tuple(columns), has_names=True))


@pytest.mark.parametrize("dialect", ENGINES)
@pytest.mark.parametrize("case", CASES)
def test_query_matches_predict(rng, tmp_path, case, dialect):
    assert_query_matches_predict(*CASES[case](rng), tmp_path / "model.sql", dialect, ENGINES[dialect])


@pytest.mark.parametrize(
    ("case", "expected"),
    [
        ("exp", ["prediction"]),
        ("normal", ["prediction_mean", "prediction_spread"]),
        ("binary_isotonic", ["prediction", "probability_p", "probability_q"]),
        ("multilabel", ["prediction_0", "prediction_1", "probability_0", "probability_1"]),
    ],
)
def test_query_has_command_line_columns(rng, tmp_path, case, expected):
    assert (
        list(run_exported_query(*CASES[case](rng), tmp_path / "model.sql", "sqlite", run_sqlite)) == expected
    )


@pytest.mark.parametrize("dialect", ENGINES)
def test_row_without_finite_offset_has_null_results(rng, tmp_path, dialect):
    model, frame = CASES["offsets"](rng)
    frame.loc[:1, "offset_0"] = np.nan, np.inf
    result = run_exported_query(model, frame[:3], tmp_path / "model.sql", dialect, ENGINES[dialect])
    assert result.isna().to_numpy().tolist() == [[True] * 3, [True] * 3, [False] * 3]


def test_sqlite_query_fails_on_invalid_or_absent_column(rng, tmp_path):
    model, frame = CASES["column_types"](rng)
    for invalid_frame, message in [
        (frame.assign(single="high"), "single.* must be a number; got high"),
        (frame.assign(time="01/02/2020"), "time.* must be ISO 8601; got 01/02/2020"),
        (frame.drop(columns="single"), "no such column"),
    ]:
        with pytest.raises(sqlite3.OperationalError, match=message):
            run_exported_query(model, invalid_frame, tmp_path / "model.sql", "sqlite", run_sqlite)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"dialect": "oracle"}, "dialect must be one of"),
        ({"table": None}, "table must name"),
        ({"keep": "prediction"}, "equals the column 'prediction'"),
        ({"keep": "A"}, "'A': it equals the column 'a'"),
        ({"offset": ["u", "v"]}, "offset must name 1 column"),
        ({"dialect": "spark", "table": "${x}"}, "substitutes a variable"),
        ({"dialect": "postgresql", "keep": ["x" * 63 + "1", "x" * 63 + "2"]}, "it equals the column"),
    ],
)
def test_export_rejects_invalid_options(rng, tmp_path, options, message):
    model, _ = make_random_case(rng)
    with pytest.raises(ValueError, match=message):
        export_model(model, tmp_path / "model.sql", "sql", **{"dialect": "sqlite", "table": "t", **options})


def test_export_requires_offset_column(rng, tmp_path):
    with pytest.raises(ValueError, match="offset must name the table's offset column"):
        export_model(CASES["offsets"](rng)[0], tmp_path / "model.sql", "sql", dialect="sqlite", table="t")


@pytest.mark.parametrize("notation", [StringFormat(decimal="comma"), StringFormat(missing_tokens=("-999",))])
def test_export_rejects_notation_that_engines_misread(rng, tmp_path, notation):
    model = replace_column(make_random_case(rng)[0], 2, Column(name="a", string_format=notation))
    with pytest.raises(ValueError, match="cannot parse column 'a'"):
        export_model(model, tmp_path / "model.sql", "sql", dialect="duckdb", table="t")


def test_other_formats_reject_sql_options(rng, tmp_path):
    with pytest.raises(ValueError, match="table applies only to format='sql'"):
        export_model(make_random_case(rng)[0], tmp_path / "model.c", "c", table="t")


@pytest.mark.parametrize(("format", "options"), [("c", {}), ("sql", {"dialect": "duckdb", "table": "t"})])
def test_export_rejects_unsupported_components_by_name(rng, tmp_path, format, options):
    model, _ = make_random_case(rng, n_trees=20)
    *known, last = model.derived.transforms
    unknown = type("NewTransform", (type(last),), {})(**vars(last))
    for unsupported, message in [
        (replace(model, derived=DerivedFeatures(transforms=(*known, unknown))), r"a \* c.*NewTransform"),
        (replace_column(model, 2, Column(name="a", origin=2**60)), "column 'a'.*precision"),
        (replace_column(model, 0, replace(model.schema.columns[0], has_converted_labels=True)), "'town'"),
    ]:
        with pytest.raises(ValueError, match=message):
            export_model(unsupported, tmp_path / "model", format, **options)


def test_additive_model_has_one_case_per_feature(rng, tmp_path):
    model, _ = CASES["additive"](rng)
    export_model(model, tmp_path / "model.sql", "sql", dialect="duckdb", table="rows")
    roots = model.forest.feature[model.forest.tree_start[:-1]]
    assert (tmp_path / "model.sql").read_text().count("+ CASE") == len(np.unique(roots)) < len(roots)
