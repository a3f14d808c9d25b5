"""The interface of a fitted transform, which computes features from some of the input columns.

To add a kind of transform, subclass `FeatureTransform` as a frozen dataclass with its own `stored_as` tag,
and add it to `features.StoredTransform`. Each exporter either translates it or rejects it by name.
"""

from abc import ABC, abstractmethod
from collections.abc import Hashable, Sequence
from dataclasses import fields
from typing import Any, ClassVar, Protocol

import numpy as np

from boostcore.data.limits import LIMITS
from boostcore.data.schema import Schema


class TransformKernel(Protocol):
    """Applies a transform. Both methods give bitwise the same values, and may run on several threads."""

    def transform_block(self, source_values: Any, out: np.ndarray) -> None:
        """Fill `out`, (n_rows, n_outputs), from float64 `source_values`, (n_rows, n_sources), or raw ones."""

    def transform_row(self, row: list[float]) -> Sequence[float]:
        """Return the features of `row`, which has the value of every column of the schema."""


class FeatureTransform(ABC):
    """A fitted function from input columns to derived features, which is stored in the model.

    Attributes
    ----------
    sources : tuple of int
        The indices of the input columns in the schema. SHAP values and importances are credited to them.
    output_dtype : type
        np.float32 if that represents every output exactly, else np.float64.
    reads_raw_values : bool
        Whether it reads the text or vector of its one source instead of the float64 encoding: in a block the
        result of `Table.read_raw`, and in a row the `raw` attribute of the source's value.
    """

    sources: tuple[int, ...]
    output_dtype: ClassVar[type] = np.float64
    reads_raw_values: ClassVar[bool] = False

    @abstractmethod
    def __len__(self) -> int:
        """Return the number of outputs."""

    @abstractmethod
    def get_feature_names(self, schema: Schema) -> list[str]:
        """Return a display name for each output, such as "mean(city)" or "price / area"."""

    @abstractmethod
    def create_kernel(self) -> TransformKernel:
        """Return the object that applies the transform, which may be the transform itself."""

    @abstractmethod
    def select_outputs(self, indices: Sequence[int]) -> "FeatureTransform":
        """Return a transform with only the outputs `indices`, which are increasing and not empty."""

    def check_schema(self, schema: Schema) -> None:
        """Raise ValueError unless the transform can read its sources from `schema`."""
        if max(self.sources) >= len(schema):
            raise ValueError(f"Model.derived has a source column index outside [0, {len(schema)}).")

    def get_cache_key(self) -> Hashable:
        """Return a value that is equal for transforms that compute the same features."""
        instance: Any = self
        values = (getattr(self, field.name) for field in fields(instance))
        return type(self), *(value.tobytes() if isinstance(value, np.ndarray) else value for value in values)

    def _check_sources(self, min_count: int, max_count: int) -> None:
        is_in_range = all(0 <= source < LIMITS["columns"] for source in self.sources)
        if not min_count <= len(self.sources) <= max_count or not is_in_range:
            raise ValueError(
                f"The sources of a derived feature must be {min_count} to {max_count} column "
                f"indices from 0 to {LIMITS['columns'] - 1}; got {self.sources}."
            )
