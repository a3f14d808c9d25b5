"""The workloads, and each library's estimator for them, with equal tree count, tree size and threads."""

from importlib import import_module
from importlib.util import find_spec
from typing import NamedTuple

from .datasets import CATEGORICAL_COLUMNS, DatasetSpec
from .timing import IS_QUICK, N_THREADS

MAX_DEPTH = 6  # of depthwise trees


class Workload(NamedTuple):
    spec: DatasetSpec
    n_estimators: int
    max_leaves: int | None = None  # None selects depthwise growth
    n_threads: int = N_THREADS
    is_ranking: bool = False

    @property
    def is_classification(self) -> bool:
        return self.spec.n_classes > 0

    def scale_rows(self, factor: float) -> "Workload":
        return self._replace(spec=self.spec._replace(n_rows=round(self.spec.n_rows * factor)))

    def reduce_if_quick(self) -> "Workload":
        """Return a workload of two rounds in quick mode, since OpenMP is very slow on a loaded machine."""
        return self._replace(n_estimators=2) if IS_QUICK else self


WORKLOADS = {
    "tall": Workload(DatasetSpec(400_000, 28, 2), 50, 63),
    "depthwise": Workload(DatasetSpec(200_000, 50), 50),
    "deep": Workload(DatasetSpec(150_000, 28), 30, 255),
    "medium": Workload(DatasetSpec(50_000, 40, 2), 150, 31),
    "small": Workload(DatasetSpec(2_000, 20), 300, 31),
    "wide": Workload(DatasetSpec(10_000, 1_000, 2), 10),
    "multiclass": Workload(DatasetSpec(50_000, 30, 10), 15),
    "sparse": Workload(DatasetSpec(100_000, 3_000, 2, "sparse"), 50, 63),
    "categorical": Workload(DatasetSpec(100_000, 22, 2, "frame"), 80, 63),
}


def _create_estimator(workload, module, class_prefix, parameters):
    suffix = "Ranker" if workload.is_ranking else "Classifier" if workload.is_classification else "Regressor"
    return getattr(import_module(module), class_prefix + suffix)(learning_rate=0.1, **parameters)


def _get_common_parameters(workload):
    return {"n_estimators": workload.n_estimators, "reg_lambda": 1.0}


def _get_xgboost_style_parameters(workload, unlimited_depth):
    growth = {"grow_policy": "depthwise", "max_depth": MAX_DEPTH}
    if workload.max_leaves:
        growth = {"grow_policy": "lossguide", "max_leaves": workload.max_leaves, "max_depth": unlimited_depth}
    return _get_common_parameters(workload) | growth | {"n_jobs": workload.n_threads}


def create_boostcore(workload, **overrides):
    parameters = _get_xgboost_style_parameters(workload, None) | {"verbose": 0}
    return _create_estimator(workload, "boostcore", "Boost", parameters | overrides)


def create_xgboost(workload, **overrides):
    parameters = _get_xgboost_style_parameters(workload, 0) | {"enable_categorical": True}
    return _create_estimator(workload, "xgboost", "XGB", parameters | overrides)


def create_hessboost(workload):
    parameters = _get_xgboost_style_parameters(workload, 0)
    return _create_estimator(workload, "hessboost.sklearn", "Hessboost", parameters)


def create_lightgbm(workload, **overrides):
    parameters = _get_common_parameters(workload) | {
        "num_leaves": workload.max_leaves or 2**MAX_DEPTH,
        "max_depth": -1 if workload.max_leaves else MAX_DEPTH,
        "n_jobs": workload.n_threads,
        "verbose": -1,
    }
    return _create_estimator(workload, "lightgbm", "LGBM", parameters | overrides)


def create_lightgbm_quantized(workload):
    return create_lightgbm(workload, use_quantized_grad=True, num_grad_quant_bins=16)


def create_catboost(workload, **overrides):
    parameters = _get_common_parameters(workload) | {
        "depth": MAX_DEPTH,
        "cat_features": CATEGORICAL_COLUMNS if workload.spec.container == "frame" else None,
        "thread_count": workload.n_threads,
        "verbose": 0,
        "allow_writing_files": False,
    }
    if workload.max_leaves:
        parameters |= {"grow_policy": "Lossguide", "max_leaves": workload.max_leaves, "depth": 16}
    return _create_estimator(workload, "catboost", "CatBoost", parameters | overrides)


def create_bonsai(workload):
    parameters = {"n_iters": workload.n_estimators, "n_threads": workload.n_threads}
    if workload.max_leaves:
        parameters |= {"max_leaves": workload.max_leaves, "max_depth": 30}
    else:
        parameters["grower"] = "depthwise"
    return _create_estimator(workload, "bonsai", "Bonsai", parameters)


ESTIMATOR_FACTORIES = {
    "boostcore": create_boostcore,
    "xgboost": create_xgboost,
    "lightgbm": create_lightgbm,
    "lightgbm_quantized": create_lightgbm_quantized,
    "catboost": create_catboost,
    "hessboost": create_hessboost,
    "bonsai": create_bonsai,
}


def get_module_name(library: str) -> str:
    return library.partition("_")[0]


def is_supported(library: str, workload: Workload) -> bool:
    return not (library == "bonsai" and workload.spec.container == "sparse")


INSTALLED_LIBRARIES = [library for library in ESTIMATOR_FACTORIES if find_spec(get_module_name(library))]
