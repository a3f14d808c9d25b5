"""The normalized Gini coefficient. It sorts all rows, so workers gather their scores."""

import numpy as np

from boostcore.metrics.base import Metric
from boostcore.objectives.base import Loss
from boostcore.objectives.moments import get_per_output_arrays
from boostcore.runtime.thread_pool import ThreadPool


class Gini(Metric):
    """The area of the Lorenz curve of y in the order of the predictions, over that in the order of y.

    For classes this is 2 * AUC - 1. Several classes, labels or targets are averaged, except constant ones.
    """

    higher_is_better = True

    def prepare(self, loss: Loss) -> None:
        y, weight = get_per_output_arrays(self.gather_target())
        y = (y == np.arange(loss.n_outputs)[:, None] if self.task == "multiclass" else y).astype(np.float64)
        self.weight = np.broadcast_to(1.0 if weight is None else weight, y.shape)
        self.y = y
        outputs = [index for index in range(len(y)) if len(np.unique(y[index, self.weight[index] > 0])) > 1]
        if not outputs:
            raise ValueError("The metric 'gini' requires more than one distinct value of y.")
        self.max_areas = {output: self._compute_area(y[output], output) for output in outputs}

    def evaluate(self, scores: np.ndarray, thread_pool: ThreadPool) -> float:
        scores = self.gather_rows(self.apply_link(scores) if self.task == "multiclass" else scores, axis=1)
        ratios = [
            self._compute_area(scores[output], output) / area for output, area in self.max_areas.items()
        ]
        return float(np.mean(ratios))

    def _compute_area(self, sort_keys: np.ndarray, output: int) -> float:
        """Return a multiple of the area: the covariance of y and the mean rank of each tie of `sort_keys`."""
        weight = self.weight[output]
        ties = np.unique(sort_keys, return_inverse=True)[1]
        tie_weight = np.bincount(ties, weight)
        cumulative_weight = np.cumsum(tie_weight)
        centered_ranks = cumulative_weight - (tie_weight + cumulative_weight[-1]) / 2
        return float(np.sum(centered_ranks * np.bincount(ties, weight * self.y[output])))
