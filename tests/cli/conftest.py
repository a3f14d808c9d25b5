import io
from typing import NamedTuple

import numpy as np
import pytest

from boostcore.cli.main import main


class CommandResult(NamedTuple):
    exit_status: int
    stdout: str
    stderr: str

    def read_frame(self):
        """Assert that the command succeeded, and parse its standard output as CSV."""
        assert self.exit_status == 0, self.stderr
        return pytest.importorskip("pyarrow.csv").read_csv(io.BytesIO(self.stdout.encode())).to_pandas()

    def get_error_line(self):
        """Assert that the command failed with exactly one line on standard error, and return that line."""
        assert self.exit_status != 0 and self.stderr.count("\n") == 1, self
        return self.stderr


@pytest.fixture
def run_cli(tmp_path, monkeypatch, capsys):
    """A function that runs a command in `tmp_path`. It splits only its first argument at whitespace."""
    for library in ("pyarrow", "pandas"):
        pytest.importorskip(library)
    monkeypatch.chdir(tmp_path)

    def run_cli(command_line, *extra_arguments):
        try:
            exit_status = main([*command_line.split(), *extra_arguments])
        except SystemExit as error:
            exit_status = error.code
        return CommandResult(exit_status, *capsys.readouterr())

    return run_cli


@pytest.fixture
def homes(run_cli):
    """A dataframe of house prices with mixed types and missing values. It is also saved as homes.csv."""
    pandas = pytest.importorskip("pandas")
    rng = np.random.default_rng(0)
    n_rows = 120
    frame = pandas.DataFrame(
        {
            "area": rng.uniform(30, 3000, n_rows).round(2),
            "city": rng.choice(["Oslo", "Zürich", "New York, NY"], n_rows),
            "zip": rng.choice(["007", "02134", "10001"], n_rows),
            "listed": pandas.Timestamp("2024-01-01") + pandas.to_timedelta(rng.integers(0, 300, n_rows), "D"),
        }
    )
    effects = 900 * (frame.city == "Zürich") + 900 * (frame.zip == "007") + 5 * frame.listed.dt.day_of_year
    frame["price"] = (frame.area + effects).round(2)
    frame.loc[3, "area"] = frame.loc[5, "city"] = frame.loc[7, "listed"] = None
    frame.to_csv("homes.csv", index=False)
    return frame
