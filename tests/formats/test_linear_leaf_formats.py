"""Linear leaves in ONNX, in LightGBM's format and in dumps. The SQL and C tests have their own cases."""

import numpy as np
import pytest
from reference.datasets import discretize_target, make_smooth_regression
from reference.forests import make_random_rows
from reference.models import COLUMNS, make_random_model, predict_raw_scores

import boostcore
from boostcore.formats.exporting import export_model, trees_to_frame, trees_to_text
from boostcore.formats.importing import import_external_model

pd = pytest.importorskip("pandas")

MODEL_OPTIONS = [{}, {"n_outputs": 3, "n_trees": 7}, {"n_outputs": 2, "vector_leaves": True}]


def make_case(rng, **options):
    model = make_random_model(rng, linear_leaves=True, **options)
    frame = pd.DataFrame(make_random_rows(rng, 300, 5, (40, 3)), columns=model.schema.names)
    for column in COLUMNS[:2]:
        labels = frame[column.name].map(dict(enumerate(column.labels)))
        frame[column.name] = pd.Categorical(labels, sorted(column.labels))
    return model, frame


@pytest.mark.parametrize("options", MODEL_OPTIONS, ids=str)
def test_lightgbm_export_preserves_predictions(rng, tmp_path, options):
    model, frame = make_case(rng, **options)
    path = tmp_path / "model.txt"
    export_model(model, path, "lightgbm")
    expected = predict_raw_scores(model, frame)
    actual = pytest.importorskip("lightgbm").Booster(model_file=path).predict(frame, num_threads=1)
    np.testing.assert_allclose(actual.reshape(expected.shape), expected, atol=1e-12)
    np.testing.assert_allclose(predict_raw_scores(import_external_model(path), frame), expected, atol=1e-12)


@pytest.mark.parametrize("n_classes", [0, 2, 3])
@pytest.mark.parametrize("params", [{}, {"use_missing": False}], ids=str)
def test_lightgbm_import_preserves_predictions(rng, n_classes, params):
    lightgbm = pytest.importorskip("lightgbm")
    X, y = make_smooth_regression(rng)
    X[:, 5] = rng.integers(4, size=len(X))
    y = y + X[:, 5] % 2
    X[rng.random(len(X)) < 0.1, 0] = np.nan
    X[rng.random(len(X)) < 0.1, 1] = 0
    estimator_type = lightgbm.LGBMClassifier if n_classes else lightgbm.LGBMRegressor
    source = estimator_type(n_estimators=5, num_leaves=9, linear_tree=True, n_jobs=1, verbose=-1, **params)
    source.fit(X, discretize_target(y, n_classes) if n_classes else y, categorical_feature=[5])
    X[:, :5] *= np.where(rng.random((len(X), 5)) < 0.05, np.nan, 3)
    model = import_external_model(source)
    assert model.forest.linear_terms is not None
    expected = source.booster_.predict(X, raw_score=True).reshape(len(X), -1)
    np.testing.assert_allclose(predict_raw_scores(model, X), expected, atol=1e-10)


@pytest.mark.parametrize("params", [{}, {"vector_leaves": True}], ids=str)
def test_onnx_export_preserves_predictions(rng, tmp_path, params):
    onnxruntime = pytest.importorskip("onnxruntime")
    X, y = make_smooth_regression(rng, 500)
    X = X * [1, 1e-6, 1e6, 1, 1, 1] + [1e9, 0, 0, 0, 0, 0]
    model = boostcore.BoostRegressor(n_estimators=10, linear_leaves=True, **params).fit(X, np.c_[y, -y * y])
    model.export(tmp_path / "model.onnx", format="onnx")
    X[:30] = np.where(rng.random((30, 6)) < 0.3, rng.choice([np.nan, np.inf, -np.inf], (30, 6)), X[:30])
    session = onnxruntime.InferenceSession(tmp_path / "model.onnx")
    (actual,) = session.run(["prediction"], {session.get_inputs()[0].name: X})
    np.testing.assert_allclose(actual, model.predict(X), rtol=1e-5, atol=1e-5)


def test_xgboost_export_is_rejected_by_name(rng, tmp_path):
    with pytest.raises(ValueError, match="linear_leaves"):
        export_model(make_case(rng)[0], tmp_path / "model.json", "xgboost")


def test_shape_functions_are_rejected_by_name(rng):
    model = boostcore.BoostRegressor(n_estimators=2, max_depth=1, linear_leaves=True)
    with pytest.raises(ValueError, match="linear_leaves"):
        model.fit(*make_smooth_regression(rng)).shape_functions()


def test_dumps_show_the_terms(rng):
    model, _ = make_case(rng)
    terms = model.forest.linear_terms
    name, slope, center = model.schema.names[terms.feature[0]], terms.slope[0], terms.center[0]
    assert trees_to_frame(model)["terms"][terms.node[0]][0] == (name, slope, center)
    assert f" + {slope:.6g} * ({name!r} - {center:.12g})" in trees_to_text(model)
