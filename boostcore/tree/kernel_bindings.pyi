from collections.abc import Sequence

import numpy as np

from boostcore.data.binning.binned_table import BinnedTable
from boostcore.tree.partition import RowPartition

def accumulate_histogram(
    table: BinnedTable,
    partition: RowPartition,
    gradients: np.ndarray,
    node: int,
    start: int,
    stop: int,
    out: np.ndarray,
) -> None: ...
def add_histograms(out: np.ndarray, operand: np.ndarray) -> None: ...
def subtract_histograms(out: np.ndarray, operand: np.ndarray) -> None: ...
def scan_thresholds(
    bins: np.ndarray,
    totals: np.ndarray,
    gains: np.ndarray,
    *,
    n_outputs: int,
    is_wide: bool,
    missing_left: bool,
    active_lanes: Sequence[bool],
    directions: Sequence[int],
    reg_lambda: float,
    reg_alpha: float,
    min_hessian: float,
    min_rows: int,
    lower: float = ...,
    upper: float = ...,
    accumulate: bool = False,
) -> tuple[float, int, int]: ...
def partition_rows(rows: np.ndarray, column: np.ndarray, is_left: np.ndarray) -> int: ...
def select_rows(row_mask: np.ndarray, mask_value: int) -> np.ndarray: ...
def build_direction_table(node: bytes, feature_layout: bytes, is_left: np.ndarray) -> None: ...
