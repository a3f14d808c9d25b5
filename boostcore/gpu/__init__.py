"""The CUDA backend. Each submodule is named after its CPU counterpart, and requires CuPy."""

import numpy as np

from boostcore.data.gpu_table import GpuTable
from boostcore.model.forest import Forest


def predict_raw_on_gpu(forest: Forest, table: GpuTable, offset: np.ndarray | None) -> np.ndarray:
    """Compute the raw scores of a table in device memory. CuPy is imported on the first call.

    Parameters
    ----------
    forest : Forest
        The trees.
    table : GpuTable
        The rows, with one column per feature of `forest`.
    offset : ndarray of shape (n_rows, n_outputs), or None
        Added to the base score.

    Returns
    -------
    ndarray of float64, shape (n_rows, n_outputs)
        In host memory.
    """
    if forest.linear_terms is not None:
        raise ValueError("A model with linear_leaves cannot predict for X in GPU memory; copy X to the host.")
    from boostcore.gpu.predictor import predict_raw_scores

    return predict_raw_scores(forest, table, offset)
