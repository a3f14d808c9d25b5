import numpy as np
import pandas as pd
import polars as pl
import pyarrow
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from boostcore import BoostRegressor, load

LEVELS = ["low", "medium", "unused", "high", "severe"]


@pytest.fixture
def grade_data(rng):
    codes = rng.choice([0, 1, 3, 4], 600)
    X = pd.DataFrame({"grade": pd.Categorical.from_codes(codes, LEVELS, ordered=True)})
    X["store"] = rng.integers(30, size=600).astype(str)
    return X, np.array([0, 2, 0, 1, 3])[codes] + X["store"].astype(int) % 3 + rng.normal(size=600)


@pytest.mark.parametrize("params", [{"n_estimators": 30, "category_pairs": 2}, {}], ids=["fixed", "auto"])
def test_predictions_follow_the_category_order(params, grade_data, tmp_path):
    X, y = grade_data
    BoostRegressor(monotone_constraints={"grade": 1}, **params).fit(X, y).save(tmp_path / "model.boost")
    model = load(tmp_path / "model.boost")
    increments = np.diff([model.predict(X.assign(grade=level)) for level in LEVELS], axis=0)
    assert increments.min() >= -1e-12
    assert increments.sum(axis=0).mean() > 2
    assert "'grade' in ['low'" in model.trees_to_text()
    assert model.explain(X[:1]).data[0, 0] == X["grade"][0]
    assert model.drift(X.assign(grade="new")).to_frame().set_index("column").loc["grade", "unseen"] == 1


def test_order_is_read_from_every_dataframe_library(grade_data):
    X, y = grade_data
    model = BoostRegressor(n_estimators=5, monotone_constraints=[-1, 0])
    expected = model.fit(X, -y).predict(X)
    frame = pl.DataFrame(X.to_dict("list"), schema_overrides={"grade": pl.Enum(LEVELS)})
    for table in (frame, pyarrow.table(X)):
        assert_array_equal(model.fit(table, -y).predict(X), expected)


def test_exports_match_predict(grade_data, tmp_path):
    onnxruntime = pytest.importorskip("onnxruntime")
    X, y = grade_data
    model = BoostRegressor(n_estimators=5, monotone_constraints={"grade": 1}).fit(X, y)
    model.export(tmp_path / "model.onnx", "onnx")
    inputs = {name: X[[name]].to_numpy(object) for name in X}
    actual = onnxruntime.InferenceSession(tmp_path / "model.onnx").run(None, inputs)[0]
    assert_allclose(actual.ravel(), model.predict(X), atol=1e-5)
    X = X[["grade"]]
    model.set_params(derived_features=False).fit(X, y).export(tmp_path / "model.txt", "lightgbm")
    booster = pytest.importorskip("lightgbm").Booster(model_file=tmp_path / "model.txt")
    assert_allclose(booster.predict(X.astype("category")), model.predict(X), atol=1e-12)
    model.export(tmp_path / "model.json", "xgboost")
    xgboost = pytest.importorskip("xgboost", "3.1")
    matrix = xgboost.DMatrix(X.astype("category"), enable_categorical=True)
    assert_allclose(
        xgboost.Booster(model_file=tmp_path / "model.json").predict(matrix), model.predict(X), atol=1e-5
    )
