import numpy as np
import pytest
from reference.forests import make_random_forest, make_random_rows, predict_raw_scores

from boostcore.model.combine import add_forests


@pytest.mark.parametrize("interleave", [False, True])
@pytest.mark.parametrize("vector_leaves", [False, True])
def test_add_forests_gives_weighted_sum_of_scores(rng, interleave, vector_leaves):
    forests = [
        make_random_forest(
            rng, 4, n_trees, n_outputs=3, vector_leaves=has_vector_leaves, category_counts=(50,)
        )
        for n_trees, has_vector_leaves in [(9, False), (0, False), (6, vector_leaves)]
    ]
    weights = [0.5, 3, -2]
    feature_maps = np.array([[0, 1, 2, 3], [0, 1, 2, 3], [0, 5, 1, 4]])
    X = make_random_rows(rng, 200, 6, (50,))
    expected = sum(
        weight * predict_raw_scores(forest, X[:, feature_map])
        for forest, weight, feature_map in zip(forests, weights, feature_maps, strict=True)
    )
    actual = predict_raw_scores(add_forests(forests, weights, feature_maps, interleave), X)
    np.testing.assert_allclose(actual, expected)


def test_add_forests_concatenates_or_interleaves_rounds(rng):
    forests = [make_random_forest(rng, n_trees=4), make_random_forest(rng, n_trees=2)]
    assert add_forests(forests, [1, 1]).tree_round.tolist() == [0, 1, 2, 3, 4, 5]
    X = make_random_rows(rng, 50, 5)
    first_half = add_forests(forests, [1, 1], interleave=True).rounds(0, 2)
    expected = predict_raw_scores(forests[0].rounds(0, 2), X) + predict_raw_scores(forests[1].rounds(0, 1), X)
    np.testing.assert_allclose(predict_raw_scores(first_half, X), expected)


def test_add_forests_rejects_different_output_counts(rng):
    with pytest.raises(ValueError, match="outputs"):
        add_forests([make_random_forest(rng), make_random_forest(rng, n_outputs=2)], [1, 1])
