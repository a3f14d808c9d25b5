"""Stored names are independent of the names in code, and fields can be added to a stored class."""

import io
from dataclasses import dataclass, field

import pytest

from boostcore.formats.serialization import Deserializer, serialize
from boostcore.runtime.stored_types import stored_as


@stored_as("Point")
@dataclass
class FirstVersion:
    x: int


@stored_as("Point")
@dataclass
class SecondVersion:
    horizontal: int = field(metadata={"stored_as": "x"})
    unit: str | None = field(default=None, metadata={"omit_default": True})


def convert_to(stored_class, instance):
    return Deserializer(io.BytesIO(), 0).deserialize(stored_class, serialize(instance, []), "point")


def test_renamed_class_with_added_field_reads_older_description():
    assert convert_to(SecondVersion, FirstVersion(3)) == SecondVersion(3, None)


def test_added_field_is_written_only_when_used():
    assert convert_to(FirstVersion, SecondVersion(3)) == FirstVersion(3)
    assert convert_to(SecondVersion, SecondVersion(3, "m")) == SecondVersion(3, "m")


def test_deserializer_rejects_unknown_field():
    with pytest.raises(ValueError, match=r"unknown fields \['unit'\]"):
        convert_to(FirstVersion, SecondVersion(3, "m"))


def test_deserializer_rejects_missing_required_field():
    with pytest.raises(ValueError, match=r"required fields \['x'\]"):
        Deserializer(io.BytesIO(), 0).deserialize(SecondVersion, {"$type": "Point"}, "point")


def test_serialize_rejects_class_without_tag():
    @dataclass
    class Untagged:
        x: int

    with pytest.raises(TypeError, match="Untagged"):
        serialize(Untagged(1), [])
