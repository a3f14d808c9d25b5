"""Fit and prediction time of each training method, relative to the fastest peer that implements it."""

from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import numpy as np
from benchmarks.datasets import DatasetSpec, convert_to_counts, create_query_ids, generate_dataset
from benchmarks.libraries import ESTIMATOR_FACTORIES, INSTALLED_LIBRARIES, Workload
from benchmarks.timing import IS_QUICK, N_THREADS, measure_min_seconds
from sklearn import ensemble

import boostcore

from .common import print_header, print_row

N_COLUMNS = 28
N_ESTIMATORS = 60


class Method(NamedTuple):
    spec: DatasetSpec  # n_rows is replaced
    factories: dict[str, Callable]  # by library; each takes no argument and returns an estimator
    create_target: Callable = np.asarray  # transforms the synthetic target


def define_boosting_method(n_classes, create_target=np.asarray, is_ranking=False, **library_parameters):
    spec = DatasetSpec(0, N_COLUMNS, n_classes)
    workload = Workload(spec, N_ESTIMATORS, is_ranking=is_ranking).reduce_if_quick()
    factories = {
        library: partial(ESTIMATOR_FACTORIES[library], workload, **parameters)
        for library, parameters in library_parameters.items()
        if library in INSTALLED_LIBRARIES
    }
    return Method(spec, factories, create_target)


def define_scikit_learn_method(class_name, n_estimators, column_fraction=None):
    """Define a random forest, or AdaBoost if `column_fraction` is None."""
    n_estimators = 2 if IS_QUICK else n_estimators
    create_model = partial(getattr(boostcore, class_name), n_estimators=n_estimators, n_jobs=N_THREADS)
    create_peer = partial(getattr(ensemble, class_name), n_estimators=n_estimators)
    if column_fraction is not None:
        create_model = partial(create_model, colsample_bynode=column_fraction)
        create_peer = partial(create_peer, max_features=column_fraction, n_jobs=N_THREADS)
    spec = DatasetSpec(0, N_COLUMNS, 2 if class_name.endswith("Classifier") else 0)
    return Method(spec, {"boostcore": partial(create_model, verbose=0), "scikit-learn": create_peer})


METHODS = {
    "symmetric": define_boosting_method(2, boostcore={"grow_policy": "symmetric"}, catboost={}),
    "ordered": define_boosting_method(
        2,
        boostcore={"grow_policy": "symmetric", "boosting": "ordered"},
        catboost={"boosting_type": "Ordered"},
    ),
    "ranking": define_boosting_method(
        0, partial(np.digitize, bins=[0, 1, 2, 3]), is_ranking=True, boostcore={}, lightgbm={}, xgboost={}
    ),
    "quantile": define_boosting_method(
        0,
        boostcore={"objective": "quantile", "quantile": 0.8},
        lightgbm={"objective": "quantile", "alpha": 0.8},
        xgboost={"objective": "reg:quantileerror", "quantile_alpha": 0.8},
    ),
    "poisson": define_boosting_method(
        0,
        convert_to_counts,
        boostcore={"objective": "poisson"},
        lightgbm={"objective": "poisson"},
        xgboost={"objective": "count:poisson"},
    ),
    "dart": define_boosting_method(
        2,
        boostcore={"boosting": "dart"},
        lightgbm={"boosting_type": "dart"},
        xgboost={"booster": "dart", "rate_drop": 0.1, "skip_drop": 0.5},
    ),
    "adaboost": define_scikit_learn_method("AdaBoostClassifier", 15),
    "forest-classifier": define_scikit_learn_method("RandomForestClassifier", 100, 5 / N_COLUMNS),
    "forest-regressor": define_scikit_learn_method("RandomForestRegressor", 50, 9 / N_COLUMNS),
    "forest-all-columns": define_scikit_learn_method("RandomForestRegressor", 16, 1.0),
}


def add_arguments(parser):
    names = [name for name, method in METHODS.items() if len(method.factories) > 1]
    parser.add_argument("--methods", nargs="+", choices=names, default=names)
    parser.add_argument("--rows", nargs="+", type=int, default=[3_000, 30_000])


def measure_method(method, library, n_rows, seed):
    """Return the seconds of a fit and of a batch prediction."""
    data = generate_dataset(method.spec._replace(n_rows=n_rows), seed)
    X = np.nan_to_num(data.X)  # scikit-learn's AdaBoost rejects missing values
    model = method.factories[library]()
    fit = partial(model.fit, X, method.create_target(data.y))
    if type(model).__name__.endswith("Ranker"):
        qid = create_query_ids(len(X))
        fit = partial(fit, group=np.bincount(qid)) if library == "lightgbm" else partial(fit, qid=qid)
    fit_seconds = measure_min_seconds(fit, 0.5)
    predict = partial(getattr(model, "predict_proba", model.predict), np.nan_to_num(data.X_test))
    return fit_seconds, measure_min_seconds(predict, 0.15)


def print_table(options):
    headers = [f"{measure} ratio, {n:,} rows" for n in options.rows for measure in ("fit", "predict")]
    print_header(["method", "peers"], headers)
    for name in options.methods:
        method = METHODS[name]
        ratios = []
        for n_rows in options.rows:
            seconds = [measure_method(method, library, n_rows, options.seed) for library in method.factories]
            ratios.extend(np.min(seconds[1:], axis=0) / seconds[0])
        print_row(name, ", ".join(list(method.factories)[1:]), *ratios)
