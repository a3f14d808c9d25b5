"""The search of effort="high": successive halving of many candidate members on shared folds."""

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

from boostcore.runtime.thread_pool import ThreadPool
from boostcore.training.auto.ensemble_trainer import EnsembleTrainer
from boostcore.training.auto.member import EnsembleMember, MemberResult

SEARCH_BATCH_SIZE = 4  # candidates that train concurrently
SCREENING_FOLD_FRACTION = 1 / 3
MIN_FINALISTS = 8
# No further batch of a stage starts after this fraction of time_limit. The remainder is for the refit.
SCREENING_BUDGET = 0.2
FINAL_BUDGET = 0.5


class SearchResult(NamedTuple):
    results: list[MemberResult]  # of the candidates to weight, all on the same folds
    trials: list[dict[str, Any]]  # for `chosen_`


def search_members(ensemble: EnsembleTrainer, candidates: Sequence[EnsembleMember]) -> SearchResult:
    """Screen all candidates on the first folds, and cross-validate the most useful ones on all folds."""
    n_folds = len(ensemble.prepared_folds)
    n_screening_folds = math.ceil(n_folds * SCREENING_FOLD_FRACTION)
    screened = _run_stage(ensemble, candidates, n_screening_folds, SCREENING_BUDGET)
    survivors = [result for result in screened if not result.is_eliminated]
    finalists = select_greedily(survivors, count_finalists(len(screened)), ensemble.thread_pool)
    validated = []
    if n_screening_folds < n_folds:
        validated = _run_stage(ensemble, [result.member for result in finalists], n_folds, FINAL_BUDGET)
    trials = [
        {
            "name": result.member.name,
            "n_folds": len(result.folds),
            "n_estimators": result.n_rounds,
            "score": result.score,
        }
        for result in screened + validated
    ]
    is_interrupted = ensemble.scheduler.is_stopped and len(validated) <= SEARCH_BATCH_SIZE
    return SearchResult(finalists if is_interrupted or not validated else validated, trials)


def count_finalists(n_candidates: int) -> int:
    """Return half of the candidates, but enough to average out the randomness of each."""
    return min(n_candidates, max(MIN_FINALISTS, math.ceil(n_candidates / 2)))


def _run_stage(
    ensemble: EnsembleTrainer, members: Sequence[EnsembleMember], n_folds: int, budget_fraction: float
) -> list[MemberResult]:
    """Cross-validate batches of members, until `budget_fraction` of the time limit has elapsed."""
    results: list[MemberResult] = []
    for start in range(0, len(members), SEARCH_BATCH_SIZE):
        if start and ensemble.scheduler.has_used_budget(budget_fraction):
            break
        results += ensemble.cross_validate_members(members[start : start + SEARCH_BATCH_SIZE], n_folds)
    return results


def select_greedily(
    results: Sequence[MemberResult], max_members: int, thread_pool: ThreadPool
) -> list[MemberResult]:
    """Repeatedly select the member that gives the mean of the selected members' scores the lowest loss.

    A member with a mediocre score is thereby preferred to a better one if its errors are more independent.
    """
    selected: list[MemberResult] = []
    remaining = list(results)

    def compute_loss(candidate: MemberResult) -> float:
        members = [*selected, candidate]
        fold_scores = [
            sum((fold.scores for fold in folds[1:]), folds[0].scores) / len(members)
            for folds in zip(*(member.folds for member in members), strict=True)
        ]
        return candidate.create_monitor().compute_loss(fold_scores, thread_pool)

    while remaining and len(selected) < max_members:
        losses = list(map(compute_loss, remaining))
        selected.append(remaining.pop(min(range(len(losses)), key=losses.__getitem__)))
    return selected
