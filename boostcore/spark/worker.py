"""The task of the barrier stage: reads one partition of packed batches, and trains on it."""

from collections.abc import Iterable, Iterator
from typing import Any

import pyarrow
from pyarrow import compute
from pyspark import BarrierTaskContext

from boostcore.cluster.arrow_ipc import deserialize_table, serialize_table
from boostcore.cluster.connection import Address
from boostcore.cluster.protocol import AttemptConfig
from boostcore.cluster.row_exchange import merge_split_queries
from boostcore.cluster.socket_collective import PeerAbortedError
from boostcore.cluster.socket_link import connect_to_driver
from boostcore.cluster.worker import Worker
from boostcore.runtime.collective import Collective
from boostcore.spark.batches import unpack_batches
from boostcore.spark.columns import ColumnRoles, select_columns
from boostcore.spark.features import read_features
from boostcore.training.fit_inputs import FitInputs


def train_on_executor(
    config: AttemptConfig, driver_address: Address, roles: ColumnRoles, packed_batches: Iterable[Any]
) -> Iterator[Any]:
    """Run one rank of an attempt. Its result or exception goes to the driver, so the task has no output."""
    context = BarrierTaskContext.get()
    rank, tasks = context.partitionId(), context.getTaskInfos()
    host = tasks[rank].address.rpartition(":")[0].strip("[]")
    with connect_to_driver(driver_address, rank, config.secret) as link:
        worker = Worker(config, link, rank, len(tasks), host)

        def load_inputs() -> list[FitInputs]:
            tables = unpack_batches(_read_input(packed_batches, worker))
            return create_fit_inputs(tables, roles, worker.collective)

        worker.run_attempt(load_inputs, context.cpus())
    return iter(())


def create_fit_inputs(
    tables: list[pyarrow.Table], roles: ColumnRoles, collective: Collective
) -> list[FitInputs]:
    """Return the local training rows and, if there is a validation column, the local evaluation rows."""
    empty_table = serialize_table(tables[0].schema.empty_table()).to_pybytes() if tables else None
    empty_tables = filter(None, collective.allgather(empty_table))
    table = pyarrow.concat_tables(tables or [deserialize_table(next(empty_tables))])
    table = table.rename_columns(roles.get_used_names())
    if roles.validation is None:
        return [_split_roles(table, roles, collective)]
    is_validation = table[roles.validation]
    if is_validation.null_count:
        raise ValueError(f"The validation column {roles.validation!r} must be true or false; got null.")
    datasets = [table.filter(compute.invert(is_validation)), table.filter(is_validation)]
    for dataset, value in zip(datasets, ["false", "true"], strict=True):
        if not collective.get_row_offset_and_total(len(dataset))[1]:
            raise ValueError(f"The validation column {roles.validation!r} is {value} for no row.")
    return [_split_roles(dataset, roles, collective) for dataset in datasets]


def _split_roles(table: pyarrow.Table, roles: ColumnRoles, collective: Collective) -> FitInputs:
    if "qid" in roles.arguments:
        qid = table[roles.arguments["qid"]]
        table = merge_split_queries({"rows": table}, qid, collective, pyarrow.concat_tables)["rows"]
    arguments = {role: select_columns(table, names) for role, names in roles.arguments.items()}
    return FitInputs(
        read_features(table.select(roles.features), roles.vector_features, collective), **arguments
    )


def _read_input(packed_batches: Iterable[Any], worker: Worker) -> Iterator[Any]:
    """Report each batch as progress. The input only fails if an executor is lost or Spark ends the task."""
    try:
        for batch in packed_batches:
            worker.record_progress()
            yield batch
    except (EOFError, OSError) as error:
        raise PeerAbortedError(f"Spark stopped sending its rows: {error!r}") from error
