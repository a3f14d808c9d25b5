"""Training and prediction on a Dask cluster. The model is identical to that of a single-process fit."""

from boostcore.runtime.optional_imports import import_optional

import_optional("distributed", "dask")

from boostcore.dask.client import fit  # noqa: E402
from boostcore.dask.prediction import predict  # noqa: E402

__all__ = ["fit", "predict"]
