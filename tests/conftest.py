import re
from pathlib import Path

import numpy as np
import pytest

from boostcore.runtime import simd

pytest_plugins = ["pytester"]

TEST_DIRECTORY = Path(__file__).parent

# Files whose tests all get the `slow` marker: they start processes or fit many default ensembles.
SLOW_TEST_FILES = {
    "compat/test_scripts.py",
    "cluster/test_recovery.py",
    "dask/test_cluster.py",
    "dask/test_distributed_parity.py",
    "estimators/test_combinations.py",
    "estimators/test_memory_estimate.py",
    "estimators/test_process_safety.py",
    "estimators/test_sklearn_compatibility.py",
    "gpu/test_compilation.py",
    "reporting/test_report.py",
    "spark/test_spark.py",
    "test_benchmarks.py",
    "test_docs.py",
    "test_examples.py",
    "training/test_auto.py",
}

# Regular expressions for the skip reasons that --fail-on-unexpected-skip accepts in every CI job.
EXPECTED_SKIP_REASONS = [
    r"\bcupy\b",
    r"needs (a|an NVIDIA) GPU",
    r"needs XGBoost 3\.4",
    r"This scikit-learn version does not support",
    r"signal handlers run only on the main thread",  # which an xdist worker may not run tests on
]


def pytest_addoption(parser):
    parser.addoption(
        "--fail-on-unexpected-skip",
        action="store_true",
        help="fail on a skip whose reason matches neither EXPECTED_SKIP_REASONS nor --expected-skip",
    )
    parser.addoption(
        "--expected-skip",
        action="append",
        default=[],
        metavar="REGEX",
        help="an additional expected skip reason",
    )


def pytest_configure(config):
    config.addinivalue_line("markers", 'slow: excluded from the quick subset, -m "not slow"')


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    slow_paths = {TEST_DIRECTORY / name for name in SLOW_TEST_FILES}
    for item in items:
        if item.path in slow_paths:
            item.add_marker(pytest.mark.slow)


def fail_unexpected_skip(report, config):
    """Return `report`, changed to a failure if it is a skip with an unexpected reason."""
    if report.skipped and not hasattr(report, "wasxfail") and config.getoption("fail_on_unexpected_skip"):
        path, line_number, reason = report.longrepr
        patterns = EXPECTED_SKIP_REASONS + config.getoption("expected_skip")
        if not any(re.search(pattern, reason) for pattern in patterns):
            report.outcome = "failed"
            report.longrepr = f"Unexpected skip at {path}:{line_number}: {reason}"
    return report


@pytest.hookimpl(wrapper=True, tryfirst=True)
def pytest_runtest_makereport(item):
    return fail_unexpected_skip((yield), item.config)


@pytest.hookimpl(wrapper=True, tryfirst=True)
def pytest_make_collect_report(collector):
    return fail_unexpected_skip((yield), collector.config)


@pytest.fixture
def rng():
    return np.random.default_rng(0)


@pytest.fixture(params=simd.get_available_simd_levels())
def simd_level(request):
    """Run a test at each SIMD level that this CPU supports."""
    previous_level = simd.get_simd_level_name()
    simd.set_max_simd_level(request.param)
    yield request.param
    simd.set_max_simd_level(previous_level)
