"""Seconds of a fit and of a batch prediction, by thread count."""

from benchmarks.libraries import INSTALLED_LIBRARIES, WORKLOADS, is_supported
from benchmarks.library_comparison import measure_workload

from .common import format_cell, print_header, print_row


def add_arguments(parser):
    libraries = [name for name in ("boostcore", "lightgbm", "bonsai") if name in INSTALLED_LIBRARIES]
    parser.add_argument(
        "--workloads", nargs="+", choices=WORKLOADS, default=["tall", "wide", "medium", "small"]
    )
    parser.add_argument("--libraries", nargs="+", choices=INSTALLED_LIBRARIES, default=libraries)
    parser.add_argument("--threads", nargs="+", type=int, default=[1, 2, 4, 8, 16])
    parser.add_argument("--scale", type=float, default=1.0, help="multiplies the number of rows")


def print_table(options):
    print_header(["workload", "library"], [f"n_jobs={n_threads}" for n_threads in options.threads])
    for name in options.workloads:
        workload = WORKLOADS[name].scale_rows(options.scale)
        for library in options.libraries:
            if not is_supported(library, workload):
                continue
            cells = []
            for n_threads in options.threads:
                result = measure_workload(library, workload._replace(n_threads=n_threads), options.seed)
                cells.append(f"{format_cell(result['fit'])} / {format_cell(result['predict'])}")
            print_row(name, library, *cells)
