import pickle

import numpy as np
import pytest
from reference.forests import make_random_forest, make_random_rows, predict_leaves, predict_raw_scores
from scipy import sparse, special

from boostcore.data.derived.features import create_arithmetic_features
from boostcore.data.ingest.schema_reader import infer_schema
from boostcore.data.schema import Schema
from boostcore.inference.model_predictor import ModelPredictor
from boostcore.model.calibration import Calibration
from boostcore.model.model import Model

CALIBRATION = Calibration(method="sigmoid", exclusive=False, slope=np.array([0.5]), intercept=np.array([1.0]))
BINARY = {"task": "binary", "link": "logistic", "classes": np.arange(2)}
MODEL_CONFIGS = {
    "counts": {"link": "exp"},
    "quantiles": {"link": "sort", "n_outputs": 3},
    "binary": BINARY,
    "calibrated": BINARY | {"calibration": CALIBRATION},
    "one class": BINARY | {"classes": np.arange(1)},
    "multiclass": {"task": "multiclass", "link": "softmax", "classes": np.arange(3), "n_outputs": 3},
    "derived": BINARY | {"derived": create_arithmetic_features([((0, 1), "ratio")]), "n_features": 6},
}


def make_predictor(rng, n_features=5, n_outputs=1, category_counts=(), **fields):
    forest = make_random_forest(
        rng, n_features, n_trees=18, n_outputs=n_outputs, category_counts=category_counts
    )
    defaults = {"schema": Schema.create_numeric(5), "task": "regression", "link": "identity"}
    return ModelPredictor(
        Model(forest=forest, objective="custom", estimator="BoostRegressor", **defaults | fields)
    )


@pytest.mark.parametrize("config_name", MODEL_CONFIGS)
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_single_row_prediction_is_bitwise_identical_to_batch(rng, simd_level, config_name, dtype):
    predictor = make_predictor(rng, **MODEL_CONFIGS[config_name])
    X = make_random_rows(rng, 5000, 5).astype(dtype)
    for method in (predictor.predict_raw_scores, predictor.predict_values, predictor.predict_probabilities):
        expected = method(X, None, 2)
        for row in range(6):
            single_row = X[row : row + 1]
            record = dict(zip(predictor.model.schema.names, X[row].tolist(), strict=True))
            record_with_none = {name: None if np.isnan(value) else value for name, value in record.items()}
            byte_swapped = single_row.astype(single_row.dtype.newbyteorder())
            strided = single_row.repeat(2, axis=1)[:, ::2]
            for container in (
                single_row,
                byte_swapped,
                strided,
                sparse.csr_array(single_row),
                record,
                record_with_none,
                [record],
            ):
                np.testing.assert_array_equal(method(container), expected[row : row + 1], strict=True)


def test_predictions_apply_link_and_calibration(rng):
    X = make_random_rows(rng, 50, 5)
    for config_name, compute_expected in [
        ("binary", lambda scores: special.expit(scores * [-1, 1])),
        ("calibrated", lambda scores: special.expit((scores / 2 + 1) * [-1, 1])),
        ("multiclass", lambda scores: special.softmax(scores, axis=1)),
        ("one class", np.ones_like),
    ]:
        predictor = make_predictor(rng, **MODEL_CONFIGS[config_name])
        scores = predict_raw_scores(predictor.model.forest, X)
        np.testing.assert_array_equal(predictor.predict_raw_scores(X), scores)
        np.testing.assert_allclose(predictor.predict_probabilities(X), compute_expected(scores), atol=1e-12)
        np.testing.assert_array_equal(
            predictor.convert_to_probabilities(scores), predictor.predict_probabilities(X)
        )
        np.testing.assert_array_equal(predictor.predict_leaves(X), predict_leaves(predictor.model.forest, X))


def test_frames_records_and_column_dicts_give_equal_predictions(rng):
    pandas = pytest.importorskip("pandas")
    frame = pandas.DataFrame({"city": rng.choice(list("abcd"), 30), "rooms": rng.integers(-2, 3, 30)})
    predictor = make_predictor(rng, n_features=2, category_counts=(4,), schema=infer_schema(frame))
    expected = predictor.predict_values(frame)
    assert len(np.unique(expected)) > 4
    np.testing.assert_array_equal(predictor.predict_values(frame.to_dict("list")), expected)
    for row, record in enumerate(frame.to_dict("records")):
        np.testing.assert_array_equal(predictor.predict_values(record), expected[[row]])
        np.testing.assert_array_equal(predictor.predict_values(frame[row : row + 1]), expected[[row]])


def test_offset_is_added_before_link(rng):
    predictor = make_predictor(rng, link="exp", needs_offset=True)
    X = make_random_rows(rng, 9, 5)
    offset = rng.normal(size=9)
    scores = predict_raw_scores(predictor.model.forest, X) + offset[:, None]
    np.testing.assert_allclose(predictor.predict_values(X, offset), np.exp(scores))
    np.testing.assert_array_equal(
        predictor.predict_values(X[:1], offset[:1]), predictor.predict_values(X, offset)[:1]
    )
    np.testing.assert_array_equal(
        list(predictor.predict_staged_scores(X, offset))[-1], predictor.predict_raw_scores(X, offset)
    )


@pytest.mark.parametrize("n_rows", [1, 4])
def test_predictor_rejects_missing_or_invalid_offset(rng, n_rows):
    predictor = make_predictor(rng, needs_offset=True)
    X = make_random_rows(rng, n_rows, 5)
    for method in (
        predictor.predict_raw_scores,
        predictor.predict_values,
        predictor.predict_probabilities,
        predictor.predict_staged_scores,
    ):
        for offset in (None, np.zeros(n_rows + 1), np.zeros((n_rows, 2)), np.full(n_rows, np.nan)):
            with pytest.raises(ValueError, match="offset"):
                method(X, offset)


@pytest.mark.parametrize(
    ("X", "message"),
    [(np.zeros((1, 4)), "4 features"), (np.zeros(5), "2D"), ({"x0": 1.0}, "missing"), ({}, "missing")],
)
def test_predictor_rejects_invalid_single_row(rng, X, message):
    with pytest.raises(ValueError, match=message):
        make_predictor(rng).predict_values(X)


def test_predictor_is_picklable_after_use(rng):
    predictor = make_predictor(rng)
    X = make_random_rows(rng, 1, 5)
    expected = predictor.predict_values(X)
    np.testing.assert_array_equal(pickle.loads(pickle.dumps(predictor)).predict_values(X), expected)
