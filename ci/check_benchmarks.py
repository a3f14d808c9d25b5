"""Run asv on the installed boostcore, and fail if a loss or a speed ratio has regressed from reference.json.

A ratio is a peer's time divided by boostcore's. Quick mode runs each benchmark once on small datasets, and
checks only the losses.
"""

import argparse
import itertools
import json
import math
import os
import subprocess
import sys
from ast import literal_eval
from pathlib import Path

BENCHMARK_DIRECTORY = Path(__file__).resolve().parents[1] / "asv_benchmarks"
REFERENCE_PATH = BENCHMARK_DIRECTORY / "reference.json"
MACHINE = "check"
MAX_LOSS_FACTOR = 1.02
MIN_RATIO_FACTOR = 0.75

Results = dict[tuple[str, ...], float]  # by a benchmark's name and parameters
Summary = dict[str, dict[str, float]]  # "losses" and "ratios", each by name


def run_asv(is_quick: bool) -> Results:
    environment = os.environ | {"BOOSTCORE_QUICK_BENCHMARKS": str(int(is_quick))}
    results_directory = BENCHMARK_DIRECTORY / ".asv" / "results" / MACHINE
    for stale_path in results_directory.glob("*-existing-*.json"):
        stale_path.unlink()
    run_arguments = ["run", "--python=same", "--set-commit-hash=HEAD", "--show-stderr"]
    if is_quick:
        run_arguments.append("--quick")
    for arguments in (["machine", "--yes"], run_arguments):
        command = [sys.executable, "-m", "asv", *arguments, f"--machine={MACHINE}"]
        subprocess.run(command, cwd=BENCHMARK_DIRECTORY, env=environment, check=True)
    (path,) = results_directory.glob("*-existing-*.json")
    return read_results(json.loads(path.read_text()))


def read_results(document: dict) -> Results:
    results = {}
    for name, row in document["results"].items():
        columns = dict(zip(document["result_columns"], row, strict=False))
        for case, value in zip(itertools.product(*columns["params"]), columns["result"], strict=True):
            if not math.isnan(value):  # asv records NaN for a skipped case
                results[name, *map(literal_eval, case)] = value
    return results


def summarize_results(results: Results, is_quick: bool) -> Summary:
    summary: Summary = {"losses": {}, "ratios": {}}
    for (name, *case), value in results.items():
        _, group, method = name.split(".")
        if group != "Peers" and method == "track_loss":
            summary["losses"][case[0]] = round(value, 5)
        elif group == "Peers" and method != "track_loss" and case[1] != "boostcore" and not is_quick:
            ratio = value / results[name, case[0], "boostcore"]
            summary["ratios"][" ".join([*case, method.removeprefix("track_")])] = round(ratio, 2)
        elif group == "Operations" and method == "track_ratio" and not is_quick:
            summary["ratios"][case[0]] = round(value, 2)
        elif group == "FirstPrediction" and not is_quick:  # the peer is `import numpy`
            summary["ratios"][f"first prediction {case[0]}"] = round(1 / value, 2)
    return summary


def find_regressions(measured: Summary, reference: Summary) -> list[str]:
    """Compare all losses, and the ratios that are in both `measured` and `reference`."""
    losses = reference["losses"]
    ratios = reference["ratios"]
    regressions = [
        f"{name}: the loss is in only one of the results and reference.json"
        for name in measured["losses"].keys() ^ losses.keys()
    ]
    for name, loss in measured["losses"].items():
        if name in losses and loss > losses[name] * MAX_LOSS_FACTOR:
            regressions.append(f"{name}: the loss rose from {losses[name]} to {loss}")
    for name, ratio in measured["ratios"].items():
        if name in ratios and ratio < ratios[name] * MIN_RATIO_FACTOR:
            regressions.append(f"{name}: the ratio fell from {ratios[name]} to {ratio}")
    return regressions


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--quick", action="store_true", help="use small datasets and check only losses")
    parser.add_argument("--record", action="store_true", help="save the results to reference.json")
    options = parser.parse_args()
    mode = "quick" if options.quick else "full"
    references = json.loads(REFERENCE_PATH.read_text())
    if mode not in references and not options.record:
        sys.exit(f"reference.json has no {mode!r} entry. Create it with --record on an idle machine.")
    measured = summarize_results(run_asv(options.quick), options.quick)
    if options.record:
        REFERENCE_PATH.write_text(json.dumps(references | {mode: measured}, indent=2, sort_keys=True) + "\n")
        return
    regressions = find_regressions(measured, references[mode])
    n_ratios = len(measured["ratios"].keys() & references[mode]["ratios"].keys())
    print(f"Compared {len(measured['losses'])} losses and {n_ratios} ratios; {len(regressions)} regressed.")
    sys.exit("\n".join(regressions) or None)


if __name__ == "__main__":
    main()
