"""The skip policy and the slow marker of conftest.py."""

import shutil
from pathlib import Path

import pytest

SKIPPING_TESTS = """
import pytest

def test_expected_skip():
    pytest.skip("needs a GPU")

def test_missing_module():
    pytest.importorskip("absent_module")

@pytest.mark.xfail
def test_expected_failure():
    assert False
"""


@pytest.fixture
def project(pytester):
    shutil.copy(Path(__file__).with_name("conftest.py"), pytester.path)
    return pytester


@pytest.mark.parametrize(
    ("arguments", "outcomes"),
    [
        ([], {"skipped": 3}),
        (["--fail-on-unexpected-skip"], {"skipped": 1, "failed": 1, "errors": 1}),
        (["--fail-on-unexpected-skip", "--expected-skip=absent_module"], {"skipped": 3}),
    ],
)
def test_unexpected_skip_of_test_or_module_fails(project, arguments, outcomes):
    skipping_module = 'import pytest\npytest.importorskip("absent_module")'
    project.makepyfile(test_functions=SKIPPING_TESTS, test_module=skipping_module)
    project.runpytest("--continue-on-collection-errors", *arguments).assert_outcomes(xfailed=1, **outcomes)


def test_quick_subset_excludes_slow_files(project):
    project.makepyfile(test_examples="def test_slow(): pass", test_other="def test_quick(): pass")
    project.runpytest("-m", "not slow").assert_outcomes(passed=1, deselected=1)
