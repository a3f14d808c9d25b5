"""The input columns of a model, and how an input table is matched to them."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace

from boostcore.data.column import Column
from boostcore.data.compact_columns import MIN_COMPACT_COLUMNS, CompactColumns, make_default_names
from boostcore.data.limits import check_limit
from boostcore.runtime.cached_property import unlocked_cached_property
from boostcore.runtime.stored_types import stored_as


@stored_as("Schema")
@dataclass(frozen=True, eq=False, kw_only=True)
class Schema:
    """The input columns of a model.

    Attributes
    ----------
    columns : sequence of Column
        In the order of the feature indices of the trees. A long tuple is replaced by CompactColumns.
    has_names : bool
        Whether the names come from the input. If so, an input with column names is matched by name.
    spaces_as_underscores : bool
        Whether the names come from LightGBM, which replaces each space with "_".
    missing_if_absent : tuple of int
        The indices of the columns in which an absent entry of a sparse matrix is a missing value, as in
        XGBoost. In the other columns it is 0.
    is_from_sparse : bool
        Whether the input at fit was a sparse matrix.
    rejects_unseen_labels : bool
        Whether a label that is not in its column's `labels` raises ValueError instead of becoming NaN.
    """

    columns: tuple[Column, ...] | CompactColumns
    has_names: bool = field(metadata={"stored_as": "named"})
    spaces_as_underscores: bool = field(default=False, metadata={"stored_as": "underscored"})
    missing_if_absent: tuple[int, ...] = field(default=(), metadata={"omit_default": True})
    is_from_sparse: bool = field(default=False, metadata={"omit_default": True})
    rejects_unseen_labels: bool = field(default=False, metadata={"omit_default": True})

    def __post_init__(self) -> None:
        check_limit("columns", len(self.columns), "X")
        if isinstance(self.columns, tuple) and len(self.columns) >= MIN_COMPACT_COLUMNS:
            columns = CompactColumns.create(self.names, dict(enumerate(self.columns)))
            object.__setattr__(self, "columns", columns)
        if not (isinstance(self.columns, CompactColumns) and self.columns.names is None):
            check_unique_names(self.names)
        if not all(0 <= index < len(self) for index in self.missing_if_absent):
            raise ValueError(f"Schema.missing_if_absent has a column index outside [0, {len(self)}).")

    def __len__(self) -> int:
        return len(self.columns)

    @unlocked_cached_property
    def names(self) -> tuple[str, ...]:
        if isinstance(self.columns, CompactColumns):
            return self.columns.decoded_names
        return tuple(column.name for column in self.columns)

    @unlocked_cached_property
    def encoded_columns(self) -> dict[int, Column]:
        """The columns that are more than plain numbers, by index. A table of a million columns has few."""
        columns = self.columns
        candidates = (
            columns.other_by_index if isinstance(columns, CompactColumns) else dict(enumerate(columns))
        )
        return {
            index: column
            for index, column in candidates.items()
            if column.kind != "number" or column.origin or column.n_codes
        }

    @unlocked_cached_property
    def raw_columns(self) -> tuple[int, ...]:
        """The indices of the columns with `has_raw_values`."""
        return tuple(index for index, column in self.encoded_columns.items() if column.has_raw_values)

    def with_unseen_label_policy(self, handle_unknown: str) -> "Schema":
        """Return the schema for a value of the `handle_unknown` parameter, which may be this one."""
        is_rejected = handle_unknown == "error"
        if is_rejected == self.rejects_unseen_labels:
            return self
        pruned_names = [column.name for column in self.columns if column.n_omitted_labels]
        if is_rejected and pruned_names:
            raise ValueError(
                f'handle_unknown="error" requires all training labels, but the fitted model omits labels of '
                f'column {pruned_names[0]!r}. Fit a new estimator with handle_unknown="error".'
            )
        return replace(self, rejects_unseen_labels=is_rejected)

    @classmethod
    def create_numeric(cls, n_columns: int, names: Sequence[str] | None = None) -> "Schema":
        """Return a schema of numeric columns. If `names` is None, they are called x0, x1, ..."""
        check_limit("columns", n_columns, "X")
        if names is not None and len(names) != n_columns:
            raise ValueError(f"Expected {n_columns} column names; got {len(names)}.")
        column_names = make_default_names(n_columns) if names is None else names
        return cls(columns=create_columns(column_names, {}), has_names=names is not None)


def create_columns(
    names: Sequence[str], columns: Mapping[int, Column]
) -> tuple[Column, ...] | CompactColumns:
    """Return the `columns` at their indices, and a column of plain numbers for each other name."""
    if len(names) >= MIN_COMPACT_COLUMNS:
        return CompactColumns.create(names, columns)
    return tuple(columns.get(index) or Column(name=name) for index, name in enumerate(names))


def normalize_column_names(names: list[str], spaces_as_underscores: bool) -> list[str]:
    """Return input column names in the form in which a schema stores them."""
    return [name.replace(" ", "_") for name in names] if spaces_as_underscores else names


def check_unique_names(names: Sequence[str]) -> None:
    """Raise ValueError if a column name occurs more than once."""
    if len(set(names)) != len(names):
        name, count = Counter(names).most_common(1)[0]
        raise ValueError(f"Duplicate column names: {name!r} appears {count} times. Rename or drop one.")
