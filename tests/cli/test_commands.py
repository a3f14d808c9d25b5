import json
import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

from boostcore import BoostRegressor, load
from boostcore.inference.model_predictor import ModelPredictor

FIT_COMMAND = "fit homes.csv --target price -o m.boost --n-estimators 8"


def test_help_does_not_import_heavy_libraries():
    command = [sys.executable, "-X", "importtime", "-m", "boostcore", "fit", "--help"]
    result = subprocess.run(command, capture_output=True, text=True, check=True)
    assert "--max-leaves" in result.stdout and "--tweedie-power" in result.stdout
    assert not any(name in result.stderr for name in ("sklearn", "openpyxl", "pyarrow", "scipy"))


def test_predict_does_not_import_scikit_learn(run_cli, homes):
    run_cli("fit homes.csv --target price --n-estimators 2 -o small.boost")
    script = "import sys; from boostcore.cli.main import main; sys.exit(main() or 'sklearn' in sys.modules)"
    arguments = ["predict", "small.boost", "homes.csv", "-o", "scores.csv"]
    subprocess.run([sys.executable, "-c", script, *arguments], check=True)


def test_names_are_escaped_if_standard_output_cannot_encode_them(run_cli):
    Path("rooms.csv").write_text("R\u00e4ume,y\n1,2.5\n2,3.5\n3,4.5\n", encoding="utf-8")
    arguments = ["fit", "rooms.csv", "--target", "y", "--n-estimators", "1", "-o", "rooms.boost"]
    environment = os.environ | {"PYTHONIOENCODING": "ascii"}
    assert b"R\\xe4ume" in subprocess.check_output(
        [sys.executable, "-m", "boostcore", *arguments], env=environment
    )


def test_fit_and_predict_succeed_on_example_data(run_cli):
    path = Path(__file__).parents[2] / "examples" / "data" / "breast_cancer.csv"
    result = run_cli("fit --target diagnosis --output m.boost --effort low", str(path))
    (auc,) = (line.split()[1] for line in result.stdout.splitlines() if line.startswith("  auc"))
    assert float(auc) > 0.97
    actual = run_cli("predict m.boost", str(path), "--keep", "diagnosis").read_frame()
    assert list(actual) == ["diagnosis", "prediction", "probability_benign", "probability_malignant"]
    assert (actual.diagnosis == actual.prediction).mean() > 0.95


def test_fit_passes_flags_to_estimator(run_cli, homes):
    flags = (
        "--objective quantile --quantile 0.1,0.9 --max-leaves none --max-depth 2 --first-order --ignore zip"
    )
    assert run_cli(f"{FIT_COMMAND} {flags}", "--monotone-constraints", "[0, 0, 0]").exit_status == 0
    expected = {"quantile": [0.1, 0.9], "max_leaves": None, "max_depth": 2, "first_order": True}
    assert expected.items() <= load("m.boost").get_params().items()
    assert load("m.boost").feature_names_in_.tolist() == ["area", "city", "listed"]
    assert list(run_cli("predict m.boost homes.csv").read_frame()) == ["prediction_0.1", "prediction_0.9"]


@pytest.mark.parametrize(
    ("flags", "task"),
    [
        ("--target grade", "multiclass"),
        ("--target grade --task regression", "regression"),
        ("--target sold --weight grade", "binary"),
        ("--target zip", "multiclass"),
        ("--target grade --qid zip", "ranking"),
        ("--target price --event sold", "survival"),
        ("--target price --target grade", "regression"),
        ("--target price --offset grade", "regression"),
    ],
)
def test_commands_support_every_task(run_cli, homes, flags, task):
    homes.assign(grade=np.arange(120) % 4, sold=homes.price > 2000).to_csv("all.csv", index=False)
    fit_result = run_cli(f"fit all.csv {flags} -o m.boost --n-estimators 4 --validation all.csv")
    assert fit_result.exit_status == 0, fit_result.stderr
    assert load("m.boost").model_.task == task and task in run_cli("info m.boost").stdout
    scores = json.loads(run_cli(f"evaluate m.boost all.csv --json {flags.split('--task')[0]}").stdout)
    assert scores and all(f"{score:#.5g}" in fit_result.stdout for score in scores.values())
    arguments = "m.boost all.csv --offset grade" if "offset" in flags else "m.boost all.csv"
    raw_scores = run_cli(f"predict {arguments} --raw").read_frame()
    contributions = run_cli(f"explain {arguments}").read_frame()
    np.testing.assert_allclose(contributions.sum(axis=1), raw_scores.sum(axis=1), atol=1e-8)


def test_evaluate_applies_sample_weights(run_cli, homes):
    weight = np.arange(120) % 3
    homes.assign(weight=weight).to_csv("weighted.csv", index=False)
    run_cli(FIT_COMMAND)
    errors = load("m.boost").predict(homes) - homes.price
    scores = json.loads(run_cli("evaluate m.boost weighted.csv --target price --weight weight --json").stdout)
    assert scores["mae"] == pytest.approx(np.average(abs(errors), weights=weight))


def test_predict_writes_intervals_to_parquet(run_cli, homes):
    run_cli("fit homes.csv --target price -o m.boost --effort low")
    assert run_cli("predict m.boost homes.csv --interval 0.8 --keep zip -o out.parquet").exit_status == 0
    actual = pytest.importorskip("pandas").read_parquet("out.parquet")
    np.testing.assert_array_equal(actual[["lower", "upper"]], load("m.boost").predict_interval(homes, 0.8))
    assert actual.zip.tolist() == homes.zip.tolist()


def test_predict_preserves_existing_output_on_failure(run_cli, homes, monkeypatch):
    run_cli(FIT_COMMAND)
    Path("out.csv").write_text("old")

    def fail_on_last_batch(self, X, offset):
        if len(X) < 64:
            raise MemoryError
        return np.zeros(len(X))

    monkeypatch.setattr("boostcore.cli.input_table.BATCH_ELEMENTS", 1)
    monkeypatch.setattr(ModelPredictor, "predict", fail_on_last_batch)
    assert "MemoryError" in run_cli("predict m.boost homes.csv -o out.csv").get_error_line()
    assert Path("out.csv").read_text() == "old"
    assert len(list(Path().iterdir())) == 3


def test_report_writes_html_with_groups(run_cli, homes):
    pytest.importorskip("matplotlib")
    pytest.importorskip("jinja2")
    run_cli(FIT_COMMAND)
    assert "rmse" in run_cli("report m.boost homes.csv --target price --groups zip -o page.html").stdout
    assert "02134" in Path("page.html").read_text(encoding="utf-8")


@pytest.mark.parametrize("output", ["m.txt", "m.json"])
def test_convert_preserves_predictions(run_cli, homes, output):
    run_cli(f"{FIT_COMMAND} --ignore city zip listed")
    assert (
        run_cli(f"convert m.boost -o {output}").exit_status
        == run_cli(f"convert {output} -o round_trip.boost").exit_status
        == 0
    )
    expected = run_cli("predict m.boost homes.csv").read_frame()
    for model in (output, "round_trip.boost"):
        np.testing.assert_allclose(run_cli(f"predict {model} homes.csv").read_frame(), expected, rtol=1e-5)


def test_predict_matches_unnamed_columns_by_index(run_cli):
    X = np.arange(40.0).reshape(20, 2) + 0.5
    model = BoostRegressor(n_estimators=3).fit(X, X[:, 0])
    model.save("m.boost")
    np.savetxt("new.csv", X, delimiter=",", header="a,b", comments="")
    np.testing.assert_array_equal(
        run_cli("predict m.boost new.csv").read_frame().prediction, model.predict(X)
    )
    np.savetxt("new.csv", X, delimiter=",")
    np.testing.assert_array_equal(
        run_cli("predict m.boost new.csv").read_frame().prediction, model.predict(X)
    )
    np.savetxt("new.csv", np.hstack([X, X]), delimiter=",")
    assert "exactly 2 feature columns" in run_cli("predict m.boost new.csv").get_error_line()


@pytest.mark.parametrize(
    ("command_line", "expected_text"),
    [
        ("fit homes.csv --target prize -o m.boost", "The closest match is 'price'"),
        ("fit homes.csv --target price -o homes.csv", "overwrite"),
        ("fit homes.csv --target price -o nonexistent/m.boost", "existing directory"),
        ("fit absent*.csv --target price -o m.boost", "No file matches"),
        ("fit homes.csv --target price", "--output"),
        (f"{FIT_COMMAND} --max-leaves 1", "max_leaves"),
        (f"{FIT_COMMAND} --focal-gamma 1", "--focal-gamma does not apply"),
        (f"{FIT_COMMAND} --task ranking", "--qid"),
        (f"{FIT_COMMAND} --ignore unknown", "'unknown'"),
        ("info absent.boost", "absent.boost"),
        ("info homes.csv", "homes.csv"),
    ],
)
def test_main_reports_error_in_one_line(run_cli, homes, command_line, expected_text):
    assert expected_text in run_cli(command_line).get_error_line()


def test_converted_lightgbm_model_accepts_names_with_spaces(run_cli, homes):
    X = homes[["area", "price"]].set_axis(["floor area", "list_price"], axis=1)
    lightgbm_model = pytest.importorskip("lightgbm").LGBMRegressor(n_estimators=3, n_jobs=1, verbose=-1)
    expected = lightgbm_model.fit(X, homes.price).predict(X)
    lightgbm_model.booster_.save_model("lightgbm.txt")
    X.to_csv("new.csv", index=False)
    run_cli("convert lightgbm.txt -o m.boost")
    np.testing.assert_allclose(run_cli("predict m.boost new.csv").read_frame().prediction, expected)
    np.testing.assert_allclose(load("m.boost").predict(X[X.columns[::-1]]), expected)
    np.testing.assert_allclose(load("m.boost").predict(X.iloc[0].to_dict()), expected[:1])
    with pytest.raises(ValueError, match="Duplicate"):
        load("m.boost").predict(X.assign(floor_area=0))
    with pytest.raises(ValueError, match="missing"):
        BoostRegressor(n_estimators=1).fit(X, homes.price).predict(
            X.rename(columns={"list_price": "list price"})
        )


@pytest.mark.parametrize(
    ("value", "expected"),
    [("Listed", "time (time_column is 'listed')"), ("auto", "time ("), ("none", "shuffled")],
)
def test_fit_and_info_print_validation_split(run_cli, homes, value, expected):
    homes.dropna().to_csv("homes.csv", index=False)
    result = run_cli(f"fit homes.csv --target price -o m.boost --effort low --time-column {value}")
    assert f"Validation split: {expected}" in result.stdout
    assert expected in run_cli("info m.boost").stdout
