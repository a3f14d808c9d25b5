"""Declares the names under which dataclasses and their fields are stored in a model file.

Stored names are part of the file format and never change, whatever the class or field is called in code.
"""

from collections.abc import Callable
from dataclasses import MISSING, Field, fields
from functools import cache
from typing import Any, NamedTuple, TypeVar, get_type_hints

StoredClass = TypeVar("StoredClass", bound=type)

_TAGS: dict[type, str] = {}


class StoredField(NamedTuple):
    name: str  # in code
    annotation: Any
    is_required: bool  # False if the field has a default, which applies when a file lacks the field
    omitted_value: Any  # the writer omits the field while it has this value; MISSING if it never does


def stored_as(tag: str) -> Callable[[StoredClass], StoredClass]:
    """Return a decorator that allows a dataclass in a model file, with `tag` as its "$type".

    Three keys of a field's `metadata` affect the file:

    - "stored_as": the stored name, if it differs from the field's name.
    - "omit_default": True for a field added after format version 1. It is written only when it differs
      from its default, which must be a scalar or an empty tuple, so older readers still accept the models
      that do not use it.
    - "transient": True for a field that is never written. It has its default after loading.
    """

    def register_tag(stored_class: StoredClass) -> StoredClass:
        _TAGS[stored_class] = tag
        return stored_class

    return register_tag


def get_stored_tag(stored_class: type) -> str:
    """Return the "$type" of a class, or raise TypeError if it was not declared with `stored_as`."""
    if stored_class not in _TAGS:
        raise TypeError(f"A model file cannot hold an instance of {stored_class.__name__}.")
    return _TAGS[stored_class]


@cache
def get_stored_fields(stored_class: type) -> dict[str, StoredField]:
    """Return the constructor fields of a dataclass by stored name, in the order in which they are written."""
    annotations = get_type_hints(stored_class)
    return {
        field.metadata.get("stored_as", field.name): _to_stored_field(field, annotations[field.name])
        for field in fields(stored_class)
        if field.init and not field.metadata.get("transient")
    }


def _to_stored_field(field: Field, annotation: Any) -> StoredField:
    is_required = field.default is MISSING and field.default_factory is MISSING
    omitted_value = field.default if field.metadata.get("omit_default") else MISSING
    return StoredField(field.name, annotation, is_required, omitted_value)
