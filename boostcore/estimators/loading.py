"""Creates fitted estimators from model files and from other libraries' models."""

import os
import warnings
from typing import Any

from boostcore.estimators.adaboost import AdaBoostClassifier
from boostcore.estimators.boosting import BoostClassifier, BoostRanker, BoostRegressor, BoostSurvival
from boostcore.estimators.random_forest import RandomForestClassifier, RandomForestRegressor
from boostcore.formats.model_file import load_model
from boostcore.model.model import CLASSIFICATION_TASKS, Model
from boostcore.parameters.definitions import N_JOBS
from boostcore.parameters.serialization import from_json_value

# By the name that a model file stores: the estimator's class, and the tasks that it supports.
ESTIMATORS: dict[str, tuple[type, tuple[str, ...]]] = {
    "BoostClassifier": (BoostClassifier, CLASSIFICATION_TASKS),
    "BoostRegressor": (BoostRegressor, ("regression",)),
    "BoostRanker": (BoostRanker, ("ranking",)),
    "BoostSurvival": (BoostSurvival, ("survival",)),
    "AdaBoostClassifier": (AdaBoostClassifier, CLASSIFICATION_TASKS),
    "RandomForestClassifier": (RandomForestClassifier, CLASSIFICATION_TASKS),
    "RandomForestRegressor": (RandomForestRegressor, ("regression",)),
}


def load(path: str | os.PathLike[str]) -> Any:
    """Read a file that an estimator's `save` wrote.

    Parameters
    ----------
    path : str or path-like

    Returns
    -------
    estimator
        Fitted, and of the class that was saved.

    Raises
    ------
    ValueError
        If the file is damaged, is not a boostcore model, or needs a newer boostcore.
    """
    return create_estimator(load_model(path))


def import_model(model_or_path: Any) -> Any:
    """Convert an XGBoost, LightGBM, CatBoost or scikit-learn model.

    Parameters
    ----------
    model_or_path : object, str or path-like
        A fitted model of one of those libraries, or its file.

    Returns
    -------
    estimator
        Fitted, with the same predictions.
    """
    from boostcore.formats.importing import import_external_model

    return create_estimator(import_external_model(model_or_path))


def create_estimator(model: Model) -> Any:
    """Return the fitted estimator for a model, with the parameters that the model records."""
    estimator_class, tasks = ESTIMATORS.get(model.estimator, (object, ()))
    if model.task not in tasks:
        raise ValueError(f"The model file names an unknown estimator for {model.task}: {model.estimator!r}.")
    estimator = estimator_class()
    known_names = estimator.get_params(deep=False).keys()
    if unknown := sorted(model.parameters.keys() - known_names):  # of a subclass, or of a newer version
        warnings.warn(
            f"The model file has the parameters {unknown}, which {model.estimator} lacks. Predictions are "
            "unaffected, but a new fit will not use them.",
            stacklevel=3,
        )
    try:
        values = {
            name: from_json_value(model.parameters[name]) for name in known_names & model.parameters.keys()
        }
        estimator.set_params(**values)
    except (KeyError, TypeError) as error:
        raise ValueError("The model file's parameters are damaged.") from error
    if not N_JOBS.is_valid(estimator.n_jobs):
        estimator.n_jobs = None
    return estimator.set_model(model)
