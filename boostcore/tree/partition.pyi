import numpy as np

from boostcore.data.binned import BinnedTable
from boostcore.runtime.team import Team

MANY_NODES: int

class Partition:
    n_rows: int
    def __init__(self, table: BinnedTable, team: Team) -> None: ...
    def reset(self, chosen: np.ndarray | None = None, wanted: bool = True) -> None: ...
    def route(self, structure: bytes) -> None: ...
