import numpy as np

from boostcore.parameters.serialization import from_json_value, to_json_value


def test_json_value_round_trip_preserves_keys_and_values():
    actual = from_json_value(to_json_value({0: np.float32(2), "a": np.arange(2)}))
    assert actual == {0: 2.0, "a": [0, 1]}


def test_to_json_value_replaces_callable_with_placeholder():
    assert to_json_value([print]) == ["<print, not saved>"]
