"""The interface between an evaluation metric and the trainer."""

from abc import ABC, abstractmethod
from dataclasses import fields

import numpy as np

from boostcore.data.target import Target
from boostcore.model.links import LINKS
from boostcore.objectives.base import Loss
from boostcore.runtime.collective import Collective
from boostcore.runtime.thread_pool import ThreadPool


class Metric(ABC):
    """A metric bound to one evaluation set. Create one with `registry.make_metrics`.

    An instance reuses its buffers, so it is not thread-safe. No result depends on the thread count, the
    SIMD level or the partitioning of the rows among workers.

    Attributes
    ----------
    name : str
        The name in the training history.
    higher_is_better : bool
        The direction of improvement.
    is_log_density : bool
        True if the value is a negative log density, in nats. It then has no lower bound, so only
        differences between values are meaningful.
    """

    higher_is_better = False

    def __init__(self, name: str, loss: Loss, target: Target, collective: Collective) -> None:
        self.name = name
        self.is_log_density = name == "normal"
        self.task = loss.task
        self.target = target
        self.collective = collective
        self.link_traits = loss.link_traits
        self.prepare(loss)

    @abstractmethod
    def prepare(self, loss: Loss) -> None:
        """Precompute everything that does not depend on the scores, since `evaluate` runs every round."""

    @abstractmethod
    def evaluate(self, scores: np.ndarray, thread_pool: ThreadPool) -> float:
        """Return the value of the metric over the rows of all workers.

        Parameters
        ----------
        scores : ndarray of float64, shape (n_outputs, n_rows)
            The C-contiguous raw scores of the local rows, including the offset.
        thread_pool : ThreadPool
            The threads to use.

        Returns
        -------
        float
        """

    def apply_link(self, scores: np.ndarray) -> np.ndarray:
        """Convert raw scores to predictions, both of shape (n_outputs, n_rows)."""
        if self.link_traits is LINKS["identity"]:
            return scores
        return np.ascontiguousarray(self.link_traits.apply(scores.T).T)

    def gather_rows(self, values: np.ndarray, axis: int = 0) -> np.ndarray:
        """Concatenate the rows of all workers along `axis`, for a metric that is not a sum over rows."""
        if self.collective.world_size == 1:
            return values
        return np.concatenate(self.collective.allgather(values), axis)

    def gather_target(self) -> Target:
        """Return the target of the rows of all workers."""
        arrays = {field.name: getattr(self.target, field.name) for field in fields(self.target)}
        return Target(
            **{name: self.gather_rows(array) for name, array in arrays.items() if array is not None}
        )
