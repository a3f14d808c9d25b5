"""Composable validators of parameter values."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from numbers import Integral, Real
from typing import Any

import numpy as np

MAX_COUNT = 2**31 - 1


@dataclass(frozen=True)
class Validator:
    """A predicate on a parameter value. `a | b` accepts the values that either one accepts.

    Attributes
    ----------
    description : str
        The valid values, as a noun phrase that completes "<parameter> must be ...".
    is_valid : callable
        Returns True for a valid value.
    """

    description: str
    is_valid: Callable[[Any], bool]

    def __or__(self, other: "Validator") -> "Validator":
        return Validator(
            f"{self.description} or {other.description}",
            lambda value: self.is_valid(value) or other.is_valid(value),
        )


def _is_non_bool_instance(value: Any, expected_type: type) -> bool:
    return isinstance(value, expected_type) and not isinstance(value, bool)


def integer_in_range(min_value: int, max_value: int = MAX_COUNT) -> Validator:
    """Return a validator of integers in the closed interval [min_value, max_value]."""
    if max_value == MAX_COUNT:
        description = f"an integer of at least {min_value}"
    else:
        description = f"an integer from {min_value} to {max_value}"
    return Validator(
        description, lambda value: _is_non_bool_instance(value, Integral) and min_value <= value <= max_value
    )


def finite_number(range_description: str, is_in_range: Callable[[float], bool]) -> Validator:
    """Return a validator of the finite real numbers that satisfy `is_in_range`."""
    return Validator(
        f"a number {range_description}",
        lambda value: _is_non_bool_instance(value, Real) and math.isfinite(value) and is_in_range(value),
    )


def one_of(*choices: str) -> Validator:
    """Return a validator of the strings in `choices`."""
    return Validator(
        " or ".join(f'"{choice}"' for choice in choices),
        lambda value: isinstance(value, str) and value in choices,
    )


def instance_of(description: str, *types: type) -> Validator:
    """Return a validator of the instances of `types`."""
    return Validator(description, lambda value: isinstance(value, types))


NONE = Validator("None", lambda value: value is None)
BOOLEAN = instance_of("True or False", bool, np.bool_)
LIST = instance_of("a list", list, tuple, np.ndarray)
POSITIVE = finite_number("above 0", lambda value: value > 0)
NON_NEGATIVE = finite_number("of at least 0", lambda value: value >= 0)
FRACTION = finite_number("above 0 and at most 1", lambda value: 0 < value <= 1)
# For a parameter whose validity depends on the data. The code that reads it validates it.
DEFERRED_VALIDATION = Validator("", lambda value: True)
