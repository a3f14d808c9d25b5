"""The base class of the boosting schemes: training and validation scores, tree learners and grown trees."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from typing import TypeVar

import numpy as np

from boostcore.data.binning.binned_table import BinnedTable
from boostcore.model.forest import Forest
from boostcore.objectives.base import Loss
from boostcore.objectives.base_score import broadcast_base_score
from boostcore.runtime.cached_property import unlocked_cached_property
from boostcore.runtime.random import derive_key
from boostcore.runtime.thread_pool import ThreadPool, get_thread_pool
from boostcore.training.backends import get_backend
from boostcore.training.features import Features
from boostcore.training.linear_leaves.feature_values import FeatureValues
from boostcore.training.problem import TrainingProblem
from boostcore.training.row_sampler import RowSampler
from boostcore.training.settings import TrainingSettings
from boostcore.training.tree_learner import TreeLearner, add_tree_scores, apply_tree_to_all_rows
from boostcore.tree.backend import CPU_BACKEND
from boostcore.tree.leaf_operations import write_leaf_indices
from boostcore.tree.partition import RowPartition
from boostcore.tree.tree import Tree, build_forest

ResultT = TypeVar("ResultT")

# From this row count on, parallelism within one tree is about as efficient as one tree per thread.
MIN_ROWS_FOR_PARALLEL_TREE = 50_000
MIN_HISTOGRAM_UPDATES_PER_THREAD = 120_000  # in the root histogram; less work does not amortize a thread


def get_pool_for_tree(binned: BinnedTable, thread_pool: ThreadPool) -> ThreadPool:
    """Return `thread_pool`, or a smaller pool if the work per split would not amortize synchronization."""
    n_sparse_entries = 0 if binned.sparse_entries is None else binned.sparse_entries.nnz
    cost = binned.n_rows * binned.layout.n_columns + n_sparse_entries + 20 * binned.layout.n_total_bins
    # Rounded down to a power of two, and at least 1.
    max_threads = 1 << max(0, (cost // MIN_HISTOGRAM_UPDATES_PER_THREAD).bit_length() - 1)
    return thread_pool if max_threads >= thread_pool.n_threads else get_thread_pool(max_threads)


class ScoreUpdater:
    """Maintains the raw scores of rows that the trees are not grown on.

    Parameters
    ----------
    binned : BinnedTable
        The rows, binned with the bin edges of the training rows.
    scores : ndarray of float64, shape (n_outputs, n_rows)
        The initial raw scores. `add_tree` updates them in place.
    thread_pool : ThreadPool
        Runs the kernels.
    """

    def __init__(self, binned: BinnedTable, scores: np.ndarray, thread_pool: ThreadPool) -> None:
        self.partition = RowPartition(binned, thread_pool)
        self.binned = binned
        self.scores = scores
        self.thread_pool = thread_pool

    @unlocked_cached_property
    def _feature_values(self) -> FeatureValues:
        assert self.binned.source_table is not None
        return FeatureValues(self.binned.source_table, self.binned.allocate)

    def add_tree(self, tree: Tree) -> None:
        apply_tree_to_all_rows(self.partition, tree.node_buffer)
        if tree.terms is None:
            add_tree_scores([self.partition], tree, self.scores)
            return
        leaf_indices = np.empty(self.binned.n_rows, np.int32)
        write_leaf_indices([self.partition], tree.node_buffer, leaf_indices)
        self._feature_values.add_tree_scores(tree, leaf_indices, self.scores, self.thread_pool)


class BoostingScheme(ABC):
    """Adds rounds of trees to an ensemble, and keeps the training and validation scores up to date.

    Parameters
    ----------
    problem : TrainingProblem
        The targets, objective and evaluation sets.
    features : Features
        The binned training and validation rows.
    settings : TrainingSettings
        The resolved hyperparameters.
    thread_pool : ThreadPool
        All threads that the scheme may use.

    Attributes
    ----------
    can_resume : bool
        True if the raw scores are the scheme's entire state, so that a warm start needs only
        `set_initial_scores`. Otherwise a warm start must retrain the initial rounds.
    needs_rounds : bool
        True if a checkpoint reads `rounds`. Otherwise a scheme may store its trees only in another form.
    scores : ndarray of float64, shape (n_outputs, n_local_rows)
        The raw scores of the training rows, including the offset, on the backend's device.
    rounds : list of sequence of Tree
        The trees of each round, as they were grown. Use `get_rounds` for their final leaf values.
    full_pool, thread_pool : ThreadPool
        All threads, and the possibly smaller pool that grows one tree.
    """

    can_resume = True
    needs_rounds = False

    def __init__(
        self,
        problem: TrainingProblem,
        features: Features,
        settings: TrainingSettings,
        thread_pool: ThreadPool,
    ) -> None:
        self.problem = problem
        self.settings = settings
        self.backend = get_backend(settings.device)
        self.loss = self.create_loss()
        self.binned = self.backend.prepare_binned_table(
            features.binned, features.table, self.loss.n_outputs, thread_pool
        )
        self.full_pool = thread_pool
        if self.backend is CPU_BACKEND:
            thread_pool = get_pool_for_tree(self.binned, thread_pool)
        self.thread_pool = thread_pool
        self.link = self.loss.link
        self.base_score = self.compute_base_score()
        self.scores = self.backend.array_module.asarray(broadcast_base_score(self.base_score, problem.target))
        self.score_updaters = [
            ScoreUpdater(binned, broadcast_base_score(self.base_score, evaluation_set.target), thread_pool)
            for binned, evaluation_set in zip(features.evaluation, problem.evaluation_sets, strict=True)
        ]
        self.sampler = RowSampler(problem, settings)
        self.rounds: list[Sequence[Tree]] = []
        self._learners: dict[int | None, TreeLearner] = {}
        self.initialize_state()

    def create_loss(self) -> Loss:
        return self.problem.create_loss()

    def compute_base_score(self) -> np.ndarray:
        """Return the initial raw score of each output, shape (n_outputs,)."""
        return self.loss.compute_base_score()

    @abstractmethod
    def initialize_state(self) -> None:
        """Raise ValueError for an unsupported loss or target, and set up the subclass's state."""

    @abstractmethod
    def boost_one_round(self, round_index: int) -> bool:
        """Grow the trees of one round, and update the training and validation scores.

        Parameters
        ----------
        round_index : int
            Zero-based, and counting the rounds of any initial model. It selects the random streams.

        Returns
        -------
        bool
            False if no round was added because further rounds cannot improve the model.
        """

    def get_rounds(self, n_rounds: int) -> Sequence[Sequence[Tree]]:
        """Return the trees of the first `n_rounds` rounds, with their leaf values after the last of them."""
        return self.rounds[:n_rounds]

    def build_forest(self, n_discarded_rounds: int) -> Forest:
        """Return the ensemble as it was before the last `n_discarded_rounds` rounds."""
        rounds = self.get_rounds(len(self.rounds) - n_discarded_rounds)
        return build_forest(rounds, self.base_score, self.binned.bin_edges, self.gain_scale, self.full_pool)

    @property
    def gain_scale(self) -> float:
        """The factor that converts the grower's split gains to units of the loss."""
        return min(self.loss.gradient_scale * self.loss.gradient_scale, 1e300)

    def get_model_arrays(self) -> dict[str, np.ndarray]:
        """Return the scheme's entries of `Model.arrays`."""
        return {}

    def get_validation_scores(self) -> list[np.ndarray]:
        """Return the raw scores of each evaluation set, shape (n_outputs, n_rows), without copying them."""
        return [updater.scores for updater in self.score_updaters]

    def set_initial_scores(self, scores: np.ndarray, validation_scores: Sequence[np.ndarray]) -> None:
        """Continue from the raw scores of an initial model. Requires `can_resume`.

        The scores include that model's base score, so `base_score` becomes zero.

        Parameters
        ----------
        scores : ndarray of float64, shape (n_outputs, n_local_rows)
            The raw scores of the training rows, on the host.
        validation_scores : sequence of ndarray of float64, shape (n_outputs, n_rows)
            The raw scores of each evaluation set.
        """
        self.scores[:] = self.backend.array_module.asarray(scores)
        for updater, initial_scores in zip(self.score_updaters, validation_scores, strict=True):
            updater.scores[:] = initial_scores
        self.base_score = np.zeros(self.loss.n_outputs)

    def get_state(self) -> dict[str, np.ndarray]:
        """Return the host arrays, other than `rounds`, that `set_state` needs to resume training.

        The arrays are not copies: the next round may modify them. A scheme that supports several workers
        must also resume without them.
        """
        return {}

    @abstractmethod
    def set_state(self, rounds: Sequence[Sequence[Tree]], state: Mapping[str, np.ndarray]) -> None:
        """Restore a scheme, so that further rounds are bitwise identical to those of an uninterrupted fit.

        Parameters
        ----------
        rounds : sequence of sequence of Tree
            The `rounds` of a scheme with the same problem, features and settings. The caller must have
            validated the trees, because the kernels do not. This scheme may have the first rounds already.
        state : dict of ndarray
            That scheme's `get_state()`, or empty to recompute those arrays from the trees.

        Raises
        ------
        ValueError
            If an array of `state` is missing, or has the wrong shape or dtype.
        """

    def derive_round_key(self, round_index: int, stream_label: int | str) -> int:
        """Return the key of one random stream of a round. Changing a label changes the fitted models."""
        return derive_key(self.settings.random_state, round_index, stream_label)

    def update_validation_scores(self, trees: Sequence[Tree]) -> None:
        for updater in self.score_updaters:
            for tree in trees:
                updater.add_tree(tree)

    def get_learner(self, thread_index: int | None = None) -> TreeLearner:
        """Return the single-threaded learner of `thread_index`, or for None the one on `thread_pool`."""
        if thread_index not in self._learners:
            thread_pool = self.thread_pool if thread_index is None else get_thread_pool(1)
            self._learners[thread_index] = self.create_learner(self.settings, thread_pool)
        return self._learners[thread_index]

    def release_learners(self) -> None:
        """Free the learners' histograms and partitions. A later round creates new learners."""
        self._learners.clear()

    def create_learner(self, settings: TrainingSettings, thread_pool: ThreadPool) -> TreeLearner:
        quantization_tolerance = self.loss.quantization_tolerance * self.problem.typical_sample_weight
        return TreeLearner(
            self.binned, self.loss, settings, thread_pool, quantization_tolerance, self.problem.data.n_columns
        )

    def grow_trees(self, grow_tree: Callable[[int, TreeLearner], ResultT], indices: range) -> list[ResultT]:
        """Call `grow_tree(index, learner)` for independent trees, and return the results in order.

        Each thread grows whole trees, unless that would leave threads idle on a large table.
        """
        n_threads = self.full_pool.n_threads
        is_balanced = len(indices) % n_threads == 0 or len(indices) >= 4 * n_threads
        if (
            len(indices) > 1
            and self.backend is CPU_BACKEND
            and self.problem.collective.world_size == 1
            and (is_balanced or self.binned.n_rows < MIN_ROWS_FOR_PARALLEL_TREE)
        ):
            return self.full_pool.map(
                lambda index, thread_index: grow_tree(index, self.get_learner(thread_index)), indices
            )
        return [grow_tree(index, self.get_learner()) for index in indices]


def get_state_array(state: Mapping[str, np.ndarray], name: str, shape: tuple[int, ...]) -> np.ndarray:
    """Return `state[name]`, or raise ValueError unless it is a float64 array of the expected shape."""
    if name not in state:
        raise ValueError(f"state must contain the array {name!r}; got {sorted(state)}.")
    array = state[name]
    if array.shape != shape or array.dtype != np.float64:
        raise ValueError(
            f"state[{name!r}] must be float64 of shape {shape}; got {array.dtype} of shape {array.shape}."
        )
    return array
