"""The single stored type with which the first release wrote every derived feature."""

from dataclasses import dataclass

import numpy as np

from boostcore.data.derived.arithmetic import ArithmeticTransform
from boostcore.data.derived.lookups import CategoryLookup
from boostcore.runtime.stored_types import stored_as


@stored_as("Derivation")
@dataclass(frozen=True, eq=False, kw_only=True)
class ReleasedDerivation:
    """A CategoryLookup if `operation` is "levels", and otherwise an ArithmeticTransform. It is only read."""

    operation: str
    sources: tuple[int, ...]
    measures: tuple[str, ...] = ()
    keys: np.ndarray | None = None
    values: np.ndarray | None = None

    def to_transform(self) -> ArithmeticTransform | CategoryLookup:
        if self.operation != "levels":
            return ArithmeticTransform(operation=self.operation, sources=self.sources)
        if self.keys is None or self.values is None:
            raise ValueError("A lookup table must have keys and values; got None.")
        return CategoryLookup(
            sources=self.sources, statistic_names=self.measures, keys=self.keys, values=self.values
        )
