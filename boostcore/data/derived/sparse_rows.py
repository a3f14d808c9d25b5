"""Texts and vectors as the rows of a sparse matrix, which linear features multiply by their weights."""

from collections.abc import Sequence
from itertools import accumulate, pairwise
from typing import NamedTuple
from unicodedata import normalize

import numpy as np

from boostcore.data.derived.feature_kernels import KeyIndex
from boostcore.data.derived.ngram_kernels import apply_tf_idf, count_ngrams, multiply_rows
from boostcore.runtime.thread_pool import ThreadPool

MIN_ENTRIES_PER_TASK = 1 << 16
ROWS_PER_CHUNK = 1024  # that are vectorized at a time, which bounds the memory


class SparseRows(NamedTuple):
    """A CSR matrix. Its products use no BLAS, so they do not depend on the machine or thread count."""

    offsets: np.ndarray  # int64 (n_rows + 1,)
    indices: np.ndarray  # int32 (n_entries,)
    values: np.ndarray  # float32 (n_entries,)

    def multiply(self, matrix: np.ndarray, thread_pool: ThreadPool | None = None) -> np.ndarray:
        """Return the product with a C-contiguous float32 matrix, whose absent trailing rows count as 0."""
        offsets, indices, values = self
        out = np.empty((len(offsets) - 1, matrix.shape[1]), np.float32)
        if (
            thread_pool is None
            or (n_tasks := min(thread_pool.n_threads, len(values) // MIN_ENTRIES_PER_TASK)) < 2
        ):
            multiply_rows(offsets, indices, values, matrix, out)
            return out
        bounds = [*offsets.searchsorted(np.arange(n_tasks) * offsets[-1] // n_tasks), len(out)]
        thread_pool.map(
            lambda rows, _: multiply_rows(offsets[rows.start :], indices, values, matrix, out[rows]),
            [slice(start, stop) for start, stop in pairwise(bounds)],
        )
        return out


class NgramCounts(NamedTuple):
    """The results of `count_ngrams`."""

    offsets: np.ndarray
    keys: np.ndarray
    counts: np.ndarray

    def convert_to_tf_idf(self, key_index: KeyIndex, idf: np.ndarray) -> SparseRows:
        """Return the weights of the n-grams that are in a vocabulary. This overwrites the counts."""
        offsets, keys, values = self
        indices = key_index.find_indices(keys)
        apply_tf_idf(offsets, keys, indices, values, idf)
        return SparseRows(offsets, indices[: offsets[-1]], values[: offsets[-1]])


def deduplicate_texts(texts: Sequence[str | None]) -> tuple[list[str | None], np.ndarray]:
    """Return the distinct texts by first occurrence, and the index among them of each of `texts`."""
    index_by_text = {text: index for index, text in enumerate(dict.fromkeys(texts))}
    return list(index_by_text), np.fromiter(map(index_by_text.__getitem__, texts), np.intp, len(texts))


def tokenize_texts(texts: Sequence[str | None]) -> NgramCounts:
    """Count the n-grams of each text, regardless of letter case and of Unicode normalization form."""
    return NgramCounts(*count_ngrams(*to_code_points(texts)))


def to_code_points(texts: Sequence[str | None]) -> tuple[np.ndarray, np.ndarray]:
    """Normalize the texts, and return them as the two arguments of `count_ngrams`. None is an empty text."""
    normalized = [normalize("NFKC", text).casefold() if text else "" for text in texts]
    code_points = np.frombuffer("".join(normalized).encode("utf-32", "surrogatepass"), np.uint32, offset=4)
    return code_points, np.array(list(accumulate(map(len, normalized), initial=0)), np.int64)


def center_vectors(vectors: Sequence[np.ndarray | None], mean: np.ndarray) -> SparseRows:
    """Subtract the float32 `mean` from each vector. A missing vector or element becomes 0."""
    centered = np.array([mean if vector is None else vector for vector in vectors], np.float32).reshape(
        -1, len(mean)
    )
    centered -= mean
    centered[np.isnan(centered)] = 0
    offsets = np.arange(len(vectors) + 1, dtype=np.int64) * len(mean)
    return SparseRows(offsets, np.tile(np.arange(len(mean), dtype=np.int32), len(vectors)), centered.ravel())
