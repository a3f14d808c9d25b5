"""Ridge regression and principal components of a sparse matrix, by a fixed number of iterations.

They use only `SparseRows.multiply` and elementwise NumPy operations. BLAS and LAPACK round differently on
different processors and thread counts.
"""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from boostcore.data.derived.sparse_rows import SparseRows
from boostcore.runtime.random import draw_row_uniforms
from boostcore.runtime.thread_pool import ThreadPool

# A short run with INITIAL_PENALTY measures the noise, to which the best penalty is about proportional.
N_INITIAL_STEPS = 5
N_FINAL_STEPS = 12
INITIAL_PENALTY = 3.0  # for rows with a norm of about 1
PENALTY_PER_UNEXPLAINED_FRACTION = 9.0  # of the variance of the target
PENALTY_RANGE = 0.5, 5.0
N_POWER_ITERATIONS = 4
MIN_RELATIVE_NORM = 1e-4  # a direction that orthogonalization shrinks more is only rounding error


def to_sparse_rows(matrix: Any) -> SparseRows:
    """Convert a SciPy sparse array of float32."""
    matrix = matrix.tocsr()
    return SparseRows(
        matrix.indptr.astype(np.int64), matrix.indices.astype(np.int32, copy=False), matrix.data
    )


def solve_ridge(
    matrix: Any, targets: Sequence[np.ndarray], weights: np.ndarray, thread_pool: ThreadPool
) -> np.ndarray:
    """Minimize `sum(weights * (targets - matrix @ w) ** 2) + penalty * sum(w ** 2)` by model and output.

    Each model and output gets its own penalty, from the residuals of its own rows.

    Parameters
    ----------
    matrix : CSR array of float32, shape (n_rows, n_features)
    targets : sequence of ndarray of float32, shape (n_rows, n_models)
        One centered array for each output.
    weights : ndarray of float32, shape (n_rows, n_models)
        The target of a row has no effect on a model in which its weight is 0.
    thread_pool : ThreadPool

    Returns
    -------
    ndarray of float32, shape (n_features, n_models, n_outputs)
    """
    rows, columns = to_sparse_rows(matrix), to_sparse_rows(matrix.T)
    diagonal = columns._replace(values=columns.values**2).multiply(weights, thread_pool)

    def solve_for_residuals(residuals: np.ndarray, start: Any, penalty: Any, n_steps: int) -> np.ndarray:
        """Continue from the solution `start`, which has these residuals."""

        def multiply_normal_matrix(direction: np.ndarray) -> np.ndarray:
            product = columns.multiply(weights * rows.multiply(direction, thread_pool), thread_pool)
            product += penalty * direction
            return product

        right_side = columns.multiply(weights * residuals, thread_pool) - penalty * start
        return start + _solve_system(multiply_normal_matrix, right_side, 1 / (diagonal + penalty), n_steps)

    def solve_output(y: np.ndarray) -> np.ndarray:
        initial = solve_for_residuals(y, np.float32(0), np.float32(INITIAL_PENALTY), N_INITIAL_STEPS)
        residuals = y - rows.multiply(initial, thread_pool)
        unexplained_fraction = _divide_or_zero(
            _multiply_columns(weights * residuals, residuals), _multiply_columns(weights * y, y)
        )
        penalty = np.clip(PENALTY_PER_UNEXPLAINED_FRACTION * unexplained_fraction, *PENALTY_RANGE)
        return solve_for_residuals(residuals, initial, penalty, N_FINAL_STEPS)

    return np.stack(list(map(solve_output, targets)), axis=2)


def _solve_system(
    multiply: Callable[[np.ndarray], np.ndarray],
    right_side: np.ndarray,
    preconditioner: np.ndarray,
    n_steps: int,
) -> np.ndarray:
    """Run preconditioned conjugate gradients on each column of `right_side`."""
    residual = right_side.copy()
    solution = np.zeros_like(residual)
    direction = preconditioner * residual
    residual_norm = _multiply_columns(residual, direction)
    for _ in range(n_steps):
        product = multiply(direction)
        step = _divide_or_zero(residual_norm, _multiply_columns(direction, product))
        solution += step * direction
        residual -= step * product
        preconditioned = preconditioner * residual
        previous_norm, residual_norm = residual_norm, _multiply_columns(residual, preconditioned)
        direction *= _divide_or_zero(residual_norm, previous_norm)
        direction += preconditioned
    return solution


def compute_components(matrix: Any, n_components: int, thread_pool: ThreadPool) -> np.ndarray:
    """Approximate the leading principal axes of the rows of `matrix`, by orthogonal iteration.

    Returns
    -------
    ndarray of float32, shape (n_features, at most n_components)
        Orthonormal columns. There are fewer than `n_components` if the centered matrix has a lower rank.
    """
    rows, columns = to_sparse_rows(matrix), to_sparse_rows(matrix.T)
    n_features = matrix.shape[1]
    axes = (draw_row_uniforms(0, 0, n_features * n_components) - np.float32(0.5)).reshape(n_features, -1)
    for _ in range(N_POWER_ITERATIONS):
        projections = rows.multiply(axes, thread_pool)
        projections -= projections.mean(axis=0, dtype=np.float64).astype(np.float32)
        axes = _orthonormalize(columns.multiply(projections, thread_pool))
    return axes


def _orthonormalize(matrix: np.ndarray) -> np.ndarray:
    """Apply the Gram-Schmidt process to the columns, and drop those that depend on earlier ones."""
    vectors = matrix.T.astype(np.float64, order="C")
    min_norms = MIN_RELATIVE_NORM * np.sqrt((vectors**2).sum(axis=1))
    is_independent = np.zeros(len(vectors), bool)
    for index, vector in enumerate(vectors):
        norm = np.sqrt((vector**2).sum())
        if norm > min_norms[index]:
            is_independent[index] = True
            vector /= norm
            vectors[index + 1 :] -= (vectors[index + 1 :] * vector).sum(axis=1, keepdims=True) * vector
    return vectors[is_independent].T.astype(np.float32, order="C")


def _multiply_columns(lhs: np.ndarray, rhs: np.ndarray) -> np.ndarray:
    """Return the inner product of each pair of corresponding columns."""
    return (lhs * rhs).sum(axis=0)


def _divide_or_zero(numerator: np.ndarray, denominator: np.ndarray) -> np.ndarray:
    """Divide, with 0 for a problem that has converged."""
    return np.divide(numerator, denominator, out=np.zeros_like(numerator), where=denominator > 1e-20)
