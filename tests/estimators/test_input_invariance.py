"""Predictions do not depend on the container, the memory layout, the batch size or the thread count."""

import pickle

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from reference.containers import CONTAINERS, MEMORY_LAYOUTS
from reference.estimators import fit_and_predict, make_regressor
from scipy import sparse

from boostcore import load
from boostcore.data.ingest.schema_reader import infer_schema


@pytest.mark.parametrize("container", CONTAINERS)
def test_predictions_are_invariant_to_container(mixed_type_fit, container):
    """The containers also differ in category order, missing-value markers and time units."""
    frame, y, model = mixed_type_fit
    converted = CONTAINERS[container](frame)
    expected = model.predict(frame)
    assert_array_equal(model.predict(converted), expected)
    parameters = {}
    if any(column.time_zone for column in infer_schema(converted).columns):
        parameters = {"derived_features": ["statistics", "text"]}  # calendar features follow the zone at fit
    actual, expected = (make_regressor(**parameters).fit(X, y).predict(X) for X in (converted, frame))
    assert_array_equal(actual, expected)


@pytest.mark.parametrize("layout", MEMORY_LAYOUTS)
def test_predictions_are_invariant_to_memory_layout(numeric_data, layout):
    X, y = numeric_data
    weight = 1.0 + np.arange(len(y)) % 3
    convert = MEMORY_LAYOUTS[layout]
    actual = fit_and_predict(convert(X), convert(y), sample_weight=convert(weight))
    assert_array_equal(actual, fit_and_predict(X, y, sample_weight=weight))


def test_columns_are_matched_by_name(mixed_type_fit):
    frame, y, model = mixed_type_fit
    reordered = frame.iloc[:, ::-1].assign(extra="text")
    assert_array_equal(model.predict(reordered), model.predict(frame))
    actual = make_regressor().fit(frame, y, eval_set=[(reordered, y)]).evals_result_
    expected = make_regressor().fit(frame, y, eval_set=[(frame, y)]).evals_result_
    np.testing.assert_equal(actual, expected)
    with pytest.raises(ValueError, match="'city'"):
        model.predict(frame.drop(columns="city"))


@pytest.mark.parametrize("to_sparse", [sparse.csr_array, sparse.csc_matrix, sparse.coo_array])
@pytest.mark.parametrize("categorical_features", [None, [2]])
def test_sparse_input_matches_dense(numeric_data, to_sparse, categorical_features):
    X, y = numeric_data
    X[::17, 0] = np.nan
    dense_model = make_regressor(categorical_features=categorical_features).fit(X, y)
    sparse_model = make_regressor(categorical_features=categorical_features).fit(to_sparse(X), y)
    expected = dense_model.predict(X)
    assert_array_equal(dense_model.predict(to_sparse(X)), expected)
    assert_array_equal(sparse_model.predict(X), expected)


def test_non_canonical_csr_matches_dense(numeric_data):
    """The matrix has explicit zeros, and unsorted and duplicate indices."""
    X, y = numeric_data
    values = np.tile(X[:, ::-1] / 2, 2).ravel()
    indices = np.tile([3, 2, 1, 0], 2 * len(X))
    matrix = sparse.csr_array((values, indices, 8 * np.arange(len(X) + 1)))
    assert_array_equal(fit_and_predict(matrix, y), fit_and_predict(X, y))


def test_predictions_are_invariant_to_batch_size(mixed_type_fit):
    frame, _, model = mixed_type_fit
    expected = model.predict(frame)
    for batch_size in (1, 7, 65):
        assert_array_equal(model.predict(frame[:batch_size]), expected[:batch_size])
    assert_array_equal(np.hstack([model.predict(row) for row in frame.to_dict("records")]), expected)


def test_predictions_are_invariant_to_thread_count_and_simd_level(mixed_type_fit, simd_level):
    frame, y, model = mixed_type_fit
    for n_jobs in (1, 3):
        assert_array_equal(make_regressor(n_jobs=n_jobs).fit(frame, y).predict(frame), model.predict(frame))


def test_predictions_are_invariant_to_save_pickle_and_warm_start(mixed_type_fit, tmp_path):
    frame, y, model = mixed_type_fit
    model.save(tmp_path / "model.boost")
    resumed = make_regressor(n_estimators=10, warm_start=True).fit(frame, y)
    resumed.set_params(n_estimators=30).fit(frame, y)
    for restored in (load(tmp_path / "model.boost"), pickle.loads(pickle.dumps(model)), resumed):
        assert_array_equal(restored.predict(frame), model.predict(frame))


def test_zero_weight_is_equivalent_to_deleting_row(mixed_type_fit, rng):
    frame, y, _ = mixed_type_fit
    frame = frame.assign(shop=rng.integers(0, 150, len(y)).astype(str))
    weight = rng.integers(0, 3, len(y))
    row_mask = weight > 0
    weighted_model = make_regressor().fit(frame, y.where(row_mask, 1e9), sample_weight=weight)
    subset_model = make_regressor().fit(frame[row_mask], y[row_mask], sample_weight=weight[row_mask])
    assert_array_equal(weighted_model.predict(frame), subset_model.predict(frame))
