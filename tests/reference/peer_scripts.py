"""Runs a script of tests/compat/scripts as it is, or with its import of LightGBM or XGBoost changed."""

import re
from pathlib import Path

SCRIPT_PATHS = sorted((Path(__file__).parents[1] / "compat" / "scripts").glob("*.py"))


def run_script(path, use_boostcore):
    """Execute the script in the current directory, and return its variable `score`."""
    source = path.read_text("utf-8")
    if use_boostcore:
        source, n_changes = re.subn(
            r"(?m)^import (lightgbm|xgboost) as", r"import boostcore.compat.\1 as", source
        )
        assert n_changes == 1
    variables = {"__name__": "__main__"}
    exec(compile(source, path, "exec"), variables)
    return float(variables["score"])
