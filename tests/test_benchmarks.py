"""Runs each command of docs/benchmarks.md at a tiny size, and checks the names in reference.json."""

import json
import math
import os
import subprocess
import sys
from pathlib import Path

import pytest

BENCHMARK_DIRECTORY = Path(__file__).parents[1] / "asv_benchmarks"
FIRST_PREDICTION_RATIOS = ("first prediction load", "first prediction load_predictor")


@pytest.fixture
def benchmark_path(monkeypatch):
    monkeypatch.syspath_prepend(BENCHMARK_DIRECTORY)


@pytest.mark.parametrize(
    ("arguments", "required_module", "last_row_name", "n_values"),
    [
        ("speed --workloads small --peers lightgbm --threads 1", "lightgbm", "geometric mean", 4),
        ("defaults --datasets diabetes --peers lightgbm", "lightgbm", "geometric mean", 2),
        ("methods --methods adaboost forest-regressor --rows 200", "sklearn", "forest-regressor", 2),
        ("operations --operations drift", "sklearn", "drift", 2),
        ("shap", "sklearn", "interventional, one row", 1),
        ("scaling --workloads small --libraries boostcore --threads 1 2", "sklearn", "small", 4),
        ("large-data --cases stream --rows 2000", "pyarrow", "streamed from Parquet", 2),
        ("traffic --workers 2 --rows 2000", "sklearn", "depthwise, depth 6", 4),
    ],
)
def test_command_prints_markdown_table(arguments, required_module, last_row_name, n_values, tmp_path):
    pytest.importorskip(required_module)
    search_path = os.pathsep.join(filter(None, [str(BENCHMARK_DIRECTORY), os.environ.get("PYTHONPATH")]))
    environment = os.environ | {
        "BOOSTCORE_QUICK_BENCHMARKS": "1",
        "PYTHONPATH": search_path,
        "PYTHONUTF8": "1",
    }
    command = [sys.executable, BENCHMARK_DIRECTORY / "print_table.py", *arguments.split(), "--seed=3"]
    output = subprocess.check_output(command, env=environment, cwd=tmp_path, encoding="utf-8")
    last_table = output.split("\n\n")[-1]
    rows = [[cell.strip() for cell in line.split("|")[1:-1]] for line in last_table.splitlines()]
    assert len({len(row) for row in rows}) == 1
    assert set(rows[1]) == {"---", "---:"}
    assert rows[-1][0] == last_row_name
    values = [float(text) for cell in rows[-1] if cell[:1].isdigit() for text in cell.split("/")]
    assert len(values) >= n_values
    assert all(0 < value < math.inf for value in values)


def test_speed_ratios_use_best_peer_with_comparable_loss(benchmark_path):
    from tables.speed import compare_with_peers

    results = {
        "boostcore": {"fit": 1, "predict": 2, "loss": 0.5},
        "fast fit": {"fit": 3, "predict": 8, "loss": 0.52},
        "fast predict": {"fit": 4, "predict": 1, "loss": 0.5},
        "high loss": {"fit": 0.1, "predict": 0.1, "loss": 0.6},
    }
    assert compare_with_peers(results) == ("fast fit", {"fit": 3, "predict": 0.5, "loss": 1})


def test_reference_names_match_benchmarks(benchmark_path):
    from benchmarks.features import CASES
    from benchmarks.libraries import ESTIMATOR_FACTORIES, WORKLOADS
    from benchmarks.operations import OPERATIONS

    for reference in json.loads((BENCHMARK_DIRECTORY / "reference.json").read_text()).values():
        assert set(reference["losses"]) == {*CASES, *WORKLOADS}
        for name in reference["ratios"].keys() - {*OPERATIONS, *FIRST_PREDICTION_RATIOS}:
            workload, library, measure = name.split()
            assert workload in WORKLOADS and library in ESTIMATOR_FACTORIES and measure in ("fit", "predict")
