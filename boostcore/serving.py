"""Loads a model for prediction alone, without the estimators and therefore without scikit-learn."""

import os

from boostcore.formats.model_file import load_model
from boostcore.gpu import predict_raw_on_gpu
from boostcore.inference.model_predictor import ModelPredictor


def load_predictor(path: str | os.PathLike[str]) -> ModelPredictor:
    """Read a file that an estimator's `save` wrote, without importing scikit-learn, SciPy or pandas.

    Parameters
    ----------
    path : str or path-like

    Returns
    -------
    ModelPredictor
        The object that the estimator predicts with, so the predictions are bitwise identical.

    Raises
    ------
    ValueError
        If the file is damaged, is not a boostcore model, or needs a newer boostcore.
    """
    return ModelPredictor(load_model(path), predict_raw_on_gpu)
