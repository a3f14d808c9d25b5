import numpy as np

from boostcore.data.binning.bin_edges import BinEdges

class TermSelector:
    def __init__(
        self,
        bin_edges: BinEdges,
        bin_centers: np.ndarray,
        feature_ranges: np.ndarray,
        feature_scales: np.ndarray,
    ) -> None: ...
    def select_terms(self, node_buffer: bytes) -> np.ndarray: ...
