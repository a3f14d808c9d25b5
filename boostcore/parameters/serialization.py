"""Conversion of parameter values to and from JSON values, for the model file."""

import os
import pickle
from collections.abc import Mapping
from typing import Any

import numpy as np


def to_json_value(value: Any) -> Any:
    """Convert a parameter value to nested lists, dicts and scalars.

    A mapping becomes {"pairs": [[key, value], ...]}, because JSON keys must be strings. Callables and
    other objects cannot be stored. They become a placeholder string with their name, which `fit`
    rejects unless the user replaces it.
    """
    if hasattr(value, "__array__"):
        value = np.asarray(value).tolist()
    if isinstance(value, os.PathLike):
        value = os.fspath(value)
    if value is None or isinstance(value, bool | int | float | str):
        return value
    if isinstance(value, Mapping):
        return {"pairs": [[to_json_value(key), to_json_value(item)] for key, item in value.items()]}
    if isinstance(value, list | tuple | range | set | frozenset):
        return [to_json_value(item) for item in value]
    return f"<{getattr(value, '__name__', type(value).__name__)}, not saved>"


def replace_unpicklable(value: Any) -> Any:
    """Return a parameter value, with a placeholder for each object that pickle rejects, such as a lambda."""
    try:
        pickle.dumps(value)
    except (pickle.PicklingError, AttributeError, TypeError):
        if isinstance(value, list | tuple):
            return [replace_unpicklable(item) for item in value]
        return from_json_value(to_json_value(value))
    return value


def from_json_value(value: Any) -> Any:
    """Invert `to_json_value`. Arrays, tuples and sets are restored as lists."""
    if isinstance(value, dict):
        return {key: from_json_value(item) for key, item in value["pairs"]}
    if isinstance(value, list | tuple):
        return [from_json_value(item) for item in value]
    return value
