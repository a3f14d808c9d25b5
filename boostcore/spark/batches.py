"""Moves the rows of a DataFrame to the workers, in their original order.

A barrier stage needs exactly one partition per worker, and Spark can only get there by a shuffle, which loses
the order and processes each row separately. So each Arrow batch is packed into one row with its position, and
only those few rows are shuffled.
"""

import json
from collections import Counter
from collections.abc import Iterable, Iterator
from itertools import accumulate
from typing import Any

import pyarrow
from pyspark import StorageLevel, TaskContext
from pyspark.sql import DataFrame, functions

from boostcore.cluster.arrow_ipc import deserialize_table, serialize_table

PACKED_SCHEMA = "partition int, first_row long, n_rows long, data binary"
ARROW_TYPES = {"partition": pyarrow.int32(), "first_row": pyarrow.int64(), "n_rows": pyarrow.int64()}
KEY_CANDIDATES_PER_WORKER = 64  # none of them hashes to a given worker with a probability of exp(-64)


class PackedBatches:
    """The batches of a DataFrame, computed once and stored on the executors' disks until `close`.

    Spark recomputes those of a lost executor from the same physical plan, which gives the same row order.

    Attributes
    ----------
    n_batches, n_rows : int
    """

    def __init__(self, dataframe: DataFrame) -> None:
        self._rdd, self._batches = _freeze_plan(dataframe.mapInArrow(_pack_batches, PACKED_SCHEMA))
        self._rdd.persist(dataframe.sparkSession.sparkContext._getJavaStorageLevel(StorageLevel.DISK_ONLY))
        try:
            batch_sizes = self._batches.select("partition", "n_rows").collect()
        except BaseException:
            self.close()
            raise
        row_counts: Counter[int] = Counter()
        for partition, n_rows in batch_sizes:
            row_counts[partition] += n_rows
        self._row_offsets = [
            0,
            *accumulate(row_counts[index] for index in range(self._rdd.getNumPartitions())),
        ]
        self.n_batches = len(batch_sizes)
        self.n_rows = self._row_offsets[-1]

    def shuffle_to_workers(self, n_workers: int) -> DataFrame:
        """Return one partition per worker, with consecutive batches of about the same number of rows.

        The map side of the shuffle has run when this returns.
        """
        row_offsets = functions.from_json(functions.lit(json.dumps(self._row_offsets)), "array<long>")
        middle_row = row_offsets[functions.col("partition")] + functions.expr("first_row + n_rows div 2")
        rank = functions.least(
            functions.floor(middle_row * n_workers / self.n_rows), functions.lit(n_workers - 1)
        )
        # Spark assigns a row to the partition pmod(hash(key), n), so find a key that gives the rank.
        key = functions.expr(
            f"filter(sequence(0, {KEY_CANDIDATES_PER_WORKER * n_workers}), "
            f"candidate -> pmod(hash(candidate), {n_workers}) = rank)[0]"
        )
        keyed_batches = self._batches.withColumn("rank", rank).withColumn("key", key)
        rdd, shuffled = _freeze_plan(keyed_batches.repartition(n_workers, "key"))
        rdd.isEmpty()
        return shuffled

    def close(self) -> None:
        self._rdd.unpersist(False)


def unpack_batches(packed_batches: Iterable[pyarrow.RecordBatch]) -> list[pyarrow.Table]:
    """Return the original batches of one worker's partition, in their original order."""
    table_by_position = {}
    for packed in packed_batches:
        positions = zip(packed["partition"].to_pylist(), packed["first_row"].to_pylist(), strict=True)
        for position, data in zip(positions, packed["data"], strict=True):
            table_by_position[position] = deserialize_table(data.as_buffer())
    return [table_by_position[position] for position in sorted(table_by_position)]


def _pack_batches(batches: Iterable[pyarrow.RecordBatch]) -> Iterator[pyarrow.RecordBatch]:
    context = TaskContext.get()
    assert context is not None
    first_row = 0
    for batch in batches:
        if len(batch):
            values = context.partitionId(), first_row, len(batch)
            arrays = [
                pyarrow.array([value], type) for value, type in zip(values, ARROW_TYPES.values(), strict=True)
            ]
            data = pyarrow.array([memoryview(serialize_table(batch))], pyarrow.binary())
            yield pyarrow.record_batch([*arrays, data], [*ARROW_TYPES, "data"])
            first_row += len(batch)


def _freeze_plan(dataframe: DataFrame) -> tuple[Any, DataFrame]:
    """Return the JVM's RDD of `dataframe`, and a DataFrame that reads it.

    Spark otherwise plans each query anew, and how it splits and orders files depends on the number of cores.
    PySpark's `DataFrame.rdd` would pickle every row.
    """
    session = dataframe.sparkSession
    rdd = dataframe._jdf.rdd()
    return rdd, DataFrame(session._jsparkSession.createDataFrame(rdd, dataframe._jdf.schema()), session)
