"""The time, peak memory and test loss of a fit with each objective, scheme, sampler and ensemble type."""

from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import numpy as np
from sklearn import metrics

import boostcore

from .datasets import DatasetSpec, convert_to_counts, create_query_ids, generate_dataset
from .timing import N_THREADS, _TimeAndMemoryBenchmark, set_unit

DENSE_SPEC = DatasetSpec(20_000, 20)
FRAME_SPEC = DatasetSpec(20_000, 22, container="frame")


class Task(NamedTuple):
    estimator: type
    create_target: Callable  # transforms the synthetic regression target
    compute_loss: Callable  # takes a model, X and the target


def create_loss_function(metric, method="predict"):
    return lambda model, X, y: metric(y, getattr(model, method)(X))


def get_query_arguments(y):
    return {"qid": create_query_ids(len(y))}


def convert_to_censored_times(y):
    time = np.exp(y / 3)
    censoring_time = np.linspace(0.5, 4, len(y))
    return np.column_stack([np.minimum(time, censoring_time), time <= censoring_time])


def compute_pinball_loss(y, predicted):
    return sum(
        metrics.mean_pinball_loss(y, predicted[:, index], alpha=quantile)
        for index, quantile in enumerate(QUANTILES)
    )


def compute_normal_loss(y, predicted):
    mean, std = predicted.T
    return np.mean(np.log(2 * np.pi * std**2) + ((y - mean) / std) ** 2) / 2


QUANTILES = (0.1, 0.9)
REGRESSION = Task(boostcore.BoostRegressor, np.asarray, create_loss_function(metrics.root_mean_squared_error))
COUNT_REGRESSION = REGRESSION._replace(
    create_target=convert_to_counts, compute_loss=create_loss_function(metrics.mean_poisson_deviance)
)
POSITIVE_REGRESSION = REGRESSION._replace(
    create_target=lambda y: np.exp(y / 3), compute_loss=create_loss_function(metrics.mean_gamma_deviance)
)
BINARY = Task(
    boostcore.BoostClassifier, lambda y: y > 0, create_loss_function(metrics.log_loss, "predict_proba")
)
MULTICLASS = BINARY._replace(create_target=partial(np.digitize, bins=[-1.5, -0.5, 0.5, 1.5]))
RANKING = Task(
    boostcore.BoostRanker,
    MULTICLASS.create_target,
    lambda model, X, y: 1 - model.score(X, y, **get_query_arguments(y)),
)
SURVIVAL = Task(boostcore.BoostSurvival, convert_to_censored_times, lambda model, X, y: 1 - model.score(X, y))

CASES = {
    **{name: (REGRESSION, {"objective": name}) for name in ("squared_error", "absolute_error", "huber")},
    "quantile": (
        REGRESSION._replace(compute_loss=create_loss_function(compute_pinball_loss)),
        {"objective": "quantile", "quantile": QUANTILES},
    ),
    "normal": (
        REGRESSION._replace(compute_loss=create_loss_function(compute_normal_loss)),
        {"objective": "normal"},
    ),
    **{name: (COUNT_REGRESSION, {"objective": name}) for name in ("poisson", "tweedie")},
    "gamma": (POSITIVE_REGRESSION, {"objective": "gamma"}),
    **{name: (BINARY, {"objective": name}) for name in ("logloss", "exponential", "focal")},
    **{name: (RANKING, {"objective": name}) for name in ("lambdamart", "pairwise")},
    **{name: (SURVIVAL, {"objective": name}) for name in ("cox", "aft")},
    **{name: (BINARY, {"boosting": name}) for name in ("ordered", "dart")},
    **{name: (BINARY, {"sampling": name, "subsample": 0.3}) for name in ("uniform", "goss", "mvs")},
    "column sampling": (BINARY, {"colsample_bynode": 0.5}),
    "symmetric": (BINARY, {"grow_policy": "symmetric"}),
    "first order": (BINARY, {"first_order": True}),
    "vector leaves": (MULTICLASS, {"vector_leaves": True}),
    "random forest": (REGRESSION._replace(estimator=boostcore.RandomForestRegressor), {"n_estimators": 5}),
    "adaboost": (BINARY._replace(estimator=boostcore.AdaBoostClassifier), {}),
    "target statistics": (BINARY, {"category_pairs": 4}),
    "default ensemble": (BINARY, {"n_estimators": "auto"}),
}
DATASET_SPECS = {"target statistics": FRAME_SPEC, "default ensemble": FRAME_SPEC._replace(n_rows=2_000)}


class Features(_TimeAndMemoryBenchmark):
    params = list(CASES)
    param_names = ("feature",)

    def setup(self, name):
        self.task, parameters = CASES[name]
        self.data = generate_dataset(DATASET_SPECS.get(name, DENSE_SPEC))
        model = self.task.estimator(**{"n_estimators": 40, "n_jobs": N_THREADS, **parameters})
        y = self.task.create_target(self.data.y)
        self.run = partial(
            model.fit, self.data.X, y, **(get_query_arguments(y) if self.task is RANKING else {})
        )

    @set_unit("loss")
    def track_loss(self, name):
        return float(
            self.task.compute_loss(self.run(), self.data.X_test, self.task.create_target(self.data.y_test))
        )
