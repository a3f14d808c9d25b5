"""The difference, ratio or product of two numeric columns."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

from boostcore.data.derived.feature_kernels import CompiledDerivation
from boostcore.data.derived.transform import FeatureTransform
from boostcore.data.schema import Schema
from boostcore.runtime.stored_types import stored_as

OPERATOR_SYMBOLS = {"difference": "-", "ratio": "/", "product": "*"}


@stored_as("ArithmeticTransform")
@dataclass(frozen=True, eq=False, kw_only=True)
class ArithmeticTransform(FeatureTransform):
    """Applies `operation`, a key of OPERATOR_SYMBOLS, to two sources. A denominator of -0 counts as 0."""

    operation: str
    sources: tuple[int, ...]

    def __post_init__(self) -> None:
        if self.operation not in OPERATOR_SYMBOLS:
            raise ValueError(
                f"A derived feature has the unknown operation {self.operation!r}; "
                f"expected one of {', '.join(OPERATOR_SYMBOLS)}."
            )
        self._check_sources(2, 2)

    def __len__(self) -> int:
        return 1

    def get_feature_names(self, schema: Schema) -> list[str]:
        lhs, rhs = (schema.columns[source].name for source in self.sources)
        return [f"{lhs} {OPERATOR_SYMBOLS[self.operation]} {rhs}"]

    def create_kernel(self) -> CompiledDerivation:
        return CompiledDerivation(self.operation, self.sources, None, None, None)

    def select_outputs(self, indices: Sequence[int]) -> Self:
        return self
