"""Markdown output, worker processes and memory measurement."""

import multiprocessing
import re
import time
import warnings
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import numpy as np

STATUS_PATH = Path("/proc/self/status")


def format_cell(value) -> str:
    """Return a string unchanged, a number with three significant digits, and NaN as an empty string."""
    if isinstance(value, str):
        return value
    return "" if np.isnan(value) else np.format_float_positional(value, 3, fractional=False, trim="-")


def print_row(*values) -> None:
    print("|", " | ".join(map(format_cell, values)), "|", flush=True)


def print_header(text_columns: list[str], numeric_columns: list[str]) -> None:
    print_row(*text_columns, *numeric_columns)
    print_row(*["---"] * len(text_columns), *["---:"] * len(numeric_columns))


def compute_geometric_mean(rows) -> np.ndarray:
    return np.exp(np.log(rows).mean(axis=0))


def create_process_pool(n_processes: int, preloaded_modules: list[str], **options) -> ProcessPoolExecutor:
    """Return a pool whose processes inherit no data and no threads from this one."""
    if "forkserver" in multiprocessing.get_all_start_methods():
        context = multiprocessing.get_context("forkserver")
        context.set_forkserver_preload(["__main__", *preloaded_modules])
    else:
        context = multiprocessing.get_context("spawn")
    return ProcessPoolExecutor(n_processes, context, warnings.simplefilter, ("ignore",), **options)


def measure_wall_and_cpu_seconds(function) -> tuple[float, float]:
    """Return the duration of one call, and the CPU time of this process and its descendants during it."""
    import psutil

    def sum_cpu_seconds():
        processes = [psutil.Process(), *psutil.Process().children(recursive=True)]
        return sum(sum(process.cpu_times()[:4]) for process in processes)  # with their exited children

    start_cpu_seconds, start_time = sum_cpu_seconds(), time.perf_counter()
    function()
    return time.perf_counter() - start_time, sum_cpu_seconds() - start_cpu_seconds


def reset_peak_memory() -> None:
    if STATUS_PATH.exists():
        STATUS_PATH.with_name("clear_refs").write_text("5")


def read_peak_megabytes() -> float:
    """Return the peak resident set size since `reset_peak_memory`, or NaN on a system other than Linux."""
    if not STATUS_PATH.exists():
        return np.nan
    return int(re.search(r"VmHWM:\s*(\d+)", STATUS_PATH.read_text())[1]) * 1024 / 1e6
