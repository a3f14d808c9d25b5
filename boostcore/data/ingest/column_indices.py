"""Resolve the column names or indices in a parameter."""

from collections.abc import Iterable, Mapping, Sequence
from numbers import Integral
from typing import Any


def resolve_column_indices(columns: Iterable[Any], names: Sequence[str], parameter: str) -> list[int]:
    """Convert column names and indices to non-negative indices, or raise ValueError.

    Parameters
    ----------
    columns : iterable of str or int
        A str is a name. An int is an index, which may be negative.
    names : sequence of str
        The column names of X.
    parameter : str
        The name of the parameter, for error messages.

    Returns
    -------
    list of int
        One index for each element of `columns`.
    """
    index_by_name = {name: index for index, name in enumerate(names)}
    return [_resolve_column_index(column, names, index_by_name, parameter) for column in columns]


def _resolve_column_index(
    column: Any, names: Sequence[str], index_by_name: Mapping[str, int], parameter: str
) -> int:
    """Resolve one column, and raise ValueError if an integer is also the name of a different column.

    That occurs after dropping a column from a dataframe that has default integer names.
    """
    name = str(column)
    is_name = name in index_by_name
    if isinstance(column, str) and is_name:
        return index_by_name[name]
    hint = f" An integer is a column index: to select by name, write {name!r}." if is_name else ""
    if not (isinstance(column, Integral) and -len(names) <= int(column) < len(names)):
        raise ValueError(f"{parameter} has {column!r}, which is none of the {len(names)} columns of X.{hint}")
    index = int(column) % len(names)
    if is_name and names[index] != name:
        raise ValueError(
            f"{parameter} has the integer {name}, which is ambiguous: it is the name of one column and the "
            f"index of the column {names[index]!r}. To select by name, write {name!r} or {names[index]!r}."
        )
    return index
