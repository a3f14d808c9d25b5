"""The columns of a wide table, of which a plain numeric one costs only its name, in memory and in a file."""

import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, fields
from operator import attrgetter
from typing import Any

import numpy as np

from boostcore.data.column import Column
from boostcore.data.limits import check_limit
from boostcore.runtime.cached_property import unlocked_cached_property
from boostcore.runtime.stored_types import stored_as

MIN_COMPACT_COLUMNS = 1024

# `kind` implies whether there are labels, which cannot be compared with ==.
_get_settings = attrgetter(*(field.name for field in fields(Column) if field.name not in ("name", "labels")))
_PLAIN_SETTINGS = _get_settings(Column(name=""))


def make_default_names(n_columns: int) -> list[str]:
    return [f"x{index}" for index in range(n_columns)]


@stored_as("CompactColumns")
@dataclass(frozen=True, eq=False, kw_only=True)
class CompactColumns(Sequence[Column]):
    """A sequence of columns. A column is plain if all its fields but the name have their defaults."""

    is_plain: np.ndarray  # bool (n_columns,)
    names: np.ndarray | None  # uint8: a JSON list of all names, in ASCII; None for x0, x1, ...
    other_columns: list[Column]  # those that are not plain, in order

    def __post_init__(self) -> None:
        if self.is_plain.dtype != bool or self.is_plain.ndim != 1:
            raise ValueError("CompactColumns.is_plain must be a 1-D array of bool.")
        check_limit("columns", len(self), "The schema")
        if np.count_nonzero(~self.is_plain) != len(self.other_columns):
            raise ValueError(
                "CompactColumns.other_columns must have an entry for each column that is not plain."
            )

    @classmethod
    def create(cls, names: Sequence[str], columns: Mapping[int, Column]) -> "CompactColumns":
        """Return the `columns` at their indices, and a plain column for each other name."""
        indices = sorted(
            index for index, column in columns.items() if _get_settings(column) != _PLAIN_SETTINGS
        )
        is_plain = np.ones(len(names), bool)
        is_plain[indices] = False
        has_default_names = names[0] == "x0" and list(names) == make_default_names(len(names))
        return cls(
            is_plain=is_plain,
            names=None if has_default_names else np.frombuffer(json.dumps(names).encode(), np.uint8),
            other_columns=[columns[index] for index in indices],
        )

    @unlocked_cached_property
    def decoded_names(self) -> tuple[str, ...]:
        names = make_default_names(len(self)) if self.names is None else json.loads(self.names.tobytes())
        if type(names) is not list or len(names) != len(self) or set(map(type, names)) - {str}:
            raise ValueError(f"CompactColumns.names must be a JSON list of {len(self)} strings.")
        return tuple(names)

    @unlocked_cached_property
    def other_by_index(self) -> dict[int, Column]:
        return dict(zip(np.flatnonzero(~self.is_plain).tolist(), self.other_columns, strict=True))

    def __len__(self) -> int:
        return len(self.is_plain)

    def __getitem__(self, index: Any) -> Any:
        index = range(len(self))[index]
        if isinstance(index, range):
            return tuple(map(self.__getitem__, index))
        created = self._created_columns
        return created.get(index) or created.setdefault(index, Column(name=self.decoded_names[index]))

    @unlocked_cached_property
    def _created_columns(self) -> dict[int, Column]:
        """The columns that were read so far. They compare by identity, so each is created once."""
        return dict(self.other_by_index)
