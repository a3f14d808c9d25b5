"""`load_predictor` predicts like the estimator, and imports no large dependency."""

import json
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from boostcore import BoostClassifier, BoostRegressor, load, load_predictor

RELEASED_DIRECTORY = Path(__file__).parent / "data_files" / "format_1"
ROW_COUNT = 300
SERVING_SCRIPT = """
import json, sys
import numpy, boostcore
predictor = boostcore.load_predictor(sys.argv[1])
records = json.load(sys.stdin)
columns = {name: [record[name] for record in records] for name in records[0]}
rows = [list(record.values()) for record in records]
inputs = [records[0], records, columns, rows, numpy.array(rows, object)]
predictions = [predictor.predict_proba(X, offset=None).tolist() for X in inputs]
predictor.predict(records, offset=numpy.zeros(len(records)))
print(json.dumps({"predictions": predictions, "modules": list(sys.modules)}))
"""


@pytest.fixture
def frame(rng):
    return pd.DataFrame(
        {
            "size": rng.normal(size=ROW_COUNT),
            "color": rng.choice(["red", "green", "blue"], ROW_COUNT),
            "city": [f"city {code}" for code in rng.integers(60, size=ROW_COUNT)],
        }
    )


def save_and_load_predictor(estimator, directory):
    estimator.save(directory / "model.boost")
    return load_predictor(directory / "model.boost")


@pytest.mark.parametrize("task", ["regression", "multi-output", "binary", "multiclass", "multilabel"])
def test_predictor_returns_estimator_predictions(frame, tmp_path, task):
    targets = np.column_stack([frame["size"] > 0, frame["color"] == "red"])
    estimator_class, y = {
        "regression": (BoostRegressor, frame["size"]),
        "multi-output": (BoostRegressor, targets * 1.5),
        "binary": (BoostClassifier, np.where(targets[:, 0], "yes", "no")),
        "multiclass": (BoostClassifier, frame["color"]),
        "multilabel": (BoostClassifier, targets),
    }[task]
    estimator = estimator_class(n_estimators=5, n_jobs=1).fit(frame, y)
    predictor = save_and_load_predictor(estimator, tmp_path)
    assert type(predictor) is type(estimator.predictor_)
    method_names = ["predict", "predict_raw"]
    if estimator_class is BoostClassifier:
        method_names.append("predict_proba")
        np.testing.assert_array_equal(predictor.classes_, estimator.classes_, strict=True)
    for name in method_names:
        expected = getattr(estimator, name)(frame)
        method = getattr(predictor, name)
        np.testing.assert_array_equal(method(frame), expected, strict=True)
        np.testing.assert_array_equal(method(frame.iloc[0].to_dict()), expected[:1], strict=True)


def test_predictor_opens_every_released_model_file():
    paths = sorted(RELEASED_DIRECTORY.glob("*.boost"))
    assert paths
    for path in paths:
        model = load_predictor(path).model
        np.testing.assert_array_equal(model.forest.value, load(path).forest_.value)


def test_predictor_rejects_missing_offset_and_regression_probabilities(frame, tmp_path):
    offset = np.ones(ROW_COUNT)
    estimator = BoostRegressor(n_estimators=2, n_jobs=1).fit(frame, frame["size"], offset=offset)
    predictor = save_and_load_predictor(estimator, tmp_path)
    assert (predictor.predict(frame, offset=offset) == estimator.predict(frame, offset=offset)).all()
    with pytest.raises(ValueError, match="offset is required"):
        predictor.predict(frame)
    with pytest.raises(ValueError, match="requires a classifier"):
        predictor.predict_proba(frame, offset=offset)
    assert not hasattr(predictor, "classes_")


def test_serving_process_imports_no_large_dependency(frame, tmp_path):
    estimator = BoostClassifier(n_estimators=5, n_jobs=1).fit(frame, frame["size"] > 0)
    estimator.calibrate(frame, frame["size"] > 0.5, method="isotonic").save(tmp_path / "model.boost")
    command = [sys.executable, "-c", SERVING_SCRIPT, tmp_path / "model.boost"]
    records = json.dumps(frame.to_dict("records"))
    result = json.loads(subprocess.check_output(command, input=records, text=True))
    expected = estimator.predict_proba(frame).tolist()
    assert result["predictions"] == [expected[:1], *[expected] * 4]
    forbidden = {"sklearn", "scipy", "pandas", "boostcore.training", "boostcore.data.dataset"}
    assert not forbidden & set(result["modules"])
