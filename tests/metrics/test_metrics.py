import functools
import itertools
from dataclasses import replace

import numpy as np
import pytest
from reference.barrier_collective import run_on_row_shards
from reference.losses import CASES, LossCase, compute_total_loss, make_random_scores
from sklearn import metrics as sklearn_metrics

from boostcore.data.target import Target
from boostcore.metrics.registry import make_metrics
from boostcore.model.links import LINKS
from boostcore.runtime.thread_pool import get_thread_pool

BINARY = LossCase("logloss", "binary")
MULTICLASS = LossCase("logloss", "multiclass")
MULTILABEL = LossCase("logloss", "multilabel", n_targets=3)
RANKING = LossCase("lambdamart", "ranking")


def compute_error_rate(y, probabilities, sample_weight):
    y_pred = probabilities > 0.5 if probabilities.ndim == 1 else probabilities.argmax(axis=1)
    return sklearn_metrics.zero_one_loss(y, y_pred, sample_weight=sample_weight)


def wrap_with_one_hot(function):
    return lambda y, probabilities, **weight: function(np.eye(4)[y.astype(int)], probabilities, **weight)


def compute_pinball_loss(y, quantiles, **weight):
    pairs = zip(quantiles.T, (0.1, 0.9), strict=True)
    return np.mean(
        [sklearn_metrics.mean_pinball_loss(y, values, alpha=level, **weight) for values, level in pairs]
    )


def compute_f1(y, probabilities, sample_weight):
    y_pred = probabilities > 0.5 if probabilities.ndim == 1 else probabilities.argmax(axis=1)
    average = "binary" if probabilities.ndim == 1 else "macro"
    return sklearn_metrics.f1_score(y, y_pred, average=average, sample_weight=sample_weight)


def compute_pairwise_gini(y, predictions, sample_weight):
    weight = np.ones(len(y)) if sample_weight is None else sample_weight
    differences = np.subtract.outer(y, y) * np.outer(weight, weight)
    return (differences * np.sign(np.subtract.outer(predictions, predictions))).sum() / abs(differences).sum()


def compute_gini_from_auc(*pair, **weight):
    return 2 * sklearn_metrics.roc_auc_score(*pair, **weight) - 1


REFERENCE_METRICS = [
    (BINARY, "f1", compute_f1),
    (MULTICLASS, "f1", compute_f1),
    (BINARY, "gini", compute_gini_from_auc),
    (MULTICLASS, "gini", wrap_with_one_hot(compute_gini_from_auc)),
    (LossCase("poisson"), "gini", compute_pairwise_gini),
    (LossCase("poisson"), "rmsle", sklearn_metrics.root_mean_squared_log_error),
    (LossCase("squared_error"), "mape", sklearn_metrics.mean_absolute_percentage_error),
    (LossCase("squared_error"), "r2", sklearn_metrics.r2_score),
    (BINARY, "logloss", sklearn_metrics.log_loss),
    (BINARY, "auc", sklearn_metrics.roc_auc_score),
    (BINARY, "pr_auc", sklearn_metrics.average_precision_score),
    (BINARY, "brier", sklearn_metrics.brier_score_loss),
    (BINARY, "error", compute_error_rate),
    (MULTICLASS, "logloss", sklearn_metrics.log_loss),
    (MULTICLASS, "auc", wrap_with_one_hot(sklearn_metrics.roc_auc_score)),
    (MULTICLASS, "pr_auc", wrap_with_one_hot(sklearn_metrics.average_precision_score)),
    (
        MULTICLASS,
        "brier",
        wrap_with_one_hot(lambda *pair, **weight: 4 * sklearn_metrics.mean_squared_error(*pair, **weight)),
    ),
    (MULTICLASS, "error", compute_error_rate),
    (LossCase("squared_error"), "rmse", sklearn_metrics.root_mean_squared_error),
    (LossCase("squared_error"), "mae", sklearn_metrics.mean_absolute_error),
    (LossCase("poisson"), "rmse", sklearn_metrics.root_mean_squared_error),
    (LossCase("poisson"), "poisson", sklearn_metrics.mean_poisson_deviance),
    (LossCase("gamma"), "gamma", sklearn_metrics.mean_gamma_deviance),
    (LossCase("tweedie"), "tweedie", functools.partial(sklearn_metrics.mean_tweedie_deviance, power=1.5)),
    (LossCase("quantile", options={"quantile": (0.1, 0.9)}), "quantile", compute_pinball_loss),
    (
        LossCase("normal"),
        "mae",
        lambda y, mean_and_std, **weight: sklearn_metrics.mean_absolute_error(
            y, mean_and_std[:, 0], **weight
        ),
    ),
]


def evaluate_metric(eval_metric, loss, scores):
    return make_metrics(eval_metric, loss, loss.target)[0].evaluate(scores, get_thread_pool(2))


@pytest.mark.parametrize(
    ("case", "name", "reference_metric"),
    REFERENCE_METRICS,
    ids=[f"{case}-{name}" for case, name, _ in REFERENCE_METRICS],
)
@pytest.mark.parametrize("weighted", [False, True])
def test_metric_matches_scikit_learn_locally_and_distributed(case, name, reference_metric, weighted):
    target = case.make_target(700, weighted)
    loss = case.create_loss(target)
    scores = make_random_scores(loss).round(1)
    predictions = LINKS[loss.link].apply(scores.T).squeeze()
    actual = evaluate_metric(name, loss, scores)
    assert actual == pytest.approx(
        reference_metric(target.y.astype(float), predictions, sample_weight=target.weight), 1e-12
    )

    def run_worker(rows, collective):
        (metric,) = make_metrics(name, loss, target.take(rows), collective)
        return metric.evaluate(np.ascontiguousarray(scores[:, rows]), get_thread_pool(1))

    assert run_on_row_shards(run_worker, [0, 0, 1, 700]) == [actual] * 3


@pytest.mark.parametrize(
    "case",
    [case for case in CASES if case.objective in ("exponential", "focal", "huber", "normal", "aft", "cox")],
    ids=str,
)
def test_objective_metric_equals_mean_loss(case):
    target = case.make_target(weighted=True)
    loss = case.create_loss(target)
    scores = make_random_scores(loss)
    is_counted = target.event if case.objective == "cox" else ~np.isnan(target.y.T)
    expected = compute_total_loss(loss, scores) / np.sum(is_counted * target.weight)
    assert evaluate_metric(None, loss, scores) == pytest.approx(expected, rel=1e-10)


@pytest.mark.parametrize("name", ["logloss", "brier", "error", "auc", "f1", "gini"])
def test_metric_ignores_missing_labels(name):
    target = MULTILABEL.make_target(weighted=True)
    loss = MULTILABEL.create_loss(target)
    scores = make_random_scores(loss)
    values, weights = [], []
    for y, column in zip(target.y.T, scores, strict=True):
        is_observed = ~np.isnan(y)
        label_loss = BINARY.create_loss(Target(y=y[is_observed], weight=target.weight[is_observed]))
        values.append(evaluate_metric(name, label_loss, column[is_observed][None]))
        weights.append(1 if name in ("auc", "f1", "gini") else target.weight[is_observed].sum())
    assert evaluate_metric(name, loss, scores) == pytest.approx(np.average(values, weights=weights))


@pytest.mark.parametrize("case", [BINARY, MULTICLASS], ids=str)
@pytest.mark.parametrize("name", ["logloss", "brier", "error", "auc"])
def test_metric_is_equal_for_probability_and_log_odds_scores(case, name):
    loss = case.create_loss(case.make_target())
    scores = make_random_scores(loss)
    expected = evaluate_metric(name, loss, scores)
    probabilities = LINKS[loss.link].apply(scores.T).T.copy()
    loss.link = "probability"
    assert evaluate_metric(name, loss, probabilities) == pytest.approx(expected)


def test_rmse_does_not_overflow_on_large_targets():
    loss = LossCase("squared_error").create_loss(Target(y=np.array([1e200, -1e200])))
    assert evaluate_metric("rmse", loss, np.zeros((1, 2))) == pytest.approx(1e200)


@pytest.mark.parametrize("depth", [None, 1, 10, 500])
def test_ndcg_matches_scikit_learn_with_ties(depth, simd_level):
    target = RANKING.make_target(weighted=True)
    loss = RANKING.create_loss(target)
    scores = make_random_scores(loss).round(1)
    queries = [target.query == code for code in range(4)]
    values = [
        sklearn_metrics.ndcg_score([2 ** target.y[rows] - 1], scores[:, rows], k=depth) for rows in queries
    ]
    expected = np.average(values, weights=[target.weight[rows].mean() for rows in queries])
    assert evaluate_metric(f"ndcg@{depth}" if depth else "ndcg", loss, scores) == pytest.approx(expected)


@pytest.mark.parametrize("depth", [1, 3, 6])
def test_map_equals_mean_over_all_orders_of_ties(depth):
    y = np.array([0, 1, 2, 0, 1, 1.0])
    scores = np.array([2, 2, 1, 1, 1, 0.0])
    values = []
    for permutation in itertools.permutations(range(6)):
        is_relevant = y[np.lexsort((permutation, -scores))][:depth] > 0
        values.append(np.sum(is_relevant * is_relevant.cumsum() / np.arange(1, depth + 1)) / min(depth, 4))
    loss = RANKING.create_loss(Target(y=y, query=np.zeros(6, np.int64)))
    assert evaluate_metric(f"map@{depth}", loss, scores[None]) == pytest.approx(np.mean(values))


@pytest.mark.parametrize("name", ["ndcg", "map"])
def test_query_without_relevant_rows_scores_one(name):
    loss = RANKING.create_loss(Target(y=np.zeros(3), query=np.zeros(3, np.int64)))
    assert evaluate_metric(name, loss, np.zeros((1, 3))) == 1


@pytest.mark.parametrize(("objective", "sign"), [("cox", 1), ("aft", -1)])
def test_concordance_matches_pair_matrix(objective, sign):
    case = LossCase(objective, "survival")
    target = case.make_target(weighted=True)
    loss = case.create_loss(target)
    time, event = target.y, target.event
    scores = make_random_scores(loss).round(1)
    pairs = event[:, None] & ((time[:, None] < time) | ((time[:, None] == time) & ~event))
    concordance = (1 + sign * np.sign(scores.T - scores)) / 2
    expected = np.average(concordance, weights=pairs * np.outer(target.weight, target.weight))
    assert evaluate_metric("concordance", loss, scores) == pytest.approx(expected)


def test_custom_metric_receives_predictions_and_weights_and_declares_direction():
    def profit(y, prediction, sample_weight=None):
        return prediction.mean()

    profit.higher_is_better = True
    loss = BINARY.create_loss(BINARY.make_target(weighted=True))
    scores = make_random_scores(loss)
    eval_metrics = [
        sklearn_metrics.roc_auc_score,
        "auc",
        functools.partial(sklearn_metrics.log_loss),
        "logloss",
        profit,
    ]
    metrics = make_metrics(eval_metrics, loss, loss.target)
    values = [metric.evaluate(scores, get_thread_pool(1)) for metric in metrics]
    assert [metric.name for metric in metrics] == ["roc_auc_score", "auc", "log_loss", "logloss", "profit"]
    assert [metric.higher_is_better for metric in metrics] == [True, True, False, False, True]
    assert values[0:4:2] == pytest.approx(values[1:4:2])


@pytest.mark.parametrize(
    ("case", "eval_metric", "message"),
    [
        (BINARY, "rmse", "does not support task='binary'"),
        (BINARY, "aucpr", "called 'pr_auc'"),
        (BINARY, "brie", "Did you mean 'brier'"),
        (BINARY, "auc@3", "only ndcg and map"),
        (BINARY, ["auc", "auc"], "different names"),
        (BINARY, [], "one or more"),
        (BINARY, 3, "must be a name"),
        (BINARY, lambda y, prediction: 0.0, "requires a sample_weight"),
        (BINARY, lambda y, prediction, sample_weight: np.nan, "returned NaN"),
        (BINARY, lambda y, prediction, sample_weight: ("name", 1.0), "one number"),
        (RANKING, "ndcg@0", "depth"),
        (RANKING, "NDCG@5", "'ndcg@5'"),
        (LossCase("squared_error"), "poisson", "Supported metrics: rmse, mae"),
        (LossCase("poisson"), "gamma", "above 0"),
    ],
)
def test_make_metrics_rejects_invalid_metric(case, eval_metric, message):
    loss = case.create_loss(case.make_target(weighted=True))
    with pytest.raises((ValueError, TypeError), match=message):
        evaluate_metric(eval_metric, loss, make_random_scores(loss))


def test_make_metrics_rejects_invalid_evaluation_set():
    target = MULTICLASS.make_target()
    for y, eval_metric, message in [
        (target.y + 1, None, "class codes"),
        (target.y * 0, "auc", "more than one"),
    ]:
        with pytest.raises(ValueError, match=message):
            make_metrics(eval_metric, MULTICLASS.create_loss(target), replace(target, y=y))


@pytest.mark.parametrize(
    ("name", "y", "message"),
    [
        ("mape", [0.0, 1.0], "requires y != 0"),
        ("rmsle", [-0.5, 1.0], "requires y >= 0"),
        ("r2", [1.0, 1.0], "more than one distinct value"),
        ("gini", [1.0, 1.0], "more than one distinct value"),
    ],
)
def test_metric_rejects_target_outside_its_domain(name, y, message):
    loss = LossCase("squared_error").create_loss(Target(y=np.array(y)))
    with pytest.raises(ValueError, match=message):
        make_metrics(name, loss, loss.target)
