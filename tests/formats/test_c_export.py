import ctypes
import shutil
import subprocess
import sys

import numpy as np
import pytest

pd = pytest.importorskip("pandas")

from reference.exported_models import CASES, get_offset_names, predict_expected  # noqa: E402

from boostcore.formats.exporting import export_model  # noqa: E402

pytestmark = pytest.mark.skipif(sys.platform == "win32" or not shutil.which("cc"), reason="needs cc")
COMPILE_COMMAND = ["cc", "-std=c99", "-pedantic", "-Wall", "-Wextra", "-Werror", "-O1", "-shared", "-fPIC"]


def compile_model(model, directory):
    export_model(model, directory / "model.c", "c")
    subprocess.run([*COMPILE_COMMAND, "model.c", "-o", "model.so", "-lm"], cwd=directory, check=True)
    return ctypes.CDLL(str(directory / "model.so"))


def read_names(library, role):
    array = ctypes.cast(getattr(library, f"boostcore_{role}_names"), ctypes.POINTER(ctypes.c_char_p))
    names = []
    while array[len(names)] is not None:
        names.append(array[len(names)].decode())
    return names


def convert_to_numbers(series):
    if series.dtype.kind not in "mM":
        return series.to_numpy(float)
    microseconds = series.dt.as_unit("us").array.asi8
    return np.where(series.isna(), np.nan, microseconds // 10**6 + microseconds % 10**6 / 10**6)


def predict_rows(library, frame, n_outputs):
    """Return the status and the outputs of each row."""
    number_columns = [convert_to_numbers(frame[name]) for name in read_names(library, "number")]
    number_columns += [frame[name].to_numpy() for name in get_offset_names(frame)]
    string_columns = [frame[name].tolist() for name in read_names(library, "string")]
    outputs = np.full((len(frame), n_outputs), np.nan)
    statuses = []
    for row, row_outputs in enumerate(outputs):
        numbers = np.array([column[row] for column in number_columns])
        labels = [None if pd.isna(column[row]) else str(column[row]).encode() for column in string_columns]
        strings = (ctypes.c_char_p * len(labels))(*labels)
        statuses.append(library.boostcore_predict(numbers.ctypes, strings, row_outputs.ctypes))
    return statuses, outputs


@pytest.mark.parametrize("case", CASES)
def test_compiled_model_matches_predict(rng, tmp_path, case):
    model, frame = CASES[case](rng)
    expected = predict_expected(model, frame)
    library = compile_model(model, tmp_path)
    statuses, outputs = predict_rows(library, frame, expected.shape[1])
    assert not any(statuses)
    np.testing.assert_allclose(outputs, expected, rtol=1e-11, atol=1e-11)
    assert read_names(library, "class") == ([] if model.classes is None else list(map(str, model.classes)))


def test_invalid_offset_or_numeric_label_returns_error_status(rng, tmp_path):
    model, frame = CASES["offsets"](rng)
    frame = frame[:3].assign(offset_0=[np.nan, 0, 0], size=["10", "ten", "10"])
    statuses, outputs = predict_rows(compile_model(model, tmp_path), frame, 2)
    assert statuses == [1, 1, 0]
    assert np.isnan(outputs[:2]).all()
