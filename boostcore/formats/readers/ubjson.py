"""Universal Binary JSON, XGBoost's default model format."""

import struct
from typing import Any

import numpy as np

# By type marker. `struct` and NumPy give these codes the same meaning.
NUMERIC_CODES = dict(zip(b"iUIlLdD", (">b", ">B", ">h", ">i", ">q", ">f", ">d"), strict=True))
SCALAR_FORMATS = {marker: struct.Struct(code) for marker, code in NUMERIC_CODES.items()}
ARRAY_DTYPES = {marker: np.dtype(code) for marker, code in NUMERIC_CODES.items()}
CONSTANTS = dict(zip(b"ZTF", (None, True, False), strict=True))
STRING, OBJECT_START, OBJECT_END, ARRAY_START, ARRAY_END, ITEM_TYPE, COUNT = b"S{}[]$#"


def loads(data: bytes) -> Any:
    """Parse a document as `json.loads` does, except that typed arrays become NumPy arrays."""
    try:
        return _read_value(data, 0)[0]
    except (IndexError, struct.error) as error:
        raise ValueError(f"The UBJSON document is truncated after {len(data)} bytes.") from error


def dumps(value: Any) -> bytes:
    """Encode dicts, lists, arrays, strings and numbers. As in XGBoost's files, floats are float32."""
    if isinstance(value, dict):
        return b"{" + b"".join(dumps(key)[1:] + dumps(item) for key, item in value.items()) + b"}"
    if isinstance(value, str):
        return b"S" + dumps(len(value.encode())) + value.encode()
    if np.isscalar(value):
        marker = b"d" if isinstance(value, float) else b"L"
        return marker + SCALAR_FORMATS[marker[0]].pack(value)
    if len(value) and not isinstance(value[0], dict | list | str):
        items = np.empty(len(value), [("marker", "S1"), ("value", ARRAY_DTYPES[dumps(value[0])[0]])])
        items["marker"], items["value"] = dumps(value[0])[:1], value
        return b"[#" + dumps(len(value)) + items.tobytes()
    return b"[#" + dumps(len(value)) + b"".join(map(dumps, value))


# Each function reads at `offset`, and returns the value and the offset after it.


def _read_value(data: bytes, offset: int) -> tuple[Any, int]:
    marker = data[offset]
    offset += 1
    if marker == ARRAY_START:
        if data[offset] != ITEM_TYPE:
            return _read_entries(data, offset, ARRAY_END)
        dtype = ARRAY_DTYPES[data[offset + 1]]
        count, start, stop = _read_extent(data, offset + 3, dtype.itemsize)  # "#" always follows a type
        return np.frombuffer(data, dtype, count, start), stop
    if marker == STRING:
        _, start, stop = _read_extent(data, offset, 1)
        return data[start:stop].decode(), stop
    if marker == OBJECT_START:
        entries, offset = _read_entries(data, offset, OBJECT_END)
        return dict(entries), offset
    if marker in CONSTANTS:
        return CONSTANTS[marker], offset
    scalar_format = SCALAR_FORMATS[marker]
    return scalar_format.unpack_from(data, offset)[0], offset + scalar_format.size


def _read_entries(data: bytes, offset: int, end_marker: int) -> tuple[list[Any], int]:
    """Read an array's values or an object's (key, value) pairs. Either has a count or an end marker."""
    count = None
    if data[offset] == COUNT:
        count, offset, _ = _read_extent(data, offset + 1, 1)
    entries: list[Any] = []
    while data[offset] != end_marker if count is None else len(entries) < count:
        if end_marker == OBJECT_END:
            _, start, stop = _read_extent(data, offset, 1)
            value, offset = _read_value(data, stop)
            entries.append((data[start:stop].decode(), value))
        else:
            value, offset = _read_value(data, offset)
            entries.append(value)
    return entries, offset + (count is None)


def _read_extent(data: bytes, offset: int, item_size: int) -> tuple[int, int, int]:
    """Read a count, and return it with the start and stop offsets of that many following items."""
    count_format = SCALAR_FORMATS[data[offset]]
    (count,) = count_format.unpack_from(data, offset + 1)
    start = offset + 1 + count_format.size
    stop = start + count * item_size
    if not start <= stop <= len(data):
        raise ValueError(f"The UBJSON document is truncated: byte {offset} has the count {count}.")
    return count, start, stop
