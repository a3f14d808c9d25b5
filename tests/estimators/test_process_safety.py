"""Forks, threads, signals, exceptions, resource limits and file errors leave the library usable."""

import pickle
import signal
import subprocess
import sys
import tracemalloc
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from reference.estimators import fit_and_predict, make_regressor

from boostcore import BoostRegressor, Objective, load

SCRIPT_PREAMBLE = "import os, numpy as np, boostcore\nX = np.random.default_rng(0).random((60_000, 10))\n"


def run_script(code):
    command = [sys.executable, "-c", SCRIPT_PREAMBLE + code]
    return subprocess.run(command, capture_output=True, text=True, timeout=120)


def test_forked_child_fits_with_threads():
    process = run_script(
        "import signal\n"
        "fit = lambda: boostcore.BoostRegressor(n_estimators=3, n_jobs=2).fit(X, X[:, 0]).predict(X)\n"
        "expected = fit()\n"
        "if os.fork() == 0:\n"
        "    signal.alarm(60)\n"
        "    os._exit(int((fit() != expected).any()))\n"
        "print(os.wait()[1])"
    )
    assert process.stdout == "0\n", process.stderr


def test_predict_and_explain_are_thread_safe(mixed_type_fit):
    frame, _, model = mixed_type_fit

    def predict_and_explain(start):
        return model.predict(frame[start:]), model.explain(frame[start : start + 5]).values

    with ThreadPoolExecutor(8) as executor:
        actual = list(executor.map(predict_and_explain, range(16)))
    np.testing.assert_equal(actual, [predict_and_explain(start) for start in range(16)])


def test_keyboard_interrupt_stops_fit_and_later_fits_succeed(numeric_data):
    expected = fit_and_predict(*numeric_data)
    previous_handler = signal.signal(signal.SIGALRM, signal.default_int_handler)
    try:
        signal.setitimer(signal.ITIMER_REAL, 0.2)
        with pytest.raises(KeyboardInterrupt):
            make_regressor(n_estimators=10**6, learning_rate=1e-6).fit(*numeric_data)
    finally:
        signal.setitimer(signal.ITIMER_REAL, 0)
        signal.signal(signal.SIGALRM, previous_handler)
    assert_array_equal(fit_and_predict(*numeric_data), expected)


def test_exception_from_user_code_propagates_unchanged(numeric_data):
    error = LookupError("raised by user code")

    def raise_error(*_):
        raise error

    class FailingObjective(Objective):
        gradients = raise_error

    for params in (
        {"callbacks": [raise_error]},
        {"objective": FailingObjective()},
        {"eval_metric": raise_error},
    ):
        with pytest.raises(LookupError) as exception_info:
            make_regressor(**params).fit(*numeric_data, eval_set=[numeric_data])
        assert exception_info.value is error


@pytest.mark.skipif(sys.platform != "linux", reason="requires RLIMIT_AS")
def test_out_of_memory_raises_and_preserves_model():
    process = run_script(
        "import resource\n"
        "model = boostcore.BoostRegressor(n_estimators=1, n_jobs=1).fit(X, X[:, 0])\n"
        "y = np.tile(X[:, 0], 100)\n"
        "used_bytes = int(open('/proc/self/statm').read().split()[0]) * resource.getpagesize()\n"
        "resource.setrlimit(resource.RLIMIT_AS, (used_bytes + 2**28,) * 2)\n"
        "try:\n"
        "    model.fit(np.broadcast_to(y[:, None], (len(y), 100)), y)\n"
        "except MemoryError:\n"
        "    print(len(model.predict(X)))"
    )
    assert process.stdout == "60000\n", process.stderr


def test_dart_memory_does_not_depend_on_n_estimators(frame_data):
    X, y, _ = frame_data
    tracemalloc.start()
    try:
        BoostRegressor(n_estimators=10**8, boosting="dart", callbacks=[lambda progress: True]).fit(X, y)
        _, peak_bytes = tracemalloc.get_traced_memory()
    finally:
        tracemalloc.stop()
    assert peak_bytes < 10**8


def test_load_rejects_truncated_corrupted_and_pickled_files(mixed_type_fit, tmp_path):
    _, _, model = mixed_type_fit
    path = tmp_path / "model.boost"
    model.save(path)
    data = path.read_bytes()
    middle = len(data) // 2
    corrupted = data[:middle] + bytes([data[middle] ^ 1]) + data[middle + 1 :]
    for content in (b"", data[:middle], data[:-1], corrupted, pickle.dumps(model)):
        path.write_bytes(content)
        with pytest.raises(ValueError):
            load(path)


def test_failed_save_preserves_existing_file(tmp_path):
    path = tmp_path / "model.boost"
    path.write_text("old")
    process = run_script(
        "import resource\n"
        "model = boostcore.BoostRegressor(n_estimators=3).fit(X, X[:, 0])\n"
        "resource.setrlimit(resource.RLIMIT_FSIZE, (100, 100))\n"
        f"model.save({str(path)!r})"
    )
    assert "File too large" in process.stderr
    assert path.read_text() == "old"
    assert list(tmp_path.iterdir()) == [path]


def test_fit_and_predict_have_no_side_effects(mixed_type_fit, tmp_path, monkeypatch, capfd):
    original_frame, original_y, _ = mixed_type_fit
    monkeypatch.chdir(tmp_path)
    frame = original_frame.copy()
    y = original_y.to_numpy(copy=True)
    weight = np.arange(400.0)
    make_regressor().fit(frame, y, sample_weight=weight, eval_set=[(frame, y)]).predict(frame)
    assert frame.equals(original_frame)
    assert_array_equal(y, original_y)
    assert_array_equal(weight, np.arange(400))
    assert capfd.readouterr() == ("", "")
    assert not list(tmp_path.iterdir())
