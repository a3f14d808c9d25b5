"""Serialization of dataclasses to a JSON description plus binary arrays.

Only the type annotations determine which classes the deserializer instantiates, never the file.
"""

import io
import math
import re
from dataclasses import is_dataclass
from functools import cache
from types import NoneType, UnionType
from typing import Any, Literal, Union, get_args, get_origin

import numpy as np

from boostcore.formats.packed_array import MIN_PACKED_NODES, PackedArray
from boostcore.model.forest import NODE_FIELDS, Forest
from boostcore.runtime.stored_types import get_stored_fields, get_stored_tag

SCALAR_TYPES = (NoneType, bool, int, float, str)
BINARY_DTYPE_PATTERN = re.compile(r"\|b1|\|[iu]1|<[iuf][248]|\|S[1-9]\d*|<[Mm]8\[\w+\]")
# By dtype.kind, the stored dtype name of arrays whose items are written inline in the JSON description.
INLINE_DTYPES = {"O": "object", "T": "object", "U": "text"}
MAX_DIMENSIONS = 8


def serialize(value: Any, arrays: list[np.ndarray] | None) -> Any:
    """Convert a value to its JSON description.

    Parameters
    ----------
    value : object
        A dataclass declared with `stored_as`, an array, a dict, a tuple, a list or a scalar.
    arrays : list of ndarray, or None
        The arrays to store in binary after the description are appended to this list. None inside a field
        annotated with Any, where the deserializer restores only JSON types, so only those are accepted.

    Returns
    -------
    description : dict, list or scalar
    """
    if type(value) in SCALAR_TYPES:
        return value
    if arrays is not None and isinstance(value, np.ndarray):
        return _serialize_array(value, arrays)
    if arrays is not None and is_dataclass(value):
        return _serialize_dataclass(value, arrays)
    if isinstance(value, dict) and all(isinstance(key, str) for key in value):
        return {key: serialize(item, arrays) for key, item in value.items()}
    if isinstance(value, tuple | list):
        return [serialize(item, arrays) for item in value]
    return _serialize_scalar(value)


def shuffle_bytes(array: np.ndarray) -> bytes:
    """Return the first byte of every item, then the second byte, and so on, which compresses better."""
    return array.ravel().view(np.uint8).reshape(-1, array.itemsize).T.tobytes()


def _serialize_dataclass(instance: Any, arrays: list[np.ndarray]) -> dict[str, Any]:
    description = {"$type": get_stored_tag(instance.__class__)}
    for stored_name, field in get_stored_fields(instance.__class__).items():
        value = getattr(instance, field.name)
        if type(instance) is Forest and field.name in NODE_FIELDS and len(value) >= MIN_PACKED_NODES:
            # All splits have the `value` of the first node, and all leaves the split fields of the last.
            value = PackedArray.from_array(value, 0 if field.name == "value" else -1)
        if type(value) is not type(field.omitted_value) or value != field.omitted_value:
            is_untyped = Any in _split_annotation(field.annotation)[1]
            description[stored_name] = serialize(value, None if is_untyped else arrays)
    return description


def _serialize_scalar(value: Any) -> Any:
    builtin_value = value.item() if isinstance(value, np.bool_ | np.number) else value
    if not isinstance(builtin_value, SCALAR_TYPES):
        raise TypeError(f"A model file cannot store {value!r}, of type {type(value).__name__}.")
    return builtin_value


def _serialize_array(array: np.ndarray, arrays: list[np.ndarray]) -> dict[str, Any]:
    description = {"$type": "ndarray", "shape": list(array.shape)}
    if array.dtype.kind in INLINE_DTYPES:
        items = [_serialize_scalar(item) for item in array.ravel().tolist()]
        return {**description, "dtype": INLINE_DTYPES[array.dtype.kind], "items": items}
    dtype = array.dtype.newbyteorder("<")
    if not BINARY_DTYPE_PATTERN.fullmatch(dtype.str):
        raise TypeError(f"A model file cannot store an array of dtype {array.dtype}.")
    arrays.append(array.astype(dtype, copy=False))
    return {**description, "dtype": dtype.str}


class Deserializer:
    """Builds values from their descriptions, reading the binary arrays sequentially from a stream.

    Parameters
    ----------
    stream : binary file
        Positioned at the first byte-shuffled array.
    max_bytes : int
        The limit on the total size of the deserialized arrays.
    """

    def __init__(self, stream: io.BufferedIOBase, max_bytes: int) -> None:
        self._stream = stream
        self._max_bytes = max_bytes
        self._remaining_bytes = max_bytes

    def deserialize(self, annotation: Any, description: Any, field_path: str) -> Any:
        """Return a value of type `annotation`. `field_path` names the value in error messages."""
        if type(description) is annotation or annotation is Any:  # a scalar, or a JSON value of any type
            return description
        if annotation is np.ndarray and _matches_type(PackedArray, description):
            packed = self._deserialize_dataclass(PackedArray, description, field_path)
            self._consume_budget(packed.n_unpacked_bytes - packed.mask.nbytes - packed.offsets.nbytes)
            return packed.to_array()
        matched_type = _find_matching_type(annotation, description, field_path)
        origin, type_arguments = _split_annotation(matched_type)
        if origin is np.ndarray:
            return self._deserialize_array(description, field_path)
        if is_dataclass(origin):
            return self._deserialize_dataclass(origin, description, field_path)
        if origin is dict:
            value_type = type_arguments[1]
            return {key: self.deserialize(value_type, item, field_path) for key, item in description.items()}
        if origin in (tuple, list):
            if origin is list or type_arguments[-1] is ...:
                type_arguments = type_arguments[:1] * len(description)
            typed_items = zip(type_arguments, description, strict=True)
            return origin(self.deserialize(item_type, item, field_path) for item_type, item in typed_items)
        return description

    def _deserialize_dataclass(self, stored_class: Any, description: dict[str, Any], field_path: str) -> Any:
        fields = get_stored_fields(stored_class)
        content = {name: item for name, item in description.items() if name != "$type"}
        unknown_names = sorted(content.keys() - fields.keys())
        if unknown_names:
            raise ValueError(
                f"{field_path} has the unknown fields {unknown_names}; it may require a newer boostcore."
            )
        missing_names = [name for name, field in fields.items() if field.is_required and name not in content]
        if missing_names:
            raise ValueError(f"{field_path} is missing the required fields {missing_names}.")
        arguments = {
            fields[name].name: self.deserialize(fields[name].annotation, item, f"{field_path}.{name}")
            for name, item in content.items()
        }
        return stored_class(**arguments)

    def _deserialize_array(self, description: dict[str, Any], field_path: str) -> np.ndarray:
        shape = self.deserialize(tuple[int, ...], description["shape"], f"{field_path}.shape")
        if len(shape) > MAX_DIMENSIONS:
            raise ValueError(f"{field_path} has {len(shape)} dimensions; the limit is {MAX_DIMENSIONS}.")
        if not all(0 <= length <= self._max_bytes for length in shape):
            raise ValueError(f"{field_path} has the invalid shape {shape}.")
        dtype_name = description["dtype"]
        if dtype_name in INLINE_DTYPES.values():
            return self._build_inline_array(dtype_name, description["items"], field_path).reshape(shape)
        return self._read_binary_array(dtype_name, math.prod(shape), field_path).reshape(shape)

    def _build_inline_array(self, dtype_name: str, items: Any, field_path: str) -> np.ndarray:
        allowed_types = {str} if dtype_name == "text" else set(SCALAR_TYPES)
        if type(items) is not list or not set(map(type, items)) <= allowed_types:
            raise ValueError(f"{field_path}.items is not a list of valid items for dtype {dtype_name!r}.")
        if dtype_name == "object":
            return np.array(items, object)
        # NumPy pads every string to the longest, at 4 bytes per character.
        self._consume_budget(4 * len(items) * max(map(len, items), default=0))
        return np.array(items, str)

    def _read_binary_array(self, dtype_name: str, n_items: int, field_path: str) -> np.ndarray:
        if not BINARY_DTYPE_PATTERN.fullmatch(dtype_name):
            raise ValueError(f"{field_path} has the unknown dtype {dtype_name!r}.")
        dtype = np.dtype(dtype_name)
        n_bytes = n_items * dtype.itemsize
        self._consume_budget(n_bytes)
        shuffled = np.frombuffer(self._stream.read(n_bytes), np.uint8)
        if len(shuffled) < n_bytes:
            raise ValueError(f"{field_path} is truncated: expected {n_bytes} bytes; got {len(shuffled)}.")
        if dtype.kind == "b" and shuffled.max(initial=0) > 1:
            raise ValueError(f"{field_path} must contain only the booleans 0 and 1; got {shuffled.max()}.")
        items = shuffled.reshape(dtype.itemsize, n_items).T.copy().ravel().view(dtype)
        return items.astype(dtype.newbyteorder("="), copy=False)

    def _consume_budget(self, n_bytes: int) -> None:
        self._remaining_bytes -= n_bytes
        if self._remaining_bytes < 0:
            raise ValueError(f"The decompressed arrays would exceed the limit of {self._max_bytes:,} bytes.")


@cache
def _split_annotation(annotation: Any) -> tuple[Any, tuple[Any, ...]]:
    """Return the generic type and its arguments, or a non-generic type and no arguments."""
    return get_origin(annotation) or annotation, get_args(annotation)


def _find_matching_type(annotation: Any, description: Any, field_path: str) -> Any:
    """Return `annotation`, or for a union its first member, that matches `description`."""
    origin, type_arguments = _split_annotation(annotation)
    candidate_types = type_arguments if origin in (Union, UnionType) else (annotation,)
    for candidate_type in candidate_types:
        if _matches_type(candidate_type, description):
            return candidate_type
    raise ValueError(f"{field_path} is not of type {annotation}.")


def _matches_type(annotation: Any, description: Any) -> bool:
    origin, type_arguments = _split_annotation(annotation)
    if origin is Literal:
        return description in type_arguments
    if origin is np.ndarray or is_dataclass(origin):
        tag = "ndarray" if origin is np.ndarray else get_stored_tag(annotation)
        return type(description) is dict and description.get("$type") == tag
    json_types: dict[Any, tuple[type, ...]] = {tuple: (list,), float: (float, int)}
    return origin is Any or type(description) in json_types.get(origin, (origin,))
