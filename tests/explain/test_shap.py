import datetime
import gc
import weakref
from dataclasses import replace
from unittest.mock import Mock

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from reference.forests import make_random_rows
from reference.models import COLUMNS, make_full_model, make_random_model
from scipy import sparse

from boostcore.data.column import Column
from boostcore.data.ingest.schema_reader import as_table
from boostcore.data.schema import Schema
from boostcore.explain import explainer
from boostcore.explain.shap import explain_predictions
from boostcore.inference.model_predictor import ModelPredictor

pd = pytest.importorskip("pandas")


def make_random_frame(rng, n_rows):
    frame = pd.DataFrame(make_random_rows(rng, n_rows, 3), columns=list("abc"))
    frame.insert(0, "size", rng.choice([10, 20, 30], n_rows))
    frame.insert(0, "town", rng.choice([*COLUMNS[0].labels, "unseen", None], n_rows))
    return frame


def get_data_rows(explanation):
    return [[None if value != value else value for value in row] for row in explanation.data.tolist()]


@pytest.mark.parametrize("n_outputs", [1, 3])
@pytest.mark.parametrize("with_background", [False, True])
def test_values_of_input_columns_sum_to_raw_score(rng, n_outputs, with_background):
    predictor = ModelPredictor(make_full_model(rng, n_outputs, n_leaves=20))
    X = make_random_frame(rng, 70)
    background = make_random_frame(rng, 15) if with_background else None
    explanation = explain_predictions(predictor, X, background, interactions=True, n_threads=2)
    outputs = () if n_outputs == 1 else (3,)
    assert explanation.feature_names == list(X)
    assert explanation.output_names == (None if n_outputs == 1 else ["p", "q", "r"])
    assert explanation.values.shape == (70, 5, *outputs)
    assert_allclose(explanation.raw_scores, predictor.predict_raw_scores(X).reshape(70, *outputs), atol=1e-12)
    assert_allclose(explanation.interactions.sum(axis=2), explanation.values, atol=1e-12)
    assert_allclose(explanation.interactions, explanation.interactions.swapaxes(1, 2), atol=1e-14)


def test_background_is_cached_until_its_values_change(rng, monkeypatch):
    model = make_random_model(rng, n_leaves=20)
    X = make_random_frame(rng, 1)
    background = make_random_frame(rng, 15)
    kernel_mock = Mock(wraps=explainer.InterventionalKernel)
    monkeypatch.setattr(explainer, "InterventionalKernel", kernel_mock)
    first = explain_predictions(ModelPredictor(model), X, background)
    second = explain_predictions(ModelPredictor(model), X, background.copy())
    assert kernel_mock.call_count == 1
    assert_array_equal(second.values, first.values)
    background["a"] += 1
    actual = explain_predictions(ModelPredictor(model), X, background)
    expected = explain_predictions(ModelPredictor(replace(model)), X, background)
    assert kernel_mock.call_count == 3
    assert_array_equal(actual.values, expected.values)
    assert_array_equal(actual.base_values, expected.base_values)


def test_all_containers_give_equal_explanations(rng):
    predictor = ModelPredictor(make_random_model(rng, derived=True, n_leaves=20))
    X = make_random_frame(rng, 50)
    X.loc[:1, "town"] = ["unseen", None]
    expected = explain_predictions(predictor, X)
    records = X.to_dict("records")
    assert [row[0] for row in get_data_rows(expected)[:3]] == ["unseen", None, X["town"][2]]
    assert get_data_rows(expected)[2][1] == X["size"][2]
    for container in (
        X.iloc[:, ::-1],
        X.astype({"town": "category"}),
        records,
        X.to_dict("list"),
        X.to_numpy(),
    ):
        assert_array_equal(explain_predictions(predictor, container).values, expected.values)
        assert get_data_rows(explain_predictions(predictor, container)) == get_data_rows(expected)
    for row in range(4):
        assert_array_equal(explain_predictions(predictor, records[row]).values, expected[row].values)
        assert get_data_rows(explain_predictions(predictor, records[row])) == get_data_rows(expected[row])


def test_sparse_rows_with_categorical_column_match_dense_rows(rng):
    columns = (
        Column(name="town", kind="category", labels=np.array([*range(40)][::-1], object)),
        *COLUMNS[1:],
    )
    predictor = ModelPredictor(
        replace(make_random_model(rng, derived=True), schema=Schema(columns=columns, has_names=False))
    )
    X = rng.choice([0.0, 0.0, 10, 20], (30, 5))
    expected = explain_predictions(predictor, X, X[:5])
    actual = explain_predictions(predictor, sparse.csc_array(X), sparse.coo_array(X[:5]))
    assert_array_equal(actual.values, expected.values)
    assert get_data_rows(actual) == X.tolist()


def test_data_preserves_datetimes_and_durations(rng):
    columns = (*COLUMNS[:3], Column(name="b", kind="datetime"), Column(name="c", kind="duration"))
    predictor = ModelPredictor(
        replace(make_random_model(rng), schema=Schema(columns=columns, has_names=True))
    )
    timestamp = datetime.datetime(2024, 5, 6, 7, 8, 9)
    elapsed = datetime.timedelta(hours=3)
    X = pd.DataFrame(
        {"town": ["t3", None], "size": 10, "a": 0.5, "b": [timestamp, None], "c": [None, elapsed]}
    )
    X = X.astype({"b": "datetime64[ns]"})
    for container in X, as_table(X, predictor.model.schema):
        assert get_data_rows(explain_predictions(predictor, container)) == [
            ["t3", 10, 0.5, timestamp, None],
            [None, 10, 0.5, None, elapsed],
        ]


def test_offset_is_added_to_base_values(rng):
    predictor = ModelPredictor(replace(make_random_model(rng), needs_offset=True))
    X = make_random_frame(rng, 9)
    offset = rng.normal(size=9)
    for background in None, X[:4]:
        explanation = explain_predictions(predictor, X, background, offset=offset)
        assert_allclose(explanation.raw_scores, predictor.predict_raw_scores(X, offset)[:, 0], atol=1e-12)
    with pytest.raises(ValueError, match="offset"):
        explain_predictions(predictor, X)


def test_empty_input_gives_empty_explanation(rng):
    explanation = explain_predictions(
        ModelPredictor(make_random_model(rng)), make_random_frame(rng, 3)[:0], interactions=True
    )
    assert explanation.values.shape == explanation.data.shape == (0, 5)
    assert explanation.interactions.shape == (0, 5, 5)


def test_invalid_argument_errors_name_parameter(rng):
    predictor = ModelPredictor(make_random_model(rng))
    X = make_random_frame(rng, 9)
    with pytest.raises(ValueError, match="background must have at least one row"):
        explain_predictions(predictor, X, X[:0])
    with pytest.raises(ValueError, match=r"background.*'town'"):
        explain_predictions(predictor, X, X.drop(columns="town"))
    with pytest.raises(TypeError, match="background"):
        explain_predictions(predictor, X, 100)
    with pytest.raises(TypeError, match="interactions"):
        explain_predictions(predictor, X, interactions="no")


def test_cache_does_not_keep_model_alive(rng):
    model = make_random_model(rng)
    explain_predictions(ModelPredictor(model), make_random_frame(rng, 2))
    model_reference = weakref.ref(model)
    del model
    gc.collect()
    assert model_reference() is None
