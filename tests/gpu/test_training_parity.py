"""Training and prediction on the GPU give the same trees and predictions as on the CPU."""

import pickle

import numpy as np
import pytest
from scipy import sparse
from sklearn.base import clone

from boostcore import BoostClassifier, BoostRanker, BoostRegressor, Dataset
from boostcore.data.gpu_table import GpuTable
from boostcore.model.forest import NODE_FIELDS

pytestmark = pytest.mark.usefixtures("cupy")


@pytest.fixture
def regression_data(rng):
    """X and y of a regression problem with missing values. Column 3 contains category codes."""
    X = rng.normal(size=(20_000, 9))
    X[:, 3] = rng.integers(40, size=len(X))
    y = X[:, 0] * X[:, 1] + np.sin(X[:, 3]) + X[:, 2] + rng.normal(size=len(X))
    X[rng.random(X.shape) < 0.05] = np.nan
    return X, y


def assert_same_trees(actual, expected):
    for name in ("base_score", *NODE_FIELDS, "set_words"):
        np.testing.assert_array_equal(getattr(actual.forest_, name), getattr(expected.forest_, name), name)


def fit_and_compare_devices(estimator, *args, **fit_params):
    """Fit a clone of `estimator` on each device, assert equal trees, and return both."""
    cpu_model, gpu_model = (
        clone(estimator).set_params(device=device).fit(*args, **fit_params) for device in ("cpu", "cuda")
    )
    assert_same_trees(gpu_model, cpu_model)
    return cpu_model, gpu_model


@pytest.mark.parametrize(
    "params",
    [
        {},
        {"grow_policy": "depthwise", "max_depth": 8},
        {"grow_policy": "depthwise", "max_depth": 16, "subsample": 0.5, "sampling": "mvs"},
        {"grow_policy": "symmetric", "max_depth": 11},
        {"min_samples_leaf": 30, "colsample_bynode": 0.5, "monotone_constraints": {2: 1}},
        {"categorical_features": [3]},
        {"subsample": 0.6, "max_bin": 17},
        {"sampling": "goss"},
        {"first_order": True, "leaf_steps": 2},
        {"boosting": "dart", "drop_rate": 0.5},
        {"objective": "absolute_error", "subsample": 0.7},
        {"objective": "normal"},
        {"max_delta_step": 0.3},
        {"max_delta_step": 0.3, "objective": "absolute_error", "monotone_constraints": {2: 1}},
        {"path_smooth": 40, "categorical_features": [3]},
        {"path_smooth": 5, "grow_policy": "symmetric", "max_delta_step": 1, "monotone_constraints": {2: 1}},
    ],
    ids=str,
)
@pytest.mark.parametrize("log_weight_std", [0, 8], ids=["uniform_weights", "skewed_weights"])
def test_regression_matches_cpu(regression_data, rng, params, log_weight_std):
    X, y = regression_data
    cpu_model, _ = fit_and_compare_devices(
        BoostRegressor(n_estimators=8, **params), X, y, rng.lognormal(0, log_weight_std, len(y))
    )
    assert (cpu_model.forest_.feature >= 0).sum() > 8


@pytest.mark.parametrize(("n_classes", "vector_leaves"), [(2, False), (4, False), (4, True), (9, True)])
def test_classification_matches_cpu(regression_data, n_classes, vector_leaves):
    X, y = regression_data
    labels = y.argsort().argsort() * n_classes // len(y)
    fit_and_compare_devices(
        BoostClassifier(n_estimators=8, vector_leaves=vector_leaves, min_samples_leaf=5), X, labels
    )


@pytest.mark.parametrize("n_classes", [2, 4])
def test_ordinal_objective_matches_cpu(regression_data, n_classes):
    X, y = regression_data
    labels = y.argsort().argsort() * n_classes // len(y)
    fit_and_compare_devices(BoostClassifier(n_estimators=4, objective="ordinal"), X, labels)


def test_ranking_with_query_sampling_matches_cpu(regression_data):
    X, y = regression_data
    fit_and_compare_devices(
        BoostRanker(n_estimators=4, subsample=0.5), X, y.clip(0, 3) // 1, qid=np.arange(len(y)) // 20
    )


def test_early_stopping_with_offset_matches_cpu(regression_data):
    X, y = regression_data
    validation_set = X[:999], y[:999], {"offset": y[:999] / 2}
    estimator = BoostRegressor(n_estimators=99, learning_rate=0.8, early_stopping_rounds=3)
    cpu_model, gpu_model = fit_and_compare_devices(
        estimator, X[999:], y[999:], offset=y[999:] / 2, eval_set=[validation_set]
    )
    assert gpu_model.evals_result_ == cpu_model.evals_result_
    assert gpu_model.best_iteration_ < 90


def test_auto_n_estimators_matches_cpu_score(regression_data):
    X, y = regression_data
    cpu_model, gpu_model = (
        BoostRegressor(device=device).fit(X[:1000], y[:1000]) for device in ("cpu", "cuda")
    )
    assert gpu_model.score(X[1000:], y[1000:]) == pytest.approx(cpu_model.score(X[1000:], y[1000:]), abs=0.01)


def test_warm_start_matches_cpu(regression_data):
    models = fit_and_compare_devices(BoostRegressor(n_estimators=3, warm_start=True), *regression_data)
    assert_same_trees(*(model.set_params(n_estimators=6).fit(*regression_data) for model in models))


@pytest.mark.parametrize(
    "input_type", ["wide", "sparse", "dataset", "bundled", "high_cardinality", "constant", "three_rows"]
)
def test_input_types_match_cpu(rng, input_type):
    codes = rng.integers(600, size=6000)
    X = {
        "wide": lambda: rng.normal(size=(6000, 70)),
        "sparse": lambda: sparse.random_array((6000, 50), density=0.03, rng=0).tocsr(),
        "dataset": lambda: Dataset(rng.normal(size=(6000, 3))),
        "bundled": lambda: Dataset(np.eye(20)[codes % 20]),
        "high_cardinality": lambda: {"category": codes.astype(str), "number": rng.normal(size=6000)},
        "constant": lambda: np.ones((6000, 2)),
        "three_rows": lambda: np.arange(3.0)[:, None],
    }[input_type]()
    y = np.sin(codes) + rng.normal(size=6000)
    fit_and_compare_devices(BoostRegressor(n_estimators=5), X, y[:3] if input_type == "three_rows" else y)


def test_cupy_input_is_not_copied_to_host(cupy, rng, monkeypatch):
    X = rng.normal(size=(400_000, 4)).astype(np.float32)
    X[:, 3] = X[:, 3] > 1
    y = X[:, 0] + X[:, 3] > 0
    original_read = GpuTable.read
    copied_blocks = []

    def record_read(*args):
        block = original_read(*args)
        copied_blocks.append(block)
        return block

    monkeypatch.setattr(GpuTable, "read", record_read)
    cpu_model = BoostClassifier(n_estimators=5).fit(X, y)
    gpu_model = BoostClassifier(n_estimators=5, device="cuda").fit(cupy.asarray(X), cupy.asarray(y))
    assert_same_trees(gpu_model, cpu_model)
    np.testing.assert_array_equal(gpu_model.predict_proba(cupy.asarray(X)), cpu_model.predict_proba(X))
    assert 0 < sum(block.size for block in copied_blocks) < X.size / 4


@pytest.mark.parametrize("params", [{}, {"vector_leaves": True}, {"categorical_features": [3]}], ids=str)
def test_predict_on_cupy_arrays_matches_cpu(cupy, regression_data, params):
    X, y = regression_data
    model = BoostRegressor(n_estimators=9, device="cuda", **params).fit(cupy.asarray(X), np.c_[y, y * y])
    model = pickle.loads(pickle.dumps(model))
    for view in (np.s_[:], np.s_[::-3], np.s_[:1], np.s_[:0]):
        offset = y[view]
        actual = model.predict(cupy.asarray(X)[view], offset=offset)
        np.testing.assert_array_equal(actual, model.predict(X[view], offset=offset))


def test_predict_on_invalid_category_codes_matches_cpu(cupy, regression_data):
    from boostcore.data.table_views import ArrayTable
    from boostcore.gpu import predict_raw_on_gpu
    from boostcore.inference.forest_predictor import ForestPredictor

    X, y = regression_data
    forest = BoostRegressor(n_estimators=9, categorical_features=[3]).fit(X, y).forest_
    X[:700, 3] = np.resize([-0.5, -1, 2.7, 64, 1e30, np.inf, -np.inf], 700)
    actual = predict_raw_on_gpu(forest, GpuTable(cupy.asarray(X)), None)
    np.testing.assert_array_equal(actual, ForestPredictor(forest).predict_raw_scores(ArrayTable(X)))


@pytest.mark.parametrize(
    ("name", "value"), [("boosting", "ordered"), ("max_bin", 1000), ("linear_leaves", True)]
)
def test_fit_rejects_unsupported_parameters(regression_data, name, value):
    with pytest.raises(ValueError, match=f"cuda.*{name}|{name}.*cuda"):
        BoostRegressor(n_estimators=2, device="cuda", **{name: value}).fit(*regression_data)


def test_histogram_error_propagates_to_caller(regression_data, monkeypatch):
    monkeypatch.setattr("boostcore.gpu.partition.GpuRowPartition.build_histograms", lambda *_: 1 / 0)
    with pytest.raises(ZeroDivisionError):
        BoostRegressor(n_estimators=2, device="cuda").fit(*regression_data)


def test_memory_error_reports_required_size(cupy, rng):
    X = rng.normal(size=(100_000, 2))
    memory_pool = cupy.get_default_memory_pool()
    memory_pool.set_limit(memory_pool.used_bytes() + 1000)
    try:
        with pytest.raises(MemoryError, match="100,000 rows by 2 features needs 8 MB"):
            BoostRegressor(n_estimators=2, device="cuda").fit(X, X[:, 0])
    finally:
        memory_pool.set_limit(0)


def test_resumed_checkpoint_matches_cpu(regression_data, tmp_path):
    def interrupt(progress):
        if progress.round == 4:
            raise KeyboardInterrupt

    estimator = BoostRegressor(n_estimators=9, subsample=0.8, device="cuda", checkpoint=tmp_path / "fit")
    with pytest.raises(KeyboardInterrupt):
        clone(estimator).set_params(callbacks=[interrupt]).fit(*regression_data)
    expected = BoostRegressor(n_estimators=9, subsample=0.8).fit(*regression_data)
    assert_same_trees(estimator.fit(*regression_data), expected)
