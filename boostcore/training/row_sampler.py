"""Row sampling for one boosting round: uniform, Poisson bootstrap, GOSS and MVS.

GOSS is gradient-based one-side sampling, and MVS is minimal-variance sampling. Both prefer rows with large
gradients, and weight each selected row by the inverse of its selection probability.
"""

from typing import NamedTuple

import numpy as np

from boostcore.data.row_sample import sample_rows_stratified, to_local_rows
from boostcore.runtime.thread_pool import ThreadPool
from boostcore.training.backends import get_backend
from boostcore.training.problem import TrainingProblem
from boostcore.training.settings import TrainingSettings
from boostcore.tree.mvs_threshold import compute_mean_newton_step, find_mvs_threshold
from boostcore.tree.sampling_kernels import SamplingMethod, SamplingParams, compute_row_magnitudes

THRESHOLD_SAMPLE_SIZE = 4096  # rows from which GOSS and MVS estimate their thresholds
GOSS_TOP_FRACTION = 0.5  # fraction of the sample that consists of the rows with the largest gradients
MVS_RELATIVE_HESSIAN_FACTOR = 0.25  # c in sqrt(g^2 + c h^2), divided by the squared mean Newton step
MAX_MVS_HESSIAN_FACTOR = 1e30
N_BOOTSTRAP_PERIODS = 32  # the blocks that a forest samples from rows in time order


class GradientSample(NamedTuple):
    """The rows and gradients that one tree is grown on."""

    gradient_pairs: np.ndarray  # float32 (n_outputs, n_local_rows, 2), weighted; 0 for unselected rows
    row_mask: np.ndarray | None  # uint8 (n_local_rows,), or None if all rows are selected
    n_rows: int  # selected rows, summed over all workers
    can_overwrite: bool = False  # whether the learner may reuse the memory of `gradient_pairs`


class RowSampler:
    """Selects the rows of each round, by `settings.sampling` and `settings.subsample`."""

    def __init__(self, problem: TrainingProblem, settings: TrainingSettings) -> None:
        self.method = SamplingMethod[settings.sampling.upper()]
        self.fraction = settings.subsample
        self.collective = problem.collective
        self.query_ids = problem.target.query  # rows with the same ID are sampled together
        if self.method == SamplingMethod.BOOTSTRAP:  # or an out-of-bag row would have its copies in the bag
            self.query_ids = (
                problem.assign_time_blocks(N_BOOTSTRAP_PERIODS) if problem.is_time_ordered else problem.groups
            )
        self.row_offset = problem.row_offset
        self.n_total_rows = problem.n_total_rows
        self.backend = get_backend(settings.device)
        self.is_disabled = self.method == SamplingMethod.UNIFORM and self.fraction == 1
        self.is_gradient_based = self.method in (SamplingMethod.GOSS, SamplingMethod.MVS)
        if self.is_gradient_based:
            if self.query_ids is not None:
                raise ValueError(
                    f"sampling={settings.sampling!r} selects individual rows, but ranking requires whole "
                    'queries. Use sampling="uniform".'
                )
            sample_size = min(self.n_total_rows, THRESHOLD_SAMPLE_SIZE)
            global_rows = sample_rows_stratified(self.n_total_rows, sample_size)
            self.threshold_sample = to_local_rows(global_rows, self.row_offset, problem.data.n_rows)

    def sample_rows(
        self, gradient_pairs: np.ndarray, key: int, thread_pool: ThreadPool, out: np.ndarray
    ) -> GradientSample:
        """Select rows, and weight their gradient pairs.

        Parameters
        ----------
        gradient_pairs : ndarray of float32, shape (n_outputs, n_local_rows, 2)
            The gradients and hessians of all rows, on the backend's device.
        key : int
            Key of the random number stream.
        thread_pool : ThreadPool
            Runs the sampling kernel.
        out : ndarray of float32, shape (n_outputs, n_local_rows, 2)
            Receives the weighted gradient pairs. It may be `gradient_pairs` itself.

        Returns
        -------
        GradientSample
            Refers to `out`, or to the unchanged `gradient_pairs` if sampling is disabled.
        """
        if self.is_disabled:
            return GradientSample(gradient_pairs, None, self.n_total_rows)
        row_mask = self.backend.array_module.empty(gradient_pairs.shape[1], np.uint8)
        params = self._compute_params(gradient_pairs)
        self.backend.sampling_kernels.sample_rows(
            params, key, self.row_offset, self.query_ids, gradient_pairs, out, row_mask, thread_pool
        )
        n_local_selected = np.array([int(np.count_nonzero(row_mask))])
        return GradientSample(out, row_mask, int(self.collective.allreduce(n_local_selected)[0]))

    def _compute_params(self, gradient_pairs: np.ndarray) -> SamplingParams:
        if not self.is_gradient_based:
            return SamplingParams(self.method, probability=self.fraction)
        if len(self.threshold_sample) != gradient_pairs.shape[1]:
            gradient_pairs = gradient_pairs.take(self.threshold_sample, axis=1)
        local_pairs = self.backend.to_host(gradient_pairs)
        global_pairs = np.concatenate(self.collective.allgather(local_pairs), axis=1)
        if self.method == SamplingMethod.GOSS:
            return compute_goss_params(global_pairs, self.fraction)
        return compute_mvs_params(global_pairs, self.fraction)


def compute_goss_params(gradient_pairs: np.ndarray, fraction: float) -> SamplingParams:
    """Return GOSS parameters that select `fraction` of `gradient_pairs`, shape (n_outputs, n_rows, 2)."""
    magnitudes = np.sort(compute_row_magnitudes(gradient_pairs, 0.0))
    threshold = magnitudes[-1 - int(GOSS_TOP_FRACTION * fraction * len(magnitudes))]
    top_fraction = np.mean(magnitudes > threshold)
    probability = (fraction - top_fraction) / (1 - top_fraction)
    return SamplingParams(SamplingMethod.GOSS, probability=probability, threshold=threshold)


def compute_mvs_params(gradient_pairs: np.ndarray, fraction: float) -> SamplingParams:
    """Return MVS parameters that select `fraction` of `gradient_pairs`, shape (n_outputs, n_rows, 2)."""
    mean_step = compute_mean_newton_step(gradient_pairs)
    hessian_factor = min(MVS_RELATIVE_HESSIAN_FACTOR * mean_step**2, MAX_MVS_HESSIAN_FACTOR)
    magnitudes = compute_row_magnitudes(gradient_pairs, hessian_factor)
    threshold = find_mvs_threshold(magnitudes, fraction * len(magnitudes))
    return SamplingParams(SamplingMethod.MVS, threshold=threshold, hessian_factor=hessian_factor)
