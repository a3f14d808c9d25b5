"""The stored form of a large forest's node arrays: about as small as with deflate, and many times faster."""

import math
import re
from dataclasses import dataclass

import numpy as np

from boostcore.runtime.stored_types import stored_as

MIN_PACKED_NODES = 1024
PACKED_DTYPE_PATTERN = re.compile(r"\|b1|<i4|<f8")
OFFSET_SIZES = (1, 2, 4, 8)
REPETITION_SAMPLE_SIZE = 256


class UncompressedBytes(np.ndarray):
    """An array of uint8 that the model file stores without compression."""


@stored_as("PackedArray")
@dataclass(frozen=True, eq=False, kw_only=True)
class PackedArray:
    """An array whose items are read as unsigned integers of the same size, in row-major order.

    An item is `fill` where its bit in `mask` is 0. The others are `base + (offset << shift)`, for the
    successive rows of `offsets`.
    """

    shape: tuple[int, ...]
    dtype: str
    fill: int
    base: int
    shift: int
    mask: np.ndarray  # uint8 (ceil(n_items / 8),): the least significant bit first
    offsets: np.ndarray  # uint8 (n_set_bits, 1, 2, 4 or 8): little-endian unsigned integers

    def __post_init__(self) -> None:
        if not PACKED_DTYPE_PATTERN.fullmatch(self.dtype):
            raise ValueError(f"PackedArray has the unknown dtype {self.dtype!r}.")
        if len(self.shape) not in (1, 2) or min(self.shape) < 1:
            raise ValueError(f"PackedArray has the invalid shape {self.shape}.")
        mask_size = (math.prod(self.shape) + 7) // 8
        if self.mask.dtype != np.uint8 or self.mask.shape != (mask_size,):
            raise ValueError(f"PackedArray.mask must be an array of {mask_size} bytes.")
        if (
            self.offsets.dtype != np.uint8
            or self.offsets.ndim != 2
            or self.offsets.shape[1] not in OFFSET_SIZES
        ):
            raise ValueError(f"PackedArray.offsets must be a 2-D array of uint8 with {OFFSET_SIZES} columns.")

    @property
    def n_unpacked_bytes(self) -> int:
        return math.prod(self.shape) * np.dtype(self.dtype).itemsize

    @classmethod
    def from_array(cls, array: np.ndarray, fill_index: int) -> "PackedArray":
        """Pack a non-empty array, omitting every item that equals the one at the flat index `fill_index`."""
        items = array.reshape(-1).view(f"u{array.itemsize}")
        is_stored = items != items[fill_index]
        offsets = items.take(np.flatnonzero(is_stored))
        base = int(offsets.min()) if len(offsets) else 0
        offsets -= base
        used_bits = int(np.bitwise_or.reduce(offsets))
        shift = max((used_bits & -used_bits).bit_length() - 1, 0)  # the number of trailing zeros
        offsets >>= shift
        offsets = offsets.astype(np.min_scalar_type(used_bits >> shift).newbyteorder("<"), copy=False)
        offset_bytes = offsets[:, None].view(np.uint8)
        return cls(
            shape=array.shape,
            dtype=array.dtype.newbyteorder("<").str,
            fill=int(items[fill_index]),
            base=base,
            shift=shift,
            mask=np.packbits(is_stored, bitorder="little").view(UncompressedBytes),
            offsets=offset_bytes if _has_repeated_values(offsets) else offset_bytes.view(UncompressedBytes),
        )

    def to_array(self) -> np.ndarray:
        """Return the array, read-only. Raise ValueError or OverflowError if the fields are inconsistent."""
        dtype = np.dtype(self.dtype).newbyteorder("=")
        items = np.full(math.prod(self.shape), self.fill, f"u{dtype.itemsize}")
        indices = np.flatnonzero(np.unpackbits(self.mask, count=len(items), bitorder="little").view(bool))
        if len(indices) != len(self.offsets):
            raise ValueError(f"PackedArray.offsets must have {len(indices)} rows; got {len(self.offsets)}.")
        stored_items = self.offsets.reshape(-1).view(f"<u{self.offsets.shape[1]}").astype(items.dtype)
        stored_items <<= self.shift
        stored_items += self.base
        items[indices] = stored_items
        if dtype.kind == "b" and items.max() > 1:
            raise ValueError(f"PackedArray must contain only the booleans 0 and 1; got {items.max()}.")
        items.flags.writeable = False  # so Forest does not copy it
        return items.view(dtype).reshape(self.shape)


def _has_repeated_values(offsets: np.ndarray) -> bool:
    """Return whether 8-byte offsets repeat, as thresholds of symmetric trees and values of pure leaves do."""
    sample = offsets[:REPETITION_SAMPLE_SIZE]
    return offsets.itemsize == 8 and 2 * len(set(sample.tolist())) < len(sample)
