"""One input column seen at fit: its name, type, category labels and origin."""

from dataclasses import dataclass, field, replace
from typing import Any, Literal, get_args

import numpy as np

from boostcore.data.limits import LIMITS, check_limit
from boostcore.data.string_format import StringFormat
from boostcore.runtime.stored_types import stored_as

ColumnType = Literal[
    "number", "category", "datetime", "duration", "hashed_category", "ordinal", "text", "vector"
]
COLUMN_TYPES = get_args(ColumnType)
# A column that omits all its labels has one of these instead, from which readers infer the type of its input.
STRING_PLACEHOLDER, NUMBER_PLACEHOLDER, INT64_PLACEHOLDER = PLACEHOLDER_LABELS = (
    "(omitted)",
    1 - 2**31,
    -(2**62),
)


@stored_as("Column")
@dataclass(frozen=True, eq=False, kw_only=True)
class Column:
    """The conversion of one input column to float64, with NaN for a missing value.

    Attributes
    ----------
    name : str
    kind : {"number", "category", "datetime", "duration", "hashed_category", "ordinal", "text", "vector"}
        A number becomes its value minus `origin`. A duration becomes its seconds minus `origin`, and so does
        a datetime, counted from 1970 in UTC. A category becomes the index of its label in `labels`, or NaN
        if the label is not there. A hashed category, which only an imported CatBoost model has, becomes
        `label_hash.hash_label` of its text. An ordinal is converted like a category, but its labels are in
        ascending order, and trees split its codes as numbers. A text becomes about its length, and a vector
        one projection; see `raw_values`.
    labels : ndarray of object, shape (n_labels,), or None
        The distinct str, int, float or bool labels. None unless `kind` is "category" or "ordinal".
    origin : int
        0 unless conversion to float64 would otherwise merge distinct values.
    is_all_missing : bool
        Whether all values were missing at fit, in which case a value of any type is accepted.
    time_zone : str or None
        The zone of a datetime column at fit, in which its calendar features are computed. None is UTC.
    has_converted_labels : bool
        Whether the input had labels of other types, such as intervals, datetimes or bytes, which `labels`
        holds in the form that `scalars.to_label` gives them. Other libraries cannot match that form.
    n_omitted_labels : int
        The number of labels at fit that `labels` lacks, because predictions do not need them.
    string_format : StringFormat or None
        The notation of the strings that denoted numbers or times at fit. None if there were no strings.
    n_codes : int
        For a number column of digit strings that may be codes, the number of distinct ones, and otherwise 0.
        Such a column gets target statistics in addition to its numeric splits.
    has_text : bool
        Whether features are derived from the n-grams of its strings: always for "text", and optionally for
        "category".
    vector_length : int
        The number of elements of each value if `kind` is "vector", and otherwise 0.
    """

    name: str
    kind: ColumnType = "number"
    labels: np.ndarray | None = None
    origin: int = 0
    is_all_missing: bool = field(default=False, metadata={"stored_as": "blank"})
    has_converted_labels: bool = field(default=False, metadata={"omit_default": True})
    n_omitted_labels: int = field(default=0, metadata={"omit_default": True})
    string_format: StringFormat | None = field(default=None, metadata={"omit_default": True})
    n_codes: int = field(default=0, metadata={"omit_default": True})
    time_zone: str | None = field(default=None, metadata={"omit_default": True})
    has_text: bool = field(default=False, metadata={"omit_default": True})
    vector_length: int = field(default=0, metadata={"omit_default": True})

    def __post_init__(self) -> None:
        if self.kind not in COLUMN_TYPES:
            raise ValueError(f"Column {self.name!r}: kind must be one of {COLUMN_TYPES}; got {self.kind!r}.")
        is_text_valid = self.kind == "category" or self.has_text == (self.kind == "text")
        is_length_valid = (
            0 < self.vector_length <= LIMITS["columns"] if self.kind == "vector" else not self.vector_length
        )
        if not (is_text_valid and is_length_valid):
            raise ValueError(
                f"Column {self.name!r}: kind={self.kind!r} cannot have has_text={self.has_text} and "
                f"vector_length={self.vector_length}."
            )
        if (self.kind in ("category", "ordinal")) != (self.labels is not None):
            raise ValueError(
                f"Column {self.name!r} must have labels if and only if kind is 'category' or 'ordinal'; "
                f"got kind={self.kind!r} {'without' if self.labels is None else 'with'} labels."
            )
        if abs(self.origin) > 2**64 or (self.origin and self.labels is not None):
            raise ValueError(
                f"Column {self.name!r}: origin must be at most 2**64 in magnitude, and 0 for a category; "
                f"got {self.origin}."
            )
        if self.labels is not None:
            if self.labels.ndim != 1 or len(set(self.labels.tolist())) != len(self.labels):
                raise ValueError(f"Column {self.name!r}: labels must be a 1-D array of distinct values.")
            check_limit("categories", len(self.labels), f"Column {self.name!r}")

    @property
    def has_raw_values(self) -> bool:
        """Whether tables provide its texts or vectors, through `Table.read_raw`."""
        return self.has_text or self.kind == "vector"

    @property
    def n_categories(self) -> int:
        """The number of labels of an unordered categorical column, and 0 for another."""
        return 0 if self.labels is None or self.kind == "ordinal" else len(self.labels)

    @property
    def n_labels(self) -> int:
        """The number of categories or of numeric codes. Target statistics apply if it is not 0."""
        return self.n_categories or self.n_codes

    @property
    def retained_labels(self) -> list[Any]:
        """The labels at fit that are in `labels`, so without a placeholder."""
        labels = [] if self.labels is None else self.labels.tolist()
        has_placeholder = self.n_omitted_labels and len(labels) == 1 and labels[0] in PLACEHOLDER_LABELS
        return [] if has_placeholder else labels

    @property
    def n_training_labels(self) -> int:
        return len(self.retained_labels) + self.n_omitted_labels

    def without_raw_values(self) -> "Column":
        """Return the column that describes only the float64 encoding of this one."""
        if self.kind in ("text", "vector"):
            return Column(name=self.name)
        return replace(self, has_text=False) if self.has_text else self

    def select_labels(self, mask: np.ndarray) -> "Column":
        """Return the column without the labels where `mask`, of shape (n_categories,), is False."""
        labels = np.asarray(self.labels)
        retained = labels[mask] if mask.any() else np.array([_choose_placeholder(labels.tolist())], object)
        return replace(self, labels=retained, n_omitted_labels=self.n_training_labels - int(mask.sum()))


def _choose_placeholder(labels: list[Any]) -> str | int:
    if any(isinstance(label, str) for label in labels):
        return STRING_PLACEHOLDER
    is_inexact = any(type(label) is int and abs(label) >= 2**53 for label in labels)
    return INT64_PLACEHOLDER if is_inexact else NUMBER_PLACEHOLDER
