"""Forests with linear leaves: validation, combination, prediction and SHAP values against references."""

from dataclasses import replace

import numpy as np
import pytest
from reference.forests import make_random_forest, make_random_rows, predict_raw_scores
from reference.shapley import compute_shapley_values, make_interventional_game, make_path_dependent_game
from scipy import sparse

from boostcore.data.table_views import ArrayTable
from boostcore.explain.explainer import Explainer
from boostcore.inference.bitvector_engine import BitvectorEngine
from boostcore.inference.engine import ForestAnalysis
from boostcore.inference.forest_predictor import ForestPredictor
from boostcore.inference.traversal_engine import TraversalEngine
from boostcore.model.combine import add_forests

FOREST_OPTIONS = [{}, {"n_outputs": 3}, {"n_outputs": 2, "vector_leaves": True}]


def make_linear_forest(rng, **options):
    return make_random_forest(rng, n_leaves=14, category_counts=(4,), linear_leaves=True, **options)


def make_rows(rng, n_rows):
    X = make_random_rows(rng, n_rows, 5, (4,))
    X[:3, 1:] = rng.choice([np.inf, -np.inf, 0.0], (3, 4))
    return X


@pytest.mark.parametrize("options", FOREST_OPTIONS, ids=str)
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_engines_match_the_reference_bitwise(rng, options, dtype):
    forest = make_linear_forest(rng, n_trees=21, **options)
    X = make_rows(rng, 700).astype(dtype)
    expected = predict_raw_scores(forest, X)
    for engine_type, block in [
        (BitvectorEngine, X),
        (BitvectorEngine, np.asfortranarray(X)),
        (TraversalEngine, X),
        (TraversalEngine, X[:5]),
        (TraversalEngine, sparse.csr_array(X)),
    ]:
        scores = np.tile(forest.base_score, (block.shape[0], 1))
        engine_type(ForestAnalysis(forest)).add_scores(block, scores)
        np.testing.assert_array_equal(scores, expected[: len(scores)])


def test_staged_scores_are_those_of_the_first_rounds(rng):
    forest, X = make_linear_forest(rng), make_rows(rng, 10)
    for index, scores in enumerate(ForestPredictor(forest).predict_staged_scores(ArrayTable(X))):
        np.testing.assert_array_equal(scores, predict_raw_scores(forest.rounds(0, index + 1), X))
    assert forest.rounds(2, 3).linear_terms is None


@pytest.mark.parametrize("interleave", [False, True])
def test_add_forests_combines_linear_and_constant_leaves(rng, interleave):
    forests = [
        make_random_forest(rng, n_outputs=2, vector_leaves=True),
        make_random_forest(rng, n_outputs=2, n_trees=10, linear_leaves=True),
        make_random_forest(rng, n_outputs=2, vector_leaves=True, linear_leaves=True),
    ]
    weights, feature_maps = [0.5, -2.0, 0.25], [rng.permutation(7)[:5] for _ in forests]
    X = make_random_rows(rng, 50, 7)
    expected = sum(
        weight * predict_raw_scores(forest, X[:, features])
        for forest, weight, features in zip(forests, weights, feature_maps, strict=True)
    )
    merged = add_forests(forests, weights, feature_maps, interleave)
    np.testing.assert_allclose(predict_raw_scores(merged, X), expected, atol=1e-12)


@pytest.mark.parametrize(
    ("name", "change", "message"),
    [
        ("node", lambda values: values + 10**6, "out of range"),
        ("node", lambda values: values * 0, "must be a leaf"),
        ("node", lambda values: values[::-1], "sorted"),
        ("column", lambda values: values + 1, "out of range"),
        ("feature", lambda values: values * 0, "numeric split on the path"),
        ("feature", lambda values: values + 5, "numeric split on the path"),
        ("slope", lambda values: values * np.inf, "finite"),
        ("center", lambda values: values[1:], "equal, positive lengths"),
    ],
)
def test_invalid_terms_are_rejected(rng, name, change, message):
    forest = make_linear_forest(rng)
    values = change(getattr(forest.linear_terms, name))
    with pytest.raises(ValueError, match=message):
        replace(forest, linear_terms=replace(forest.linear_terms, **{name: values}))


@pytest.mark.parametrize("options", FOREST_OPTIONS, ids=str)
@pytest.mark.parametrize("has_background", [False, True])
def test_shap_values_and_interactions_are_the_exact_shapley_values(rng, options, has_background):
    forest = make_linear_forest(rng, n_trees=3, **options)
    X, background = make_rows(rng, 40), make_rows(rng, 9)
    game = make_path_dependent_game(forest, X)
    if has_background:
        game = make_interventional_game(forest, X, background)
    # The last feature is derived from column 3, so the two are one feature group.
    _, expected_values, expected_interactions = compute_shapley_values(game, [0, 1, 2, 3, 3])
    explainer, background_table = (
        Explainer(forest, [(3,)]),
        ArrayTable(background) if has_background else None,
    )
    values, interactions = explainer.compute_shap_values(ArrayTable(X), background_table, True, n_threads=2)
    np.testing.assert_allclose(values, expected_values, atol=1e-10)
    np.testing.assert_allclose(interactions, expected_interactions, atol=1e-10)
    row_values, _ = explainer.compute_shap_values(ArrayTable(X[7:8]), background_table, True)
    np.testing.assert_array_equal(row_values, values[7:8])
