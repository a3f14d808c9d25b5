"""Training and prediction on a Spark cluster. The model is identical to that of a single-process fit.

Names are imported when they are first used, since every executor imports this package but needs few modules.
"""

import importlib
from typing import TYPE_CHECKING, Any

from boostcore.runtime.optional_imports import import_optional

import_optional("pyspark", "spark")
import_optional("pyarrow", "spark")

if TYPE_CHECKING:
    from boostcore.spark.client import fit
    from boostcore.spark.ml import (
        SparkBoostClassifier,
        SparkBoostModel,
        SparkBoostRanker,
        SparkBoostRegressor,
        SparkBoostSurvival,
    )
    from boostcore.spark.prediction import predict

__all__ = [
    "SparkBoostClassifier",
    "SparkBoostModel",
    "SparkBoostRanker",
    "SparkBoostRegressor",
    "SparkBoostSurvival",
    "fit",
    "predict",
]


def __getattr__(name: str) -> Any:
    if name not in __all__:
        raise AttributeError(f"module 'boostcore.spark' has no attribute {name!r}")
    module_name = {"fit": "client", "predict": "prediction"}.get(name, "ml")
    return getattr(importlib.import_module(f"boostcore.spark.{module_name}"), name)


def __dir__() -> list[str]:
    return __all__
