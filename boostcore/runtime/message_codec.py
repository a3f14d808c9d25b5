"""Serialization of the values that workers send to one another. Unlike pickle, decoding executes no code.

A message is the length of a JSON description, the description, and the binary buffers that it refers to. In
the description, a scalar is itself, and any other value is a list that starts with a type tag.
"""

import json
import struct
import sys
from dataclasses import fields, is_dataclass
from typing import Any

import numpy as np

LENGTH_PREFIX = struct.Struct("<Q")
JSON_SCALAR_TYPES = {type(None), bool, int, float, str}
CONTAINER_TYPES: dict[str, Any] = {"list": list, "tuple": tuple, "set": set, "frozenset": frozenset}

Buffer = bytes | bytearray | memoryview


def encode_message(value: Any) -> bytes:
    """Serialize `value`, or raise TypeError if it contains an unsupported type.

    The supported types are None, bool, int, float, str, bytes, list, tuple, set, frozenset, dict, NumPy's
    arrays, scalars and dtypes, SciPy's sparse arrays (decoded as CSR), and the dataclasses and
    named tuples of boostcore.
    """
    buffers: list[Buffer] = []
    description = _describe_value(value, buffers)
    text = json.dumps([description, list(map(len, buffers))], separators=(",", ":")).encode()
    return b"".join([LENGTH_PREFIX.pack(len(text)), text, *buffers])


def decode_message(message: Buffer) -> Any:
    """Return a copy of the value that `encode_message` serialized, or raise ValueError if it is malformed."""
    view = memoryview(message)
    try:
        offset = LENGTH_PREFIX.size + LENGTH_PREFIX.unpack_from(view)[0]
        description, lengths = json.loads(bytes(view[LENGTH_PREFIX.size : offset]))
        buffers = []
        for length in lengths:
            buffers.append(view[offset : offset + length])
            offset += length
        if offset != len(view):
            raise ValueError(f"expected {offset} bytes; got {len(view)}")
        return _build_value(description, buffers)
    except (ValueError, TypeError, LookupError, struct.error) as error:
        raise ValueError(f"A worker's message is malformed: {error}") from error


def _describe_value(value: Any, buffers: list[Buffer]) -> Any:
    """Return the JSON description of `value`, and append its binary data to `buffers`."""

    def describe_all(items: Any) -> list[Any]:
        if set(map(type, items)) <= JSON_SCALAR_TYPES:
            return list(items)
        return [_describe_value(item, buffers) for item in items]

    value_type = type(value)
    if isinstance(value, np.generic):
        return ["scalar", _describe_value(np.asarray(value), buffers)]
    if value is None or isinstance(value, int | float | str):
        return value
    if isinstance(value, Buffer):
        buffers.append(value)
        return ["bytes", len(buffers) - 1]
    if value_type in CONTAINER_TYPES.values():
        return [value_type.__name__, *describe_all(value)]
    if isinstance(value, dict):
        return ["dict", *describe_all([list(value), list(value.values())])]
    if isinstance(value, np.dtype):
        return ["dtype", np.lib.format.dtype_to_descr(value)]
    if isinstance(value, np.ma.MaskedArray):
        return ["masked", *describe_all([value.data, np.ma.getmaskarray(value)])]
    if isinstance(value, np.ndarray) and value.dtype.hasobject:
        return ["objects", *describe_all([value.shape, value.ravel().tolist()])]
    if isinstance(value, np.ndarray):
        order: Any = "F" if value.flags.f_contiguous else "C"
        data = value.ravel(order).view(np.uint8).data
        return ["array", *describe_all([value.shape, value.dtype, order, data])]
    if value_type.__module__.startswith("scipy.sparse"):
        matrix = value.tocsr()
        return ["csr", *describe_all([(matrix.data, matrix.indices, matrix.indptr), matrix.shape])]
    if _is_record_class(value_type):
        names = [field.name for field in fields(value)] if is_dataclass(value) else value._fields
        attributes = {name: getattr(value, name) for name in names}
        return ["record", *describe_all([value_type.__module__, value_type.__name__, attributes])]
    raise TypeError(f"A value of type {value_type.__name__} cannot be sent to another worker.")


def _build_value(description: Any, buffers: list[memoryview]) -> Any:
    if type(description) is not list:
        return description
    tag, *items = description
    if tag == "bytes":
        return bytes(buffers[items[0]])
    if tag == "dtype":
        return np.lib.format.descr_to_dtype(items[0])
    if tag == "array":  # reads the buffer directly, without an intermediate copy as bytes
        shape, dtype, order = (_build_value(item, buffers) for item in items[:3])
        return np.frombuffer(buffers[items[3][1]], dtype).copy().reshape(shape, order=order)
    items = [_build_value(item, buffers) if type(item) is list else item for item in items]
    if tag in CONTAINER_TYPES:
        return CONTAINER_TYPES[tag](items)
    match tag:
        case "scalar":
            return items[0][()]
        case "dict":
            return dict(zip(*items, strict=True))
        case "masked":
            return np.ma.MaskedArray(*items)
        case "objects":
            return np.fromiter(items[1], object, len(items[1])).reshape(items[0])
        case "csr":
            import scipy.sparse

            return scipy.sparse.csr_array(*items)
        case "record":
            return _build_record(*items)
    raise ValueError(f"unknown type tag {tag!r}")


def _is_record_class(candidate: Any) -> bool:
    """Return whether `candidate` is a dataclass or a named tuple that boostcore defines."""
    is_internal = isinstance(candidate, type) and candidate.__module__.startswith("boostcore.")
    return is_internal and (is_dataclass(candidate) or issubclass(candidate, tuple))


def _build_record(module_name: str, class_name: str, attributes: dict[str, Any]) -> Any:
    """Create an instance without importing a module or calling a constructor."""
    record_class = vars(sys.modules[module_name])[class_name]
    if not _is_record_class(record_class):
        raise ValueError(f"{module_name}.{class_name} is not a dataclass or named tuple of boostcore")
    if issubclass(record_class, tuple):
        return tuple.__new__(record_class, attributes.values())
    record = object.__new__(record_class)
    for field in fields(record_class):
        object.__setattr__(record, field.name, attributes[field.name])
    return record
