"""The length of a text and the numbers in it, whose magnitudes n-grams cannot express."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, ClassVar, Self

import numpy as np

from boostcore.data.derived.ngram_kernels import compute_text_statistics
from boostcore.data.derived.sparse_rows import ROWS_PER_CHUNK, deduplicate_texts, to_code_points
from boostcore.data.derived.transform import FeatureTransform
from boostcore.data.schema import Schema
from boostcore.runtime.stored_types import stored_as

STATISTIC_NAMES = ("length", "first_number", "max_number")  # the columns of `compute_text_statistics`


@stored_as("TextStatistics")
@dataclass(frozen=True, eq=False, kw_only=True)
class TextStatistics(FeatureTransform):
    """Some of STATISTIC_NAMES for one text column. A missing text, or the lack of a number, gives NaN."""

    output_dtype: ClassVar[type] = np.float32
    reads_raw_values: ClassVar[bool] = True

    sources: tuple[int, ...]
    statistic_names: tuple[str, ...] = STATISTIC_NAMES

    def __post_init__(self) -> None:
        self._check_sources(1, 1)
        if not self.statistic_names or not set(self.statistic_names) <= set(STATISTIC_NAMES):
            raise ValueError(
                f"TextStatistics.statistic_names must be among {STATISTIC_NAMES}; got {self.statistic_names}."
            )

    def __len__(self) -> int:
        return len(self.statistic_names)

    def check_schema(self, schema: Schema) -> None:
        super().check_schema(schema)
        if not schema.columns[self.sources[0]].has_text:
            raise ValueError(f"The source of a TextStatistics, column {self.sources[0]}, has no text.")

    def get_feature_names(self, schema: Schema) -> list[str]:
        return [f"{name}({schema.columns[self.sources[0]].name})" for name in self.statistic_names]

    def create_kernel(self) -> Self:
        return self

    def select_outputs(self, indices: Sequence[int]) -> Self:
        return replace(self, statistic_names=tuple(self.statistic_names[index] for index in indices))

    def transform_block(self, source_values: Sequence[str | None], out: np.ndarray) -> None:
        columns = list(map(STATISTIC_NAMES.index, self.statistic_names))
        for start in range(0, len(source_values), ROWS_PER_CHUNK):
            chunk = slice(start, start + ROWS_PER_CHUNK)
            texts, indices = deduplicate_texts(source_values[chunk])
            out[chunk] = compute_text_statistics(*to_code_points(texts))[:, columns][indices]

    def transform_row(self, row: list[Any]) -> list[float]:
        (values,) = compute_text_statistics(*to_code_points([row[self.sources[0]].raw])).tolist()
        return [values[STATISTIC_NAMES.index(name)] for name in self.statistic_names]
