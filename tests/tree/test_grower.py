import numpy as np
import pytest
import scipy.sparse
from reference.brute_force_grower import ReferenceParams, grow_symmetric_tree, grow_tree
from reference.datasets import discretize_target, make_discrete_regression, make_smooth_regression
from scipy import sparse

from boostcore import BoostClassifier, BoostRegressor, RandomForestClassifier
from boostcore.data.binning.bundling import BUNDLING_SAMPLE_SIZE
from boostcore.data.row_sample import sample_rows_stratified
from boostcore.runtime import simd
from boostcore.tree import histogram_pool, partition, small_node_split_finder

TREE_PARAMS = [
    {"max_leaves": 12},
    {"max_leaves": 20, "max_depth": 3},
    {"grow_policy": "depthwise", "max_depth": 4},
    {"grow_policy": "depthwise", "max_leaves": 11},
    {"max_leaves": 12, "reg_lambda": 0.0, "min_child_weight": 25.0},
    {"max_leaves": 12, "reg_lambda": 7.0, "reg_alpha": 3.0},
    {"gamma": 1.5},
    {"max_leaves": 12, "min_samples_leaf": 37},
]


def fit_single_tree(X, y, params, weight=None, **estimator_params):
    """Return each row's leaf value in boostcore's first tree, and the gradients and hessians of that tree."""
    model = BoostRegressor(n_estimators=1, learning_rate=1.0, **vars(params), **estimator_params)
    model.fit(X, y, weight)
    hessians = np.ones(len(y)) if weight is None else weight / weight.mean()
    if y.ndim == 2:
        hessians = hessians[:, None] * np.ones(y.shape)
    base_score = np.average(y, axis=0, weights=hessians)
    return model.predict(X) - base_score, hessians * (base_score - y), hessians


def make_mixed_sparse_data(rng, n_rows):
    """Make one-hot blocks with a few conflicting rows, sparse multi-valued columns and a dense column."""
    one_hot_blocks = [np.eye(size)[rng.integers(size, size=n_rows)] for size in (5, 40)]
    one_hot_blocks[1][rng.integers(n_rows, size=5), :3] = 1
    sparse_columns = rng.normal(size=(n_rows, 30)).round(1) * (rng.random((n_rows, 30)) < 0.02)
    sparse_columns[rng.random(sparse_columns.shape) < 0.002] = np.nan
    X = np.hstack([*one_hot_blocks, sparse_columns, rng.normal(size=(n_rows, 1))])
    return X, np.nan_to_num(X) @ rng.normal(size=X.shape[1]) + rng.normal(size=n_rows)


@pytest.mark.parametrize("is_weighted", [False, True])
@pytest.mark.parametrize("tree_params", TREE_PARAMS, ids=str)
def test_grower_matches_brute_force(tree_params, is_weighted, rng, simd_level):
    X, y = make_discrete_regression(rng)
    params = ReferenceParams(**tree_params)
    weight = rng.uniform(0.2, 3, len(y)) if is_weighted else None
    actual, gradients, hessians = fit_single_tree(X, y, params, weight)
    np.testing.assert_allclose(actual, grow_tree(X, gradients, hessians, params), atol=1e-5)


@pytest.mark.parametrize("n_columns", [3, 20, 33, 50, 70])
def test_large_nodes_match_brute_force(n_columns, rng):
    """Large nodes are accumulated feature-major, with a specialized loop for each row width."""
    X = rng.integers(4, size=(14_000, n_columns)) * 1.0
    y = X[:, -1] * (X[:, 0] > 1) + X[:, n_columns // 2] + rng.normal(size=len(X))
    params = ReferenceParams(max_leaves=5)
    actual, gradients, hessians = fit_single_tree(X, y, params, n_jobs=1)
    np.testing.assert_allclose(actual, grow_tree(X, gradients, hessians, params), atol=1e-4)


def test_categorical_splits_match_brute_force(rng):
    X, y = make_discrete_regression(rng)
    params = ReferenceParams(max_leaves=10)
    actual, gradients, hessians = fit_single_tree(X, y, params, categorical_features=[0, 1])
    expected = grow_tree(X, gradients, hessians, params, categorical=[0, 1])
    np.testing.assert_allclose(actual, expected, atol=1e-5)


def test_category_penalty_on_noise_feature_matches_brute_force(rng):
    X = rng.integers([30, 8], size=(3000, 2)) * 1.0
    y = 0.06 * X[:, 1] + rng.normal(size=len(X))
    params = ReferenceParams(max_leaves=12)
    actual, gradients, hessians = fit_single_tree(X, y, params, categorical_features=[0])
    expected = grow_tree(X, gradients, hessians, params, categorical=[0])
    np.testing.assert_allclose(actual, expected, atol=1e-5)


def test_symmetric_tree_matches_brute_force(rng):
    X, y = make_discrete_regression(rng)
    params = ReferenceParams(grow_policy="symmetric", max_depth=4, min_child_weight=0.0)
    actual, gradients, hessians = fit_single_tree(X, y, params)
    np.testing.assert_allclose(actual, grow_symmetric_tree(X, gradients, hessians, params), atol=1e-5)


def test_vector_leaves_match_brute_force(rng):
    X, y = make_discrete_regression(rng)
    targets = np.column_stack([y, X[:, 3] - y, X[:, 1]])
    params = ReferenceParams(max_leaves=10)
    actual, gradients, hessians = fit_single_tree(X, targets, params, vector_leaves=True)
    np.testing.assert_allclose(actual, grow_tree(X, gradients, hessians, params), atol=1e-5)


def test_extreme_weight_ratio_matches_brute_force(rng, simd_level):
    X, y = make_discrete_regression(rng)
    params = ReferenceParams(max_leaves=8, reg_lambda=0.0, min_child_weight=0.0)
    weight = np.where(np.arange(len(y)) == 0, 1e9, 1.0)
    actual, gradients, hessians = fit_single_tree(X, y, params, weight)
    np.testing.assert_allclose(actual, grow_tree(X, gradients, hessians, params), atol=1e-4)


def test_uint16_bins_match_brute_force(rng):
    X, y = make_smooth_regression(rng, 400, 4)
    params = ReferenceParams(max_leaves=5)
    actual, gradients, hessians = fit_single_tree(X, y, params, max_bin=1000)
    np.testing.assert_allclose(actual, grow_tree(X, gradients, hessians, params), atol=1e-5)


def test_two_row_fit_matches_hand_calculation():
    model = BoostClassifier(n_estimators=1, learning_rate=0.1, reg_lambda=1, min_child_weight=0)
    assert round(model.fit([[0], [1]], [0, 1]).predict_proba([[1]])[0, 1], 3) == 0.510


@pytest.mark.parametrize("is_classifier", [False, True])
@pytest.mark.parametrize(
    "tree_params",
    [
        {"grow_policy": "depthwise", "max_depth": 4},
        {"grow_policy": "lossguide", "max_leaves": 10, "max_depth": 9},
    ],
)
def test_predictions_match_xgboost(is_classifier, tree_params, rng):
    xgboost = pytest.importorskip("xgboost")
    X, y = make_discrete_regression(rng, 3000)
    if is_classifier:
        y = (y > 1) * 1
    params = {
        "n_estimators": 20,
        "learning_rate": 0.2,
        "reg_lambda": 2.0,
        "reg_alpha": 0.3,
        "n_jobs": 1,
        **tree_params,
    }
    estimator_class = BoostClassifier if is_classifier else BoostRegressor
    xgboost_class = xgboost.XGBClassifier if is_classifier else xgboost.XGBRegressor
    actual = estimator_class(gamma=0.1, **params).fit(X, y).predict_raw(X)
    # XGBoost's gain omits the factor 1/2.
    expected = xgboost_class(gamma=0.2, **params).fit(X, y).predict(X, output_margin=True)
    np.testing.assert_allclose(actual, expected, atol=1e-3)


@pytest.mark.parametrize("seed", range(4))
def test_leaves_satisfy_min_samples_leaf(seed):
    rng = np.random.default_rng(seed)
    X, y = make_smooth_regression(rng)
    model = BoostClassifier(n_estimators=8, min_samples_leaf=23, min_child_weight=0, max_leaves=None)
    leaf_indices = model.fit(X, y > 0, rng.exponential(size=len(y))).apply(X)
    assert min(np.unique(tree_leaves, return_counts=True)[1].min() for tree_leaves in leaf_indices.T) == 23


def test_symmetric_tree_has_one_split_per_level(rng):
    model = BoostRegressor(n_estimators=5, grow_policy="symmetric", max_depth=5)
    forest = model.fit(*make_discrete_regression(rng)).forest_
    splits = np.column_stack([forest.feature, forest.threshold, forest.missing_left]).reshape(5, 63, 3)
    for depth in range(5):
        level_splits = splits[:, 2**depth - 1 : 2 ** (depth + 1) - 1]
        assert (level_splits == level_splits[:, :1]).all()


@pytest.mark.parametrize("grow_policy", ["lossguide", "depthwise"])
def test_histogram_eviction_does_not_change_model(grow_policy, rng, monkeypatch):
    X, y = make_smooth_regression(rng)
    model = BoostRegressor(n_estimators=3, grow_policy=grow_policy, max_leaves=90)
    expected = model.fit(X, y).predict(X)
    monkeypatch.setattr(histogram_pool, "BUDGET_BYTES", 1)
    np.testing.assert_array_equal(model.fit(X, y).predict(X), expected)


@pytest.mark.parametrize(
    "params", [{}, {"colsample_bynode": 0.4, "min_samples_leaf": 2}, {"vector_leaves": True}], ids=str
)
@pytest.mark.parametrize("max_weight", [1, 1e9])
def test_small_node_search_matches_histogram_search(params, max_weight, rng, monkeypatch, simd_level):
    X, y = make_smooth_regression(rng, 700, 70)
    X[:, :5] = X[:, :5].round(1)
    X[rng.random(X.shape) < 0.05] = np.nan
    labels = discretize_target(y, 3)
    weight = np.append(max_weight, np.ones(699))
    model = BoostClassifier(n_estimators=2, max_leaves=None, min_child_weight=0, **params)
    actual = model.fit(X, labels, weight).trees_to_text()
    monkeypatch.setattr(small_node_split_finder, "HISTOGRAM_BINS_PER_ROW", 1e9)  # disables it
    expected = model.fit(X, labels, weight).trees_to_text()
    assert actual == expected


@pytest.mark.parametrize("max_weight", [1, 1e9])
def test_small_node_search_obeys_monotone_constraints(max_weight, rng, monkeypatch, simd_level):
    X, y = make_smooth_regression(rng, 700, 20)
    X[rng.random(X.shape) < 0.05] = np.nan
    weight = np.append(max_weight, np.ones(699))
    model = BoostRegressor(n_estimators=3, max_leaves=None, monotone_constraints=[1, -1, 0, 0] * 5)
    actual = model.fit(X, y, weight).trees_to_text()
    monkeypatch.setattr(small_node_split_finder, "HISTOGRAM_BINS_PER_ROW", 1e9)  # disables it
    assert actual == model.fit(X, y, weight).trees_to_text()


@pytest.mark.parametrize(
    "params",
    [{}, {"grow_policy": "symmetric"}, {"max_bin": 600}, {"min_samples_leaf": 9, "subsample": 0.6}],
    ids=str,
)
def test_bundling_and_sparse_storage_do_not_change_model(params, rng, monkeypatch):
    X, y = make_mixed_sparse_data(rng, 20_000)
    model = BoostClassifier(n_estimators=6, n_jobs=2, **params)
    actual = [model.fit(table, y > 0).predict_raw(X) for table in (X, scipy.sparse.csr_array(X))]
    monkeypatch.setattr(
        "boostcore.data.binning.binned_table.plan_stored_columns",
        lambda _, bin_edges: [[feature] for feature in np.flatnonzero(bin_edges.is_usable)],
    )
    expected = model.fit(X, y > 0).predict_raw(X)
    np.testing.assert_array_equal(actual, [expected] * 2)


@pytest.mark.parametrize(
    "params",
    [
        {},
        {"grow_policy": "depthwise", "colsample_bynode": 0.5, "subsample": 0.7},
        {"grow_policy": "symmetric", "sampling": "mvs"},
        {"vector_leaves": True, "min_samples_leaf": 5, "reg_alpha": 0.1},
        {"vector_leaves": True, "min_samples_leaf": 5},
        {"grow_policy": "symmetric", "min_samples_leaf": 20},
    ],
    ids=str,
)
@pytest.mark.parametrize("n_classes", [2, 7])
def test_model_is_bitwise_identical_across_thread_counts_and_simd_levels(params, n_classes, rng, simd_level):
    X, y = make_smooth_regression(rng, 70_000 if n_classes == 2 else 7000, 11)
    X[:, 4] = rng.integers(30, size=len(X))
    X[::7, 0] = np.nan
    model = BoostClassifier(n_estimators=3, categorical_features=[4], **params)

    def fit_forest_bytes(n_jobs):
        forest = model.set_params(n_jobs=n_jobs).fit(X, discretize_target(y, n_classes)).forest_
        return [array.tobytes() for array in (forest.value, forest.threshold, forest.gain, forest.set_words)]

    actual = [fit_forest_bytes(n_jobs=2), fit_forest_bytes(n_jobs=7)]
    simd.set_max_simd_level("baseline")
    expected = fit_forest_bytes(n_jobs=1)
    assert actual == [expected] * 2


@pytest.mark.parametrize("parameter", ["colsample_bytree", "colsample_bylevel", "colsample_bynode"])
def test_column_sample_is_redrawn_per_tree_level_or_node(parameter, rng):
    X, y = make_smooth_regression(rng)
    model = BoostRegressor(n_estimators=10, grow_policy="depthwise", max_depth=2, **{parameter: 1 / 6})
    root_features, left_features, right_features = model.fit(X, y).forest_.feature.reshape(10, 7)[:, :3].T
    assert len(set(root_features)) > 2
    assert (root_features == left_features).all() == (parameter == "colsample_bytree")
    assert (left_features == right_features).all() == (parameter != "colsample_bynode")


@pytest.mark.parametrize("n_dense_columns", [0, 1])
def test_rows_with_bundle_conflicts_outside_sample_are_counted_once(n_dense_columns, rng):
    n_rows = 50_000
    X = np.hstack([np.eye(12)[rng.integers(12, size=n_rows)], rng.normal(size=(n_rows, n_dense_columns))])
    unsampled_rows = np.setdiff1d(np.arange(n_rows), sample_rows_stratified(n_rows, BUNDLING_SAMPLE_SIZE))
    X[unsampled_rows[:99], :12] = 1
    forest = BoostRegressor(n_estimators=1).fit(X, rng.normal(size=n_rows)).forest_
    assert forest.cover[0] == n_rows


@pytest.mark.parametrize("to_container", [np.asarray, scipy.sparse.csr_array])
@pytest.mark.parametrize(
    "params",
    [{}, {"max_bin": 600}, {"sampling": "mvs"}, {"objective": "absolute_error"}, {"boosting": "dart"}],
    ids=str,
)
def test_row_index_lists_do_not_change_model(params, to_container, rng, monkeypatch):
    X, y = make_mixed_sparse_data(rng, 5000)
    model = BoostRegressor(n_estimators=4, max_leaves=300, n_jobs=2, **params)

    def fit_and_predict():
        model.fit(to_container(X), y, eval_set=[(to_container(X[:700]), y[:700])])
        return model.predict(X), model.evals_result_

    expected = fit_and_predict()
    monkeypatch.setattr(partition, "MIN_NODES_FOR_INDEX_LISTS", 2)
    np.testing.assert_equal(fit_and_predict(), expected)


@pytest.mark.parametrize("n_rows", [50, 20_000])
@pytest.mark.parametrize(
    "params", [{"max_leaves": 128}, {"max_leaves": 129}, {"categorical_features": [0]}], ids=str
)
def test_leaves_of_unsampled_and_validation_rows_match_prediction(params, n_rows, rng, simd_level):
    X, y = make_discrete_regression(rng, 2 * n_rows, n_values=255)
    X[:, 0] %= 9
    X_train, X_valid = X[:n_rows], X[n_rows:]
    y_train, y_valid = y[:n_rows], y[n_rows:]
    model = BoostRegressor(n_estimators=3, sampling="mvs", reg_lambda=0, learning_rate=1, **params)
    model.fit(X_train, y_train, eval_set=[(X_valid, y_valid)])
    expected = [np.sqrt(np.mean((y_pred - y_valid) ** 2)) for y_pred in model.staged_predict(X_valid)]
    np.testing.assert_allclose(model.evals_result_["validation_0"]["rmse"][: len(expected)], expected)
    for leaf_indices, y_pred in zip(model.apply(X_train).T, model.staged_predict(X_train), strict=True):
        np.testing.assert_allclose(np.bincount(leaf_indices, y_train - y_pred), 0, atol=1e-3)


def test_pure_node_is_not_split(rng):
    X = rng.normal(size=(3000, 4)).round(1)
    model = RandomForestClassifier(n_estimators=5, colsample_bynode=1.0).fit(X, X[:, 2] > 0.35)
    assert np.diff(model.forest_.tree_start).tolist() == [3] * 5


@pytest.mark.parametrize("seed", range(6))
def test_expansion_order_does_not_change_model(seed, monkeypatch):
    rng = np.random.default_rng(seed)
    X, y = make_discrete_regression(rng, 6000)
    growth_params = [{"max_leaves": int(rng.integers(2, 200))}, {"grow_policy": "depthwise", "max_depth": 7}]
    other_params = [{"gamma": 0.5}, {"monotone_constraints": {3: 1}}, {"sampling": "goss"}]
    params = growth_params[seed % 2] | other_params[seed % 3]
    model = BoostRegressor(n_estimators=4, colsample_bynode=0.7, **params)
    monkeypatch.setattr("boostcore.training.schemes.base.MIN_HISTOGRAM_UPDATES_PER_THREAD", 1)
    expected = model.set_params(n_jobs=1).fit(X, y.round()).forest_
    actual = model.set_params(n_jobs=3).fit(X, y.round()).forest_  # several threads split in batches
    np.testing.assert_equal(vars(actual), vars(expected))


@pytest.mark.parametrize("grow_policy", ["lossguide", "symmetric"])
def test_skipping_rare_sparse_features_does_not_change_model(grow_policy, rng):
    X = rng.integers(1, 4, (600, 300)) * (rng.random((600, 300)) < rng.uniform(0, 0.03, 300))
    y = X @ rng.normal(size=300)
    model = BoostRegressor(n_estimators=5, min_samples_leaf=8, grow_policy=grow_policy)
    assert model.fit(sparse.csr_array(X), y).trees_to_text() == model.fit(X, y).trees_to_text()
