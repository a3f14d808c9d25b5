"""XGBoost's Python interface on boostcore's trainer: `import boostcore.compat.xgboost as xgb`.

The names and arguments are XGBoost's. docs/migrating.md lists what is not supported.
"""

from boostcore.compat.xgboost import callback
from boostcore.compat.xgboost.booster import Booster, plot_importance
from boostcore.compat.xgboost.dmatrix import DMatrix, QuantileDMatrix
from boostcore.compat.xgboost.sklearn import XGBClassifier, XGBModel, XGBRanker, XGBRegressor
from boostcore.compat.xgboost.training import cv, train

__all__ = [
    "Booster",
    "DMatrix",
    "QuantileDMatrix",
    "XGBClassifier",
    "XGBModel",
    "XGBRanker",
    "XGBRegressor",
    "callback",
    "cv",
    "plot_importance",
    "train",
]
