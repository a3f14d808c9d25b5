import math

import numpy as np
import pytest
from reference.barrier_collective import run_on_row_shards

from boostcore.data.target import Target
from boostcore.objectives.custom import Objective
from boostcore.objectives.registry import OBJECTIVES, get_loss_class, make_loss
from boostcore.runtime.collective import SINGLE_PROCESS
from boostcore.runtime.fixed_point_sum import compute_fixed_point_sum


class ResidualObjective(Objective):
    def gradients(self, y, scores):
        return scores - y, 1.0


@pytest.mark.parametrize(
    ("trait", "expected"),
    [
        ("estimates_mean", {"squared_error", "poisson", "gamma", "tweedie", "normal"}),
        ("needs_leaf_refit", {"absolute_error", "quantile", "huber"}),
    ],
)
def test_get_loss_class_provides_traits_without_data(trait, expected):
    assert {name for name in OBJECTIVES if getattr(get_loss_class(name), trait)} == expected
    assert not getattr(get_loss_class(ResidualObjective()), trait)


@pytest.mark.parametrize("task", ["regression", "binary", "ranking"])
def test_custom_loss_traits_depend_on_task(task):
    loss = make_loss(ResidualObjective(), Target(y=np.array([0.0, 1.0])), task=task)
    assert loss.is_custom
    assert loss.is_pointwise == (task != "ranking")
    assert loss.link_traits.has_logit_scores == (task == "binary")


@pytest.mark.parametrize(
    ("objective", "options", "message"),
    [
        ("binary:logistic", {}, "called 'logloss'"),
        ("Quantile:alpha=0.9", {}, "'quantile'"),
        ("RMSE", {}, "called 'squared_error'"),
        ("poison", {}, "Did you mean 'poisson'"),
        ("focal", {}, "does not support task='regression'"),
        (len, {}, "boostcore.Objective"),
        ("squared_error", {"quantile": 0.9}, "quantile has no effect.*objective='quantile'"),
        ("quantile", {"quantile": [0.9, 0.1]}, "increasing order"),
        ("quantile", {"quantile": 1}, "between 0 and 1"),
        ("quantile", {"quantile": "high"}, "a level"),
        ("huber", {"huber_delta": 0}, "huber_delta must be a number above 0"),
        ("tweedie", {"tweedie_power": 2}, "tweedie_power"),
    ],
)
def test_make_loss_rejects_invalid_objective_with_hint(objective, options, message):
    with pytest.raises((ValueError, TypeError), match=message):
        make_loss(objective, Target(y=np.arange(3.0)), task="regression", options=options)


@pytest.mark.parametrize(
    ("objective", "task", "fields", "message"),
    [
        ("squared_error", "regression", {"y": [1, np.nan]}, "finite"),
        ("squared_error", "regression", {"y": [[1, np.nan], [2, np.nan]]}, "Column 1"),
        ("squared_error", "regression", {"y": [1.0, 2], "offset": [[0, 0], [0, 0]]}, "offset needs 1"),
        ("normal", "regression", {"y": [1.0, 2], "offset": [[0], [0]]}, "offset needs 2"),
        ("normal", "regression", {"y": [[1.0, 2], [2, 3]]}, "one column"),
        ("poisson", "regression", {"y": [1.0, -1]}, "non-negative"),
        ("gamma", "regression", {"y": [1.0, 0]}, "above 0"),
        ("logloss", "binary", {"y": [1.0, 2]}, "0 or 1"),
        ("logloss", "multiclass", {"y": [1.0, 3]}, "class codes"),
        ("lambdamart", "ranking", {"y": [1.0, -1], "query": [0, 0]}, "non-negative"),
        ("pairwise", "ranking", {"y": [1.0, 0]}, "qid"),
        ("cox", "survival", {"y": [1.0, 2], "event": [False, False]}, "at least one event"),
        ("aft", "survival", {"y": [1.0, 0], "event": [True, True]}, "above 0"),
    ],
)
def test_make_loss_rejects_targets_outside_domain(objective, task, fields, message):
    target = Target(**{name: np.array(values) for name, values in fields.items()})
    with pytest.raises(ValueError, match=message):
        make_loss(objective, target, task=task, n_classes=3, options={"quantile": None})


def test_invalid_target_on_one_worker_raises_on_all_workers():
    def run_worker(rows, collective):
        with pytest.raises(ValueError, match="non-negative"):
            make_loss("poisson", Target(y=rows - 1.0), task="regression", collective=collective)

    run_on_row_shards(run_worker, [0, 2, 4])


@pytest.mark.parametrize("magnitude", [1e-250, 1, 1e300])
def test_fixed_point_sum_is_accurate_and_order_independent(magnitude, rng):
    values = rng.lognormal(size=9000) * rng.choice([-magnitude, magnitude, magnitude], 9000)
    assert compute_fixed_point_sum(values, SINGLE_PROCESS) == compute_fixed_point_sum(
        np.sort(values), SINGLE_PROCESS
    )
    assert compute_fixed_point_sum(values, SINGLE_PROCESS) == pytest.approx(
        math.fsum(values), rel=1e-14, abs=0
    )
    assert math.isnan(compute_fixed_point_sum(np.append(values, np.inf), SINGLE_PROCESS))
