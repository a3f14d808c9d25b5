"""The n-grams of an ASCII text, and their TF-IDF weights, without hashing."""

import re
from collections import Counter
from itertools import pairwise

import numpy as np


def count_reference_ngrams(text):
    """Return a Counter of the word n-grams and one of the character n-grams."""
    words = re.findall("[a-z0-9]+", text.lower())
    characters = f" {' '.join(text.lower()[:256].split())} "
    return (
        Counter([*words, *pairwise(words)]),
        Counter(characters[start : start + n] for n in (3, 4) for start in range(len(characters) - n + 1)),
    )


def compute_reference_similarities(texts):
    """Return the inner products of the rows' weights, for an IDF of 1."""
    similarities = np.zeros((len(texts), len(texts)))
    for counters in zip(*map(count_reference_ngrams, texts), strict=True):
        vocabulary = list(set().union(*counters))
        matrix = np.sqrt([[counter[ngram] for ngram in vocabulary] for counter in counters])
        matrix /= np.maximum(np.linalg.norm(matrix, axis=1, keepdims=True), 1e-30)
        similarities += matrix @ matrix.T
    return similarities
