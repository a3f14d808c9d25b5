"""Translation of another library's parameters, by a table of its names, aliases and defaults."""

import warnings
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from importlib.util import find_spec
from numbers import Real
from typing import Any, NamedTuple

import numpy as np

from boostcore.data.ingest.column_indices import resolve_column_indices
from boostcore.parameters.declaration import get_declarations
from boostcore.parameters.definitions import BoostingParameters
from boostcore.parameters.validators import Validator, finite_number
from boostcore.training.settings import PARAMETER_FIELDS

VALIDATORS = {declared.name: declared.validator for declared in get_declarations(BoostingParameters)}
LIMITS = ("max_depth", "max_leaves", "max_delta_step")  # both libraries write "no limit" as 0 or less
PROBABILITY = finite_number("from 0 to 1", lambda value: 0 <= value <= 1)
BOOLEAN_STRINGS = {"true": True, "1": True, "+": True, "false": False, "0": False, "-": False}


class Parameter(NamedTuple):
    """A parameter of another library."""

    default: Any
    counterpart: str | None = None  # boostcore's parameter, if it has the same meaning up to a scale
    aliases: str = ""  # separated by spaces
    validator: Validator | None = None  # by default, that of the counterpart


@dataclass(frozen=True)
class ParameterTable:
    """All parameters of a library.

    Attributes
    ----------
    library_name : str
    supported : mapping of str to Parameter
    default_only : mapping of str to Parameter
        Those that change the model and have no counterpart, so that only the default is accepted.
    ignored : str
        The names, separated by spaces, that affect only the library's speed, logging or random streams.
    """

    library_name: str
    supported: Mapping[str, Parameter]
    default_only: Mapping[str, Parameter]
    ignored: str

    @cached_property
    def _parameters(self) -> dict[str, Parameter]:
        return {**self.supported, **self.default_only}

    @cached_property
    def _main_names(self) -> dict[str, str]:
        return {alias: name for name, entry in self._parameters.items() for alias in entry.aliases.split()}

    def resolve_aliases(self, params: Mapping[str, Any]) -> dict[str, Any]:
        """Return `params` under their main names, without None. A main name precedes, then the last alias."""
        values = {name: value for name, value in params.items() if value is not None}
        renamed = {self._main_names.get(name, name): value for name, value in values.items()}
        return renamed | {name: value for name, value in values.items() if name not in self._main_names}

    def parse_values(self, params: Mapping[str, Any]) -> dict[str, Any]:
        """Return the value of every supported parameter, or raise ValueError for an unsupported value."""
        values = {name: entry.default for name, entry in self.supported.items()}
        for name, value in self.resolve_aliases(params).items():
            if entry := self.supported.get(name):
                values[name] = _convert_value(name, value, entry.default)
                validator = entry.validator or VALIDATORS.get(entry.counterpart or "")
                checked_value = values[name] if entry.validator else _translate_value(entry, values[name])
                if validator is not None and not validator.is_valid(checked_value):
                    raise ValueError(f"{name} must be {validator.description}; got {value!r}.")
            elif name in self.default_only:
                default = self.default_only[name].default
                if not _is_default(_convert_value(name, value, default), default):
                    raise self.create_unsupported_error(name, value)
            elif name not in self.ignored.split():
                warnings.warn(
                    f"{name!r} is not a parameter of {self.library_name}; it is ignored.", stacklevel=2
                )
        return values

    def translate_values(self, values: Mapping[str, Any]) -> dict[str, Any]:
        """Return the parsed `values` that have a counterpart, as fields of TrainingSettings."""
        return {
            PARAMETER_FIELDS.get(entry.counterpart, entry.counterpart): _translate_value(entry, values[name])
            for name, entry in self.supported.items()
            if entry.counterpart is not None
        }

    def look_up_choice(self, name: str, value: Any, choices: Mapping[str, Any]) -> Any:
        """Return `choices[value]`, or raise ValueError with the supported values of the parameter `name`."""
        if not isinstance(value, str) or value not in choices:
            raise self.create_unsupported_error(
                name, value, f" The supported values are {', '.join(choices)}."
            )
        return choices[value]

    def create_unsupported_error(self, name: str, value: Any, hint: str = "") -> ValueError:
        return ValueError(f"{self.library_name}'s {name}={value!r} has no counterpart in boostcore.{hint}")


def _translate_value(entry: Parameter, value: Any) -> Any:
    return None if entry.counterpart in LIMITS and value <= 0 else value


def _is_default(value: Any, default: Any) -> bool:
    return (
        (value == "" if isinstance(value, str) else not np.size(value))
        if default is None
        else value == default
    )


def _convert_value(name: str, value: Any, default: Any) -> Any:
    """Convert `value` to the type of a scalar `default`. Both libraries accept numbers as strings."""
    if not isinstance(default, Real):
        return value
    try:
        if isinstance(default, bool):
            return BOOLEAN_STRINGS[str(value).lower()]
        number = float(value)
        if isinstance(default, float):
            return number
        if number.is_integer():
            return int(number)
    except (KeyError, TypeError, ValueError):
        pass
    raise ValueError(f"{name} must be of type {type(default).__name__}; got {value!r}.")


def split_values(value: Any) -> list[Any]:
    """Return the items of a list parameter, which may also be one item or a comma-separated string."""
    if isinstance(value, str):
        return [item.strip() for item in value.strip("()[] ").split(",") if item.strip()]
    return [value] if np.isscalar(value) else list(value)


def create_column_sets(column_lists: Any, names: list[str]) -> np.ndarray:
    """Convert lists of column names or indices to a mask of shape (n_sets, n_columns)."""
    masks = np.zeros((len(column_lists), len(names)), bool)
    for mask, columns in zip(masks, column_lists, strict=True):
        mask[resolve_column_indices(columns, names, "interaction_constraints")] = True
    return masks


def select_device(device: str) -> str:
    """Return "cuda" for a library's name of a GPU. Without CuPy, warn and return "cpu"."""
    if device == "cpu":
        return device
    if device not in ("gpu", "cuda", "gpu:0", "cuda:0"):
        raise ValueError(f'device must be "cpu", "gpu" or "cuda"; got {device!r}.')
    if find_spec("cupy") is None:
        warnings.warn(f"device={device!r} requires CuPy, so the CPU is used instead.", stacklevel=2)
        return "cpu"
    return "cuda"
