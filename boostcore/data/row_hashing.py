"""64-bit hashes of table rows, which are equal for equal values in any container."""

from collections.abc import Sequence

import numpy as np

from boostcore.data.table import Block

GOLDEN_RATIO = np.uint64(0x9E3779B97F4A7C15)


def mix_keys(keys: np.ndarray, salt: int = 0) -> np.ndarray:
    """Return a pseudorandom uint64 for each 64-bit key. With salt=0, the key 0 maps to 0."""
    mixed = keys.view(np.uint64) ^ np.uint64(salt)
    for _ in range(2):
        mixed ^= mixed >> np.uint64(32)
        mixed *= GOLDEN_RATIO
    return mixed ^ (mixed >> np.uint64(32))


def hash_rows(block: Block, columns: Sequence[int] | None = None) -> np.ndarray:
    """Hash the values of each row.

    Parameters
    ----------
    block : ndarray or CSR matrix of shape (n_rows, n_columns)
    columns : sequence of int, optional
        The columns to hash. By default all.

    Returns
    -------
    ndarray of int64, shape (n_rows,)
        Zeros contribute nothing, so sparse and dense rows agree. All NaNs are equal.
    """
    if columns is not None:
        block = block[:, list(columns)]
    multipliers = mix_keys(np.arange(1, block.shape[1] + 1, dtype=np.int64)) | np.uint64(1)
    if isinstance(block, np.ndarray):
        return (_hash_values(block) @ multipliers).view(np.int64)
    totals = np.zeros(block.nnz + 1, np.uint64)
    np.cumsum(_hash_values(block.data) * multipliers[block.indices], out=totals[1:])
    return np.diff(totals[block.indptr]).view(np.int64)


def _hash_values(values: np.ndarray) -> np.ndarray:
    canonical = np.add(values, 0.0, dtype=np.float64)  # adding 0 converts -0 to 0
    canonical[np.isnan(canonical)] = np.nan
    return mix_keys(canonical)
