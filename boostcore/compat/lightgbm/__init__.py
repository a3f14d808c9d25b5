"""LightGBM's Python interface on boostcore's trainer: `import boostcore.compat.lightgbm as lgb`.

The names and arguments are LightGBM's. docs/migrating.md lists what is not supported.
"""

from boostcore.compat.lightgbm.booster import Booster, plot_importance
from boostcore.compat.lightgbm.callback import (
    EarlyStopException,
    early_stopping,
    log_evaluation,
    record_evaluation,
    reset_parameter,
)
from boostcore.compat.lightgbm.dataset import Dataset
from boostcore.compat.lightgbm.engine import CVBooster, cv, train
from boostcore.compat.lightgbm.sklearn import LGBMClassifier, LGBMModel, LGBMRanker, LGBMRegressor

__all__ = [
    "Booster",
    "CVBooster",
    "Dataset",
    "EarlyStopException",
    "LGBMClassifier",
    "LGBMModel",
    "LGBMRanker",
    "LGBMRegressor",
    "cv",
    "early_stopping",
    "log_evaluation",
    "plot_importance",
    "record_evaluation",
    "reset_parameter",
    "train",
]
