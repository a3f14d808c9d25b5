import zlib

import numpy as np
import pytest
from reference.barrier_collective import run_on_row_shards

from boostcore.runtime.shard_checksum import compute_shard_checksums


@pytest.mark.parametrize("bounds", [[0, 1000], [0, 1, 1000], [0, 0, 333, 333, 700, 1000, 1000]])
def test_checksums_match_zlib_on_concatenated_rows(bounds, rng):
    arrays = [rng.normal(size=(1000, 3)), rng.integers(256, size=1000, dtype=np.uint8), np.zeros(1000, bool)]

    def compute_checksums(rows, collective):
        return compute_shard_checksums([array[rows] for array in arrays], collective).tolist()

    for actual in run_on_row_shards(compute_checksums, bounds):
        assert actual == [zlib.crc32(array) for array in arrays]
