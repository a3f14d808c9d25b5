import numpy as np
import pytest
from reference.queue_collective import run_workers


@pytest.mark.parametrize("world_size", [1, 2, 3, 4, 5, 7, 8, 12])
@pytest.mark.parametrize("shape", [(0,), (), (3, 5), (70_001,)])
def test_allreduce_and_allgather_match_numpy(world_size, shape):
    arrays = np.random.default_rng(world_size).integers(-(2**63), 2**63, (world_size, *shape))

    def run_collectives(collective):
        local_array = arrays[collective.rank, ...]
        return (
            collective.allreduce(local_array),
            collective.allreduce(local_array, np.maximum),
            collective.allgather(local_array),
        )

    for total, maximum, gathered in run_workers(run_collectives, world_size):
        np.testing.assert_array_equal(total, arrays.sum(axis=0), strict=True)
        np.testing.assert_array_equal(maximum, arrays.max(axis=0))
        np.testing.assert_array_equal(gathered, arrays)


def test_allreduce_of_large_array_sends_less_than_twice_its_size_per_worker():
    values = np.zeros(1 << 20, np.int64)

    def count_sent_bytes(collective):
        collective.allreduce(values)
        return collective.n_bytes

    assert max(run_workers(count_sent_bytes, 16)) < 2 * values.nbytes


def test_allreduce_rejects_mismatched_array_sizes():
    with pytest.raises(RuntimeError, match="out of sync"):
        run_workers(lambda collective: collective.allreduce(np.zeros(1 + collective.rank)), 2)
