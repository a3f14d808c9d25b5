import numpy as np
import pytest
from scipy.special import expit, softmax

from boostcore.model.links import LINKS
from boostcore.runtime import simd

REFERENCE_LINKS = {
    "identity": lambda scores: scores,
    "logistic": expit,
    "softmax": lambda scores: softmax(scores, axis=1),
    "exp": np.exp,
    "sort": lambda scores: np.sort(scores, axis=1),
    "normal": lambda scores: np.column_stack([scores[:, :-1], np.exp(scores[:, -1])]),
    "probability": lambda scores: np.clip(scores, 0, 1),
}


@pytest.mark.parametrize("name", LINKS)
@pytest.mark.parametrize("shape", [(0, 2), (1, 1), (1501, 3), (3, 2100)])
def test_link_matches_numpy_and_is_bitwise_identical_across_simd_levels(name, shape):
    scores = np.random.default_rng(0).normal(size=shape) * 30
    original_scores = scores.copy()
    original_level = simd.get_simd_level_name()
    results = []
    for level in simd.get_available_simd_levels():
        simd.set_max_simd_level(level)
        results.append(LINKS[name].apply(scores))
    simd.set_max_simd_level(original_level)
    np.testing.assert_allclose(results[0], REFERENCE_LINKS[name](scores), rtol=5e-15)
    np.testing.assert_array_equal(results[0], results[-1])
    np.testing.assert_array_equal(scores, original_scores)


def test_link_is_finite_for_extreme_scores_and_propagates_nan():
    scores = np.array([[-1e300, 1e300], [800.0, -800.0]])
    for name in ("logistic", "softmax"):
        np.testing.assert_allclose(LINKS[name].apply(scores), [[0, 1], [1, 0]], atol=1e-300)
    assert np.isfinite(LINKS["exp"].apply(scores)).all()
    assert np.isnan(LINKS["logistic"].apply(np.array([[np.nan]]))).all()
