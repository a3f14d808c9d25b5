"""Time of SHAP values, relative to XGBoost and CatBoost."""

from functools import partial

import numpy as np
from benchmarks.datasets import DatasetSpec, generate_dataset
from benchmarks.libraries import (
    INSTALLED_LIBRARIES,
    Workload,
    create_boostcore,
    create_catboost,
    create_xgboost,
)
from benchmarks.timing import N_THREADS, measure_min_seconds

from .common import print_header, print_row

WORKLOAD = Workload(DatasetSpec(40_000, 28), 100).reduce_if_quick()
N_BACKGROUND_ROWS = 100


def add_arguments(parser):
    """This table has no options other than --seed."""


def bind_xgboost(data):
    import xgboost

    booster = create_xgboost(WORKLOAD).fit(data.X, data.y).get_booster()
    return lambda: booster.predict(xgboost.DMatrix(data.X_test), pred_contribs=True)


def bind_catboost(data):
    import catboost

    model = create_catboost(WORKLOAD).fit(data.X, data.y)
    pool = catboost.Pool(data.X_test)
    return partial(model.get_feature_importance, pool, type="ShapValues", thread_count=N_THREADS)


def print_table(options):
    data = generate_dataset(WORKLOAD.spec, options.seed)
    model = create_boostcore(WORKLOAD).fit(data.X, data.y)
    symmetric_model = create_boostcore(WORKLOAD, grow_policy="symmetric").fit(data.X, data.y)
    explain_interventional = partial(model.explain, background=data.X[:N_BACKGROUND_ROWS])
    cases = [
        ("path-dependent", partial(model.explain, data.X_test), "xgboost"),
        ("path-dependent, symmetric trees", partial(symmetric_model.explain, data.X_test), "catboost"),
        ("interventional", partial(explain_interventional, data.X_test), ""),
        ("path-dependent, one row", partial(model.explain, data.X_test[:1]), ""),
        ("interventional, one row", partial(explain_interventional, data.X_test[:1]), ""),
    ]
    print_header(["case", "peer"], ["ms", "ratio"])
    for name, explain, peer in cases:
        seconds = measure_min_seconds(explain, 0.3)
        peer_seconds = np.nan
        if peer in INSTALLED_LIBRARIES:
            bind_peer = {"xgboost": bind_xgboost, "catboost": bind_catboost}[peer]
            peer_seconds = measure_min_seconds(bind_peer(data), 0.3)
        print_row(name, peer, 1e3 * seconds, peer_seconds / seconds)
