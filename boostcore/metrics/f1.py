"""The F1 score of the predicted classes."""

import numpy as np

from boostcore.metrics.pointwise import ErrorRate
from boostcore.runtime.exact_sum import compute_exact_sums
from boostcore.runtime.thread_pool import ThreadPool


class F1Score(ErrorRate):
    """For several classes or labels, the macro average over those that occur or are predicted."""

    higher_is_better = True

    def evaluate(self, scores: np.ndarray, thread_pool: ThreadPool) -> float:
        positives = np.arange(len(scores))[:, None] if self.task == "multiclass" else 1
        is_true, is_predicted = self.y_true == positives, self.predict_classes(scores) == positives
        # The outcome is 0 for a true negative, 1 for a false positive or negative, and 2 for a true positive.
        groups = 3 * np.arange(len(scores))[:, None] + is_true + is_predicted
        weight = np.broadcast_to(self.weight, groups.shape)
        totals = compute_exact_sums(weight.ravel(), groups.ravel(), 3 * len(scores), self.collective)
        _, errors, true_positives = totals.reshape(-1, 3).T
        denominators = true_positives + errors / 2
        is_defined = denominators > 0
        return (
            float(np.mean(true_positives[is_defined] / denominators[is_defined])) if is_defined.any() else 0.0
        )
