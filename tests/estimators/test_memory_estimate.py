import pickle
import subprocess
import sys
import tracemalloc

import numpy as np
import pytest

from boostcore import BoostClassifier, BoostRegressor, RandomForestRegressor, estimate_memory

N_ROWS, N_COLUMNS = 600_000, 20
CASES = [
    (BoostRegressor(n_estimators=2, sampling="mvs", n_jobs=2), 1),
    (BoostClassifier(n_estimators=1, max_leaves=4, n_jobs=2), 5),
    (BoostRegressor(effort="low", time_limit=1e-9, n_jobs=2), 1),  # stops after its first round
]
# Prints the increase of the peak resident set size during a fit, in bytes. The first fit loads the modules.
PEAK_RSS_SCRIPT = f"""
import pickle, re, sys
import numpy as np

def read_status_bytes(name):
    with open("/proc/self/status") as file:
        return 1024 * int(re.search(name + r":\\s*(\\d+) kB", file.read())[1])

estimator = pickle.load(sys.stdin.buffer)
X = np.random.default_rng(0).standard_normal(({N_ROWS}, {N_COLUMNS}), np.float32)
y = np.digitize(X[:, 0], [-1, 0, 1, 2])
estimator.fit(X[:2000], y[:2000])
initial_bytes = read_status_bytes("VmRSS")
estimator.fit(X, y)
print(read_status_bytes("VmHWM") - initial_bytes)
"""


@pytest.mark.parametrize(("estimator", "n_outputs"), CASES)
def test_estimate_exceeds_peak_traced_memory_by_at_most_35_percent(estimator, n_outputs):
    X = np.random.default_rng(0).standard_normal((N_ROWS, N_COLUMNS), np.float32)
    y = np.digitize(X[:, 0], [-1, 0, 1, 2])
    estimator.fit(X[:2000], y[:2000])  # loads the modules that are imported on first use
    tracemalloc.start()
    try:
        estimator.fit(X, y)
        _, peak_bytes = tracemalloc.get_traced_memory()
    finally:
        tracemalloc.stop()
    assert 1 <= estimate_memory(estimator, N_ROWS, N_COLUMNS, n_outputs=n_outputs) / peak_bytes < 1.35


@pytest.mark.skipif(sys.platform != "linux", reason="reads the resident set size from /proc")
@pytest.mark.parametrize(("estimator", "n_outputs"), CASES)
def test_estimate_exceeds_peak_resident_memory(estimator, n_outputs):
    """Unlike tracemalloc, the resident set size includes the kernels' calls of malloc."""
    command = [sys.executable, "-c", PEAK_RSS_SCRIPT]
    peak_bytes = int(subprocess.check_output(command, input=pickle.dumps(estimator), timeout=120))
    assert 0 < peak_bytes <= estimate_memory(estimator, N_ROWS, N_COLUMNS, n_outputs=n_outputs)


def test_estimate_memory_rejects_invalid_arguments():
    with pytest.raises(ValueError, match="n_rows"):
        estimate_memory(BoostRegressor(), 1e6, 3)
    with pytest.raises(TypeError, match="gradient-boosting"):
        estimate_memory(RandomForestRegressor(), 10, 3)
    with pytest.raises(ValueError, match="at least 2 folds"):
        estimate_memory(BoostRegressor(cv=0), 1000, 3)
