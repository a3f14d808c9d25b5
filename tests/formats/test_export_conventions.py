"""An export predicts as the model does under the other library's input conventions, or raises ValueError."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from reference.peer_versions import require_recent_xgboost
from scipy import sparse

from boostcore import BoostRegressor

pd = pytest.importorskip("pandas")

FORMATS = ["lightgbm", "xgboost"]


def fit_model(X, y, **parameters):
    return BoostRegressor(n_estimators=4, n_jobs=1, **parameters).fit(X, y)


def fit_category_model(labels):
    codes = np.arange(400) % len(labels)
    frame = pd.DataFrame({"category": pd.Categorical.from_codes(codes, labels)})
    return fit_model(frame, codes * 7.0 % 5), frame


def assert_export_matches(model, X, format, tmp_path):
    model.export(tmp_path / "model.json", format)
    booster = pytest.importorskip(format).Booster(model_file=tmp_path / "model.json")
    actual = booster.inplace_predict(X) if format == "xgboost" else booster.predict(X, num_threads=1)
    assert_allclose(actual, model.predict(X), atol=1e-5)


@pytest.mark.parametrize("format", FORMATS)
def test_integer_labels_match_in_arrays_and_frames(tmp_path, format):
    model, frame = fit_category_model([1, 3, 4, 7, 40, 41, 90])
    assert_export_matches(model, frame, format, tmp_path)
    assert_export_matches(model, np.r_[-2:100, 5000, np.nan][:, None], format, tmp_path)


@pytest.mark.parametrize("format", FORMATS)
def test_non_ascii_labels_match(tmp_path, format):
    if format == "xgboost":
        require_recent_xgboost()
    assert_export_matches(*fit_category_model(["Bern", "Zug", "Zürich", "Évian"]), format, tmp_path)


def test_bool_labels_match_in_lightgbm(tmp_path):
    assert_export_matches(*fit_category_model([False, True]), "lightgbm", tmp_path)


@pytest.mark.parametrize("format", FORMATS)
@pytest.mark.parametrize(
    "labels",
    [
        pd.interval_range(0, 4),
        pd.date_range("2024-01-01", periods=4),
        [b"a", b"b"],
        [-1, 0],
        [0.5, 1],
        [0, 10**9],
    ],
    ids=["interval", "datetime", "bytes", "negative", "float", "large"],
)
def test_unmatchable_labels_are_rejected(tmp_path, format, labels):
    model, _ = fit_category_model(labels)
    with pytest.raises(ValueError, match="labels of column 'category'"):
        model.export(tmp_path / "model.json", format)


def test_sparse_fit_matches_in_lightgbm_and_is_rejected_for_xgboost(tmp_path, rng):
    X = sparse.csr_matrix(rng.random((400, 3)) * (rng.random((400, 3)) < 0.6))
    model = fit_model(X, (X.toarray() > 0).sum(axis=1))
    assert_export_matches(model, X, "lightgbm", tmp_path)
    with pytest.raises(ValueError, match="sparse matrix"):
        model.export(tmp_path / "model.json", "xgboost")


def test_dense_fit_reads_absent_entries_as_missing_in_xgboost(tmp_path, rng):
    X = rng.random((400, 3), np.float32) * (rng.random((400, 3)) < 0.6)
    model = fit_model(X, (X > 0).sum(axis=1))
    model.export(tmp_path / "model.json", "xgboost")
    booster = pytest.importorskip("xgboost").Booster(model_file=tmp_path / "model.json")
    expected = model.predict(np.where(X == 0, np.nan, X))
    assert_allclose(booster.inplace_predict(sparse.csr_matrix(X)), expected, atol=1e-5)


def test_xgboost_rejects_only_columns_that_float32_misroutes(tmp_path, rng):
    latitude = 47.6 + rng.normal(size=(2000, 1)) / 100
    y = np.sin(latitude[:, 0] * 300)
    with pytest.raises(ValueError, match="column 'x0' across its thresholds"):
        fit_model(latitude, y).export(tmp_path / "model.json", "xgboost")
    for X in (latitude.astype(np.float32), latitude - 47.6):
        assert_export_matches(fit_model(X, y), X, "xgboost", tmp_path)


def test_onnx_node_names_are_unique(tmp_path):
    onnx = pytest.importorskip("onnx")
    fit_category_model(list("abc"))[0].export(tmp_path / "model.onnx", "onnx")
    names = [node.name for node in onnx.load(tmp_path / "model.onnx").graph.node]
    assert len(set(names)) == len(names)
