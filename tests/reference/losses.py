"""NumPy and SciPy reference implementations of each loss, and small test problems."""

from dataclasses import dataclass, field

import numpy as np
from scipy import special, stats

from boostcore.data.target import Target
from boostcore.objectives.registry import make_loss
from boostcore.runtime.collective import SINGLE_PROCESS
from boostcore.runtime.thread_pool import get_thread_pool

N_CLASSES = 4
AFT_DISTRIBUTIONS = {"normal": stats.norm, "logistic": stats.logistic, "extreme": stats.gumbel_l}


@dataclass(frozen=True)
class LossCase:
    """An objective with a task and options, and a generator of valid targets for it."""

    objective: str
    task: str = "regression"
    options: dict = field(default_factory=dict)
    n_targets: int = 1

    def __str__(self):
        return "-".join(map(str, [self.objective, self.task, self.n_targets, *self.options.values()]))

    def create_loss(self, target, collective=SINGLE_PROCESS, objective=None):
        return make_loss(
            objective or self.objective,
            target,
            task=self.task,
            n_classes=N_CLASSES if self.task == "multiclass" else 0,
            options=self.options,
            collective=collective,
        )

    def make_target(self, n_rows=200, weighted=False, offset=False, seed=0):
        rng = np.random.default_rng(seed)
        shape = (n_rows,) if self.n_targets == 1 else (n_rows, self.n_targets)
        arrays = {"y": rng.gamma(2.0, 1.5, shape)}
        if self.task in ("binary", "multilabel"):
            arrays["y"] = (arrays["y"] > 3).astype(np.float32 if self.n_targets == 1 else np.float64)
        elif self.task == "multiclass":
            arrays["y"] = np.minimum(arrays["y"] // 2, N_CLASSES - 1).astype(np.float32)
        elif self.task == "ranking":
            arrays = {"y": arrays["y"] // 2, "query": rng.integers(0, n_rows // 45, n_rows)}
        elif self.task == "survival":
            arrays = {"y": np.ceil(arrays["y"] * 5), "event": rng.random(n_rows) < 0.7}
        elif self.objective in ("poisson", "tweedie"):
            arrays["y"] = arrays["y"] // 2
        if self.n_targets > 1:
            arrays["y"][rng.random(shape) < 0.2] = np.nan
        if weighted:
            weight = rng.lognormal(size=n_rows)
            arrays["weight"] = weight / weight.mean()
        if offset:
            arrays["offset"] = rng.normal(size=(n_rows, self.create_loss(Target(**arrays)).n_outputs)) / 2
        return Target(**arrays)


POINTWISE_CASES = [
    LossCase("squared_error"),
    LossCase("squared_error", n_targets=3),
    LossCase("logloss", "binary"),
    LossCase("logloss", "multiclass"),
    LossCase("logloss", "multilabel", n_targets=3),
    LossCase("ordinal", "binary"),
    LossCase("exponential", "binary"),
    LossCase("focal", "binary"),
    LossCase("focal", "multilabel", {"focal_gamma": 0.5}, 2),
    LossCase("absolute_error"),
    LossCase("absolute_error", n_targets=2),
    LossCase("huber", options={"huber_delta": 0.7}),
    LossCase("huber", n_targets=2),
    LossCase("quantile", options={"quantile": 0.8}),
    LossCase("quantile", options={"quantile": (0.1, 0.5, 0.9)}),
    LossCase("poisson"),
    LossCase("poisson", n_targets=2),
    LossCase("gamma"),
    LossCase("tweedie", options={"tweedie_power": 1.3}),
    LossCase("normal"),
    *(LossCase("aft", "survival", {"aft_distribution": name}) for name in AFT_DISTRIBUTIONS),
]
CASES = [
    *POINTWISE_CASES,
    LossCase("cox", "survival"),
    LossCase("lambdamart", "ranking"),
    LossCase("pairwise", "ranking"),
]


def compute_gradient_pairs(loss, scores, n_threads=1):
    out = np.full((*scores.shape, 2), np.nan, np.float32)
    loss.compute_gradients(scores, out, get_thread_pool(n_threads))
    return out


def make_random_scores(loss, seed=1):
    """Return the base score plus standard normal noise, of shape (n_outputs, n_rows)."""
    return loss.compute_base_score()[:, None] + np.random.default_rng(seed).normal(
        size=(loss.n_outputs, len(loss.target))
    )


def compute_row_losses(loss, scores):
    """Return the reference loss of each row and output, up to a term that is constant in the scores."""
    y = np.atleast_2d(loss.target.y.T).astype(float)
    error = scores - y
    margin = (2 * y - 1) * scores
    parameter = loss.formula.parameters[:, None] if loss.name != "cox" else None
    match loss.name:
        case "squared_error":
            return error**2 / 2
        case "logloss" if loss.task == "multiclass":
            return -np.take_along_axis(special.log_softmax(scores, axis=0), y.astype(int), axis=0)
        case "logloss" | "ordinal":
            return -special.log_expit(margin)
        case "exponential":
            return np.exp(-margin / 2)
        case "focal":
            return -(special.expit(-margin) ** parameter) * special.log_expit(margin)
        case "absolute_error":
            return abs(error)
        case "huber":
            return special.huber(parameter, error)
        case "quantile":
            return np.maximum(-parameter * error, (1 - parameter) * error)
        case "poisson":
            return np.exp(scores) - y * scores
        case "gamma":
            return y * np.exp(-scores) + scores
        case "tweedie":
            return np.exp((2 - parameter) * scores) / (2 - parameter) - y * np.exp(
                (1 - parameter) * scores
            ) / (1 - parameter)
        case "normal":
            return -stats.norm.logpdf(y, scores[0], np.exp(scores[1]))
        case "aft":
            noise = AFT_DISTRIBUTIONS[loss.distribution](scores, loss.formula.scale)
            return np.where(loss.target.event, np.log(y) - noise.logpdf(np.log(y)), -noise.logsf(np.log(y)))
        case "cox":
            at_risk = (y >= y.T) * get_weights(loss.target)
            return loss.target.event * (np.log(at_risk @ np.exp(scores[0])) - scores)


def get_weights(target):
    return np.ones(len(target)) if target.weight is None else target.weight


def compute_total_loss(loss, scores):
    return np.nansum(compute_row_losses(loss, scores) * get_weights(loss.target))


def compute_pairwise_gradient_pairs(relevance, scores, weight, use_ndcg_weights, depth=32):
    """Return one query's gradient pairs, from the matrix of all (more relevant, less relevant) rows."""
    rank = np.argsort(np.argsort(-scores, kind="stable"))
    score_difference = scores[:, None] - scores
    pair_weight = (relevance[:, None] > relevance) * np.outer(weight, weight) / weight.mean() ** 2
    if use_ndcg_weights and pair_weight.any():
        gain = 2**relevance - 1
        discount = 1 / np.log2(rank + 2)
        ideal_dcg = (np.sort(gain)[::-1] / np.log2(np.arange(len(gain)) + 2))[:depth].sum()
        pair_weight *= abs((gain[:, None] - gain) * (discount[:, None] - discount)) / ideal_dcg
        pair_weight *= np.minimum(rank[:, None], rank) < depth
        pair_weight /= 0.01 + abs(score_difference) if np.ptp(scores) else 1
    lambdas = pair_weight * special.expit(-score_difference)
    hessians = lambdas * special.expit(score_difference)
    scale = weight.mean() * np.log2(1 + 2 * lambdas.sum()) / (2 * lambdas.sum() or 1)
    return scale * np.column_stack([lambdas.sum(0) - lambdas.sum(1), hessians.sum(0) + hessians.sum(1)])
