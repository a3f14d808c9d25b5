import hashlib
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from reference.models import make_full_model

from boostcore.formats import model_file
from boostcore.formats.model_file import from_bytes, load_model, to_bytes
from boostcore.formats.packed_array import MIN_PACKED_NODES, PackedArray
from boostcore.model.forest import NODE_FIELDS

REFERENCE_PATH = Path(__file__).parents[1] / "data_files" / "packed_forest.boost"
REFERENCE_DIGEST = "c9affe520453669f0fc9a62b0251994a5ed21c9354ef2a1fbe5080c9d2e4885b"


def join_node_bytes(model):
    return b"".join(getattr(model.forest, name).tobytes() for name in NODE_FIELDS)


@pytest.mark.parametrize(
    ("array", "offsets_shape"),
    [
        (np.full(9, -1, np.int32), (0, 1)),
        (np.array([1000, 1255, 1001, -1], np.int32), (3, 1)),
        (np.array([0, 256, 1, -1], np.int32), (3, 2)),
        (np.array([2**31 - 1, -(2**31), 0, -1], np.int32), (3, 4)),
        (np.array([True, False, True]), (1, 1)),
        (np.array([[1.0, 3.0], [20.0, 0.0]]), (3, 1)),
        (np.array([-0.0, np.inf, -np.inf, 5e-324, 0.1, 0.0]), (5, 8)),
    ],
)
def test_packed_array_round_trips_bitwise_with_narrowest_offsets(array, offsets_shape):
    packed = PackedArray.from_array(array, -1)
    assert packed.offsets.shape == offsets_shape
    np.testing.assert_array_equal(packed.to_array(), array, strict=True)
    assert packed.to_array().tobytes() == array.tobytes()


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"dtype": "|O"}, "unknown dtype"),
        ({"shape": (-3, -1)}, "invalid shape"),
        ({"shape": (2**40,)}, "mask must be"),
        ({"offsets": np.zeros((1, 3), np.uint8)}, "offsets must be"),
        ({"offsets": np.zeros((2, 1), np.uint8)}, "must have 1 rows"),
        ({"fill": 2}, "booleans"),
    ],
)
def test_packed_array_rejects_inconsistent_fields(changes, message):
    packed = PackedArray.from_array(np.array([True, False, True]), -1)
    with pytest.raises(ValueError, match=message):
        replace(packed, **changes).to_array()


@pytest.mark.parametrize("vector_leaves", [False, True])
def test_large_forest_round_trips_to_same_bytes(rng, vector_leaves):
    model = make_full_model(rng, n_leaves=300, vector_leaves=vector_leaves)
    assert len(model.forest.feature) >= MIN_PACKED_NODES
    data = to_bytes(model)
    assert len(data) < 0.7 * len(join_node_bytes(model))
    assert join_node_bytes(from_bytes(data)) == join_node_bytes(model)
    assert to_bytes(from_bytes(data)) == data


def test_repeated_thresholds_are_compressed(rng):
    model = make_full_model(rng, n_leaves=300)
    n_nodes = len(model.forest.feature)
    thresholds = rng.random(n_nodes)
    sizes = [
        len(to_bytes(replace(model, forest=replace(model.forest, threshold=values))))
        for values in (thresholds, np.resize(thresholds[:5], n_nodes))
    ]
    assert sizes[1] < sizes[0] - 7 * n_nodes


def test_size_limit_applies_to_unpacked_arrays(rng, monkeypatch):
    model = make_full_model(rng, n_leaves=300)
    data = to_bytes(model)
    monkeypatch.setattr(model_file, "MAX_ARRAY_BYTES", len(join_node_bytes(model)))
    for action in (lambda: to_bytes(model), lambda: from_bytes(data)):
        with pytest.raises(ValueError, match="limit"):
            action()


def test_reference_file_has_recorded_node_arrays():
    assert hashlib.sha256(join_node_bytes(load_model(REFERENCE_PATH))).hexdigest() == REFERENCE_DIGEST
