from dataclasses import replace

import numpy as np
import pytest
from reference.forests import make_random_forest, make_random_rows, predict_leaves, predict_raw_scores
from scipy import sparse

from boostcore.inference.bitvector_engine import BitvectorEngine
from boostcore.inference.engine import ForestAnalysis
from boostcore.inference.quantized_traversal_engine import QuantizedTraversalEngine
from boostcore.inference.split_deduplication import deduplicate_splits
from boostcore.inference.traversal_engine import TraversalEngine
from boostcore.model.forest import LEAF, NODE_FIELDS

ENGINES = [TraversalEngine, BitvectorEngine, QuantizedTraversalEngine]
SHAPES = {
    "default": {},
    "wide": {"n_features": 300},
    "wide rows, many trees": {"n_features": 300, "n_trees": 30},
    "partial column strip": {"n_features": 11, "n_leaves": 50, "category_counts": (5,)},
    "single leaves": {"n_leaves": 1},
    "no trees": {"n_trees": 0},
    "stumps": {"n_leaves": 2, "n_trees": 300},
    "largest trees": {"n_leaves": 256, "n_trees": 3},
    "many thresholds": {"n_features": 2, "n_leaves": 40, "n_trees": 35},
    "categories": {"category_counts": (3, 32, 700), "n_leaves": 20, "n_trees": 9},
    "multiclass": {"n_outputs": 3, "n_trees": 51, "n_leaves": 4},
    "vector leaves": {"n_outputs": 5, "vector_leaves": True, "n_trees": 20, "category_counts": (9,)},
}
EDGE_CASE_VALUES = [np.inf, -np.inf, 0, -0.0, -0.5, -1, 2.9, 31, 32, 33, 1e30, -1e30, 2.0**31, 2.0**32]


def make_edge_case_rows(rng, forest, category_counts=(), n_rows=300):
    X = make_random_rows(rng, n_rows, forest.n_features, category_counts)
    thresholds = forest.threshold[forest.feature != LEAF]
    for values in (EDGE_CASE_VALUES, [0], np.r_[0, thresholds, np.nextafter(thresholds, np.inf)]):
        X = np.where(rng.random(X.shape) < 0.1, rng.choice(values, X.shape), X)
    return X


def create_engine(engine_type, forest):
    return engine_type(ForestAnalysis(forest))


def predict_with_engine(engine, forest, block):
    out = np.tile(forest.base_score, (block.shape[0], 1))
    engine.add_scores(block, out)
    return out


def assert_engines_match_reference(forest, X):
    analysis = ForestAnalysis(forest)
    assert all(engine_type.supports(analysis) for engine_type in ENGINES)
    engines = [engine_type(analysis) for engine_type in ENGINES]
    with np.errstate(over="ignore"):
        X_float32 = X.astype(np.float32)
    for block in (X, X_float32):
        expected = predict_raw_scores(forest, block)
        for engine in engines:
            for container in (block, np.asfortranarray(block), sparse.csr_array(block)):
                np.testing.assert_array_equal(predict_with_engine(engine, forest, container), expected)
            for rows in (slice(0), slice(1), slice(5, 12), slice(None, None, -2)):
                np.testing.assert_array_equal(
                    predict_with_engine(engine, forest, block[rows]), expected[rows]
                )


def make_symmetric_forest(rng, depth, category_counts=()):
    """Generate complete trees in which all nodes of one depth have the same split."""
    n_trees = 5
    n_leaves = 1 << depth
    source_forest = make_random_forest(
        rng, n_trees=n_trees, n_leaves=n_leaves, category_counts=category_counts
    )
    nodes = np.arange(2 * n_leaves - 1)
    level = np.log2(nodes + 1).astype(int)
    is_split = nodes < n_leaves - 1
    splits = np.flatnonzero(source_forest.feature != LEAF).reshape(n_trees, -1)
    source_nodes = np.where(
        is_split, splits[:, np.minimum(level, depth - 1)], len(source_forest.feature) - 1
    ).ravel()
    fields = {name: getattr(source_forest, name)[source_nodes] for name in NODE_FIELDS}
    fields["left"] = np.tile(np.where(is_split, 2 * nodes + 1, LEAF), n_trees).astype(np.int32)
    fields["right"] = np.tile(np.where(is_split, 2 * nodes + 2, LEAF), n_trees).astype(np.int32)
    fields["value"] = fields["value"] * rng.normal(size=(len(source_nodes), 1))
    return replace(source_forest, **fields)


@pytest.mark.parametrize("shape", SHAPES)
def test_engines_match_reference(rng, simd_level, shape):
    forest = make_random_forest(rng, **SHAPES[shape])
    assert_engines_match_reference(
        forest, make_edge_case_rows(rng, forest, SHAPES[shape].get("category_counts", ()))
    )


@pytest.mark.parametrize("depth", [2, 6, 8])
def test_bitvector_engine_uses_lookup_for_symmetric_trees(rng, simd_level, depth):
    forest = make_symmetric_forest(rng, depth, category_counts=(40,))
    assert create_engine(BitvectorEngine, forest).n_lookup_trees == forest.n_trees
    assert_engines_match_reference(forest, make_edge_case_rows(rng, forest, (40,)))


def test_engines_handle_infinite_and_repeated_thresholds(rng):
    forest = make_random_forest(rng, n_trees=20)
    thresholds = rng.choice([np.inf, -np.inf, 0.0, -0.0, 1e30], len(forest.feature))
    forest = replace(forest, threshold=np.where(forest.feature == LEAF, 0, thresholds))
    assert_engines_match_reference(forest, make_edge_case_rows(rng, forest))


@pytest.mark.parametrize("swap_children", [False, True])
def test_predict_leaves_handles_any_sibling_order(rng, swap_children):
    forest = make_random_forest(rng, n_leaves=30, category_counts=(6,))
    if swap_children:
        forest = replace(forest, left=forest.right, right=forest.left)
    X = make_edge_case_rows(rng, forest, (6,))
    expected = predict_leaves(forest, X) + forest.tree_start[:-1]
    for block in (X, X[:3], sparse.csr_array(X)):
        np.testing.assert_array_equal(
            create_engine(TraversalEngine, forest).predict_leaves(block), expected[: block.shape[0]]
        )
    assert_engines_match_reference(forest, X)


def test_only_traversal_engines_support_large_trees(rng):
    forest = make_random_forest(rng, n_trees=2, n_leaves=700, category_counts=(50,))
    X = make_edge_case_rows(rng, forest, (50,), n_rows=2000)
    for engine in (create_engine(TraversalEngine, forest), create_engine(QuantizedTraversalEngine, forest)):
        np.testing.assert_array_equal(predict_with_engine(engine, forest, X), predict_raw_scores(forest, X))
    assert not BitvectorEngine.supports(ForestAnalysis(forest))
    with pytest.raises(ValueError, match="256 leaves"):
        create_engine(BitvectorEngine, forest)


@pytest.mark.parametrize("swap_children", [False, True])
@pytest.mark.parametrize("n_rows", [1, 511, 513, 6000])
def test_quantized_traversal_continues_below_top_levels(rng, simd_level, swap_children, n_rows):
    forest = make_random_forest(rng, n_features=9, n_outputs=3, n_trees=6, n_leaves=300)
    if swap_children:
        forest = replace(forest, left=forest.right, right=forest.left)
    X = make_edge_case_rows(rng, forest, n_rows=n_rows)
    np.testing.assert_array_equal(
        predict_with_engine(create_engine(QuantizedTraversalEngine, forest), forest, X),
        predict_raw_scores(forest, X),
    )


@pytest.mark.parametrize("n_leaves", [7, 8, 9, 129, 255])
def test_bitvector_engine_decodes_leaf_indices_across_tiles(rng, simd_level, n_leaves):
    forest = make_random_forest(rng, n_trees=18, n_leaves=n_leaves)
    X = make_edge_case_rows(rng, forest, n_rows=1300)
    np.testing.assert_array_equal(
        predict_with_engine(create_engine(BitvectorEngine, forest), forest, X), predict_raw_scores(forest, X)
    )


@pytest.mark.parametrize("n_leaves", [5, 4000])
def test_deduplicate_splits_assigns_equal_indices_to_equal_splits(rng, n_leaves):
    forest = make_random_forest(rng, n_trees=8, n_leaves=n_leaves, category_counts=(6,))
    forest = replace(forest, threshold=forest.threshold.round(3) + 0.0)
    splits = np.column_stack([forest.feature, forest.threshold, forest.missing_left, forest.category_set])
    split_indices, first_nodes = deduplicate_splits(forest)
    np.testing.assert_array_equal(first_nodes, np.sort(np.unique(splits, axis=0, return_index=True)[1]))
    np.testing.assert_array_equal(splits[first_nodes[split_indices]], splits)


@pytest.mark.parametrize("engine_type", [BitvectorEngine, QuantizedTraversalEngine])
@pytest.mark.parametrize("limit", ["MAX_BITSET_BITS", "MAX_EDGES", "MAX_QUANTIZED_COLUMNS"])
def test_quantized_engines_reject_forest_beyond_layout_limits(rng, monkeypatch, engine_type, limit):
    monkeypatch.setattr(f"boostcore.inference.quantized_layout.{limit}", 1)
    analysis = ForestAnalysis(make_random_forest(rng, n_features=2, category_counts=(500,)))
    assert TraversalEngine.supports(analysis)
    assert not engine_type.supports(analysis)
    with pytest.raises(ValueError, match="limits of the quantized layout"):
        engine_type(analysis)


@pytest.mark.parametrize("engine_type", ENGINES)
def test_add_scores_rejects_invalid_blocks(rng, engine_type):
    add_scores = create_engine(engine_type, make_random_forest(rng)).add_scores
    out = np.zeros((2, 1))
    with pytest.raises(ValueError, match="reads 5 columns"):
        add_scores(np.zeros((2, 4)), out)
    with pytest.raises(ValueError, match="shape"):
        add_scores(np.zeros((3, 5)), out)
    with pytest.raises(TypeError, match="float32 or float64"):
        add_scores(np.zeros((2, 5), int), out)
    matrix = sparse.csr_array(np.eye(2, 5))
    matrix.indices[0] = 5
    with pytest.raises(ValueError, match="malformed"):
        add_scores(matrix, out)
