"""What users call besides a fit on a dense array, each beside the peer that does the same fastest."""

import copy
import pickle
import subprocess
import sys
from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy import stats
from sklearn import ensemble

import boostcore

from .datasets import CATEGORICAL_COLUMNS, DatasetSpec, generate_dataset
from .libraries import ESTIMATOR_FACTORIES, INSTALLED_LIBRARIES, Workload
from .timing import IS_QUICK, N_THREADS, _TimeAndMemoryBenchmark, measure_min_seconds, set_unit

DENSE = Workload(DatasetSpec(20_000, 20), 50, 31).reduce_if_quick()
FRAME = DENSE._replace(spec=DatasetSpec(40_000, 22, container="frame"))
LARGE_MODEL = DENSE._replace(spec=DatasetSpec(5_000, 20), n_estimators=500).reduce_if_quick()
BUDGET_SECONDS = 0.4


class Operation(NamedTuple):
    peer: str
    bind: Callable  # takes a seed, and returns boostcore's call and the peer's


def create_pair(workload, peer, **overrides):
    return [ESTIMATOR_FACTORIES[library](workload, **overrides) for library in ("boostcore", peer)]


def fit_pair(workload, peer, seed):
    data = generate_dataset(workload.spec, seed)
    return [model.fit(data.X, data.y) for model in create_pair(workload, peer)]


def bind_fit(seed, workload, **overrides):
    data = generate_dataset(workload.spec, seed)
    return [partial(model.fit, data.X, data.y) for model in create_pair(workload, "lightgbm", **overrides)]


def bind_default_fit(seed, spec, effort):
    from lightgbm import LGBMClassifier

    data = generate_dataset(spec, seed)
    models = [
        boostcore.BoostClassifier(effort=effort, n_jobs=N_THREADS, verbose=0),
        LGBMClassifier(n_jobs=N_THREADS, verbose=-1),
    ]
    return [partial(model.fit, data.X, data.y) for model in models]


def convert_to_strings(frame, dtype="str"):
    return frame.assign(
        **{name: ("c" + frame[name].astype(str)).astype(dtype) for name in CATEGORICAL_COLUMNS}
    )


def bind_string_fit(seed, convert):
    """The peer's time includes the conversion to categoricals, which it requires."""
    data = generate_dataset(FRAME.spec, seed)
    X = convert(convert_to_strings(data.X))
    estimator, peer = create_pair(FRAME, "lightgbm")
    categorical_dtypes = dict.fromkeys(CATEGORICAL_COLUMNS, "category")
    return partial(estimator.fit, X, data.y), lambda: peer.fit(
        pd.DataFrame(X).astype(categorical_dtypes), data.y
    )


def bind_many_labels_fit(seed):
    data = generate_dataset(FRAME.spec, seed)
    labels = np.random.default_rng(seed).integers(len(data.y) // 2, size=len(data.y))
    X = data.X.assign(label=pd.Categorical(np.char.add("c", labels.astype(str))))
    return [partial(model.fit, X, data.y) for model in create_pair(FRAME, "lightgbm")]


def bind_string_prediction(seed, dtype, n_rows):
    data = generate_dataset(FRAME.spec, seed)
    X = convert_to_strings(data.X, dtype)
    models = create_pair(FRAME._replace(max_leaves=None), "catboost")
    return [partial(model.fit(X[:5_000], data.y[:5_000]).predict, X[:n_rows]) for model in models]


def bind_wide_row_prediction(seed):
    data = generate_dataset(DatasetSpec(300, 2_000), seed)
    X = pd.DataFrame(data.X).add_prefix("column_")
    models = create_pair(DENSE._replace(n_estimators=2), "lightgbm")
    return [partial(model.fit(X, data.y).predict, X[:1]) for model in models]


def bind_warm_start(seed):
    data = generate_dataset(LARGE_MODEL.spec, seed)
    estimator, peer = fit_pair(LARGE_MODEL, "xgboost", seed)
    estimator.set_params(warm_start=True, n_estimators=LARGE_MODEL.n_estimators + 5)
    continued = copy.copy(peer).set_params(n_estimators=5)
    return lambda: copy.copy(estimator).fit(data.X, data.y), partial(
        continued.fit, data.X, data.y, xgb_model=peer
    )


def bind_staged_prediction(seed):
    data = generate_dataset(DENSE.spec, seed)
    X = np.nan_to_num(data.X)
    estimator = ESTIMATOR_FACTORIES["boostcore"](DENSE)
    peer = ensemble.GradientBoostingRegressor(n_estimators=DENSE.n_estimators, max_depth=5, max_features=1)
    models = [estimator.fit(X, data.y), peer.fit(X, data.y)]
    return [lambda model=model: list(model.staged_predict(X)) for model in models]


def bind_drift(seed):
    data = generate_dataset(DENSE.spec, seed)
    estimator = ESTIMATOR_FACTORIES["boostcore"](DENSE).fit(data.X_test, data.y_test)
    return partial(estimator.drift, data.X), partial(stats.ks_2samp, data.X_test, data.X, method="asymp")


def bind_forest_pickle(seed):
    data = generate_dataset(LARGE_MODEL.spec, seed)
    forests = [
        module.RandomForestRegressor(n_estimators=20).fit(data.X, data.y) for module in (boostcore, ensemble)
    ]
    return [lambda model=model: pickle.loads(pickle.dumps(model)) for model in forests]


def bind_file_action(seed, action, library):
    """Write the files to the working directory. The peer always uses its own format."""
    estimator, peer = fit_pair(LARGE_MODEL, library, seed)
    booster = peer.get_booster() if library == "xgboost" else peer.booster_
    extension = "txt" if library == "lightgbm" else "json" if action == "export" else "ubj"
    save_peer = partial(booster.save_model, f"peer.{extension}")
    load_peer = partial(type(booster), model_file=f"peer.{extension}")
    save_peer()
    estimator.save("model.boost")
    return {
        "save": (partial(estimator.save, "model.boost"), save_peer),
        "load": (partial(boostcore.load, "model.boost"), load_peer),
        "export": (partial(estimator.export, f"exported.{extension}", library), save_peer),
        "import": (partial(boostcore.import_model, f"peer.{extension}"), load_peer),
    }[action]


def bind_command_line_fit(seed):
    data = generate_dataset(FRAME.spec._replace(n_rows=200_000), seed)
    convert_to_strings(data.X).assign(y=data.y).to_csv("table.csv", index=False, float_format="%.4f")
    script = (
        "import lightgbm, pandas; "
        f"X = pandas.read_csv('table.csv', dtype=dict.fromkeys({CATEGORICAL_COLUMNS}, 'category')); "
        "y = X.pop('y'); lightgbm.LGBMRegressor(n_estimators=20).fit(X, y).booster_.save_model('peer.txt')"
    )
    arguments = [
        "-m",
        "boostcore",
        "fit",
        "table.csv",
        "--target=y",
        "--n-estimators=20",
        "--output=model.boost",
    ]
    run = partial(subprocess.run, check=True, capture_output=True)
    return partial(run, [sys.executable, *arguments]), partial(run, [sys.executable, "-c", script])


SPARSE_WORKLOAD = Workload(DatasetSpec(20_000, 1_000_000, container="sparse"), 10, 31)
OPERATIONS = {
    "low effort, 3,000 rows": Operation(
        "lightgbm", partial(bind_default_fit, spec=DatasetSpec(3_000, 20, 2), effort="low")
    ),
    "default, 3,000 rows": Operation(
        "lightgbm", partial(bind_default_fit, spec=DatasetSpec(3_000, 20, 2), effort="normal")
    ),
    "default, 1,000 columns": Operation(
        "lightgbm", partial(bind_default_fit, spec=DatasetSpec(1_000, 1_000, 2), effort="normal")
    ),
    "fit on strings": Operation("lightgbm", partial(bind_string_fit, convert=pd.DataFrame.copy)),
    "fit on records": Operation("lightgbm", partial(bind_string_fit, convert=lambda X: X.to_dict("records"))),
    "fit on 20,000 labels": Operation("lightgbm", bind_many_labels_fit),
    "fit on a million sparse columns": Operation(
        "lightgbm", partial(bind_fit, workload=SPARSE_WORKLOAD, min_samples_leaf=20)
    ),
    "monotone fit": Operation(
        "lightgbm", partial(bind_fit, workload=DENSE, monotone_constraints=[1, 0, -1, 0] * 5)
    ),
    "warm start": Operation("xgboost", bind_warm_start),
    "predict strings": Operation("catboost", partial(bind_string_prediction, dtype="str", n_rows=None)),
    "predict objects": Operation("catboost", partial(bind_string_prediction, dtype=object, n_rows=None)),
    "predict one row of strings": Operation(
        "catboost", partial(bind_string_prediction, dtype="str", n_rows=1)
    ),
    "predict one row of 2,000 columns": Operation("lightgbm", bind_wide_row_prediction),
    "staged prediction": Operation("sklearn", bind_staged_prediction),
    "drift": Operation("scipy", bind_drift),
    "pickle a forest": Operation("sklearn", bind_forest_pickle),
    **{
        action: Operation("xgboost", partial(bind_file_action, action=action, library="xgboost"))
        for action in ("save", "load")
    },
    **{
        f"{action} {library}": Operation(library, partial(bind_file_action, action=action, library=library))
        for action in ("export", "import")
        for library in ("lightgbm", "xgboost")
    },
    "command line fit": Operation("lightgbm", bind_command_line_fit),
}
QUICK_OPERATIONS = ("fit on records", "save", "import lightgbm")


def is_available(name):
    peer = OPERATIONS[name].peer
    return peer in INSTALLED_LIBRARIES or peer not in ESTIMATOR_FACTORIES


def measure_operation(calls):
    """Return the seconds of boostcore's call and of the peer's."""
    return [measure_min_seconds(call, BUDGET_SECONDS) for call in calls]


class Operations(_TimeAndMemoryBenchmark):
    params = list(filter(is_available, QUICK_OPERATIONS if IS_QUICK else OPERATIONS))
    param_names = ("operation",)

    def setup(self, name):
        self.calls = OPERATIONS[name].bind(0)
        self.run = self.calls[0]

    @set_unit("ratio")
    def track_ratio(self, name):
        seconds, peer_seconds = measure_operation(self.calls)
        return peer_seconds / seconds
