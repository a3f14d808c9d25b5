"""Checksums of arrays whose rows are sharded across workers, which do not depend on the sharding."""

import zlib
from collections.abc import Iterable
from typing import Any

import numpy as np

from boostcore.runtime.collective import Collective

CRC32_POLYNOMIAL = 0xEDB88320  # like all polynomials here, with the coefficient of x^0 in the highest bit
X_TO_THE_EIGHTH = 1 << 23


def compute_shard_checksums(shards: Iterable[np.ndarray], collective: Collective) -> np.ndarray:
    """Return the CRC-32 that each array would have if the workers' shards were concatenated.

    A CRC is linear: that of a concatenation is the XOR of its parts' CRCs, each multiplied by x to the power
    of the number of bits after it. No worker needs the data of another.

    Parameters
    ----------
    shards : iterable of ndarray of shape (n_local_rows, ...)
        The local rows of each array. All workers must pass the same number of arrays.
    collective : Collective
        The workers that hold the rows.

    Returns
    -------
    ndarray of int64, shape (n_arrays,)
    """
    summaries = [(zlib.crc32(np.ravel(shard).data), shard.nbytes) for shard in shards]
    checksums, byte_counts = np.array(summaries, np.int64).reshape(-1, 2).T
    later_byte_counts = np.array(collective.allgather(byte_counts))[collective.rank + 1 :].sum(axis=0)
    power = X_TO_THE_EIGHTH
    while later_byte_counts.any():  # exponentiation by squaring
        checksums = np.where(later_byte_counts & 1, _multiply_polynomials(checksums, power), checksums)
        power = _multiply_polynomials(power, power)
        later_byte_counts >>= 1
    return collective.allreduce(checksums, np.bitwise_xor)


def _multiply_polynomials(lhs: Any, rhs: int) -> Any:
    """Multiply a polynomial over GF(2), or an array of them, by `rhs`, modulo CRC32_POLYNOMIAL."""
    product = 0
    for bit_index in reversed(range(32)):
        product ^= (lhs >> bit_index & 1) * rhs
        rhs = rhs >> 1 ^ (rhs & 1) * CRC32_POLYNOMIAL
    return product
