"""Lookup tables, which differ in how they compute a row's key from its source columns."""

from abc import abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass, replace
from enum import IntEnum
from typing import ClassVar, Self

import numpy as np

from boostcore.data.derived.feature_kernels import MAX_PROJECTION_SOURCES, CompiledDerivation
from boostcore.data.derived.transform import FeatureTransform
from boostcore.data.schema import Schema
from boostcore.data.table import Block, to_dense
from boostcore.runtime.random import draw_row_uniforms
from boostcore.runtime.stored_types import stored_as

PROJECTION_BITS = 50  # of the keys of typical rows; float64 represents integers exactly up to 53


@dataclass(frozen=True, eq=False, kw_only=True)
class Lookup(FeatureTransform):
    """A table of statistics by an int64 key.

    Attributes
    ----------
    sources : tuple of int
    statistic_names : tuple of str
        The name of each column of `values`.
    keys : ndarray of int64, shape (n_keys,)
        In increasing order.
    values : ndarray of float32, shape (n_keys + 1, n_statistics)
        The statistics of each key. The last row applies to all other keys.
    """

    output_dtype: ClassVar[type] = np.float32
    max_sources: ClassVar[int] = MAX_PROJECTION_SOURCES

    sources: tuple[int, ...]
    statistic_names: tuple[str, ...]
    keys: np.ndarray
    values: np.ndarray

    def __post_init__(self) -> None:
        self._check_sources(1, self.max_sources)
        keys, values = self.keys, self.values
        if keys.dtype != np.int64 or keys.ndim != 1 or (keys[1:] <= keys[:-1]).any():
            raise ValueError("The keys of a lookup table must be a strictly increasing 1-D int64 array.")
        if not self.statistic_names:
            raise ValueError("A lookup table must have at least one statistic; got none.")
        expected_shape = len(keys) + 1, len(self.statistic_names)
        if values.dtype != np.float32 or values.shape != expected_shape:
            raise ValueError(
                f"The values of a lookup table must be float32 of shape {expected_shape}; "
                f"got {values.dtype} of shape {values.shape}."
            )

    def __len__(self) -> int:
        return len(self.statistic_names)

    def get_feature_names(self, schema: Schema) -> list[str]:
        source_names = ", ".join(schema.columns[source].name for source in self.sources)
        return [f"{statistic}({source_names})" for statistic in self.statistic_names]

    @abstractmethod
    def create_kernel(self) -> CompiledDerivation: ...

    def select_outputs(self, indices: Sequence[int]) -> Self:
        names = tuple(self.statistic_names[index] for index in indices)
        return replace(self, statistic_names=names, values=self.values.take(indices, axis=1))

    def compute_keys(self, block: Block) -> np.ndarray:
        """Return the int64 key of each row of a block of the schema's columns."""
        values = block[:, list(self.sources)]
        values = to_dense(values)
        return self.create_kernel().compute_keys(values.astype(np.float64, copy=False))

    def _check_coefficients(self, coefficients: np.ndarray) -> None:
        expected, actual = ((2, len(self.sources)), np.float64), (coefficients.shape, coefficients.dtype)
        if actual != expected:
            raise ValueError(f"The coefficients of a derived feature must be {expected}; got {actual}.")


@stored_as("CategoryLookup")
@dataclass(frozen=True, eq=False, kw_only=True)
class CategoryLookup(Lookup):
    """A lookup by one or two categories.

    The ID of a category is its code plus 1, or 0 if it is missing or unseen. The key of a single column is
    that ID, and the key of a pair is `first_id << 24 | second_id`.
    """

    max_sources: ClassVar[int] = 2

    def create_kernel(self) -> CompiledDerivation:
        return CompiledDerivation("levels", self.sources, self.keys, self.values, None)


@stored_as("ProjectionLookup")
@dataclass(frozen=True, eq=False, kw_only=True)
class ProjectionLookup(Lookup):
    """A lookup by any columns, with float64 `coefficients` of shape (2, n_sources).

    The key is the floor of a float64 sum over the sources, in order, of `value * coefficients[0]`, or of
    `coefficients[1]` if the value is NaN.
    """

    coefficients: np.ndarray

    def __post_init__(self) -> None:
        super().__post_init__()
        self._check_coefficients(self.coefficients)

    def create_kernel(self) -> CompiledDerivation:
        return CompiledDerivation(
            "projection_lookup", self.sources, self.keys, self.values, self.coefficients
        )


class HashTerm(IntEnum):
    """What a source contributes to the key of a hash lookup: its integer value, or a comparison as 0 or 1."""

    VALUE = 0
    IS_GREATER = 1
    IS_GREATER_OR_MISSING = 2
    IS_EQUAL = 3


@stored_as("HashLookup")
@dataclass(frozen=True, eq=False, kw_only=True)
class HashLookup(Lookup):
    """A lookup by CatBoost's hash of one term per source, with float64 `coefficients`, (2, n_sources).

    `coefficients[0]` is the HashTerm of each source, and `coefficients[1]` is the operand of its comparison.
    """

    coefficients: np.ndarray

    def __post_init__(self) -> None:
        super().__post_init__()
        self._check_coefficients(self.coefficients)

    def create_kernel(self) -> CompiledDerivation:
        return CompiledDerivation("hash_lookup", self.sources, self.keys, self.values, self.coefficients)


EntityLookup = CategoryLookup | ProjectionLookup


def create_lookup(schema: Schema, sources: tuple[int, ...], sample: Block) -> EntityLookup:
    """Return an empty lookup table whose keys distinguish the values of any columns.

    Parameters
    ----------
    schema : Schema
    sources : tuple of int
        The columns. One categorical column is looked up by its category, and others by a random projection.
    sample : ndarray or CSR matrix of shape (n_rows, n_columns)
        Typical rows, which set the scale of each column in the projection.

    Returns
    -------
    CategoryLookup or ProjectionLookup
    """
    keys, values = np.empty(0, np.int64), np.zeros((1, 1), np.float32)
    if len(sources) == 1 and schema.columns[sources[0]].kind == "category":
        return CategoryLookup(sources=sources, statistic_names=("value",), keys=keys, values=values)
    block = sample[:, list(sources)]
    block = np.abs(to_dense(block), dtype=np.float64)
    magnitudes = np.where(np.isfinite(block), block, 0).max(axis=0)
    uniforms = draw_row_uniforms(0, 0, 2 * len(sources)).reshape(2, -1)
    coefficients = (1 + np.sqrt(uniforms, dtype=np.float64)) * 2.0**PROJECTION_BITS / len(sources)
    coefficients[0] /= np.where(magnitudes > 1e-200, magnitudes, 1)
    return ProjectionLookup(
        sources=sources, statistic_names=("value",), keys=keys, values=values, coefficients=coefficients
    )
