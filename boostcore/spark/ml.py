"""Estimators and a model for `pyspark.ml`, which work in a Pipeline and in CrossValidator."""

from functools import partial
from typing import Any, ClassVar, Self

import numpy as np
from pyspark.ml import Estimator, Model
from pyspark.ml.functions import array_to_vector
from pyspark.ml.param import Param, Params
from pyspark.ml.param.shared import (
    HasFeaturesCol,
    HasLabelCol,
    HasPredictionCol,
    HasProbabilityCol,
    HasRawPredictionCol,
    HasValidationIndicatorCol,
    HasWeightCol,
)
from pyspark.ml.util import MLReadable, MLWritable
from pyspark.sql import DataFrame

from boostcore.cluster.driver import DEFAULT_MAX_RETRIES, DEFAULT_TIMEOUT_SECONDS
from boostcore.estimators.base import TreeEnsemble
from boostcore.estimators.boosting import BoostClassifier, BoostRanker, BoostRegressor, BoostSurvival
from boostcore.model.class_labels import select_labels
from boostcore.model.result_columns import ResultColumns
from boostcore.spark.client import fit
from boostcore.spark.columns import get_column
from boostcore.spark.ml_persistence import StageReader, StageWriter
from boostcore.spark.prediction import append_columns

# The Params that are passed to `boostcore.spark.fit`, with the name of its parameter.
FIT_PARAMETERS = {
    "weightCol": "sample_weight",
    "offsetCol": "offset",
    "qidCol": "qid",
    "groupsCol": "groups",
    "validationIndicatorCol": "validation",
    "n_workers": "n_workers",
    "timeout": "timeout",
    "max_retries": "max_retries",
    "ports": "ports",
}


def _declare_param(name: str, description: str) -> Param:
    return Param(Params._dummy(), name, description)


class _Stage(
    HasFeaturesCol, HasPredictionCol, HasProbabilityCol, HasRawPredictionCol, MLReadable, MLWritable
):
    """The Params and the persistence that the estimators and the model have in common."""

    featuresCols = _declare_param("featuresCols", "feature column names, of any types; replaces featuresCol.")
    offsetCol = _declare_param("offsetCol", "name of the column that is added to the raw scores.")

    def setParams(self, **params: Any) -> Self:
        """Set Params by name, and return self."""
        if unknown_names := [name for name in params if not self.hasParam(name)]:
            raise TypeError(f"{type(self).__name__} has no parameter {unknown_names[0]!r}.")
        return self._set(**params)

    def write(self) -> StageWriter:
        return StageWriter(self)

    @classmethod
    def read(cls) -> StageReader:
        return StageReader(cls)

    def _get_value(self, name: str) -> Any:
        return self.getOrDefault(name) if self.isDefined(name) else None

    def _get_features(self) -> Any:
        return self._get_value("featuresCols") or self.getFeaturesCol()


class SparkBoostModel(Model, _Stage):
    """A fitted stage of a pipeline.

    `transform` appends `predictionCol`, as a double unless the classes are strings, and as a vector if there
    are several outputs. A classifier also appends the vectors `probabilityCol` and `rawPredictionCol`, the
    logarithms of the probabilities, in the order of `estimator.classes_`. An empty name omits a column.

    Parameters
    ----------
    estimator : boostcore estimator
        A fitted estimator, from any kind of fit.
    **params
        `featuresCol` or `featuresCols`, `offsetCol`, and the names of the output columns.

    Attributes
    ----------
    estimator : boostcore estimator
    """

    def __init__(self, estimator: Any = None, **params: Any) -> None:
        super().__init__()
        self.estimator = estimator
        self.setParams(**params)

    def _transform(self, dataset: DataFrame) -> DataFrame:
        names = self.getPredictionCol(), self.getProbabilityCol(), self.getRawPredictionCol()
        compute_columns = partial(_compute_output_columns, names)
        features, offset = self._get_features(), self._get_value("offsetCol")
        result = append_columns(self.estimator, dataset, compute_columns, features, offset)
        new_fields = result.schema.fields[len(dataset.columns) :]
        array_names = [field.name for field in new_fields if field.dataType.typeName() == "array"]
        return result.withColumns({name: array_to_vector(get_column(name)) for name in array_names})


class _SparkBoostEstimator(Estimator, _Stage, HasLabelCol, HasWeightCol, HasValidationIndicatorCol):
    """Each parameter of `estimator_class` becomes a Param of the same name."""

    estimator_class: ClassVar[type[TreeEnsemble]]
    labelCols = _declare_param("labelCols", "names of several target columns; replaces labelCol.")
    qidCol = _declare_param("qidCol", "name of the column of query ids.")
    groupsCol = _declare_param("groupsCol", "name of the column of groups, which no validation fold divides.")
    n_workers = _declare_param("n_workers", "maximum number of training tasks.")
    timeout = _declare_param("timeout", "seconds to wait for task slots, and for progress.")
    max_retries = _declare_param("max_retries", "maximum number of recoveries from a lost worker.")
    ports = _declare_param("ports", "TCP ports on which the driver and the workers may listen.")

    def __init_subclass__(cls) -> None:
        for name in cls.estimator_class().get_params():
            setattr(cls, name, _declare_param(name, f"see {cls.estimator_class.__name__}."))

    def __init__(self, **params: Any) -> None:
        super().__init__()
        defaults = self.estimator_class().get_params()
        self._setDefault(timeout=DEFAULT_TIMEOUT_SECONDS, max_retries=DEFAULT_MAX_RETRIES, **defaults)
        self.setParams(**params)

    def _fit(self, dataset: DataFrame) -> SparkBoostModel:
        estimator = self.estimator_class()
        estimator.set_params(**{name: self.getOrDefault(name) for name in estimator.get_params()})
        target = self._get_value("labelCols") or self.getLabelCol()
        arguments = {parameter: self._get_value(name) for name, parameter in FIT_PARAMETERS.items()}
        fit(estimator, dataset, target, features=self._get_features(), **arguments)
        return self._copyValues(SparkBoostModel(estimator)._resetUid(self.uid))  # type: ignore[return-value]


class SparkBoostClassifier(_SparkBoostEstimator):
    """`BoostClassifier` as an estimator of `pyspark.ml`.

    Parameters
    ----------
    **params
        Any parameter of `BoostClassifier`; `n_workers`, `timeout`, `max_retries` and `ports` of
        `boostcore.spark.fit`; and column names: `featuresCol` or `featuresCols`, `labelCol` or `labelCols`,
        `weightCol`, `offsetCol`, `groupsCol`, `validationIndicatorCol`, and those of `SparkBoostModel`.
    """

    estimator_class = BoostClassifier


class SparkBoostRegressor(_SparkBoostEstimator):
    """`BoostRegressor` as an estimator of `pyspark.ml`. See `SparkBoostClassifier`."""

    estimator_class = BoostRegressor


class SparkBoostRanker(_SparkBoostEstimator):
    """`BoostRanker` as an estimator of `pyspark.ml`, which needs `qidCol`. See `SparkBoostClassifier`."""

    estimator_class = BoostRanker


class SparkBoostSurvival(_SparkBoostEstimator):
    """`BoostSurvival` as an estimator of `pyspark.ml`, with the time and the event as `labelCols`."""

    estimator_class = BoostSurvival


def _compute_output_columns(
    names: tuple[str, str, str], estimator: Any, X: Any, offset: Any
) -> ResultColumns:
    """Return the prediction, the probabilities and their logarithms, unless the name is empty."""
    if estimator.model_.is_classifier:
        probabilities = estimator.predict_proba(X, offset=offset)
        labels = select_labels(estimator.model_, probabilities)
        labels = labels.astype(np.float64) if labels.dtype.kind in "biuf" else labels
        outputs = [labels, probabilities, np.log(np.maximum(probabilities, np.finfo(np.float64).tiny))]
    else:
        outputs = [estimator.predict(X, offset=offset)]
    return [(name, values) for name, values in zip(names, outputs, strict=False) if name]
