import numpy as np

from boostcore.data.derived.transform import TransformKernel

OPERATIONS: tuple[str, ...]
MAX_PROJECTION_SOURCES: int

def compute_category_keys(first_codes: np.ndarray, second_codes: np.ndarray | None = None) -> np.ndarray: ...

class KeyIndex:
    def __init__(self, keys: np.ndarray) -> None: ...
    def find_indices(self, keys: np.ndarray) -> np.ndarray: ...

class CompiledDerivation:
    def __init__(
        self,
        operation: str,
        sources: tuple[int, ...],
        keys: np.ndarray | None,
        values: np.ndarray | None,
        coefficients: np.ndarray | None,
        second_operation: str | None = None,
    ) -> None: ...
    def compute_keys(self, source_values: np.ndarray) -> np.ndarray: ...
    def transform_block(self, source_values: np.ndarray, out: np.ndarray) -> None: ...
    def transform_row(self, row: list[float]) -> list[float]: ...

def derive_block(
    kernels: list[TransformKernel], block: np.ndarray, column_indices: np.ndarray, out: np.ndarray
) -> None: ...
def derive_row(kernels: list[TransformKernel], row: list[float]) -> list[float]: ...
