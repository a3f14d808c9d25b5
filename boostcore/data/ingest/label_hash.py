"""The hash of a category label in a CatBoost model, which stores no labels.

It is the low 32 bits of version 1.0 of CityHash64. Later versions, which packages provide, give other values.
"""

import struct

MASK = 2**64 - 1
K0, K1, K2, K3 = 0xC3A5C85C97CB3127, 0xB492B66FBE98F273, 0x9AE16A3B2F90404F, 0xC949D7C7509E6557
PAIR_MULTIPLIER = 0x9DDFEA08EB382D69
BLOCK_SIZE = 64

# Sums and products are reduced modulo 2**64 only before a right shift, which exposes their high bits.


def hash_label(data: bytes) -> int:
    """Return the hash of a label's UTF-8 bytes as a signed 32-bit integer."""
    if len(data) <= 16:
        value = _hash_up_to_16_bytes(data)
    elif len(data) <= 32:
        value = _hash_up_to_32_bytes(data)
    elif len(data) <= BLOCK_SIZE:
        value = _hash_up_to_64_bytes(data)
    else:
        value = _hash_blocks(data)
    return (value + 2**31) % 2**32 - 2**31


def _hash_up_to_16_bytes(data: bytes) -> int:
    length = len(data)
    if length > 8:
        head, tail = int.from_bytes(data[:8], "little"), int.from_bytes(data[-8:], "little")
        return _hash_pair(head, _rotate_right(tail + length, length)) ^ tail
    if length >= 4:
        head, tail = int.from_bytes(data[:4], "little"), int.from_bytes(data[-4:], "little")
        return _hash_pair(length + 8 * head, tail)
    if length:
        return _mix_bits((data[0] + 256 * data[length // 2]) * K2 ^ (length + 4 * data[-1]) * K3) * K2
    return K2


def _hash_up_to_32_bytes(data: bytes) -> int:
    words = _unpack_words(data[:16] + data[-16:])
    first, second, third, last = words[0] * K1, words[1], words[2] * K0, words[3] * K2
    return _hash_pair(
        _rotate_right(first - second, 43) + _rotate_right(last, 30) + third,
        first + _rotate_right(second ^ K3, 20) - last + len(data),
    )


def _hash_up_to_64_bytes(data: bytes) -> int:
    head, tail = _unpack_words(data[:32]), _unpack_words(data[-32:])
    head_sum, head_mix = _hash_half(head, head[0] + (len(data) + tail[2]) * K0)
    tail_sum, tail_mix = _hash_half(tail, head[2] + tail[0])
    combined = _mix_bits((head_sum + tail_mix) * K2 + (tail_sum + head_mix) * K0)
    return _mix_bits(combined * K0 + head_mix) * K2


def _hash_half(words: tuple[int, ...], seed: int) -> tuple[int, int]:
    """Hash the first or last 4 words of a label of 33 to 64 bytes to 2 words."""
    total = seed + words[1] + words[2]
    rotations = (seed + words[3], 52), (seed, 37), (seed + words[1], 7), (total, 31)
    return total + words[3], sum(_rotate_right(*rotation) for rotation in rotations)


def _hash_blocks(data: bytes) -> int:
    """Initialize a state of 7 words from the last block, and update it with each preceding block."""
    length = len(data)
    words = _unpack_words(data[-BLOCK_SIZE:])
    y = words[6] ^ K1
    low = _hash_four_words(words[:4], length, y)
    high = _hash_four_words(words[4:], length * K1, K0)
    z = (words[1] ^ K0) + _mix_bits(low[1]) * K1
    x = _rotate_right(z + _unpack_words(data[:8])[0], 39) * K1
    y = _rotate_right(y, 33) * K1
    for start in range(0, length - BLOCK_SIZE, BLOCK_SIZE):
        words = _unpack_words(data[start : start + BLOCK_SIZE])
        x = _rotate_right(x + y + low[0] + words[2], 37) * K1 ^ high[1]
        y = _rotate_right(y + low[1] + words[6], 42) * K1 ^ low[0]
        z = _rotate_right(z ^ high[0], 33)
        low = _hash_four_words(words[:4], low[1] * K1, x + high[0])
        high = _hash_four_words(words[4:], z + high[1], y)
        x, z = z, x
    return _hash_pair(_hash_pair(low[0], high[0]) + _mix_bits(y) * K1 + z, _hash_pair(low[1], high[1]) + x)


def _hash_four_words(words: tuple[int, ...], first_seed: int, second_seed: int) -> tuple[int, int]:
    start = first_seed + words[0]
    total = start + words[1] + words[2]
    mixed = _rotate_right(second_seed + start + words[3], 21) + _rotate_right(total, 44) + start
    return (total + words[3]) & MASK, mixed & MASK


def _hash_pair(first: int, second: int) -> int:
    mixed = _mix_bits((first ^ second) * PAIR_MULTIPLIER)
    return _mix_bits((second ^ mixed) * PAIR_MULTIPLIER) * PAIR_MULTIPLIER


def _unpack_words(data: bytes) -> tuple[int, ...]:
    return struct.unpack(f"<{len(data) // 8}Q", data)


def _rotate_right(value: int, n_bits: int) -> int:
    value &= MASK
    return (value >> n_bits | value << (64 - n_bits)) & MASK


def _mix_bits(value: int) -> int:
    value &= MASK
    return value ^ value >> 47
