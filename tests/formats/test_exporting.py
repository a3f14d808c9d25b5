from dataclasses import replace

import numpy as np
import pytest
from reference.forests import make_random_forest, make_random_rows
from reference.models import (
    COLUMNS,
    make_random_calibration,
    make_random_model,
    make_threshold_rows,
    predict_raw_scores,
    predict_values,
)

import boostcore
from boostcore.data.column import Column
from boostcore.data.schema import Schema
from boostcore.formats.exporting import export_model, trees_to_frame, trees_to_text
from boostcore.formats.importing import import_external_model
from boostcore.model.forest import LEAF

pd = pytest.importorskip("pandas")

MODEL_OPTIONS = [
    {},
    {"n_trees": 0},
    {"n_leaves": 1},
    {"link": "exp"},
    {"task": "ranking"},
    {"n_outputs": 2, "vector_leaves": True},
    {"task": "binary", "link": "logistic", "n_trees": 30},
    {"task": "multilabel", "link": "logistic", "n_outputs": 2},
    {"task": "multiclass", "link": "softmax", "n_outputs": 3, "n_trees": 7},
]


def make_input_frame(model, rng, dtypes=(np.float32, np.float64)):
    rows = make_random_rows(rng, 300, 5, (40, 3)).astype(dtypes[-1]).astype(float)
    rows[:10, 4] = [0.0, -0.0] * 5
    frame = pd.DataFrame(make_threshold_rows(model.forest, rows, dtypes), columns=model.schema.names)
    for column in COLUMNS[:2]:
        labels = dict(enumerate(column.labels))
        frame[column.name] = pd.Categorical(frame[column.name].map(labels), sorted(column.labels))
    return frame


def assert_close(actual, expected, tolerance):
    np.testing.assert_allclose(np.reshape(actual, expected.shape), expected, rtol=tolerance, atol=tolerance)


@pytest.mark.parametrize("options", MODEL_OPTIONS, ids=str)
def test_lightgbm_export_preserves_predictions(rng, tmp_path, options):
    model = make_random_model(rng, **options)
    path = tmp_path / "model.txt"
    frame = make_input_frame(model, rng)
    export_model(model, path, "lightgbm")
    booster = pytest.importorskip("lightgbm").Booster(model_file=path)
    assert_close(booster.predict(frame, num_threads=1), predict_values(model, frame), 1e-12)
    assert_close(
        predict_raw_scores(import_external_model(path), frame), predict_raw_scores(model, frame), 1e-12
    )
    contributions = booster.predict(frame[:20], pred_contrib=True, num_threads=1)
    assert_close(contributions.reshape(20, -1, 6).sum(axis=2), predict_raw_scores(model, frame[:20]), 1e-6)


@pytest.mark.parametrize("options", MODEL_OPTIONS, ids=str)
def test_xgboost_export_preserves_predictions(rng, tmp_path, options):
    model = make_random_model(rng, **options)
    path = tmp_path / "model.json"
    frame = make_input_frame(model, rng, (np.float32,))
    export_model(model, path, "xgboost")
    booster = pytest.importorskip("xgboost").Booster({"nthread": 1}, model_file=path)
    assert_close(booster.inplace_predict(frame), predict_values(model, frame), 1e-5)
    assert_close(
        predict_raw_scores(import_external_model(path), frame), predict_raw_scores(model, frame), 1e-5
    )


@pytest.mark.parametrize("format", ["lightgbm", "xgboost"])
def test_export_error_names_unsupported_component(rng, tmp_path, format):
    base_model = make_random_model(rng, "binary", "logistic")
    datetime_schema = Schema(columns=(*COLUMNS[:4], Column(name="when", kind="datetime")), has_names=True)
    models_by_message = {
        "derived": make_random_model(rng, derived=True),
        "calibration": replace(base_model, calibration=make_random_calibration(rng, "sigmoid", 1)),
        "when": replace(base_model, schema=datetime_schema),
        "'sort'": make_random_model(rng, link="sort", n_outputs=3),
        "'probability'": replace(base_model, link="probability"),
        "column '[abc]'": replace(
            base_model, forest=replace(base_model.forest, threshold=abs(base_model.forest.threshold) * 1e-50)
        ),
    }
    for message, model in models_by_message.items():
        with pytest.raises(ValueError, match=message):
            export_model(model, tmp_path / "model.json", format)
    assert not list(tmp_path.iterdir())


def test_export_preserves_infinite_thresholds(rng, tmp_path):
    model = make_random_model(rng)
    threshold = model.forest.threshold
    threshold = np.where(abs(threshold) > 0.5, np.copysign(np.inf, threshold), threshold)
    model = replace(model, forest=replace(model.forest, threshold=threshold))
    frame = make_input_frame(model, rng, (np.float32,))
    assert_onnx_matches(model, rng, tmp_path)
    for format in ("lightgbm", "xgboost"):
        export_model(model, tmp_path / "model.json", format)
        booster = pytest.importorskip(format).Booster(model_file=tmp_path / "model.json")
        predict = getattr(booster, "inplace_predict", booster.predict)
        assert_close(predict(frame), predict_values(model, frame), 1e-5)


def test_export_accepts_probability_link_when_scores_need_no_clipping(rng, tmp_path):
    model = make_random_model(rng, "binary", "probability")
    forest = replace(model.forest, base_score=np.zeros(1), value=abs(model.forest.value).clip(0, 1) / 6)
    frame = make_input_frame(model, rng)
    model = replace(model, forest=forest)
    export_model(model, tmp_path / "model.txt", "lightgbm")
    assert_close(
        predict_values(import_external_model(tmp_path / "model.txt"), frame),
        predict_values(model, frame),
        1e-12,
    )


def run_onnx(model, tmp_path, inputs):
    onnx = pytest.importorskip("onnx")
    onnxruntime = pytest.importorskip("onnxruntime")
    export_model(model, tmp_path / "model.onnx", "onnx")
    onnx.checker.check_model(tmp_path / "model.onnx", full_check=True)
    session_options = onnxruntime.SessionOptions()
    session_options.intra_op_num_threads = 1
    session = onnxruntime.InferenceSession(tmp_path / "model.onnx", session_options, ["CPUExecutionProvider"])
    return dict(
        zip((output.name for output in session.get_outputs()), session.run(None, inputs), strict=True)
    )


def assert_onnx_matches(model, rng, tmp_path):
    frame = make_input_frame(model, rng)
    inputs = {name: frame[[name]].to_numpy(float) for name in frame.columns[1:]}
    inputs["town"] = frame[["town"]].astype(object).fillna("").to_numpy()
    outputs = run_onnx(model, tmp_path, inputs)
    expected = predict_values(model, frame)
    assert_close(outputs["scores"], predict_raw_scores(model, frame), 1e-6)
    assert_close(
        outputs.get("prediction", outputs.get("probabilities"))[:, -expected.shape[1] :], expected, 1e-6
    )
    if model.task == "multiclass":
        assert (outputs["label"] == model.classes[outputs["probabilities"].argmax(axis=1)]).all()
    return outputs, expected


@pytest.mark.parametrize(
    "options",
    [
        *MODEL_OPTIONS,
        {"link": "sort", "n_outputs": 3},
        {"link": "normal", "n_outputs": 2},
        {"link": "probability"},
    ],
    ids=str,
)
def test_onnx_export_preserves_predictions(rng, tmp_path, options):
    assert_onnx_matches(make_random_model(rng, derived=True, **options), rng, tmp_path)


@pytest.mark.parametrize("method", [None, "sigmoid", "isotonic"])
@pytest.mark.parametrize("link", ["logistic", "softmax", "probability"])
@pytest.mark.parametrize("n_outputs", [1, 3])
def test_onnx_export_includes_calibration(rng, tmp_path, method, link, n_outputs):
    model = make_random_model(rng, "binary" if n_outputs == 1 else "multiclass", link, n_outputs)
    model = replace(model, calibration=make_random_calibration(rng, method, n_outputs, threshold=0.3))
    outputs, expected = assert_onnx_matches(model, rng, tmp_path)
    if n_outputs == 1:
        assert (outputs["label"] == np.where(expected[:, 0] > 0.3, "q", "p")).all()


def test_onnx_export_predicts_probability_one_for_single_class(rng, tmp_path):
    model = replace(
        make_random_model(rng, "binary", "logistic"), schema=Schema.create_numeric(5), classes=np.array([7])
    )
    outputs = run_onnx(model, tmp_path, {"X": make_random_rows(rng, 2, 5)})
    assert (outputs["label"].tolist(), outputs["probabilities"].tolist()) == ([7, 7], [[1], [1]])


def test_onnx_export_supports_matrix_input_offset_and_large_values(rng, tmp_path):
    forest = make_random_forest(rng, category_counts=(40, 3))
    forest = replace(forest, value=forest.value * 1e60)
    model = replace(make_random_model(rng), schema=Schema.create_numeric(5), forest=forest, needs_offset=True)
    rows = make_random_rows(rng, 300, 5, (40, 3)) - 0.5
    offset = rng.normal(size=(300, 1)) * 1e60
    actual = run_onnx(model, tmp_path, {"X": rows, "offset": offset})["prediction"]
    assert_close(actual / 1e60, (predict_raw_scores(model, rows) + offset) / 1e60, 1e-6)


def test_onnx_export_supports_datetimes_large_integers_and_reserved_names(rng, tmp_path):
    columns = (
        Column(name="label", kind="datetime", origin=1_700_000_000),
        Column(name="wait", kind="duration"),
        Column(name="id", origin=2**60),
    )
    model = replace(
        make_random_model(rng),
        schema=Schema(columns=columns, has_names=True),
        forest=make_random_forest(rng, 3),
    )
    wait = (rng.normal(size=300) * 1e9).astype("m8[ns]")
    wait[:20] = np.timedelta64("NaT", "ns")
    data = {
        "label": np.datetime64(1_700_000_000, "s") + wait[::-1],
        "wait": wait,
        "id": 2**60 + rng.integers(-3, 3, 300),
    }
    inputs = {
        name.replace("label", "_label"): values.astype(np.int64)[:, None] for name, values in data.items()
    }
    assert_close(
        run_onnx(model, tmp_path, inputs)["prediction"], predict_values(model, pd.DataFrame(data)), 1e-6
    )


def test_trees_to_frame_is_sufficient_to_reproduce_scores(rng):
    model = make_random_model(rng)
    nodes = trees_to_frame(model).set_index(["tree", "node"])
    rows = make_input_frame(model, rng)[:20]
    for row, expected in zip(rows.to_dict("records"), predict_raw_scores(model, rows), strict=True):
        score = model.forest.base_score[0]
        for tree in range(model.forest.n_trees):
            node = nodes.loc[tree, 0]
            while pd.notna(node["feature"]):
                value = row[node["feature"]]
                satisfies_split = (
                    value <= node["threshold"] if node["categories"] is None else value in node["categories"]
                )
                goes_left = node["missing_left"] if pd.isna(value) else satisfies_split
                node = nodes.loc[tree, node["left" if goes_left else "right"]]
            score += node["value"]
        assert score == pytest.approx(expected[0])


def test_trees_to_text_has_one_line_per_branch(rng):
    model = make_random_model(rng, derived=True)
    keywords = [line.split()[0] for line in trees_to_text(model).splitlines()]
    n_leaves = (model.forest.feature == LEAF).sum()
    actual = [keywords.count(keyword) for keyword in ("tree", "add", "if", "else")]
    assert actual == [6, n_leaves, n_leaves - 6, n_leaves - 6]
    assert "'town' in ['t" in trees_to_text(model)


def test_model_with_offset_exports_to_lightgbm_and_xgboost(rng, tmp_path):
    lightgbm, xgboost = map(pytest.importorskip, ("lightgbm", "xgboost"))
    X = rng.normal(size=(400, 3)).astype(np.float32)
    offset = np.log(rng.uniform(0.2, 3, 400))
    estimator = boostcore.BoostRegressor(objective="poisson", effort="low", derived_features=False)
    estimator.fit(X, rng.poisson(np.exp(1 + X[:, 0] + offset)), offset=offset)
    estimator.export(tmp_path / "model.txt", "lightgbm")
    estimator.export(tmp_path / "model.json", "xgboost")
    expected = estimator.predict(X, offset=offset)
    raw_scores = lightgbm.Booster(model_file=tmp_path / "model.txt").predict(X, raw_score=True)
    np.testing.assert_allclose(np.exp(raw_scores + offset), expected, rtol=1e-12)
    booster = xgboost.Booster(model_file=tmp_path / "model.json")
    np.testing.assert_allclose(booster.predict(xgboost.DMatrix(X, base_margin=offset)), expected, rtol=1e-4)
