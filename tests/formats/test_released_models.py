"""Models and pickles saved by a released version load completely, and give the recorded outputs."""

import pickle
from pathlib import Path

import numpy as np
import pytest
from reference.saved_models import compute_outputs

import boostcore

MODEL_PATHS = sorted((Path(__file__).parents[1] / "data_files").glob("format_*/*.boost"))
ESTIMATOR_NAMES = {name for name in boostcore.__all__ if name.startswith(("Boost", "AdaBoost", "Random"))}

for_each_model = pytest.mark.parametrize(
    "path", MODEL_PATHS, ids=[f"{path.parent.name}-{path.stem}" for path in MODEL_PATHS]
)


def assert_recorded_outputs(estimator, path):
    actual = compute_outputs(estimator, path.stem)
    with np.load(path.with_suffix(".npz")) as expected:
        for name, values in expected.items():
            if values.dtype.kind == "f" and name != "predict_raw":
                np.testing.assert_allclose(actual[name], values, rtol=1e-9, atol=1e-12, err_msg=name)
            else:
                np.testing.assert_array_equal(actual[name], values, err_msg=name)


def test_reference_files_cover_every_estimator():
    assert {type(boostcore.load(path)).__name__ for path in MODEL_PATHS} == ESTIMATOR_NAMES


@for_each_model
def test_released_model_gives_recorded_outputs(path):
    assert_recorded_outputs(boostcore.load(path), path)


@for_each_model
def test_released_pickle_gives_recorded_outputs_and_parameters(path):
    estimator = pickle.loads(path.with_suffix(".pickle").read_bytes())
    assert_recorded_outputs(estimator, path)
    assert estimator.get_params() == boostcore.load(path).get_params()


@for_each_model
def test_released_model_is_unchanged_by_saving_again(path, tmp_path):
    boostcore.load(path).save(tmp_path / "copy.boost")
    assert_recorded_outputs(boostcore.load(tmp_path / "copy.boost"), path)
