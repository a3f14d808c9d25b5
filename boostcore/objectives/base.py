"""The interface between an objective and the trainer."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

from boostcore.data.target import Target
from boostcore.model.links import LINKS, Link
from boostcore.runtime.collective import SINGLE_PROCESS, Collective
from boostcore.runtime.thread_pool import ThreadPool

# Called as (output, out, thread_pool). Writes the gradient pairs of one output to float32 (1, n_rows, 2).
OutputGradientFunction = Callable[[int, np.ndarray, ThreadPool], None]


class Loss(ABC):
    """An objective bound to the training rows. Create one with `registry.make_loss`.

    Raw scores are float64 arrays of shape (n_outputs, n_rows) that include the offset. No result may
    depend on the thread count, the SIMD level or the partitioning of the rows among workers.

    Callers branch on the traits of a loss, never on its `name`, `link` or class. The traits are the
    boolean attributes below, which a subclass declares, and `link_traits`, which follow from the link that
    it declares.

    Attributes
    ----------
    name : str
        The value of the `objective` parameter. It is stored in the model.
    link : str
        A key of `model.links.LINKS`. `prepare` may set it.
    default_metric : str
        The metric for `eval_metric=None`.
    n_outputs : int
        The number of raw scores per row.
    tasks : tuple of str
        The supported values of `model.model.Task`.
    options : mapping
        The objective-specific parameters, with their defaults.
    gradient_scale : float
        Gradients are stored divided by this, so that they fit in float32 for targets of any magnitude.
    max_step : float
        The bound on a leaf value, before the learning rate, for losses whose hessian can vanish.
    quantization_tolerance : float
        The gradient or hessian of a unit-weight row may be quantized coarsely below this magnitude.
    is_custom : bool
        True if the gradients come from a user's `Objective`.
    is_pointwise : bool
        True if the loss is a sum of independent per-row terms. For a custom objective it depends on the
        task, so read it from the instance.
    estimates_mean : bool
        True for the built-in objectives that estimate the conditional mean of y, and so are sensitive
        to outliers.
    needs_leaf_refit : bool
        True if `refit_leaves` replaces the Newton step.
    prefers_vector_leaves : bool
        True if the outputs should share their trees, unless the user sets `vector_leaves`.
    has_risk_scores : bool
        True if a higher score of a survival loss means an earlier event, False if it means a later one.
    """

    name: str
    link: str
    default_metric: str
    n_outputs = 1
    tasks: tuple[str, ...] = ()
    options: Mapping[str, Any] = {}

    gradient_scale = 1.0
    max_step = np.inf
    quantization_tolerance = 0.0

    is_custom = False
    is_pointwise = True
    estimates_mean = False
    needs_leaf_refit = False
    prefers_vector_leaves = False
    has_risk_scores = False

    def __init__(
        self,
        target: Target,
        collective: Collective = SINGLE_PROCESS,
        task: str = "regression",
        n_classes: int = 0,
    ) -> None:
        self.target = target
        self.collective = collective
        self.task = task
        self.n_classes = n_classes

    @property
    def link_traits(self) -> Link:
        return LINKS[self.link]

    @property
    def hessian_factor(self) -> float:
        """The multiplier of the true hessian. It can be set only for the softmax and Poisson losses."""
        return 1.0

    def prepare(self, options: Mapping[str, Any]) -> None:  # noqa: B027
        """Read `options` and compute the statistics of the target. Called once, after `validate_target`."""

    def validate_target(self, target: Target, collective: Collective) -> None:
        """Raise ValueError if y of the training or evaluation rows is outside the objective's domain."""
        y = target.y
        is_not_finite = np.isinf(y) if y.ndim == 2 else ~np.isfinite(y)  # in 2-D, NaN is a missing value
        self.check_target_values(is_not_finite, "finite values of y", collective)
        if self.task == "multiclass":
            is_invalid = (y < 0) | (y >= self.n_classes) | (y != np.floor(y))
            self.check_target_values(is_invalid, f"class codes from 0 to {self.n_classes - 1}", collective)
        elif self.task in ("binary", "multilabel"):
            self.check_target_values((y != 0) & (y != 1) & ~np.isnan(y), "labels of 0 or 1", collective)

    def check_target_values(self, is_invalid: np.ndarray, requirement: str, collective: Collective) -> None:
        """Raise ValueError on all workers if any worker has an invalid target.

        The count is allreduced first, so that no worker blocks in a later collective call.

        Parameters
        ----------
        is_invalid : ndarray of bool, shape (n_rows,) or (n_rows, n_outputs)
            True for each local target outside the objective's domain.
        requirement : str
            The domain, for the error message, such as "non-negative times".
        collective : Collective
            The workers that hold the rows.
        """
        n_invalid = collective.allreduce(np.array([np.count_nonzero(is_invalid)], np.int64))[0]
        if n_invalid:
            raise ValueError(
                f"objective={self.name!r} requires {requirement}; y has {n_invalid} invalid value(s)."
            )

    @abstractmethod
    def compute_base_score(self) -> np.ndarray:
        """Return the constant raw score that, added to the offset, minimizes the loss.

        Returns
        -------
        ndarray of float64, shape (n_outputs,)
        """

    @abstractmethod
    def compute_gradients(self, scores: np.ndarray, out: np.ndarray, thread_pool: ThreadPool) -> None:
        """Write the weighted gradient and hessian of each row and output.

        Parameters
        ----------
        scores : ndarray of float64, shape (n_outputs, n_rows)
            The raw scores.
        out : ndarray of float32, shape (n_outputs, n_rows, 2)
            Receives the gradient divided by `gradient_scale`, then the non-negative hessian.
        thread_pool : ThreadPool
            The threads to use.
        """

    def get_per_output_gradient_function(
        self, scores: np.ndarray, thread_pool: ThreadPool
    ) -> OutputGradientFunction | None:
        """Return a function that computes the gradient pairs of one output at a time.

        Parameters
        ----------
        scores : ndarray of float64, shape (n_outputs, n_rows)
            The raw scores. Those of an output may be modified after the function was called for it.
        thread_pool : ThreadPool
            The threads for the computation that is common to all outputs.

        Returns
        -------
        OutputGradientFunction or None
            None if the loss supports only `compute_gradients`.
        """
        return None

    def update_smoothing(self, scores: np.ndarray) -> None:  # noqa: B027
        """Adapt the smoothing of later gradients, for losses whose exact gradients give poor splits.

        Parameters
        ----------
        scores : ndarray of float64, shape (n_outputs, n_rows)
            The current raw scores.
        """

    def refit_leaves(
        self,
        scores: np.ndarray,
        output: int,
        leaf_indices: np.ndarray,
        n_leaves: int,
        thread_pool: ThreadPool,
    ) -> np.ndarray:
        """Return the leaf values that minimize the loss. Available only if `needs_leaf_refit`.

        Parameters
        ----------
        scores : ndarray of float64, shape (n_outputs, n_rows)
            The raw scores without the new tree.
        output : int
            The index of the output to fit.
        leaf_indices : ndarray of int32, shape (n_rows,)
            The leaf of each row. Rows with an index outside [0, n_leaves) are ignored.
        n_leaves : int
            The number of leaves.
        thread_pool : ThreadPool
            The threads to use.

        Returns
        -------
        ndarray of float64, shape (n_leaves,)
            The value of each leaf before the learning rate; 0 for an empty leaf.
        """
        raise NotImplementedError(f"objective={self.name!r} does not support leaf refitting.")

    def compute_model_arrays(self, scores: np.ndarray) -> dict[str, np.ndarray]:
        """Return the arrays that prediction needs in addition to the trees.

        Parameters
        ----------
        scores : ndarray of float64, shape (n_outputs, n_rows)
            The final raw scores of the training rows.

        Returns
        -------
        dict of str to ndarray
            Entries for `Model.arrays`.
        """
        return {}
