"""Plots of a fitted estimator. Each function draws on the Matplotlib axes `ax`, or on a new figure."""

from boostcore.plot.effects import partial_dependence, permutation_importance, shape_function
from boostcore.plot.errors import confusion_matrix, lift, residuals
from boostcore.plot.evaluation import precision_recall, reliability, roc
from boostcore.plot.explanations import dependence, shap_summary, waterfall
from boostcore.plot.training import curves, importances
from boostcore.plot.trees import tree

__all__ = [
    "confusion_matrix",
    "curves",
    "dependence",
    "importances",
    "lift",
    "partial_dependence",
    "permutation_importance",
    "precision_recall",
    "reliability",
    "residuals",
    "roc",
    "shap_summary",
    "shape_function",
    "tree",
    "waterfall",
]
