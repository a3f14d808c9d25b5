"""Linear features of a text or vector column: scores that estimate the target, and principal components."""

import math
from abc import abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass, fields, replace
from functools import cached_property
from typing import Any, ClassVar, Self

import numpy as np

from boostcore.data.derived.feature_kernels import KeyIndex
from boostcore.data.derived.sparse_rows import (
    ROWS_PER_CHUNK,
    SparseRows,
    center_vectors,
    deduplicate_texts,
    tokenize_texts,
)
from boostcore.data.derived.transform import FeatureTransform
from boostcore.data.schema import Schema
from boostcore.runtime.stored_types import stored_as


@dataclass(frozen=True, eq=False, kw_only=True)
class LinearTransform(FeatureTransform):
    """The product of a column's raw values, as sparse rows, with weights. A missing value gives NaN.

    Attributes
    ----------
    sources : tuple of one int
    output_names : tuple of str
        Of the scores, and then of the components.
    score_weights : ndarray of float32, shape (n_inputs, n_scores)
    component_weights : ndarray of float32, shape (at most n_inputs, n_components)
        The weights of the leading inputs. Those of the others are 0.
    """

    output_dtype: ClassVar[type] = np.float32
    reads_raw_values: ClassVar[bool] = True

    sources: tuple[int, ...]
    output_names: tuple[str, ...]
    score_weights: np.ndarray
    component_weights: np.ndarray

    @abstractmethod
    def vectorize(self, values: Sequence[Any]) -> SparseRows:
        """Convert the results of `Table.read_raw` to a matrix of shape (n_rows, n_inputs)."""

    def vectorize_distinct(self, values: Sequence[Any]) -> tuple[SparseRows, np.ndarray]:
        """Return a matrix in which equal values may share a row, and the row index of each value."""
        return self.vectorize(values), np.arange(len(values))

    def _check_weights(self, input_parameters: np.ndarray) -> None:
        """Validate the fields, given the subclass's array with one value for each input."""
        self._check_sources(1, 1)
        arrays = input_parameters, self.score_weights, self.component_weights
        if (
            [(array.dtype, array.ndim) for array in arrays]
            != [(np.float32, 1), (np.float32, 2), (np.float32, 2)]
            or not len(self.component_weights) <= len(self.score_weights) == len(input_parameters)
            or not 0 < len(self) == self.score_weights.shape[1] + self.component_weights.shape[1]
        ):
            raise ValueError(
                f"The arrays of a {type(self).__name__} must be float32, with shapes that match its "
                f"{len(self)} output names; got {[f'{array.dtype} {array.shape}' for array in arrays]}."
            )

    def __len__(self) -> int:
        return len(self.output_names)

    def __getstate__(self) -> dict[str, Any]:
        return {field.name: getattr(self, field.name) for field in fields(self)}  # without cached properties

    def get_feature_names(self, schema: Schema) -> list[str]:
        return [f"{name}({schema.columns[self.sources[0]].name})" for name in self.output_names]

    def create_kernel(self) -> Self:
        return self

    def select_outputs(self, indices: Sequence[int]) -> Self:
        is_selected = np.isin(np.arange(len(self)), indices)
        n_scores = self.score_weights.shape[1]
        return replace(
            self,
            output_names=tuple(self.output_names[index] for index in indices),
            score_weights=self.score_weights.compress(is_selected[:n_scores], axis=1),
            component_weights=self.component_weights.compress(is_selected[n_scores:], axis=1),
        )

    def transform_block(self, source_values: Sequence[Any], out: np.ndarray) -> None:
        n_scores = self.score_weights.shape[1]
        for start in range(0, len(source_values), ROWS_PER_CHUNK):
            chunk = slice(start, start + ROWS_PER_CHUNK)
            rows, indices = self.vectorize_distinct(source_values[chunk])
            out[chunk, :n_scores] = rows.multiply(self.score_weights)[indices]
            out[chunk, n_scores:] = rows.multiply(self.component_weights)[indices]
        out[[value is None for value in source_values]] = np.nan

    def transform_row(self, row: list[Any]) -> list[float]:
        value = row[self.sources[0]].raw
        if value is None:
            return [math.nan] * len(self)
        rows = self.vectorize([value])
        return (
            rows.multiply(self.score_weights).tolist()[0] + rows.multiply(self.component_weights).tolist()[0]
        )


@stored_as("TextTransform")
@dataclass(frozen=True, eq=False, kw_only=True)
class TextTransform(LinearTransform):
    """Linear features of the TF-IDF weights of a text's n-grams; see ngram_kernels.pyx.

    Attributes
    ----------
    keys : ndarray of uint32, shape (n_inputs,)
        The hashes of the n-grams.
    idf : ndarray of float32, shape (n_inputs,)
        Their inverse document frequencies.
    """

    keys: np.ndarray
    idf: np.ndarray

    def __post_init__(self) -> None:
        self._check_weights(self.idf)
        if self.keys.dtype != np.uint32 or self.keys.shape != self.idf.shape:
            raise ValueError(
                f"TextTransform.keys must be uint32 of shape {self.idf.shape}; "
                f"got {self.keys.dtype} of shape {self.keys.shape}."
            )

    def check_schema(self, schema: Schema) -> None:
        super().check_schema(schema)
        if not schema.columns[self.sources[0]].has_text:
            raise ValueError(f"The source of a TextTransform, column {self.sources[0]}, has no text.")

    def vectorize(self, values: Sequence[str | None]) -> SparseRows:
        return tokenize_texts(values).convert_to_tf_idf(self._key_index, self.idf)

    def vectorize_distinct(self, values: Sequence[str | None]) -> tuple[SparseRows, np.ndarray]:
        texts, indices = deduplicate_texts(values)
        return self.vectorize(texts), indices

    @cached_property
    def _key_index(self) -> KeyIndex:
        return KeyIndex(self.keys.astype(np.int64))


@stored_as("VectorTransform")
@dataclass(frozen=True, eq=False, kw_only=True)
class VectorTransform(LinearTransform):
    """Linear features of a vector minus `mean`, a float32 array of shape (n_inputs,)."""

    mean: np.ndarray

    def __post_init__(self) -> None:
        self._check_weights(self.mean)

    def check_schema(self, schema: Schema) -> None:
        super().check_schema(schema)
        if not 0 < schema.columns[self.sources[0]].vector_length == len(self.mean):
            raise ValueError(
                f"The source of a VectorTransform, column {self.sources[0]}, must have vectors of length "
                f"{len(self.mean)}."
            )

    def vectorize(self, values: Sequence[np.ndarray | None]) -> SparseRows:
        return center_vectors(values, self.mean)
