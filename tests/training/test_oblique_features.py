"""The parameters extra_trees and oblique_features."""

import numpy as np
import pytest
import scipy.sparse
from numpy.testing import assert_allclose, assert_array_equal
from reference.barrier_collective import run_on_row_shards
from sklearn.metrics import root_mean_squared_error

from boostcore import BoostRegressor, load
from boostcore.data.derived.oblique import CompoundArithmetic, Projection
from boostcore.formats.model_file import to_bytes
from boostcore.training.fit_inputs import FitInputs
from boostcore.training.train import train

rng = np.random.default_rng(0)
X, X_test = rng.normal(size=(2, 600, 4)) * [1, 1000, 0.01, 1]
X_special = np.where(rng.random(X.shape) < 0.2, rng.choice([np.nan, 0.0, -0.0, np.inf], X.shape), X_test)


def compute_target(X):
    return np.tanh(2 * (X[:, 0] - X[:, 1] / 1000 + 100 * X[:, 2]))


y = compute_target(X)


def make_regressor(**params):
    return BoostRegressor(
        **{"n_estimators": 40, "max_leaves": 8, "oblique_features": 40, "n_jobs": 1, **params}
    )


@pytest.fixture(scope="module")
def model():
    return make_regressor().fit(X, y)


def test_extra_trees_draws_thresholds_from_the_seed():
    def fit_root_threshold(extra_trees, seed):
        stump = BoostRegressor(n_estimators=1, max_leaves=2, extra_trees=extra_trees, random_state=seed)
        return stump.fit(X[:, :1], X[:, 0] > 0).forest_.threshold[0]

    assert len({fit_root_threshold(False, seed) for seed in range(4)}) == 1
    assert len({fit_root_threshold(True, seed) for seed in range(4)}) == 4


@pytest.mark.parametrize(
    "params", [{"extra_trees": False, "oblique_features": 0}, {"extra_trees": True, "oblique_features": 30}]
)
def test_explicit_values_apply_to_every_member(params):
    automatic = BoostRegressor(learning_rate=0.8, early_stopping_rounds=2, n_jobs=1, **params).fit(X, y)
    for member in automatic.chosen_["members"]:
        assert member.items() >= params.items()
        assert (len(member["arithmetic"]) > 10) == (params["oblique_features"] > 0)


def test_oblique_features_learn_a_diagonal_boundary_in_any_units(model):
    axis_parallel = make_regressor(oblique_features=0).fit(X, y)
    errors = [
        root_mean_squared_error(compute_target(X_test), each.predict(X_test))
        for each in (model, axis_parallel)
    ]
    assert errors[0] < 0.7 * errors[1]


def test_model_keeps_only_features_that_trees_use():
    fitted = make_regressor(n_estimators=1, max_leaves=3).fit(X, y).model_
    assert 0 < len(fitted.derived) <= 2


@pytest.mark.parametrize(
    ("transform", "compute_expected"),
    [
        (
            Projection(sources=(0, 2), coefficients=np.array([[2.0, -3.0], [5.0, 7.0]])),
            lambda a, b, c: np.where(np.isnan(a), 5, 2 * a) + np.where(np.isnan(c), 7, -3 * c),
        ),
        (
            CompoundArithmetic(sources=(2, 0, 1), operations=("difference", "ratio")),
            lambda a, b, c: (c - a) / (b + 0.0),
        ),
        (
            CompoundArithmetic(sources=(0, 1, 2), operations=("ratio", "product")),
            lambda a, b, c: a / (b + 0.0) * c,
        ),
    ],
)
def test_kernel_matches_numpy(transform, compute_expected):
    with np.errstate(all="ignore"):
        expected = compute_expected(*X_special.T[:3])
    kernel, actual = transform.create_kernel(), np.empty((len(X), 1))
    kernel.transform_block(X_special[:, transform.sources], actual)
    assert_array_equal(actual[:, 0], expected)
    assert_array_equal([kernel.transform_row(row)[0] for row in X_special.tolist()], expected)


def test_invalid_transforms_are_rejected():
    with pytest.raises(ValueError, match="coefficients of a projection"):
        Projection(sources=(0, 1, 2), coefficients=np.ones((2, 2)))
    with pytest.raises(ValueError, match="operations must be two of"):
        CompoundArithmetic(sources=(0, 1, 2), operations=("ratio", "levels"))


def test_saved_model_and_explanations_match_predictions(model, tmp_path):
    assert {Projection, CompoundArithmetic} <= set(map(type, model.model_.derived.transforms))
    expected = model.predict(X_special)
    model.save(tmp_path / "model.boost")
    assert_array_equal(load(tmp_path / "model.boost").predict(X_special), expected)
    explanation = model.explain(X_special[:20])
    assert_allclose(explanation.values.sum(axis=1) + explanation.base_values, expected[:20], atol=1e-5)


def test_onnx_export_matches_predictions(model, tmp_path):
    onnxruntime = pytest.importorskip("onnxruntime")
    model.export(tmp_path / "model.onnx", format="onnx")
    session = onnxruntime.InferenceSession(str(tmp_path / "model.onnx"))
    (actual,) = session.run(["prediction"], {"X": X_special})
    assert_allclose(actual.ravel(), model.predict(X_special), atol=1e-5)


def test_model_is_independent_of_container_and_workers():
    dense = np.where(X > 0, X, 0)
    estimator = make_regressor(n_estimators=3)
    params, expected = estimator.resolve_params(), estimator.fit(dense, y)
    sparse_model = make_regressor(n_estimators=3).fit(scipy.sparse.csr_array(dense), y)
    assert_array_equal(sparse_model.predict(dense), expected.predict(dense))

    def train_on_shard(rows, collective):
        return train(params, FitInputs(dense[rows], y[rows]), collective=collective)

    for actual in run_on_row_shards(train_on_shard, [0, 250, 250, 600]):
        assert to_bytes(actual) == to_bytes(expected.model_)


def test_constrained_columns_are_not_combined():
    fitted = make_regressor(monotone_constraints={0: 1}).fit(X, y).model_
    assert {column for sources in fitted.derived.sources for column in sources} == {1, 2, 3}
    with pytest.raises(ValueError, match="cannot be combined with interaction_constraints"):
        make_regressor(interaction_constraints=[[0, 1]]).fit(X, y)


def test_warm_start_continues_with_the_same_features(model):
    continued = (
        make_regressor(n_estimators=20, warm_start=True).fit(X, y).set_params(n_estimators=40).fit(X, y)
    )
    assert_allclose(continued.predict(X_test), model.predict(X_test), atol=1e-5)
