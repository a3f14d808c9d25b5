"""Features of several numeric columns. A split on one of them is not parallel to any axis."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np

from boostcore.data.derived.arithmetic import OPERATOR_SYMBOLS
from boostcore.data.derived.feature_kernels import MAX_PROJECTION_SOURCES, CompiledDerivation
from boostcore.data.derived.transform import FeatureTransform
from boostcore.data.schema import Schema
from boostcore.runtime.stored_types import stored_as


class SingleOutputTransform(FeatureTransform):
    """A transform with one output, so that only its own sources are credited with it."""

    def __len__(self) -> int:
        return 1

    def select_outputs(self, indices: Sequence[int]) -> Self:
        return self


@stored_as("Projection")
@dataclass(frozen=True, eq=False, kw_only=True)
class Projection(SingleOutputTransform):
    """A weighted sum of columns, accumulated in float64 in the order of the sources.

    Attributes
    ----------
    sources : tuple of int
    coefficients : ndarray of float64, shape (2, n_sources)
        A source's term is `value * coefficients[0]`, or `coefficients[1]` if the value is NaN.
    """

    sources: tuple[int, ...]
    coefficients: np.ndarray

    def __post_init__(self) -> None:
        self._check_sources(2, MAX_PROJECTION_SOURCES)
        expected = ((2, len(self.sources)), np.float64)
        actual = (self.coefficients.shape, self.coefficients.dtype)
        if actual != expected:
            raise ValueError(f"The coefficients of a projection must be {expected}; got {actual}.")

    def get_feature_names(self, schema: Schema) -> list[str]:
        terms = (
            f"{'-' if factor < 0 else '+'} {abs(factor):.3g} {schema.columns[source].name}"
            for source, factor in zip(self.sources, self.coefficients[0], strict=True)
        )
        return [" ".join(terms).removeprefix("+ ")]

    def create_kernel(self) -> CompiledDerivation:
        return CompiledDerivation("projection", self.sources, None, None, self.coefficients)


@stored_as("CompoundArithmetic")
@dataclass(frozen=True, eq=False, kw_only=True)
class CompoundArithmetic(SingleOutputTransform):
    """Two arithmetic operations on three columns, from left to right, such as (a - b) / c.

    Attributes
    ----------
    sources : tuple of int
    operations : tuple of str
        Two keys of OPERATOR_SYMBOLS.
    """

    sources: tuple[int, ...]
    operations: tuple[str, ...]

    def __post_init__(self) -> None:
        self._check_sources(3, 3)
        if len(self.operations) != 2 or not set(self.operations) <= OPERATOR_SYMBOLS.keys():
            raise ValueError(f"operations must be two of {tuple(OPERATOR_SYMBOLS)}; got {self.operations}.")

    def get_feature_names(self, schema: Schema) -> list[str]:
        first, second, third = (schema.columns[source].name for source in self.sources)
        inner, outer = (OPERATOR_SYMBOLS[operation] for operation in self.operations)
        return [f"({first} {inner} {second}) {outer} {third}"]

    def create_kernel(self) -> CompiledDerivation:
        return CompiledDerivation(self.operations[0], self.sources, None, None, None, self.operations[1])
