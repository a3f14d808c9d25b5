"""Learns, without the target, how a column's raw values become the rows of a matrix."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from boostcore.data.derived.feature_kernels import KeyIndex
from boostcore.data.derived.linear import TextTransform, VectorTransform
from boostcore.data.derived.sparse_rows import (
    ROWS_PER_CHUNK,
    SparseRows,
    center_vectors,
    deduplicate_texts,
    tokenize_texts,
)
from boostcore.data.row_sample import sample_rows_stratified
from boostcore.data.table import Block, to_dense
from boostcore.runtime.thread_pool import ThreadPool
from boostcore.training.linear.solvers import compute_components, to_sparse_rows

MIN_NGRAM_TEXTS = 2  # a model has no hash of an n-gram that occurs in one distinct text only
MAX_NGRAMS = 32_768
MAX_COMPONENT_NGRAMS = 4096
MAX_COMPONENT_ROWS = 4096
N_TEXT_COMPONENTS = 8
N_COMPONENT_LEVELS = 31  # a split on a component only separates topics, so more bins would only cost time
N_VECTOR_COMPONENTS = 32  # a vector of at most this length gives its elements instead
N_COVARIATE_BINS = 16


class EncodedColumn(NamedTuple):
    transform: TextTransform | VectorTransform  # with components, and no scores yet
    matrix: Any  # CSR float32 (n_rows, n_inputs): `scale` times the result of `transform.vectorize`
    scale: float = 1.0  # which gives a typical row a norm of about 1
    component_levels: np.ndarray | None = None  # float32 (n_components, n_levels): quantiles of each

    def round_components(self, components: np.ndarray) -> np.ndarray:
        """Round training rows to the nearest levels in place. A split is then midway between two levels."""
        if self.component_levels is not None:
            for values, levels in zip(components.T, self.component_levels, strict=True):
                values[:] = levels[np.searchsorted((levels[:-1] + levels[1:]) / 2, values)]
        return components


def encode_texts(source: int, texts: Sequence[str | None], thread_pool: ThreadPool) -> EncodedColumn | None:
    """Select the most frequent n-grams. Return None if no two texts have one in common."""
    distinct, indices = deduplicate_texts(texts)
    chunks = thread_pool.map(
        lambda start, _: tokenize_texts(distinct[start : start + ROWS_PER_CHUNK]),
        range(0, len(distinct), ROWS_PER_CHUNK),
    )
    keys, n_texts = _count_keys(np.concatenate([chunk.keys.astype(np.uint32) for chunk in chunks]))
    candidates = np.flatnonzero(n_texts >= MIN_NGRAM_TEXTS)
    selected = candidates[np.argsort(-n_texts[candidates], kind="stable")[:MAX_NGRAMS]]
    if not len(selected):
        return None
    idf = (1 + np.log((1 + len(distinct)) / (1 + n_texts[selected]))).astype(np.float32)
    key_index = KeyIndex(keys[selected].astype(np.int64))
    blocks = thread_pool.map(
        lambda chunk, _: _to_scipy(chunk.convert_to_tf_idf(key_index, idf), len(idf)), chunks
    )
    matrix = sparse.vstack(blocks, format="csr")
    if len(distinct) < len(texts):
        matrix = matrix[indices]
    sample = _sample_rows(matrix)[:, :MAX_COMPONENT_NGRAMS]
    components = compute_components(sample, N_TEXT_COMPONENTS, thread_pool)
    if not components.size:
        return None
    transform = TextTransform(
        sources=(source,),
        output_names=tuple(f"component_{index}" for index in range(components.shape[1])),
        score_weights=np.empty((len(idf), 0), np.float32),
        component_weights=components,
        keys=keys[selected],
        idf=idf,
    )
    projections = np.sort(to_sparse_rows(sample).multiply(components), axis=0)
    ranks = (2 * np.arange(N_COMPONENT_LEVELS) + 1) * len(projections) // (2 * N_COMPONENT_LEVELS)
    return EncodedColumn(transform, matrix, component_levels=projections[ranks].T)


def encode_vectors(
    source: int, vectors: Sequence[np.ndarray | None], thread_pool: ThreadPool
) -> EncodedColumn | None:
    """Center the vectors. Return None if they are all equal."""
    present = np.array([vector for vector in vectors if vector is not None], np.float32)
    if not len(present):
        return None
    n_observed = np.maximum(np.count_nonzero(~np.isnan(present), axis=0), 1)
    mean = (np.nansum(present, axis=0, dtype=np.float64) / n_observed).astype(np.float32)
    matrix = _to_scipy(center_vectors(vectors, mean), len(mean))
    norm = np.sqrt(np.square(matrix.data, dtype=np.float64).sum() / len(present))
    if not 1e-30 < norm < np.inf:
        return None
    scale = float(np.float32(1 / norm))
    matrix.data *= scale
    if len(mean) <= N_VECTOR_COMPONENTS:  # splits on the elements themselves need no centering
        name, components = "element", np.eye(len(mean), dtype=np.float32)
    else:
        name, components = (
            "component",
            compute_components(_sample_rows(matrix), N_VECTOR_COMPONENTS, thread_pool),
        )
    if not components.size:
        return None
    transform = VectorTransform(
        sources=(source,),
        output_names=tuple(f"{name}_{index}" for index in range(components.shape[1])),
        score_weights=np.empty((len(mean), 0), np.float32),
        component_weights=components,
        mean=mean,
    )
    return EncodedColumn(transform, matrix, scale)


def encode_covariates(block: Block, is_categorical: Sequence[bool]) -> Any:
    """Return CSR indicators of the category, or of the quantile bin, of each column of `block`."""
    block = to_dense(block)
    indices = np.empty(block.shape, np.int32)
    n_indicators = 0
    for column, values in enumerate(block.T):
        distinct, codes, counts = np.unique(values, return_inverse=True, return_counts=True)
        if not is_categorical[column] and len(distinct) > N_COVARIATE_BINS:
            bins = (np.cumsum(counts) - counts // 2 - 1) * N_COVARIATE_BINS // len(values)
            codes = np.where(np.isnan(distinct), N_COVARIATE_BINS, bins)[codes]
        indices[:, column] = n_indicators + codes
        n_indicators += codes.max() + 1
    offsets = np.arange(len(block) + 1) * block.shape[1]
    return _to_scipy(SparseRows(offsets, indices.ravel(), np.ones(indices.size, np.float32)), n_indicators)


def _count_keys(keys: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the distinct keys in increasing order, and their counts. This sorts `keys` in place."""
    keys.sort()
    starts = np.flatnonzero(np.append(len(keys) > 0, keys[1:] != keys[:-1]))
    return keys[starts], np.diff(starts, append=len(keys))


def _sample_rows(matrix: Any) -> Any:
    return matrix[sample_rows_stratified(matrix.shape[0], min(matrix.shape[0], MAX_COMPONENT_ROWS))]


def _to_scipy(rows: SparseRows, n_columns: int) -> Any:
    return sparse.csr_array(
        (rows.values, rows.indices, rows.offsets.astype(np.int32)), (len(rows.offsets) - 1, n_columns)
    )
