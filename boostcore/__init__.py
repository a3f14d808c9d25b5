"""Fast, exact gradient boosting for any table.

Names are imported when they are first used, since scikit-learn takes a second to load.
"""

import importlib
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from boostcore import dask, plot, spark
    from boostcore.data.dataset import Dataset
    from boostcore.estimators.adaboost import AdaBoostClassifier
    from boostcore.estimators.boosting import BoostClassifier, BoostRanker, BoostRegressor, BoostSurvival
    from boostcore.estimators.cross_validation import cross_validate
    from boostcore.estimators.label_errors import find_label_errors
    from boostcore.estimators.loading import import_model, load
    from boostcore.estimators.memory_estimate import estimate_memory
    from boostcore.estimators.random_forest import RandomForestClassifier, RandomForestRegressor
    from boostcore.inspection.partial_dependence import partial_dependence
    from boostcore.inspection.permutation_importance import permutation_importance
    from boostcore.objectives.custom import Objective
    from boostcore.reporting import report
    from boostcore.serving import load_predictor

__version__ = "0.2.0"

_LAZY_IMPORTS = {
    "data.dataset": ["Dataset"],
    "estimators.adaboost": ["AdaBoostClassifier"],
    "estimators.boosting": ["BoostClassifier", "BoostRanker", "BoostRegressor", "BoostSurvival"],
    "estimators.loading": ["import_model", "load"],
    "estimators.memory_estimate": ["estimate_memory"],
    "estimators.random_forest": ["RandomForestClassifier", "RandomForestRegressor"],
    "estimators.cross_validation": ["cross_validate"],
    "estimators.label_errors": ["find_label_errors"],
    "inspection.partial_dependence": ["partial_dependence"],
    "inspection.permutation_importance": ["permutation_importance"],
    "objectives.custom": ["Objective"],
    "reporting": ["report"],
    "serving": ["load_predictor"],
}

__all__ = [
    "AdaBoostClassifier",
    "BoostClassifier",
    "BoostRanker",
    "BoostRegressor",
    "BoostSurvival",
    "Dataset",
    "Objective",
    "RandomForestClassifier",
    "RandomForestRegressor",
    "cross_validate",
    "dask",
    "estimate_memory",
    "find_label_errors",
    "import_model",
    "load",
    "load_predictor",
    "partial_dependence",
    "permutation_importance",
    "plot",
    "report",
    "spark",
]


def __getattr__(name: str) -> Any:
    if name not in __all__:
        raise AttributeError(f"module 'boostcore' has no attribute {name!r}")
    for module_name, names in _LAZY_IMPORTS.items():
        if name in names:
            module = importlib.import_module(f"boostcore.{module_name}")
            return globals().setdefault(name, getattr(module, name))
    return importlib.import_module(f"boostcore.{name}")


def __dir__() -> list[str]:
    return [*__all__, "__version__"]
