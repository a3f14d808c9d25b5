from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from reference.forests import make_random_forest, make_random_rows, predict_raw_scores
from reference.shapley import compute_shapley_values, make_interventional_game, make_path_dependent_game
from scipy import sparse

from boostcore.data.table_views import ArrayTable
from boostcore.explain import explainer
from boostcore.explain.explainer import Explainer
from boostcore.model.forest import LEAF, NODE_FIELDS, NUMERIC
from boostcore.runtime import simd

parametrize_algorithms = pytest.mark.parametrize(
    "n_background", [0, 9], ids=["path_dependent", "interventional"]
)


def compute_shap_values(forest, X, background=(), sources=(), **options):
    background = ArrayTable(background) if np.shape(background)[0] else None
    return Explainer(forest, sources).compute_shap_values(ArrayTable(X), background, **options)


def compute_brute_force(forest, X, background, feature_groups=None):
    game = (
        make_interventional_game(forest, X, background)
        if len(background)
        else make_path_dependent_game(forest, X)
    )
    return compute_shapley_values(
        game, range(forest.n_features) if feature_groups is None else feature_groups
    )


def assert_matches_brute_force(forest, X, background):
    base_values, expected, expected_interactions = compute_brute_force(forest, X, background)
    values, interaction_values = compute_shap_values(forest, X, background, interactions=True)
    assert_allclose(values, expected, atol=1e-12)
    assert_allclose(interaction_values, expected_interactions, atol=1e-12)
    assert_array_equal(compute_shap_values(forest, X, background)[0], values)
    if not len(background):
        assert_allclose(Explainer(forest).paths.expected_scores, base_values[0], atol=1e-12)


def make_chain_forest(rng, depth, n_features):
    """Generate one tree in which every left child is a leaf. Most rows reach a large depth."""
    nodes = np.arange(2 * depth + 1, dtype=np.int32)
    is_split = (nodes % 2 == 0) & (nodes < 2 * depth)
    return replace(
        make_random_forest(rng, n_features, n_trees=1),
        tree_start=np.array([0, len(nodes)]),
        category_set=np.full(len(nodes), NUMERIC),
        gain=np.zeros(len(nodes)),
        feature=np.where(is_split, nodes // 2 % n_features, LEAF),
        threshold=rng.uniform(-3.5, -2, len(nodes)),
        missing_left=np.zeros(len(nodes), bool),
        left=np.where(is_split, nodes + 1, LEAF),
        right=np.where(is_split, nodes + 2, LEAF),
        cover=np.where(nodes % 2, 10 ** rng.uniform(-6, -1, len(nodes)), 1),
        value=np.where(is_split, 0, rng.normal(size=len(nodes)))[:, None],
    )


@parametrize_algorithms
@pytest.mark.parametrize(
    "shape",
    [
        {},
        {"n_leaves": 2},
        {"n_leaves": 9, "n_features": 2},
        {"n_leaves": 10},
        {"n_leaves": 14, "category_counts": (4, 70), "n_outputs": 2},
        {"n_leaves": 14, "n_outputs": 3, "vector_leaves": True},
        {"n_leaves": 40, "n_trees": 2, "n_features": 6},
        {"n_features": 1},
        {"category_counts": (4, 70)},
        {"n_outputs": 3},
        {"n_outputs": 3, "vector_leaves": True},
    ],
    ids=str,
)
def test_values_and_interactions_match_brute_force(rng, shape, n_background):
    forest = make_random_forest(rng, **shape)
    X = make_random_rows(rng, 12 + n_background, forest.n_features, shape.get("category_counts", ()))
    assert_matches_brute_force(forest, X[:12], X[12:])


@parametrize_algorithms
def test_edge_case_values_are_routed_as_in_prediction(rng, n_background):
    forest = make_random_forest(rng, n_features=3, n_leaves=12, category_counts=(40,))
    forest = replace(forest, threshold=rng.choice([np.inf, -np.inf, 0, 31], len(forest.threshold)))
    edge_case_values = [np.inf, -np.inf, np.nan, -1, -0.5, 0, 1.5, 31, 32, 63.9, 64, 2.0**32, 1e300]
    assert_matches_brute_force(
        forest, rng.choice(edge_case_values, (40, 3)), rng.choice(edge_case_values, (n_background, 3))
    )


def test_zero_cover_nodes_match_brute_force(rng):
    forest = make_random_forest(rng, n_leaves=16)
    forest = replace(forest, cover=forest.cover * rng.integers(2, size=len(forest.cover)))
    assert_matches_brute_force(forest, make_random_rows(rng, 20, 5), ())


def make_symmetric_forest(rng, depth, category_counts=()):
    """Generate complete trees that have one split per depth. Some nodes have zero cover."""
    n_nodes = 2 ** (depth + 1) - 1
    forest = make_random_forest(rng, n_trees=3, n_leaves=2**depth, category_counts=category_counts)
    node = np.tile(np.arange(n_nodes), 3)
    is_split = node < n_nodes // 2
    splits = rng.choice(np.flatnonzero(forest.feature != LEAF), (3, depth + 1))
    source_nodes = splits[np.repeat(range(3), n_nodes), np.log2(node + 1).astype(int)]
    return replace(
        forest,
        feature=np.where(is_split, forest.feature[source_nodes], LEAF),
        category_set=np.where(is_split, forest.category_set[source_nodes], NUMERIC),
        threshold=forest.threshold[source_nodes],
        missing_left=forest.missing_left[source_nodes],
        left=np.where(is_split, 2 * node + 1, LEAF),
        right=np.where(is_split, 2 * node + 2, LEAF),
        cover=rng.integers(3, size=len(node)),
        value=np.where(is_split, 0, rng.normal(size=len(node)))[:, None],
    )


@parametrize_algorithms
def test_symmetric_trees_match_brute_force(rng, n_background):
    forest = make_symmetric_forest(rng, 6, (40,))
    X = make_random_rows(rng, 40 + n_background, 5, (40,))
    assert Explainer(forest).paths.tree_n_lookup_splits.min() > 0
    assert_matches_brute_force(forest, X[:40], X[40:])


@pytest.mark.parametrize("max_elements", [0, 3000])
def test_trees_beyond_lookup_table_limit_use_quadrature(rng, monkeypatch, max_elements):
    forest = make_random_forest(rng)
    X = make_random_rows(rng, 40, 5)
    expected = compute_shap_values(forest, X)[0]
    monkeypatch.setattr(explainer, "MAX_LOOKUP_TABLE_ELEMENTS", max_elements)
    assert_allclose(compute_shap_values(forest, X)[0], expected, atol=1e-13)


@parametrize_algorithms
def test_trees_without_splits_change_only_base_value(rng, n_background):
    X = make_random_rows(rng, 4 + n_background, 5)
    leaves = make_random_forest(rng, n_trees=2, n_leaves=1)
    stumps = make_random_forest(rng, n_trees=4, n_leaves=2)
    mixed = replace(
        leaves,
        tree_start=np.array([0, 1, 2, 5, 8, 11, 14]),
        tree_output=np.zeros(6, int),
        tree_round=np.arange(6),
        **{name: np.concatenate([getattr(leaves, name), getattr(stumps, name)]) for name in NODE_FIELDS},
    )
    for forest in leaves, stumps.rounds(0, 0), mixed:
        assert_matches_brute_force(forest, X[:4], X[4:])


@parametrize_algorithms
def test_deep_tree_on_few_features_matches_brute_force(rng, n_background):
    X = make_random_rows(rng, 8 + n_background, 4) * 2
    assert_matches_brute_force(make_chain_forest(rng, 150, 4), X[:8], X[8:])


@parametrize_algorithms
@pytest.mark.parametrize(("depth", "n_features"), [(64, 64), (65, 65), (400, 150), (50_000, 3)])
def test_values_of_very_deep_trees_sum_to_raw_score(rng, depth, n_features, n_background):
    forest = make_chain_forest(rng, depth, n_features)
    X = make_random_rows(rng, 8 + n_background, n_features)
    scores = predict_raw_scores(forest, X) if depth < 1000 else predict_chain_scores(forest, X)
    base_values = scores[8:].mean(axis=0) if n_background else Explainer(forest).paths.expected_scores
    assert_allclose(
        base_values + compute_shap_values(forest, X[:8], X[8:])[0].sum(axis=1), scores[:8], atol=1e-10
    )


def predict_chain_scores(forest, X):
    reaches_leaf = X[:, forest.feature[:-1:2]] <= forest.threshold[:-1:2]
    return (
        forest.base_score
        + forest.value[np.where(reaches_leaf.any(axis=1), 2 * reaches_leaf.argmax(axis=1) + 1, -1)]
    )


def test_algorithms_agree_on_path_of_150_feature_groups(rng):
    """Covers that put all weight on one path define the same game as one background row on that path."""
    forest = make_chain_forest(rng, 150, 150)
    forest = replace(forest, cover=np.floor(forest.cover))
    X = make_random_rows(rng, 3, 150) * 1.3
    path_dependent = compute_shap_values(forest, X, interactions=True)
    interventional = compute_shap_values(forest, X, np.zeros((1, 150)), interactions=True)
    assert np.count_nonzero(interventional[0]) > 9
    for actual, expected in zip(path_dependent, interventional, strict=True):
        assert_allclose(actual, expected, atol=1e-10)


@parametrize_algorithms
def test_derived_features_are_attributed_to_source_columns(rng, n_background):
    forest = make_random_forest(rng, n_features=7, n_leaves=12)
    X = make_random_rows(rng, 8 + n_background, 7)
    _, group_values, group_interactions = compute_brute_force(
        forest, X[:8], X[8:], feature_groups=[0, 1, 2, 1, 3, 3, 1]
    )
    group_to_column = np.vstack([np.eye(3), [0.5, 0, 0.5]])
    values, interaction_values = compute_shap_values(
        forest, X[:8], X[8:], [(1,), (0, 2), (2, 0), (1,)], interactions=True
    )
    assert_allclose(values[..., 0], group_values[..., 0] @ group_to_column, atol=1e-12)
    assert_allclose(
        interaction_values[..., 0],
        group_to_column.T @ group_interactions[..., 0] @ group_to_column,
        atol=1e-12,
    )


@parametrize_algorithms
@pytest.mark.parametrize("n_leaves", [7, 30])
@pytest.mark.parametrize("interactions", [False, True])
def test_values_are_bitwise_independent_of_threads_simd_level_and_batch(
    rng, simd_level, n_background, n_leaves, interactions
):
    forest = make_random_forest(rng, n_features=12, n_leaves=n_leaves, n_outputs=2, category_counts=(5,))
    X = make_random_rows(rng, 150, 12, (5,))
    background = make_random_rows(rng, n_background, 12, (5,))
    expected = compute_shap_values(forest, X, background, interactions=interactions, n_threads=3)
    simd.set_max_simd_level("baseline")
    for rows in slice(None), slice(7, 8), slice(100, 104), slice(30, 71):
        actual = compute_shap_values(forest, X[rows], background, interactions=interactions)
        assert_array_equal(actual[0], expected[0][rows])
        if interactions:
            assert_array_equal(actual[1], expected[1][rows])


@pytest.mark.parametrize("n_background", [0, 50])
def test_values_are_independent_of_step_size(rng, monkeypatch, n_background):
    forest = make_random_forest(rng)
    X = make_random_rows(rng, 200 + n_background, 5)
    expected = compute_shap_values(forest, X[:200], X[200:])[0]
    monkeypatch.setattr(explainer, "MAX_STEP_CYCLES", 1)
    assert_allclose(compute_shap_values(forest, X[:200], X[200:], n_threads=2)[0], expected, atol=1e-13)


@parametrize_algorithms
def test_sparse_rows_match_dense_rows(rng, n_background):
    forest = make_random_forest(rng, n_features=60)
    X = make_random_rows(rng, 40 + n_background, 60) * (rng.random((40 + n_background, 60)) < 0.3)
    values = compute_shap_values(forest, sparse.csr_array(X[:40]), sparse.csr_array(X[40:]))[0]
    assert_array_equal(values, compute_shap_values(forest, X[:40], X[40:])[0])


@parametrize_algorithms
def test_explainer_is_thread_safe(rng, n_background):
    shared_explainer = Explainer(make_random_forest(rng, n_trees=50))
    X = make_random_rows(rng, 300, 5)
    background = ArrayTable(X[:n_background]) if n_background else None
    expected = shared_explainer.compute_shap_values(ArrayTable(X), background)[0]
    with ThreadPoolExecutor(4) as pool:
        for values in pool.map(
            lambda _: shared_explainer.compute_shap_values(ArrayTable(X), background, False, 2)[0], range(8)
        ):
            assert_array_equal(values, expected)
