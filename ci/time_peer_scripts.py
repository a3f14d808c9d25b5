"""Time the scripts in tests/compat/scripts with LightGBM or XGBoost, and with only their import changed."""

import argparse
import contextlib
import io
import statistics
import sys
import tempfile
import time
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parents[1] / "tests"))

import lightgbm  # noqa: F401  (no script's time includes an import)
import xgboost  # noqa: F401
from reference import script_data
from reference.peer_scripts import SCRIPT_PATHS, run_script

import boostcore.compat.lightgbm
import boostcore.compat.xgboost  # noqa: F401

MIN_SPEEDUP = 2.0
MAX_SCORE_DIFFERENCE = 0.01


def measure_script(path: Path, use_boostcore: bool, clock) -> tuple[float, float]:
    """Return the score and the seconds of one run."""
    with contextlib.redirect_stdout(io.StringIO()):
        start = clock()
        return run_script(path, use_boostcore), clock() - start


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", help="Run only the scripts whose name contains one of these.")
    parser.add_argument("--rows", type=int, default=100_000, help="Rows of the training and of the test set.")
    parser.add_argument("--cpu-time", action="store_true", help="Measure CPU time, for a busy machine.")
    arguments = parser.parse_args()
    script_data.n_rows = arguments.rows
    clock = time.process_time if arguments.cpu_time else time.perf_counter
    print("| script | peer's score | score | difference | peer's seconds | seconds | speedup |")
    print("| --- " * 7 + "|")
    speedups, differences = [], []
    for path in SCRIPT_PATHS:
        if arguments.names and not any(name in path.stem for name in arguments.names):
            continue
        measure_script(path, True, clock)  # generates the data, and imports what the script needs
        (peer_score, peer_seconds), (score, seconds) = (
            measure_script(path, flag, clock) for flag in (False, True)
        )
        speedups.append(peer_seconds / seconds)
        differences.append(score / peer_score - 1)
        print(
            f"| {path.stem} | {peer_score:.4f} | {score:.4f} | {differences[-1]:+.2%} "
            f"| {peer_seconds:.2f} | {seconds:.2f} | {speedups[-1]:.1f} |",
            flush=True,
        )
    print(
        f"\nSpeedup: geometric mean {statistics.geometric_mean(speedups):.1f}, minimum {min(speedups):.1f}."
    )
    return min(speedups) < MIN_SPEEDUP or max(map(abs, differences)) > MAX_SCORE_DIFFERENCE


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as directory, contextlib.chdir(directory):
        sys.exit(main())
