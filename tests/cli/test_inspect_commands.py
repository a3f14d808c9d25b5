import numpy as np
import pytest

import boostcore

FIT_COMMAND = "fit homes.csv --target price -o m.boost --n-estimators 20 --max-leaves 3 --ignore zip"


@pytest.mark.parametrize(("constraint", "suffix"), [("no_interactions", ""), ("pairwise", "_1")])
def test_shapes_writes_all_tables(run_cli, homes, constraint, suffix):
    run_cli(f"{FIT_COMMAND} --interaction-constraints {constraint}")
    actual = run_cli("shapes m.boost").read_frame()
    tables = boostcore.load("m.boost").shape_functions()
    np.testing.assert_array_equal(actual.score, np.concatenate([table.score for table in tables.values()]))
    area = actual[actual[f"column{suffix}"] == "area"][: len(tables["area"])]
    np.testing.assert_array_equal(
        area[f"upper{suffix}"].replace("", "nan").astype(float), tables["area"].upper
    )


def test_dependence_and_importance_match_python(run_cli, homes):
    run_cli(FIT_COMMAND)
    model = boostcore.load("m.boost")
    actual = run_cli("dependence m.boost homes.csv --column area city --grid 4").read_frame()
    assert list(actual) == ["area", "city", "average"]
    expected = boostcore.partial_dependence(model, homes, ("area", "city"), grid=4)
    np.testing.assert_allclose(actual.average, expected.average.ravel())
    actual = run_cli("importance m.boost homes.csv --target price --metric r2").read_frame()
    expected = boostcore.permutation_importance(model, homes, homes.price, metric="r2")
    np.testing.assert_allclose(actual.r2_degradation, np.sort(expected.importances_mean)[::-1])


def test_label_errors_lists_corrupted_row_first(run_cli, homes):
    homes.loc[17, "price"] += 9000
    homes.to_csv("homes.csv", index_label="id")
    run_cli(f"{FIT_COMMAND} id")
    actual = run_cli("label-errors m.boost homes.csv --target price --keep id").read_frame()
    assert list(actual) == ["id", "row", "loss", "label", "prediction"]
    assert int(actual.id[0]) == actual.row[0] == 17


def test_explain_writes_reasons_of_one_direction(run_cli, homes):
    run_cli(FIT_COMMAND)
    actual = run_cli("explain m.boost homes.csv --reasons 2 --direction negative").read_frame()
    assert list(actual) == ["reason_1", "shap_1", "reason_2", "shap_2"]
    smallest = boostcore.load("m.boost").explain(homes).values.min(axis=1)
    np.testing.assert_allclose(actual.shap_1, np.where(smallest < 0, smallest, np.nan))
    assert (
        "--direction requires it"
        in run_cli("explain m.boost homes.csv --direction negative").get_error_line()
    )


def test_ordinal_fit_and_selected_metrics(run_cli, homes):
    homes["price"] = np.array(["low", "medium", "high"])[np.digitize(homes.price, [2000, 3500])]
    homes.to_csv("homes.csv", index=False)
    assert run_cli(f"{FIT_COMMAND} --objective ordinal --class-order low,medium,high").exit_status == 0
    assert list(
        run_cli("evaluate m.boost homes.csv --target price --metric gini f1 --json").stdout.split('"')[1::2]
    ) == ["gini", "f1"]
