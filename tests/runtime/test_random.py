import numpy as np

from boostcore.runtime.random import derive_key, draw_row_uniforms

KEY = derive_key(0, "rows", 3)
N_ROWS = 100_000


def test_row_uniforms_depend_only_on_key_and_row_index():
    expected = draw_row_uniforms(KEY, 0, N_ROWS)[777:999]
    np.testing.assert_array_equal(draw_row_uniforms(KEY, 777, 222), expected)


def test_row_uniforms_are_uniformly_distributed():
    counts, _ = np.histogram(draw_row_uniforms(KEY, 0, N_ROWS), 10, (0, 1))
    assert abs(counts - N_ROWS / 10).max() < 400


def test_row_uniforms_are_uncorrelated_across_rows_and_keys():
    uniforms = draw_row_uniforms(KEY, 0, N_ROWS)
    other_key_uniforms = draw_row_uniforms(derive_key(0, "rows", 4), 0, N_ROWS)
    assert abs(np.corrcoef(uniforms, np.roll(uniforms, 1))[0, 1]) < 0.015
    assert abs(np.corrcoef(uniforms, other_key_uniforms)[0, 1]) < 0.015
