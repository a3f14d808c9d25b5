import subprocess
import sys

import pytest

from boostcore.runtime.atomic_write import replace_atomically

KILLED_WRITER = """
import os, sys
from boostcore.runtime.atomic_write import replace_atomically

with replace_atomically(sys.argv[1]) as temporary_path:
    temporary_path.write_text("partial")
    os._exit(0)
"""


@pytest.mark.skipif(sys.platform == "win32", reason="requires flock")
def test_next_write_removes_temporary_file_of_killed_process(tmp_path):
    path = tmp_path / "model.boost"
    subprocess.run([sys.executable, "-c", KILLED_WRITER, path], check=True)
    assert [file.read_text() for file in tmp_path.iterdir()] == ["partial"]
    with replace_atomically(path) as temporary_path:
        assert temporary_path.read_text() == ""
        temporary_path.write_text("complete")
    assert list(tmp_path.iterdir()) == [path]
    assert path.read_text() == "complete"


def test_concurrent_writers_keep_separate_temporary_files(tmp_path):
    path = tmp_path / "model.boost"
    with replace_atomically(path) as first_path:
        first_path.write_text("first")
        with replace_atomically(path) as second_path:
            second_path.write_text("second")
        assert path.read_text() == "second"
    assert path.read_text() == "first"
    assert list(tmp_path.iterdir()) == [path]
