"""Features that a model computes from the input columns before it evaluates its trees."""

from bisect import bisect_left, bisect_right
from collections.abc import Hashable, Iterable
from dataclasses import dataclass, field
from functools import cached_property
from itertools import accumulate, groupby
from typing import Any

import numpy as np

from boostcore.data.column import Column
from boostcore.data.derived.arithmetic import ArithmeticTransform
from boostcore.data.derived.calendar import CalendarTransform
from boostcore.data.derived.feature_kernels import CompiledDerivation, derive_block, derive_row
from boostcore.data.derived.linear import TextTransform, VectorTransform
from boostcore.data.derived.lookups import CategoryLookup, HashLookup, ProjectionLookup
from boostcore.data.derived.oblique import CompoundArithmetic, Projection
from boostcore.data.derived.released_derivation import ReleasedDerivation
from boostcore.data.derived.text_statistics import TextStatistics
from boostcore.data.derived.transform import TransformKernel
from boostcore.data.schema import Schema
from boostcore.data.table import Block, Table
from boostcore.data.table_views import ALL, MAX_COPIED_ELEMENTS, get_rows_per_block, stack_columns
from boostcore.runtime.stored_types import stored_as

# The kinds of transform that a model file may contain.
StoredTransform = (
    ArithmeticTransform
    | CalendarTransform
    | CompoundArithmetic
    | Projection
    | CategoryLookup
    | HashLookup
    | ProjectionLookup
    | TextStatistics
    | TextTransform
    | VectorTransform
)


@stored_as("DerivedFeatures")
@dataclass(frozen=True, eq=False, kw_only=True)
class DerivedFeatures:
    """The features that follow the columns of the schema, in order."""

    transforms: tuple[StoredTransform, ...] = ()
    # Only files of the first release have these. The constructor moves them to `transforms`.
    released_derivations: tuple[ReleasedDerivation, ...] = field(
        default=(), metadata={"stored_as": "derivations", "omit_default": True}
    )

    def __post_init__(self) -> None:
        converted = tuple(derivation.to_transform() for derivation in self.released_derivations)
        object.__setattr__(self, "transforms", self.transforms + converted)
        object.__setattr__(self, "released_derivations", ())

    def __len__(self) -> int:
        """Return the number of features."""
        return self._feature_offsets[-1]

    def __add__(self, other: "DerivedFeatures") -> "DerivedFeatures":
        return DerivedFeatures(transforms=self.transforms + other.transforms)

    def __getstate__(self) -> dict[str, Any]:
        return {"transforms": self.transforms}  # the cached hash tables are rebuilt on first use

    @property
    def sources(self) -> tuple[tuple[int, ...], ...]:
        """The indices of the input columns of each derived feature."""
        return tuple(transform.sources for transform in self.transforms for _ in range(len(transform)))

    def get_cache_key(self) -> Hashable:
        """Return a value that is equal for instances that compute the same features."""
        return tuple(transform.get_cache_key() for transform in self.transforms)

    def get_feature_names(self, schema: Schema) -> tuple[str, ...]:
        """Return a display name for each feature."""
        return tuple(name for transform in self.transforms for name in transform.get_feature_names(schema))

    def get_feature_columns(self, schema: Schema) -> list[Column]:
        """Return the input columns, followed by a numeric Column for each derived feature."""
        return [*schema.columns, *(Column(name=name) for name in self.get_feature_names(schema))]

    def get_variables(self, schema: Schema) -> np.ndarray:
        """Return, for each input column and derived feature, the feature whose shape function includes it.

        That is the source of a lookup by one category, and otherwise the feature itself.
        """
        variables = np.arange(len(schema) + len(self))
        for transform, offset in zip(self.transforms, self._feature_offsets, strict=False):
            source, *other_sources = transform.sources
            if (
                isinstance(transform, CategoryLookup)
                and not other_sources
                and schema.columns[source].n_categories
            ):
                variables[len(schema) + offset :][: len(transform)] = source
        return variables

    def extend_table(self, table: Table) -> Table:
        """Append the derived features, with their prediction-time values, to a table.

        Parameters
        ----------
        table : Table
            The columns of the schema.

        Returns
        -------
        Table
            A view that computes the features when they are read, or `table` if there are none.
        """
        return ExtendedTable(table, self) if self.transforms else table

    def extend_row(self, row: list[float]) -> list[float]:
        """Return the values of the schema's columns in `row`, followed by the derived features."""
        return derive_row(self._kernels, row) if self.transforms else row

    @cached_property
    def _kernels(self) -> list[TransformKernel]:
        return [transform.create_kernel() for transform in self.transforms]

    @cached_property
    def _feature_offsets(self) -> list[int]:
        return list(accumulate(map(len, self.transforms), initial=0))

    @cached_property
    def _source_columns(self) -> np.ndarray:
        return np.unique([source for transform in self.transforms for source in transform.sources])

    @cached_property
    def _dtype(self) -> type:
        is_float32 = all(transform.output_dtype is np.float32 for transform in self.transforms)
        return np.float32 if is_float32 else np.float64


class ExtendedTable(Table):
    """A view of a table followed by its derived features."""

    def __init__(self, table: Table, derived: DerivedFeatures) -> None:
        max_source = derived._source_columns[-1]
        if max_source >= table.n_columns:
            raise ValueError(
                f"A derived feature reads column {max_source}, but the table has {table.n_columns} columns."
            )
        self.table = table
        self.derived = derived
        self.n_rows = table.n_rows
        self.n_columns = table.n_columns + len(derived)
        self.is_sparse = table.is_sparse
        self.is_streamed = table.is_streamed

    def read(self, rows: slice | np.ndarray, columns: slice = ALL) -> Block:
        start, stop, _ = columns.indices(self.n_columns)
        n_inputs = self.table.n_columns
        if stop <= n_inputs:
            return self.table.read(rows, slice(start, stop))
        block = self.table.read(rows)
        if self.is_sparse:
            features = self._compute_features(rows, block, max(start - n_inputs, 0), stop - n_inputs)
            return stack_columns([block[:, start:], features])
        if start >= n_inputs:
            return self._compute_features(rows, block, start - n_inputs, stop - n_inputs)
        dtype = np.promote_types(block.dtype, self.derived._dtype)
        out = np.empty((len(block), self.n_columns), dtype, order="F")
        out[:, :n_inputs] = block
        all_transforms = range(len(self.derived.transforms))
        self._write_features(all_transforms, rows, block, np.arange(n_inputs), out[:, n_inputs:])
        return out[:, start:stop]

    def get_block_size(self) -> int:
        n_dense_columns = len(self.derived) if self.is_sparse else self.n_columns
        return min(self.table.get_block_size(), get_rows_per_block(MAX_COPIED_ELEMENTS, n_dense_columns))

    def _compute_features(self, rows: slice | np.ndarray, block: Block, start: int, stop: int) -> np.ndarray:
        """Return the derived features `start:stop`, running only the transforms that overlap that range."""
        derived = self.derived
        column_indices = np.arange(self.table.n_columns)
        if self.is_sparse:
            block = block[:, derived._source_columns].toarray()
            column_indices = np.searchsorted(derived._source_columns, column_indices)
        offsets = derived._feature_offsets
        transform_start = bisect_right(offsets, start) - 1
        transform_stop = bisect_left(offsets, stop)
        offset = offsets[transform_start]
        out: np.ndarray = np.empty((len(block), offsets[transform_stop] - offset), derived._dtype, order="F")
        self._write_features(range(transform_start, transform_stop), rows, block, column_indices, out)
        return out[:, start - offset : stop - offset]

    def _write_features(
        self,
        indices: range,
        rows: slice | np.ndarray,
        block: np.ndarray,
        column_indices: np.ndarray,
        out: np.ndarray,
    ) -> None:
        """Apply the transforms `indices`. Column c of the schema is `block[:, column_indices[c]]`."""
        kernels, offsets = self.derived._kernels, self.derived._feature_offsets
        for kernel_type, group in groupby(indices, lambda index: type(kernels[index])):
            run = list(group)
            start = offsets[run[0]] - offsets[indices.start]
            if kernel_type is CompiledDerivation:  # one call for all, since each call acquires the buffers
                derive_block(kernels[run[0] : run[-1] + 1], block, column_indices, out[:, start:])
                continue
            for index in run:
                transform = self.derived.transforms[index]
                if transform.reads_raw_values:
                    source_values: Any = self.table.read_raw(rows, transform.sources[0])
                else:
                    source_values = block[:, column_indices[list(transform.sources)]].astype(
                        np.float64, copy=False
                    )
                kernels[index].transform_block(source_values, out[:, start : start + len(transform)])
                start += len(transform)


def create_arithmetic_features(
    pairs_and_operations: Iterable[tuple[tuple[int, int], str]],
) -> DerivedFeatures:
    """Return one derived feature for each pair of columns and operation.

    Parameters
    ----------
    pairs_and_operations : iterable of ((int, int), str)
        The column indices of the left and right operands, and a key of OPERATOR_SYMBOLS.

    Returns
    -------
    DerivedFeatures
    """
    transforms = (
        ArithmeticTransform(operation=operation, sources=(int(lhs), int(rhs)))
        for (lhs, rhs), operation in pairs_and_operations
    )
    return DerivedFeatures(transforms=tuple(transforms))
