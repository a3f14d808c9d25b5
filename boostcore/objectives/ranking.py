"""Pairwise ranking losses. All rows of a query must be on the same worker."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from boostcore.data.target import Target
from boostcore.objectives.base import Loss
from boostcore.objectives.classification import MAX_LOG_ODDS_STEP
from boostcore.objectives.pairwise_kernel import TRUNCATION_DEPTH, PairwiseKernel
from boostcore.objectives.query_groups import QueryGroups
from boostcore.runtime.collective import Collective
from boostcore.runtime.thread_pool import ThreadPool


class RankingLoss(Loss):
    link = "identity"
    default_metric = "ndcg@10"
    tasks = ("ranking",)
    max_step = MAX_LOG_ODDS_STEP
    is_pointwise = False
    kernel: PairwiseKernel

    def validate_target(self, target: Target, collective: Collective) -> None:
        super().validate_target(target, collective)
        self.check_target_values(target.y < 0, "non-negative relevance values", collective)

    def compute_base_score(self) -> np.ndarray:
        return np.zeros(1)

    def compute_gradients(self, scores: np.ndarray, out: np.ndarray, thread_pool: ThreadPool) -> None:
        self.kernel.compute_gradients(scores, out, thread_pool)


class LambdaMart(RankingLoss):
    name = "lambdamart"

    def prepare(self, options: Mapping[str, Any]) -> None:
        queries = QueryGroups(self.target)
        gain = queries.compute_normalized_gain(TRUNCATION_DEPTH)
        self.kernel = PairwiseKernel(queries, gain, use_ndcg_weights=True)


class Pairwise(RankingLoss):
    name = "pairwise"

    def prepare(self, options: Mapping[str, Any]) -> None:
        queries = QueryGroups(self.target)
        # Unlike the relevance values themselves, their ranks remain distinct in float32.
        relevance_ranks = np.unique(queries.relevance, return_inverse=True)[1]
        self.kernel = PairwiseKernel(queries, relevance_ranks, use_ndcg_weights=False)
