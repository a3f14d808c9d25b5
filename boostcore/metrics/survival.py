"""Survival metrics that compare rows with each other."""

import numpy as np

from boostcore.metrics.base import Metric
from boostcore.metrics.rank_kernels import compute_concordant_weight
from boostcore.objectives.base import Loss
from boostcore.objectives.risk_sets import RiskSets
from boostcore.runtime.thread_pool import ThreadPool


class PartialLikelihood(Metric):
    """Cox's negative log partial likelihood, divided by the total weight of the events."""

    def prepare(self, loss: Loss) -> None:
        self.risk_sets = RiskSets(self.target.y, self.target.event, self.target.weight)
        self.total_weight = float(self.risk_sets.event_weights.sum())

    def evaluate(self, scores: np.ndarray, thread_pool: ThreadPool) -> float:
        return self.risk_sets.compute_total_loss(scores[0]) / self.total_weight


class Concordance(Metric):
    """Harrell's C-index. An event is compared with later times, and with censored rows of the same time."""

    higher_is_better = True

    def prepare(self, loss: Loss) -> None:
        target = self.gather_target()
        assert target.event is not None
        self.risk_sign = 1.0 if loss.has_risk_scores else -1.0
        # At equal times, a censored row ranks after an event.
        time_rank = 2 * np.unique(target.y, return_inverse=True)[1] + ~target.event
        self.order = np.argsort(-time_rank, kind="stable")
        negated_time_rank = -time_rank[self.order]
        n_later_rows = np.searchsorted(negated_time_rank, negated_time_rank)
        self.n_comparable_rows = (n_later_rows * target.event[self.order]).astype(np.int64)
        self.weight = np.ones(len(target)) if target.weight is None else target.weight[self.order]
        weight_prefix_sums = np.append(0, np.cumsum(self.weight))
        self.comparable_weight = float(np.sum(self.weight * weight_prefix_sums[self.n_comparable_rows]))
        if not self.comparable_weight:
            raise ValueError(
                "eval_metric='concordance' requires a comparable pair: an event, and a row that survives "
                "longer. The evaluation set has none."
            )

    def evaluate(self, scores: np.ndarray, thread_pool: ThreadPool) -> float:
        risks = self.risk_sign * self.gather_rows(scores[0])[self.order]
        risk_ranks = np.unique(risks, return_inverse=True)[1].astype(np.int64)
        concordant_weight = compute_concordant_weight(risk_ranks, self.n_comparable_rows, self.weight)
        return concordant_weight / self.comparable_weight
