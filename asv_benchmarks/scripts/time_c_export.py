"""Times the C export against tl2cgen's code for the same trees, one row per call from a C program.

Usage: python asv_benchmarks/scripts/time_c_export.py
Needs cc, and the packages "treelite<5" and tl2cgen. Consecutive calls get different rows.
The models are small, because tl2cgen's code for a default model takes many minutes to compile.
"""

import subprocess
import tempfile
import time
from pathlib import Path

import numpy as np
import tl2cgen
import treelite
from sklearn import datasets

import boostcore

N_ROWS = 4000
N_COLUMNS = 20
MODELS = {
    "100 trees of depth 3": {"n_estimators": 100, "max_depth": 3},
    "300 trees of 31 leaves": {"n_estimators": 300},
    "100 symmetric trees": {"n_estimators": 100, "grow_policy": "symmetric"},
}
DRIVER = """
#include <stdio.h>
#include <time.h>
%(declaration)s
static double rows[%(n_rows)d][%(n_columns)d];
int main(void) {
    double total = 0, best = 1e9;
    if (fread(rows, sizeof rows, 1, stdin) != 1) return 1;
    for (int repeat = 0; repeat < 7; repeat++) {
        const clock_t start = clock();
        total = 0;
        for (int row = 0; row < %(n_rows)d; row++) {
            double outputs[2] = {0, 0};
            %(call)s;
            total += outputs[0];
        }
        const double seconds = (double)(clock() - start) / CLOCKS_PER_SEC;
        if (seconds < best) best = seconds;
    }
    printf("%%g %%.17g", best / %(n_rows)d, total / %(n_rows)d);
}
"""
ENTRY_POINTS = {
    "boostcore": {
        "declaration": "int boostcore_predict(const double *, const char *const *, double *);",
        "call": "boostcore_predict(rows[row], NULL, outputs)",
    },
    "tl2cgen": {
        "declaration": '#include "header.h"',
        "call": "predict((union Entry *)rows[row], 0, outputs)",
    },
}


def run_driver(library, directory, X):
    """Compile the C files of `directory`. Return the seconds for that and for a row, and the mean result."""
    (directory / "driver.c").write_text(
        DRIVER % {**ENTRY_POINTS[library], "n_rows": N_ROWS, "n_columns": N_COLUMNS}
    )
    start_time = time.perf_counter()
    subprocess.run(["cc", "-O2", *directory.glob("*.c"), "-o", directory / "driver", "-lm"], check=True)
    compile_seconds = time.perf_counter() - start_time
    return compile_seconds, *map(
        float, subprocess.check_output([directory / "driver"], input=X.tobytes()).split()
    )


def main():
    X, y = datasets.make_friedman1(2 * N_ROWS, N_COLUMNS, noise=1, random_state=0)
    print(f"{'model':24} {'library':10} {'trees':>6} {'compile, s':>11} {'row, us':>8}")
    for name, parameters in MODELS.items():
        model = boostcore.BoostRegressor(n_jobs=1, **parameters).fit(X[:N_ROWS], y[:N_ROWS])
        for library in ENTRY_POINTS:
            with tempfile.TemporaryDirectory() as directory_name:
                directory = Path(directory_name)
                if library == "boostcore":
                    model.export(directory / "model.c", "c")
                else:
                    model.export(directory / "model.txt", "lightgbm")
                    source = treelite.frontend.load_lightgbm_model(directory / "model.txt")
                    tl2cgen.generate_c_code(source, directory, {})
                compile_seconds, row_seconds, mean = run_driver(library, directory, X[N_ROWS:])
            np.testing.assert_allclose(mean, model.predict(X[N_ROWS:]).mean(), rtol=1e-9)
            times = f"{compile_seconds:11.1f} {row_seconds * 1e6:8.2f}"
            print(f"{name:24} {library:10} {model.forest_.n_trees:6} {times}", flush=True)


if __name__ == "__main__":
    main()
