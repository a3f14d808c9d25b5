"""Imports of optional dependencies."""

import importlib
from types import ModuleType


def import_optional(module: str, extra: str) -> ModuleType:
    """Import `module`, or raise ModuleNotFoundError that names the pip `extra` that installs it."""
    try:
        return importlib.import_module(module)
    except ModuleNotFoundError as error:
        raise ModuleNotFoundError(
            f"This feature requires {module}, from boostcore's '{extra}' extra. "
            f'Install it from a clone of boostcore: pip install ".[{extra}]"',
            name=error.name,
        ) from error
