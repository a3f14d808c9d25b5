import datetime
import json
import pickle

import numpy as np
import pytest
from scipy import sparse

from boostcore.data.ingest.schema_inference import scan_table
from boostcore.runtime.message_codec import LENGTH_PREFIX, decode_message, encode_message
from boostcore.training.evaluation_monitor import EarlyStopping


def round_trip(value):
    return decode_message(encode_message(value))


@pytest.mark.parametrize(
    "value",
    [
        None,
        [True, 1, 1.0, -0.0, float("inf"), float("nan"), 2**70, "\ud800é", b"\x00\xff"],
        (["list"], ("array", 0), {"dict"}, frozenset([(1, 2)])),
        {1: "a", (2, None): {"b": []}},
        [np.float32(0.1), np.int8(3), np.True_, np.datetime64("2020-01-01T00", "ns"), np.str_("a")],
        np.dtype(">i4"),
        EarlyStopping(3, tolerance=0.5),
    ],
)
def test_round_trip_preserves_values_and_types(value):
    assert repr(round_trip(value)) == repr(value)


@pytest.mark.parametrize(
    "array",
    [
        np.arange(24.0).reshape(2, 3, 4),
        np.asfortranarray(np.arange(6, dtype=np.float32).reshape(2, 3)),
        np.arange(24).reshape(4, 6)[::2, 1::3],
        np.empty((0, 3), np.uint8),
        np.array(3),
        np.array(["ab", "c"]),
        np.array([1, 2], "m8[ms]"),
        np.array([["a", None], [1, 2.5]], object),
        np.array([(1, 0.5)], [("count", "i4"), ("mean", "f8")]),
        np.ma.array([1, 2], mask=[True, False]),
    ],
)
def test_round_trip_returns_writable_array_copy(array):
    actual = round_trip(array)
    assert (type(actual), actual.dtype, actual.shape) == (type(array), array.dtype, array.shape)
    assert actual.tolist() == array.tolist()
    assert actual.flags.writeable and actual.flags.aligned


def test_round_trip_preserves_sparse_array():
    matrix = sparse.random_array((5, 7), density=0.3, dtype=np.float32, rng=0)
    np.testing.assert_array_equal(round_trip(matrix).toarray(), matrix.toarray(), strict=True)


def test_round_trip_preserves_table_statistics():
    statistics = scan_table({"label": ["a", "b"], "day": [datetime.date(2020, 1, 1), None]})
    assert round_trip(statistics) == statistics


def test_encode_rejects_unsupported_type():
    with pytest.raises(TypeError, match="type complex cannot be sent"):
        encode_message([1j])


@pytest.mark.parametrize(
    "description",
    [
        ["record", "argparse", "Namespace", ["dict", ["list"], ["list"]]],
        ["record", "boostcore.runtime.collective", "Collective", ["dict", ["list"], ["list"]]],
        ["array", ["tuple", 1], ["dtype", "|O"], "C", ["bytes", 0]],
        ["unknown"],
    ],
)
def test_decode_rejects_types_outside_format(description):
    text = json.dumps([description, [8]]).encode()
    with pytest.raises(ValueError, match="malformed"):
        decode_message(LENGTH_PREFIX.pack(len(text)) + text + bytes(8))


@pytest.mark.parametrize("message", [b"", pickle.dumps([1, 2, 3]), encode_message(b"abc")[:-1]])
def test_decode_rejects_truncated_message_and_pickle(message):
    with pytest.raises(ValueError, match="malformed"):
        decode_message(message)
