"""Saves a pipeline stage through Spark's file systems: its Params as JSON, and its model file in Parquet."""

import posixpath
from typing import Any

from pyspark.ml import Model
from pyspark.ml.util import DefaultParamsReader, DefaultParamsWriter, MLReader, MLWriter

from boostcore.estimators.loading import create_estimator
from boostcore.formats.model_file import from_bytes, to_bytes
from boostcore.parameters.serialization import from_json_value, to_json_value

CHUNK_BYTES = 1 << 24  # of the model file, per Parquet row
DATA_DIRECTORY = "data"


class StageWriter(MLWriter):
    def __init__(self, stage: Any) -> None:
        super().__init__()
        self.stage = stage

    def saveImpl(self, path: str) -> None:
        stage, session = self.stage, self.sparkSession
        values = {
            param.name: to_json_value(stage.getOrDefault(param))
            for param in stage.params
            if stage.isSet(param)
        }
        DefaultParamsWriter.saveMetadata(stage, path, session, paramMap=values)
        if isinstance(self.stage, Model):
            data = to_bytes(stage.estimator.model_)
            chunks = [
                (start, data[start : start + CHUNK_BYTES]) for start in range(0, len(data), CHUNK_BYTES)
            ]
            frame = session.createDataFrame(chunks, "start long, data binary")
            frame.write.parquet(posixpath.join(path, DATA_DIRECTORY))


class StageReader(MLReader):
    def __init__(self, stage_class: type) -> None:
        super().__init__()
        self.stage_class = stage_class

    def load(self, path: str) -> Any:
        class_name = f"{self.stage_class.__module__}.{self.stage_class.__name__}"
        metadata = DefaultParamsReader.loadMetadata(path, self.sparkSession)
        if metadata["class"] != class_name:
            raise ValueError(f"{path!r} has a saved {metadata['class']}; expected a {class_name}.")
        stage = self.stage_class()._resetUid(metadata["uid"])
        if issubclass(self.stage_class, Model):
            chunks = sorted(self.sparkSession.read.parquet(posixpath.join(path, DATA_DIRECTORY)).collect())
            stage.estimator = create_estimator(from_bytes(b"".join(chunk.data for chunk in chunks)))
        return stage.setParams(
            **{name: from_json_value(value) for name, value in metadata["paramMap"].items()}
        )
