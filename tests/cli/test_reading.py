import gzip
import io
import unicodedata
from pathlib import Path

import numpy as np
import pytest

from boostcore import BoostRegressor, load

FIT_FLAGS = "--target price --n-estimators 8 -o m.boost"


def to_csv_text(frame, **options):
    return frame.to_csv(index=False, lineterminator="\n", **options)


def format_area(frame, formatter):
    return frame.assign(area=frame.area.map(formatter, na_action="ignore"))


# (function from a dataframe to file content, required flags, hint in the error without those flags)
FILE_VARIANTS = {
    "default": (to_csv_text, "", None),
    "tabs": (lambda frame: to_csv_text(frame, sep="\t"), "", None),
    "windows": (lambda frame: "\ufeff" + to_csv_text(frame).replace("\n", "\r\n"), "", None),
    "index": (lambda frame: frame.to_csv(lineterminator="\n"), "", None),
    "title": (lambda frame: "Homes sold\n\n" + to_csv_text(frame), "", None),
    "empty rows": (lambda frame: to_csv_text(frame) + ",,,,\n\n,,,,\n", "", None),
    "missing tokens": (
        lambda frame: to_csv_text(frame.assign(area=frame.area.astype(object).fillna("n/a"))),
        "",
        None,
    ),
    "unicode forms": (
        lambda frame: unicodedata.normalize("NFD", to_csv_text(frame)).replace("w Y", "w\xa0Y"),
        "",
        None,
    ),
    "padded title": (lambda frame: "Homes sold,,,,\nYear,2024,,,\n" + to_csv_text(frame), "", None),
    "skipped title": (lambda frame: "a,b,c,d,price\n" + to_csv_text(frame), "--skip-rows 1", None),
    "delimiter declaration": (lambda frame: "sep=^\n" + to_csv_text(frame, sep="^"), "", None),
    "long delimiter": (
        lambda frame: to_csv_text(frame, sep="^").replace("^", "::"),
        "--delimiter ::",
        None,
    ),
    "aligned": (lambda frame: to_csv_text(frame, sep="^", quoting=1).replace("^", "   "), "", None),
    "space after comma": (lambda frame: to_csv_text(frame, sep="^", quoting=1).replace("^", ", "), "", None),
    "mixed line endings": (lambda frame: to_csv_text(frame).replace("\n", "\r\n", 9) + "  \n", "", None),
    "decimal comma": (lambda frame: to_csv_text(frame, sep=";", decimal=","), "", None),
    "decimal flag": (lambda frame: to_csv_text(frame, sep=";", decimal=","), "--decimal comma", None),
    "currency": (lambda frame: to_csv_text(format_area(frame, "${:,}".format)), "", None),
    "day first": (lambda frame: to_csv_text(frame, date_format="%d/%m/%Y"), "", None),
    "compact date": (lambda frame: to_csv_text(frame, date_format="%Y%m%d"), "--date-format %Y%m%d", None),
    "custom missing token": (
        lambda frame: to_csv_text(frame, na_rep="unknown"),
        "--missing unknown",
        "--missing 'unknown'",
    ),
}


@pytest.mark.parametrize(("serialize", "flags", "hint"), FILE_VARIANTS.values(), ids=FILE_VARIANTS)
def test_reader_parses_file_variant_or_names_required_flag(run_cli, homes, serialize, flags, hint):
    expected = BoostRegressor(n_estimators=8).fit(homes.drop(columns="price"), homes.price).predict(homes)
    Path("saved.csv").write_bytes(serialize(homes).encode())
    assert run_cli(f"fit saved.csv {FIT_FLAGS} {flags}").exit_status == 0
    np.testing.assert_array_equal(load("m.boost").predict(homes), expected)
    # The model stores the other flags.
    layout_flags = flags if flags.startswith(("--skip-rows", "--delimiter")) else ""
    np.testing.assert_array_equal(
        run_cli(f"predict m.boost saved.csv {layout_flags}").read_frame().prediction, expected
    )
    if hint:
        assert hint in run_cli(f"fit saved.csv {FIT_FLAGS}").get_error_line()


@pytest.mark.parametrize(
    ("text", "flags", "expected_text"),
    [
        ("x,price\nkg,1\n1.5,2\n2.5,3\n", "", "'kg'"),
        ("x,price\n$1,1\n$2,2\n€3,3\n", "", "'€3'"),
        ("x,price\n1 kg,1\n2 g,2\n3 t,3\n4 lb,4\n", "", "one notation"),
        ("x,price\n01/02/2024,1\n03/04/2024,2\n", "", "--date-format"),
        ("x,price\n13/02/2024,1\n02/13/2024,2\n", "", "inconsistent"),
        ("x,price\n2024-07-31 13:00:00 BST,1\n", "", "time zone"),
        ('price,x\n1,"a\n2,b\n3,c\n', "", "quote is not closed"),
        ("1.5,2.5\n3.5,4.5\n", "", "no header"),
        ("x,price\n" + "unknown,1\n" * 9 + "1,1\n2,2\n3,3\n", "", "'unknown'"),
        ("x;price\n1.250;1\n900;2\n", "", "'1.250'"),
        ("x;price\n1.25;1\n1,5;2\n", "--decimal comma", "'1.25'"),
        ("x,price\n01/02/24,1\n03/04/24,2\n", "--date-format %d/%m/%Y", "'01/02/24'"),
        ("x,x,price\n1,2,3\n", "", "Duplicate"),
        ("x,price\n1,2\n2,\n", "", "row 2"),
        ("x,price\n1,2\n3,4\n5\n6,7\n", "", "row 4"),
        ("x,price\n", "", "no rows"),
        ("", "", "empty"),
    ],
)
def test_fit_rejects_ambiguous_and_malformed_files(run_cli, text, flags, expected_text):
    Path("invalid.csv").write_text(text)
    assert expected_text in run_cli(f"fit invalid.csv {FIT_FLAGS} {flags}").get_error_line()
    assert not Path("m.boost").exists()


def test_fit_detects_invalid_value_in_last_row(run_cli):
    Path("long.csv").write_text("x,price\n" + "1.5,2\n" * 50_000 + "invalid,3\n")
    assert "'invalid'" in run_cli(f"fit long.csv {FIT_FLAGS}").get_error_line()


def test_fit_requires_encoding_flag_for_latin1(run_cli, homes):
    homes.to_csv("latin1.csv", index=False, encoding="latin-1")
    assert "--encoding" in run_cli(f"fit latin1.csv {FIT_FLAGS}").get_error_line()
    run_cli(f"fit latin1.csv {FIT_FLAGS} --encoding latin-1")
    assert "Zürich" in load("m.boost").model_.schema.columns[1].labels


def test_predict_parses_columns_by_model_schema(run_cli):
    frame = pytest.importorskip("pandas").DataFrame(
        {"code": ["7", "007", " NA", "x"] * 10, "shop": [1, 2, 3, 4, 5] * 8, "id": 2**60 + np.arange(40)}
    )
    frame["duration"] = np.arange(40)[::-1] % 7 * np.timedelta64(60, "s")
    y = np.random.default_rng(0).normal(size=40)
    model = BoostRegressor(n_estimators=20, categorical_features=["shop"]).fit(frame, y)
    model.save("m.boost")
    duration_text = frame.duration.map(lambda value: str(value)[-8:])
    for rows in (frame.index, frame.index[:2]):  # the first two codes would parse as the same number
        frame.assign(duration=duration_text).loc[rows].to_csv("new.csv", index=False)
        actual = run_cli("predict m.boost new.csv").read_frame().prediction
        np.testing.assert_array_equal(actual, model.predict(frame.loc[rows]))


def test_reader_preserves_row_order_across_files_and_batches(run_cli, homes, monkeypatch):
    run_cli(f"fit homes.csv {FIT_FLAGS}")
    expected = load("m.boost").predict(homes)
    homes[:70].to_parquet("part1.parquet")
    homes[70:][homes.columns[::-1]].to_parquet("part2.parquet")
    monkeypatch.setattr("boostcore.cli.input_table.BATCH_ELEMENTS", 1)
    monkeypatch.setattr("boostcore.cli.fit_command.MAX_ELEMENTS_IN_MEMORY", 1)
    for files in ("part*.parquet", "homes.csv"):
        assert run_cli(f"fit {files} {FIT_FLAGS}").exit_status == 0
        np.testing.assert_array_equal(run_cli(f"predict m.boost {files}").read_frame().prediction, expected)


def test_fit_with_bins_directory_matches_in_memory_fit_with_zero_weights(run_cli, homes):
    homes.assign(weight=np.arange(len(homes)) % 3).to_csv("weighted.csv", index=False)
    predictions = []
    for flags in ("", "--bins-folder bins"):
        assert run_cli(f"fit weighted.csv {FIT_FLAGS} --weight weight {flags}").exit_status == 0
        predictions.append(run_cli("predict m.boost homes.csv").read_frame().prediction)
    np.testing.assert_array_equal(*predictions)
    assert Path("bins").is_dir()


def test_fit_ignores_pandas_index_in_parquet(run_cli, homes):
    homes.sort_values("price").to_parquet("sorted.parquet")
    assert "and 4 features" in run_cli(f"fit sorted.parquet {FIT_FLAGS}").stdout
    assert len(run_cli("predict m.boost homes.csv").read_frame()) == len(homes)


def test_fit_accepts_unknown_class_in_zero_weight_rows(run_cli, homes):
    classes = np.where(homes.index < 3, "other", np.where(homes.price > 2500, "high", "low"))
    homes.assign(price=classes, weight=(homes.index >= 3) * 1).to_csv("classes.csv", index=False)
    assert run_cli(f"fit classes.csv {FIT_FLAGS} --weight weight --validation classes.csv").exit_status == 0


def test_fit_rejects_invalid_parameter_before_streaming(run_cli, homes):
    assert (
        "n_jobs must be"
        in run_cli(f"fit homes.csv {FIT_FLAGS} --bins-folder bins --n-jobs x").get_error_line()
    )
    assert not Path("bins").exists()


def test_predict_warns_about_unseen_labels_and_all_missing_rows(run_cli, homes):
    run_cli(f"fit homes.csv {FIT_FLAGS}")
    Path("new.csv").write_text("area,city,zip,listed,price\n,,,,$\n50,Oslo,7,2024-01-01,\n")
    result = run_cli("predict m.boost new.csv")
    assert len(result.read_frame()) == 2
    assert "'7'" in result.stderr and "every feature is missing" in result.stderr


def test_omitted_labels_are_counted_and_not_reported_as_unseen(run_cli, homes):
    homes.assign(owner=[f"owner_{index}" for index in homes.index]).to_csv("homes.csv", index=False)
    run_cli(f"fit homes.csv {FIT_FLAGS}")
    assert "category (120)" in run_cli("info m.boost").stdout
    assert "not seen" not in run_cli("predict m.boost homes.csv").stderr


def test_names_and_labels_are_escaped_in_csv(run_cli):
    name = '=a\'); SELECT "b" --'
    path = "it's [1].csv"
    frame = pytest.importorskip("pandas").DataFrame(
        {name: ["@x", "-1", "#y"] * 9, "y": ["=1+1", "b", "b"] * 9}
    )
    frame.to_csv(path, index=False)
    assert run_cli("fit --target y --n-estimators 20 -o m.boost", path, "--missing", "'").exit_status == 0
    actual = run_cli("predict m.boost", path, "--keep", name).read_frame()
    assert actual["'" + name].tolist() == ["'@x", "-1", "#y"] * 9
    assert actual.prediction.tolist() == ["'=1+1", "b", "b"] * 9


def fit_and_predict(run_cli, arguments, X):
    result = run_cli(f"fit {arguments} --n-estimators 8 -o m.boost")
    assert result.exit_status == 0, result.stderr
    return load("m.boost").predict(X)


@pytest.fixture
def expected_predictions(run_cli, homes):
    return fit_and_predict(run_cli, "homes.csv --target price", homes)


@pytest.mark.parametrize("encoding", ["cp1252", "utf-16", "gb18030"])
def test_reader_decodes_any_encoding(run_cli, homes, expected_predictions, encoding):
    homes.to_csv("encoded.csv", index=False, encoding=encoding)
    actual = fit_and_predict(run_cli, f"encoded.csv --target price --encoding {encoding}", homes)
    np.testing.assert_array_equal(actual, expected_predictions)
    assert "--encoding" in run_cli(f"fit encoded.csv {FIT_FLAGS} --encoding unknown").get_error_line()


def test_reader_reads_standard_input(run_cli, homes, expected_predictions, monkeypatch):
    monkeypatch.setattr("sys.stdin", io.TextIOWrapper(io.BytesIO(Path("homes.csv").read_bytes())))
    np.testing.assert_array_equal(fit_and_predict(run_cli, "- --target price", homes), expected_predictions)


def test_reader_reads_gzip_and_rejects_truncated_gzip(run_cli, homes, expected_predictions):
    data = gzip.compress(Path("homes.csv").read_bytes())
    Path("homes.csv.gz").write_bytes(data)
    actual = fit_and_predict(run_cli, "homes.csv.gz --target price", homes)
    np.testing.assert_array_equal(actual, expected_predictions)
    Path("truncated.csv.gz").write_bytes(data[:-100])
    assert "Cannot read truncated" in run_cli(f"fit truncated.csv.gz {FIT_FLAGS}").get_error_line()


def test_reader_reads_selected_worksheet(run_cli, homes, expected_predictions):
    openpyxl = pytest.importorskip("openpyxl")
    homes.to_excel("homes.xlsx", index=False, startrow=2, startcol=1)
    workbook = openpyxl.load_workbook("homes.xlsx")
    workbook.copy_worksheet(workbook.active).title = "all"
    workbook.active.delete_rows(9, len(homes))  # the first worksheet has only five rows
    workbook.save("homes.xlsx")
    assert "--worksheet" in run_cli(f"fit homes.xlsx {FIT_FLAGS}").get_error_line()
    actual = fit_and_predict(run_cli, "homes.xlsx --worksheet all --target price", homes)
    np.testing.assert_array_equal(actual, expected_predictions)


def test_reader_matches_header_in_another_case_or_no_header(run_cli, homes, expected_predictions):
    homes.rename(columns=str.upper).to_csv("upper.csv", index=False)
    homes.to_csv("rows.csv", index=False, header=False)
    homes.drop(columns="price").to_csv("features.csv", index=False, header=False)
    actual = [run_cli("predict m.boost upper.csv"), run_cli("predict m.boost features.csv")]
    run_cli("fit rows.csv --target x4 --n-estimators 8 -o m.boost")
    actual += [run_cli("predict m.boost rows.csv"), run_cli("predict m.boost features.csv")]
    for result in actual:
        np.testing.assert_array_equal(result.read_frame().prediction, expected_predictions)


def test_reader_uses_years_as_header(run_cli):
    Path("years.csv").write_text("2019,2020,2021\n" + "1.5,2.5,3.5\n4.5,5.5,6.5\n" * 5)
    assert "Read 10 rows" in run_cli("fit years.csv --target 2021 --n-estimators 2 -o m.boost").stdout


@pytest.mark.parametrize("first_index", [0, 1])
def test_reader_reads_libsvm(run_cli, first_index):
    from sklearn.datasets import dump_svmlight_file

    X = np.random.default_rng(0).integers(0, 4, (60, 3)) * 0.5
    y = X @ [1.1, 2, 3]
    dump_svmlight_file(X, y, "train.txt", zero_based=not first_index)
    model = BoostRegressor(n_estimators=8).fit(X, y)
    model.save("python.boost")
    np.testing.assert_allclose(fit_and_predict(run_cli, "train.txt --target label", X), model.predict(X))
    Path("new.txt").write_text(f"0 {first_index + 1}:1.5\n")
    assert "--first-index" in run_cli("predict python.boost new.txt").get_error_line()
    for arguments in ("m.boost new.txt", f"python.boost new.txt --first-index {first_index}"):
        actual = run_cli(f"predict {arguments}").read_frame().prediction
        np.testing.assert_allclose(actual, model.predict([[0, 1.5, 0]]))


def test_reader_infers_same_types_in_any_blocks(run_cli, monkeypatch):
    rows = [f"{1000 + index};{index};{index}.125;{index},5" for index in range(1, 300)]
    Path("late.csv").write_text("\n".join(["zip;late;grouped;price", *rows, "007;0,5;900;1"]))
    predictions = []
    for block_bytes, cached_bytes in ((1 << 20, 1 << 20), (500, 1 << 20), (500, 0)):
        monkeypatch.setattr("boostcore.cli.text_file.MAX_BLOCK_BYTES", block_bytes)
        monkeypatch.setattr("boostcore.cli.input_table.MAX_CACHED_BYTES", cached_bytes)
        assert "category: zip" in run_cli(f"fit late.csv {FIT_FLAGS}").stdout
        predictions.append(load("m.boost").predict({"zip": "007", "late": 200.5, "grouped": 200_125}))
    assert predictions[0] == predictions[1] == predictions[2]


def test_reader_keeps_parquet_names_that_differ_in_case(run_cli, homes):
    homes.rename(columns={"zip": "AREA"}).to_parquet("homes.parquet")
    run_cli(f"fit homes.parquet {FIT_FLAGS}")
    assert load("m.boost").feature_names_in_.tolist() == ["area", "city", "AREA", "listed"]


def test_predict_uses_saved_formats_for_ambiguous_cells(run_cli, homes):
    homes.to_csv("saved.csv", index=False, sep=";", decimal=",", date_format="%d/%m/%Y")
    run_cli(f"fit saved.csv {FIT_FLAGS}")
    model = load("m.boost")
    expected = model.predict({"area": 2500.0, "city": "Oslo", "zip": "007", "listed": "2024-10-01"})
    assert model.predict({"area": "2.500", "city": "Oslo", "zip": "007", "listed": "01/10/2024"}) == expected
    Path("new.csv").write_text("area;city;zip;listed\n2.500;Oslo;007;01/10/2024\n")
    assert run_cli("predict m.boost new.csv").read_frame().prediction[0] == expected[0]
    Path("new.csv").write_text("area;city;zip;listed\n25%;Oslo;007;01/10/2024\n")
    assert "'25%'" in run_cli("predict m.boost new.csv").get_error_line()


def test_reader_rejects_urls(run_cli):
    assert "only local files" in run_cli(f"fit file:///homes.csv {FIT_FLAGS}").get_error_line()
