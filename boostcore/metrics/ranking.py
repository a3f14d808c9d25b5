"""Ranking metrics, as weighted means over queries. All rows of a query must be on the same worker."""

from abc import abstractmethod

import numpy as np

from boostcore.metrics.base import Metric
from boostcore.metrics.rank_kernels import score_queries
from boostcore.objectives.base import Loss
from boostcore.objectives.query_groups import QueryGroups
from boostcore.runtime.fixed_point_sum import compute_fixed_point_sum
from boostcore.runtime.thread_pool import ThreadPool


class RankingMetric(Metric):
    """A query without relevant rows scores 1, since every order of it is optimal."""

    higher_is_better = True
    use_precision: bool

    @abstractmethod
    def compute_gain_and_ideal(self) -> tuple[np.ndarray, np.ndarray]:
        """Return the gain of each row, and the result of `score_queries` for each query in ideal order."""

    def prepare(self, loss: Loss) -> None:
        self.queries = QueryGroups(self.target)
        max_query_size = len(self.queries.discount)
        self.depth = min(int(self.name.partition("@")[2] or max_query_size), max_query_size)
        self.gain, ideal_totals = self.compute_gain_and_ideal()
        query_weight = self.queries.query_weight
        self.normalized_weight = query_weight / np.where(ideal_totals > 0, ideal_totals, 1)
        self.no_relevant_query_weight = query_weight * (ideal_totals == 0)
        self.total_weight = compute_fixed_point_sum(query_weight, self.collective)

    def evaluate(self, scores: np.ndarray, thread_pool: ThreadPool) -> float:
        totals = score_queries(
            self.queries, self.gain, scores[0], self.depth, self.use_precision, thread_pool
        )
        weighted_values = totals * self.normalized_weight + self.no_relevant_query_weight
        return compute_fixed_point_sum(weighted_values, self.collective) / self.total_weight


class Ndcg(RankingMetric):
    use_precision = False

    def compute_gain_and_ideal(self) -> tuple[np.ndarray, np.ndarray]:
        gain = self.queries.compute_normalized_gain(self.depth)
        return gain, self.queries.sum_per_query(gain) > 0


class MeanAveragePrecision(RankingMetric):
    use_precision = True

    def compute_gain_and_ideal(self) -> tuple[np.ndarray, np.ndarray]:
        gain = (self.queries.relevance > 0) * 1.0
        return gain, np.minimum(self.queries.sum_per_query(gain), self.depth)
