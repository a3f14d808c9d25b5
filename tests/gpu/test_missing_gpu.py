import os
import subprocess
import sys

import pytest

FIT_SCRIPT = """
import boostcore
try:
    boostcore.BoostRegressor(device="cuda", n_estimators=1).fit([[0], [1], [2]], [0, 1, 2])
except Exception as error:
    print(type(error).__name__, error)
"""


def run_fit_without_gpu(setup_code=""):
    """Run FIT_SCRIPT in a subprocess that has no visible GPU, and return the error that it prints."""
    environment = {**os.environ, "CUDA_VISIBLE_DEVICES": ""}
    return subprocess.check_output(
        [sys.executable, "-c", setup_code + FIT_SCRIPT], text=True, env=environment
    )


def test_missing_cupy_error_names_extra():
    error = run_fit_without_gpu("import sys; sys.modules['cupy'] = None")
    assert error.startswith("ModuleNotFoundError")
    assert 'pip install ".[gpu]"' in error


def test_missing_gpu_raises_runtime_error():
    pytest.importorskip("cupy")
    assert run_fit_without_gpu().startswith('RuntimeError device="cuda" needs an NVIDIA GPU')
