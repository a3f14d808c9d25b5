"""Tokenization, TF-IDF weights, sparse products and the solvers that use them."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from reference.ngrams import compute_reference_similarities, count_reference_ngrams
from scipy import sparse

from boostcore.data.derived.feature_kernels import KeyIndex
from boostcore.data.derived.ngram_kernels import compute_text_statistics
from boostcore.data.derived.sparse_rows import to_code_points, tokenize_texts
from boostcore.runtime.thread_pool import get_thread_pool
from boostcore.training.linear.solvers import compute_components, solve_ridge, to_sparse_rows

TEXTS = ["The cat, the hat.", "", "a", "  the\tCAT  sat ", "!?", "ab ab ab 12x3", "long words " * 60]


def get_word_keys(text):
    return {key for key in tokenize_texts([text]).keys.tolist() if key % 2}


def test_counts_match_reference():
    offsets, keys, counts = tokenize_texts(TEXTS)
    for text, start, stop in zip(TEXTS, offsets[:-1], offsets[1:], strict=True):
        is_word = keys[start:stop] % 2 == 1
        for mask, expected in zip((is_word, ~is_word), count_reference_ngrams(text), strict=True):
            assert sorted(counts[start:stop][mask]) == sorted(expected.values())


def test_weights_match_reference():
    ngrams = tokenize_texts(TEXTS)
    keys = np.unique(ngrams.keys)
    rows = ngrams.convert_to_tf_idf(KeyIndex(keys), np.ones(len(keys), np.float32))
    matrix = rows.multiply(np.eye(len(keys), dtype=np.float32))
    assert_allclose(matrix @ matrix.T, compute_reference_similarities(TEXTS), atol=1e-5)


def test_hashes_never_change():
    assert tokenize_texts(["Hi 猫"]).keys.tolist() == [
        818424381,
        1779648849,
        1028489707,
        1997409848,
        2976115196,
        3872518224,
        1932990722,
        3949584548,
        2315982606,
        3478962332,
    ]


@pytest.mark.parametrize(
    ("text", "word"),
    [
        ("Привет, МИР", "мир"),
        ("我喜欢猫。", "喜欢"),
        ("STRASSE 1", "Straße"),
        ("नमस्ते दुनिया।", "दुनिया"),
        ("cafe\u0301 noir", "café"),
        ("ok👍", "👍"),
        ("\uff21\uff22\uff23 \ud800", "abc"),
    ],
)
def test_words_are_found_in_any_script(text, word):
    assert set() < get_word_keys(word) < get_word_keys(text)


@pytest.fixture
def matrix():
    return sparse.random_array((3000, 150), density=0.3, rng=0, dtype=np.float32, format="csr")


@pytest.mark.parametrize("shape", [(150, 1), (150, 8), (40, 19), (150, 0)])
def test_product_matches_reference_on_any_thread_count(matrix, shape):
    dense = np.random.default_rng(0).normal(size=shape).astype(np.float32)
    product = to_sparse_rows(matrix).multiply(dense)
    assert_allclose(product, matrix[:, : len(dense)] @ dense, atol=1e-4)
    assert_array_equal(product, to_sparse_rows(matrix).multiply(dense, get_thread_pool(2)))


def test_ridge_matches_normal_equations(matrix, monkeypatch):
    monkeypatch.setattr("boostcore.training.linear.solvers.PENALTY_RANGE", (2.0, 2.0))
    rng = np.random.default_rng(0)
    targets, weights = rng.normal(size=(3000, 2)).astype(np.float32), rng.random((3000, 2), np.float32)
    solution = solve_ridge(matrix, [targets], weights, get_thread_pool(1))
    dense = matrix.toarray().astype(np.float64)
    for model in range(2):
        weighted = dense.T * weights[:, model]
        expected = np.linalg.solve(weighted @ dense + 2 * np.eye(150), weighted @ targets[:, model])
        assert_allclose(solution[:, model, 0], expected, atol=1e-4)


def test_ridge_penalty_is_lower_for_a_target_without_noise():
    targets = np.array([[1, -1] * 20, [1, -1, 3, -3, -1, 1, 1, -1] * 5], np.float32).T.copy()
    matrix = sparse.csr_array(np.tile(np.eye(2, dtype=np.float32), (20, 1)))
    solution = solve_ridge(matrix, [targets], np.ones_like(targets), get_thread_pool(1))
    assert_allclose(solution[0, :, 0], 20 / (20 + np.array([0.5, 5.0])), rtol=1e-5)


@pytest.mark.parametrize(
    ("text", "first_number", "max_number"),
    [
        ("shelf 46x30x145 cm", 46, 145),
        ("1.2 tdi, 0,750 l.", 1.2, 1.2),
        ("$1,234,567.5 or 2,5", 1234567.5, 1234567.5),
        ("ref 12345678901234 size 7.", 7, 7),
        ("\uff14\uff12 sq ft, v3.14159265358979", 42, 42),
        ("no number", np.nan, np.nan),
    ],
)
def test_text_statistics_are_the_length_and_the_numbers(text, first_number, max_number):
    actual = compute_text_statistics(*to_code_points(["9", text, "9", None]))
    assert_allclose(actual, [[1, 9, 9], [len(text), first_number, max_number], [1, 9, 9], [np.nan] * 3])


def test_components_span_centered_rows_of_low_rank():
    rng = np.random.default_rng(0)
    centered = rng.normal(size=(200, 3)) * [9, 3, 1] @ rng.normal(size=(3, 30))
    centered -= centered.mean(axis=0)
    axes = compute_components(sparse.csr_array((centered + 1).astype(np.float32)), 8, get_thread_pool(1))
    assert_allclose(np.abs(axes.T @ np.linalg.svd(centered)[2][:3].T), np.eye(3), atol=0.02)
