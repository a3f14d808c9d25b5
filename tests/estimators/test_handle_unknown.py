import pickle

import numpy as np
import pandas as pd
import pytest
import scipy.sparse
from numpy.testing import assert_array_equal

from boostcore import BoostClassifier, BoostRegressor, RandomForestRegressor, load
from boostcore.cli.main import main

MESSAGE = "'city' has the label 'Lima'"


@pytest.fixture
def city_data(rng):
    X = pd.DataFrame({"size": rng.normal(size=120), "city": ["Oslo", "Rome", "Bern"] * 40})
    X["user"] = [f"user{index}" for index in range(120)]  # labels of a single row
    return X, X["size"] + (X["city"] == "Oslo")


@pytest.mark.parametrize(
    "method", ["predict", "predict_proba", "predict_raw", "staged_predict", "apply", "explain"]
)
def test_every_method_of_a_loaded_model_rejects_unseen_labels(method, city_data, tmp_path):
    X, y = city_data
    BoostClassifier(n_estimators=3, handle_unknown="error").fit(X, y > 0).save(tmp_path / "model.boost")
    predict = getattr(load(tmp_path / "model.boost"), method)
    rows = X.assign(city=["Oslo"] * 119 + ["Lima"])
    for table in (rows, rows.astype({"city": "category"}), rows.iloc[-1], rows.iloc[-1].to_dict()):
        with pytest.raises(ValueError, match=MESSAGE):
            list(predict(table))


@pytest.mark.parametrize("estimator", [BoostRegressor(effort="low"), RandomForestRegressor(n_estimators=3)])
def test_training_labels_missing_values_and_unused_categories_are_accepted(estimator, city_data):
    X, y = city_data
    model = pickle.loads(pickle.dumps(estimator.set_params(handle_unknown="error").fit(X, y)))
    rows = X.assign(city=pd.Categorical(["Oslo", None] * 60, ["Lima", "Oslo"]))
    actual = model.predict(rows)
    assert_array_equal(actual, model.set_params(handle_unknown="missing").predict(rows))


@pytest.mark.parametrize("to_table", [np.array, scipy.sparse.csr_array])
def test_unseen_numeric_label_is_rejected(to_table):
    X = np.arange(60.0)[:, None] % 3
    model = BoostRegressor(n_estimators=2, categorical_features=[0], handle_unknown="error").fit(X, X[:, 0])
    assert np.isfinite(model.predict(to_table([[0.0], [np.nan]]))).all()
    with pytest.raises(ValueError, match="has the label 7"):
        model.predict(to_table([[0.0], [7.0]]))


def test_set_params_applies_to_the_fitted_model_and_is_saved(city_data, tmp_path):
    X, y = city_data
    model = BoostRegressor(n_estimators=3).fit(X[["size", "city"]], y)
    model.set_params(handle_unknown="error").save(tmp_path / "model.boost")
    loaded = load(tmp_path / "model.boost")
    assert loaded.handle_unknown == "error"
    with pytest.raises(ValueError, match=MESSAGE):
        loaded.predict({"size": 0.0, "city": "Lima"})


def test_eval_set_and_drift_accept_unseen_labels_but_export_is_rejected(city_data, tmp_path):
    X, y = city_data
    rows = X.assign(city="Lima")
    model = BoostRegressor(n_estimators=3, handle_unknown="error").fit(X, y, eval_set=[(rows, y)])
    assert model.drift(rows).to_frame().set_index("column").loc["city", "unseen"] == 1
    with pytest.raises(ValueError, match="handle_unknown"):
        model.export(tmp_path / "model.onnx", "onnx")


def test_command_line_rejects_unseen_labels(city_data, tmp_path, capsys):
    X, y = city_data
    X.assign(y=y).to_csv(tmp_path / "train.csv", index=False)
    X.assign(city="Lima").to_csv(tmp_path / "new.csv", index=False)
    model_path, output_path = str(tmp_path / "model.boost"), tmp_path / "output.csv"
    flags = ["--target", "y", "--n-estimators", "2", "--handle-unknown", "error", "-o", model_path]
    assert main(["fit", str(tmp_path / "train.csv"), *flags]) == 0
    assert main(["predict", model_path, str(tmp_path / "new.csv"), "-o", str(output_path)]) == 1
    assert MESSAGE in capsys.readouterr().err
    assert not output_path.exists()
