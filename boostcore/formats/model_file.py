"""The native model file, specified in docs/model-format.md."""

import gzip
import hashlib
import io
import json
import os
import struct
import zlib
from itertools import groupby
from typing import Any

import numpy as np

from boostcore.formats.packed_array import UncompressedBytes
from boostcore.formats.serialization import Deserializer, serialize, shuffle_bytes
from boostcore.model.forest import NODE_FIELDS
from boostcore.model.model import Model
from boostcore.runtime.atomic_write import replace_atomically

MAGIC = b"\x89BOOST\r\n"
VERSION = 1
HEADER = struct.Struct("<8sI32s")  # magic, version, SHA-256 of the body
LENGTH_PREFIX = struct.Struct("<Q")  # the size of the JSON description, in bytes
MAX_DESCRIPTION_BYTES = 2**28
MAX_ARRAY_BYTES = 2**32
CHUNK_BYTES = 2**22  # compresses in well under a second, so KeyboardInterrupt is handled promptly

# The exceptions that a file with a valid checksum can still cause, from gzip to dataclass validation.
MALFORMED_FILE_ERRORS = (
    ValueError,
    TypeError,
    LookupError,
    OverflowError,
    RecursionError,
    EOFError,
    OSError,
    zlib.error,
    struct.error,
)


def save_model(model: Model, path: str | os.PathLike[str]) -> None:
    """Write a model file atomically: on failure, an existing file at `path` is unchanged."""
    data = to_bytes(model)
    with replace_atomically(path) as temporary_path:
        temporary_path.write_bytes(data)


def load_model(path: str | os.PathLike[str]) -> Model:
    """Read a model file. Raise ValueError if it is truncated, corrupt, in another format or too new."""
    with open(os.fspath(path), "rb") as file:
        header = file.read(HEADER.size)
        _parse_header(header)  # rejects a file in another format before reading all of it
        return from_bytes(header + file.read())


def to_bytes(model: Model) -> bytes:
    """Return the contents of the model file for `model`."""
    arrays: list[np.ndarray] = []
    description = serialize(model, arrays)
    n_bytes = sum(array.nbytes for array in arrays if not isinstance(array, UncompressedBytes))
    if any(isinstance(array, UncompressedBytes) for array in arrays):  # the limit applies before packing
        n_bytes += sum(getattr(model.forest, name).nbytes for name in NODE_FIELDS)
    if n_bytes > MAX_ARRAY_BYTES:
        raise ValueError(f"A model file is limited to {MAX_ARRAY_BYTES:,} bytes of arrays; got {n_bytes:,}.")
    sections = [
        array.ravel() if isinstance(array, UncompressedBytes) else shuffle_bytes(array) for array in arrays
    ]
    return pack_file(description, *sections)


def from_bytes(data: bytes) -> Model:
    """Parse the contents of a model file. Raise ValueError if they are invalid."""
    expected_checksum = _parse_header(data[: HEADER.size])
    if hashlib.sha256(memoryview(data)[HEADER.size :]).digest() != expected_checksum:
        raise ValueError("The model file is truncated or corrupt: its checksum does not match.")
    buffer = io.BytesIO(data)
    buffer.seek(HEADER.size)
    try:
        with gzip.GzipFile(fileobj=buffer) as stream:
            return _read_body(stream)
    except MALFORMED_FILE_ERRORS as error:
        raise ValueError(f"The model file is invalid: {error}") from error


def pack_file(description: Any, *sections: bytes | np.ndarray) -> bytes:
    """Return the file contents for a JSON description and the byte-shuffled arrays that it refers to."""
    text = json.dumps(description, ensure_ascii=False, separators=(",", ":")).encode("utf-8", "surrogatepass")
    _check_description_size(len(text))
    buffer = io.BytesIO()
    buffer.write(bytes(HEADER.size))
    for level, group in groupby((LENGTH_PREFIX.pack(len(text)), text, *sections), _get_compression_level):
        with gzip.GzipFile(fileobj=buffer, mode="wb", compresslevel=level, mtime=0) as stream:
            for section in group:
                for start in range(0, len(section), CHUNK_BYTES):
                    chunk: Any = section[start : start + CHUNK_BYTES]
                    stream.write(memoryview(chunk))
    with buffer.getbuffer() as data:
        HEADER.pack_into(data, 0, MAGIC, VERSION, hashlib.sha256(data[HEADER.size :]).digest())
    return buffer.getvalue()


def _get_compression_level(section: bytes | np.ndarray) -> int:
    return 0 if isinstance(section, UncompressedBytes) else 3


def _parse_header(header: bytes) -> bytes:
    """Validate the magic number and the format version, and return the checksum."""
    if not header.startswith(MAGIC):
        raise ValueError("This is not a boostcore model file. For another library's model, use import_model.")
    if len(header) < HEADER.size:
        raise ValueError(
            f"The model file is truncated: expected a header of {HEADER.size} bytes; got {len(header)}."
        )
    _, version, checksum = HEADER.unpack(header)
    if not 1 <= version <= VERSION:
        raise ValueError(
            f"The model file has format version {version}; the latest supported version is {VERSION}. "
            "The file is corrupt or requires a newer boostcore."
        )
    return checksum


def _read_body(stream: gzip.GzipFile) -> Model:
    (length,) = LENGTH_PREFIX.unpack(stream.read(LENGTH_PREFIX.size))
    _check_description_size(length)
    description = json.loads(stream.read(length).decode("utf-8", "surrogatepass"))
    model = Deserializer(stream, MAX_ARRAY_BYTES).deserialize(Model, description, "model")
    if stream.read(1):
        raise ValueError("There are trailing bytes after the last array.")
    return model


def _check_description_size(n_bytes: int) -> None:
    if n_bytes > MAX_DESCRIPTION_BYTES:
        raise ValueError(
            f"The model's JSON description (names and labels) is limited to {MAX_DESCRIPTION_BYTES:,} bytes; "
            f"got {n_bytes:,}."
        )
