import numpy as np

from boostcore.data.binning.bin_edges import BinEdges
from boostcore.data.binning.histogram_layout import HistogramLayout

class BinWriter:
    def __init__(self, bin_edges: BinEdges, layout: HistogramLayout, is_sparse: bool) -> None: ...
    def write_dense(
        self, block: np.ndarray, column_major_bins: np.ndarray, row_offset: int, sparse_entries: np.ndarray
    ) -> int: ...
    def write_sparse(
        self,
        data: np.ndarray,
        indices: np.ndarray,
        indptr: np.ndarray,
        column_major_bins: np.ndarray,
        row_offset: int,
        sparse_entries: np.ndarray,
    ) -> int: ...

def copy_to_row_major(
    column_major_bins: np.ndarray, row_major_bins: np.ndarray, start: int, stop: int
) -> None: ...
