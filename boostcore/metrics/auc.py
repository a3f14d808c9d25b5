"""Areas under the ROC and precision-recall curves. They sort all rows, so workers gather their scores."""

from abc import abstractmethod

import numpy as np

from boostcore.metrics.base import Metric
from boostcore.metrics.score_counts import count_sorted_scores
from boostcore.objectives.base import Loss
from boostcore.objectives.moments import get_per_output_arrays
from boostcore.runtime.thread_pool import ThreadPool


class AreaUnderCurve(Metric):
    """For several classes or labels, the one-vs-rest macro average over those with rows on both sides."""

    higher_is_better = True

    @abstractmethod
    def compute_area(self, positive_weight: np.ndarray, negative_weight: np.ndarray) -> float:
        """Return the area, from the weight of each side at each distinct score, in descending order."""

    def prepare(self, loss: Loss) -> None:
        y, weight = get_per_output_arrays(self.gather_target())
        self.is_positive = y == (np.arange(loss.n_outputs)[:, None] if self.task == "multiclass" else 1)
        self.weight = np.broadcast_to(1.0 if weight is None else weight, self.is_positive.shape)
        self.is_weighted = weight is not None
        has_weight = self.weight > 0
        has_positives = (has_weight & self.is_positive).any(axis=1)
        has_negatives = (has_weight & ~self.is_positive).any(axis=1)
        self.outputs = np.flatnonzero(has_positives & has_negatives).tolist()
        if not self.outputs:
            raise ValueError(
                f"eval_metric={self.name!r} requires an evaluation set with more than one class."
            )

    def evaluate(self, scores: np.ndarray, thread_pool: ThreadPool) -> float:
        scores = self.gather_rows(self.apply_link(scores) if self.task == "multiclass" else scores, axis=1)
        areas = thread_pool.map(lambda output, _: self._evaluate_output(scores[output], output), self.outputs)
        return float(np.mean(areas))

    def _evaluate_output(self, scores: np.ndarray, output: int) -> float:
        if not self.is_weighted:
            return self.compute_area(*_count_by_score(scores, self.is_positive[output]))
        order = np.argsort(-scores, stable=True)  # the order of ties affects the rounding of the sums
        sorted_scores = scores[order]
        weight = self.weight[output][order]
        positive_weight = weight * self.is_positive[output][order]
        tie_starts = np.flatnonzero(np.append(True, sorted_scores[1:] != sorted_scores[:-1]))
        return self.compute_area(
            np.add.reduceat(positive_weight, tie_starts),
            np.add.reduceat(weight - positive_weight, tie_starts),
        )


def _count_by_score(scores: np.ndarray, is_positive: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Count each side at each distinct score, in descending order. Sorting is far faster than `argsort`."""
    return count_sorted_scores(np.sort(scores.compress(is_positive)), np.sort(scores.compress(~is_positive)))


class RocAuc(AreaUnderCurve):
    def compute_area(self, positive_weight: np.ndarray, negative_weight: np.ndarray) -> float:
        true_positives = np.cumsum(positive_weight)
        concordant_weight = np.sum(negative_weight * (true_positives - positive_weight / 2))
        return float(concordant_weight / (true_positives[-1] * negative_weight.sum()))


class AveragePrecision(AreaUnderCurve):
    def compute_area(self, positive_weight: np.ndarray, negative_weight: np.ndarray) -> float:
        true_positives = np.cumsum(positive_weight)
        predicted_positives = np.cumsum(positive_weight + negative_weight)
        denominators = np.where(predicted_positives > 0, predicted_positives, 1)
        return float(np.sum(positive_weight * true_positives / denominators) / true_positives[-1])
