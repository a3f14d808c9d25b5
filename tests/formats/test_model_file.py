import gzip
import json
import os
import runpy
import stat
from dataclasses import fields, is_dataclass, replace
from pathlib import Path

import numpy as np
import pytest
from reference.models import make_full_model, make_random_model

from boostcore.data.column import Column
from boostcore.data.schema import Schema
from boostcore.formats import model_file
from boostcore.formats.model_file import HEADER, from_bytes, load_model, pack_file, save_model, to_bytes
from boostcore.runtime.atomic_write import replace_atomically


def assert_deep_equal(actual, expected):
    assert type(actual) is type(expected)
    if is_dataclass(expected):
        for field in fields(expected):
            assert_deep_equal(getattr(actual, field.name), getattr(expected, field.name))
    elif isinstance(expected, dict):
        assert_deep_equal(list(actual.items()), list(expected.items()))
    elif isinstance(expected, tuple | list):
        for pair in zip(actual, expected, strict=True):
            assert_deep_equal(*pair)
    elif isinstance(expected, np.ndarray):
        np.testing.assert_array_equal(actual, expected, strict=True)
        assert list(map(type, actual.flat)) == list(map(type, expected.flat))
    else:
        assert actual == expected


def unpack_file(model):
    body = gzip.decompress(to_bytes(model)[HEADER.size :])
    description_stop = 8 + int.from_bytes(body[:8], "little")
    return json.loads(body[8:description_stop]), body[description_stop:]


def test_model_file_round_trips_every_field_to_same_bytes(rng, tmp_path):
    model = make_full_model(rng)
    save_model(model, tmp_path / "model.boost")
    loaded = load_model(tmp_path / "model.boost")
    assert_deep_equal(loaded, model)
    assert to_bytes(loaded) == to_bytes(model)


def test_model_file_round_trips_arbitrary_strings_and_labels(rng):
    strings = ["", 'a\0\n"b\0', "\U0001f600", "\ud83d" + "\ude00", "$type"]
    labels = np.array([*strings, 2**70, -0.5, float("inf"), True], object)
    schema = Schema(
        columns=tuple(Column(name=text, kind="category", labels=labels) for text in strings), has_names=True
    )
    model = replace(make_random_model(rng), schema=schema)
    assert_deep_equal(from_bytes(to_bytes(model)), model)


@pytest.mark.parametrize("dtype", [bool, "u1", "f2", "U", "S", object, "M8[D]"])
def test_model_file_preserves_dtype_of_classes(rng, dtype):
    model = replace(
        make_random_model(rng, "binary", "logistic"),
        classes=np.array(np.arange(2).astype(dtype).tolist(), dtype),
    )
    assert_deep_equal(from_bytes(to_bytes(model)), model)


@pytest.mark.parametrize("value", [print, {1: 2}, np.arange(3)])
def test_to_bytes_rejects_non_json_parameters(rng, value):
    with pytest.raises(TypeError, match="cannot store"):
        to_bytes(replace(make_random_model(rng), parameters={"unsupported": value}))


def test_from_bytes_rejects_every_truncation_and_modified_byte(rng):
    data = to_bytes(make_random_model(rng))
    for index in range(len(data)):
        for corrupted in (data[:index], data[:index] + bytes([data[index] ^ 1]) + data[index + 1 :]):
            with pytest.raises(ValueError, match="model file"):
                from_bytes(corrupted)


def test_from_bytes_distinguishes_other_formats_from_newer_versions(rng):
    data = to_bytes(make_random_model(rng))
    with pytest.raises(ValueError, match="not a boostcore model"):
        from_bytes(b"\x80\x04pickle")
    with pytest.raises(ValueError, match="newer boostcore"):
        from_bytes(data[:8] + b"\x02" + data[9:])


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda model: model["forest"]["left"].update(shape=[2**31]), "limit"),
        (lambda model: model["forest"]["left"].update(shape=[-1]), "invalid shape"),
        (lambda model: model["forest"]["left"].update(dtype="|O"), "unknown dtype"),
        (lambda model: model["forest"].update(n_features=1), "out of range"),
        (lambda model: model["forest"].update({"$type": "os.system"}), "not of type"),
        (lambda model: model.update(needs_offset="no"), "not of type"),
        (lambda model: model.update(extra=1), "extra"),
        (lambda model: model.pop("link"), r"required fields \[.link.\]"),
    ],
)
def test_from_bytes_rejects_invalid_description_with_valid_checksum(rng, change, message):
    description, arrays = unpack_file(make_random_model(rng))
    change(description)
    with pytest.raises(ValueError, match=message):
        from_bytes(pack_file(description, arrays))


def test_from_bytes_rejects_trailing_bytes(rng):
    description, arrays = unpack_file(make_random_model(rng))
    with pytest.raises(ValueError, match="trailing bytes"):
        from_bytes(pack_file(description, arrays + b"\0"))


@pytest.mark.parametrize("limit_name", ["MAX_ARRAY_BYTES", "MAX_DESCRIPTION_BYTES"])
def test_size_limits_apply_to_writing_and_reading(rng, monkeypatch, limit_name):
    model = make_random_model(rng)
    data = to_bytes(model)
    monkeypatch.setattr(model_file, limit_name, 100)
    for action in (lambda: to_bytes(model), lambda: from_bytes(data)):
        with pytest.raises(ValueError, match="100 bytes"):
            action()


def test_atomic_write_preserves_existing_file_on_failure(tmp_path):
    path = tmp_path / "model.boost"
    path.write_text("old")
    with pytest.raises(KeyboardInterrupt), replace_atomically(path) as temporary_path:
        temporary_path.write_text("partial")
        raise KeyboardInterrupt
    assert [file.read_text() for file in tmp_path.iterdir()] == ["old"]


@pytest.mark.skipif(os.name != "posix", reason="needs POSIX permissions")
def test_save_model_preserves_symlink_and_permissions(rng, tmp_path):
    target = tmp_path / "model.boost"
    link = tmp_path / "latest"
    target.touch()
    target.chmod(0o440)
    link.symlink_to(target)
    save_model(make_random_model(rng), link)
    assert link.is_symlink()
    assert stat.S_IMODE(target.stat().st_mode) == 0o440
    assert load_model(target).task == "regression"


def test_save_model_reports_requested_path_when_directory_is_missing(rng, tmp_path):
    with pytest.raises(FileNotFoundError, match=r"model\.boost"):
        save_model(make_random_model(rng), tmp_path / "missing" / "model.boost")


def test_fuzzed_files_are_rejected_or_usable():
    fuzzer = runpy.run_path(str(Path(__file__).parents[2] / "ci" / "fuzz_model_file.py"))
    outcomes = [fuzzer["run_case"](0, case) for case in range(300)]
    assert {"rejected", "accepted"} <= set(outcomes)
