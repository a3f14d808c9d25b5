import math

import numpy as np

from boostcore.runtime.exact_sum import compute_exact_sums


def test_exact_sums_are_order_independent_and_match_fsum(rng):
    n_values = 100_000
    values = rng.normal(size=n_values) * 10 ** rng.uniform(-4, 4, n_values)
    groups = rng.integers(3, size=n_values)
    permutation = rng.permutation(n_values)
    actual = compute_exact_sums(values, groups, 3)
    np.testing.assert_array_equal(actual, compute_exact_sums(values[permutation], groups[permutation], 3))
    expected = [math.fsum(values[groups == group]) for group in range(3)]
    np.testing.assert_allclose(actual, expected, rtol=1e-14)
