"""Import of other libraries' models, from fitted objects or from files."""

import json
import os
import re
from pathlib import Path
from typing import Any

from boostcore.formats.readers import catboost, lightgbm, scikit_learn, ubjson, xgboost
from boostcore.model.model import Model

# scikit-learn is last, because the other libraries' estimators also inherit from its classes.
READERS = {"xgboost": xgboost, "lightgbm": lightgbm, "catboost": catboost, "sklearn": scikit_learn}
MALFORMED_FILE_ERRORS = (ValueError, TypeError, LookupError, AttributeError, ArithmeticError, RecursionError)


def import_external_model(model_or_path: Any) -> Model:
    """Convert another library's model to a Model that gives the same predictions.

    Parameters
    ----------
    model_or_path : object, str or path-like
        A fitted XGBoost, LightGBM, CatBoost or scikit-learn model, or the path of a model file in
        XGBoost JSON or UBJSON, LightGBM text, or CatBoost JSON or binary format.

    Returns
    -------
    model : Model

    Raises
    ------
    ValueError
        If the file is malformed, or the model uses an unsupported feature.
    TypeError
        If the object is not from a supported library.
    """
    if isinstance(model_or_path, str | os.PathLike):
        return _import_file(Path(model_or_path))
    libraries = {base_class.__module__.partition(".")[0] for base_class in type(model_or_path).__mro__}
    for library, reader in READERS.items():
        if library in libraries:
            return reader.read_object(model_or_path)
    raise TypeError(
        f"Expected a path or a model of one of {', '.join(READERS)}; got {type(model_or_path).__name__}."
    )


def _import_file(path: Path) -> Model:
    data = path.read_bytes()
    try:
        return _parse_model(data)
    except MALFORMED_FILE_ERRORS as error:
        cause = error if isinstance(error, ValueError) else f"The file is corrupt or not a model ({error!r})."
        raise ValueError(f"Cannot import {path}: {cause}") from error


def _parse_model(data: bytes) -> Model:
    """Detect the format from the leading bytes, and call its reader."""
    if re.match(rb"tree\r?\n", data):
        return lightgbm.read_text(data.decode())
    if re.match(rb"\{[iUIlL#]", data):
        return xgboost.read_document(ubjson.loads(data))
    if re.match(rb"\s*\{", data):
        document = json.loads(data)
        reader = catboost if "features_info" in document else xgboost
        return reader.read_document(document)
    if data.startswith(b"CBM1"):
        return catboost.read_binary(data)
    raise ValueError(
        "Unknown file format; expected XGBoost JSON or UBJSON, LightGBM text, or CatBoost JSON or binary."
    )
