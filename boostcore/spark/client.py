"""The entry point of a fit on a Spark cluster."""

from collections.abc import Sequence
from contextlib import closing
from numbers import Integral
from typing import TypeVar

from pyspark.sql import DataFrame

from boostcore.cluster.driver import DEFAULT_MAX_RETRIES, DEFAULT_TIMEOUT_SECONDS, Driver
from boostcore.estimators.base import TreeEnsemble
from boostcore.spark.batches import PackedBatches
from boostcore.spark.columns import check_dataframe, get_column, number_columns, resolve_column_roles
from boostcore.spark.jobs import run_job
from boostcore.spark.launcher import SparkLauncher

Estimator = TypeVar("Estimator", bound=TreeEnsemble)


def fit(
    estimator: Estimator,
    dataframe: DataFrame,
    target: str | Sequence[str],
    *,
    features: str | Sequence[str] | None = None,
    sample_weight: str | None = None,
    offset: str | Sequence[str] | None = None,
    qid: str | None = None,
    groups: str | None = None,
    validation: str | None = None,
    n_workers: int | None = None,
    timeout: float = DEFAULT_TIMEOUT_SECONDS,
    max_retries: int = DEFAULT_MAX_RETRIES,
    ports: Sequence[int] | None = None,
) -> Estimator:
    """Fit an estimator on a Spark cluster. The model is that of `estimator.fit` on the rows in their order.

    If a worker dies or stalls, the fit resumes on the executors that remain. If a worker raises an exception,
    so does this function, and the estimator is unchanged.

    Parameters
    ----------
    estimator : boostcore estimator
        The estimator to fit in place.
    dataframe : pyspark.sql.DataFrame
        The training rows. It is computed once, and no row goes to the driver.
    target : str or list of str
        The column of y. Several columns are the outputs, the labels, or the time and the event.
    features : str or list of str, optional
        The columns of X. By default, all that no other argument names. Each element of a Spark ML vector is
        one feature.
    sample_weight : str, optional
        The column with the weight of each row.
    offset : str or list of str, optional
        The column that is added to the raw scores, or one column for each output.
    qid : str, optional
        The column of query ids, for `BoostRanker`. The rows of a query must be consecutive.
    groups : str, optional
        The column of group labels. The rows of one group are assigned to the same validation fold.
    validation : str, optional
        A boolean column. The rows in which it is true are the evaluation set, and are not trained on.
    n_workers : int, optional
        The maximum number of tasks, each with `spark.task.cpus` threads. By default, all task slots are used.
    timeout : float, default=600
        The number of seconds to wait for task slots, and for progress on any worker.
    max_retries : int, default=3
        The maximum number of times that the fit resumes after a worker has died or stalled.
    ports : sequence of int, optional
        The TCP ports on which the driver and the workers may listen. By default, any free port.

    Returns
    -------
    estimator : boostcore estimator
        The same object, fitted.
    """
    fit_arguments = {"eval_set": validation, "offset": offset, "qid": qid, "groups": groups}
    driver = Driver(estimator, fit_arguments, timeout, max_retries, ports)
    if n_workers is not None and not (isinstance(n_workers, Integral) and n_workers > 0):
        raise ValueError(f"n_workers must be a positive integer or None; got {n_workers!r}.")
    check_dataframe(dataframe)
    _check_session(dataframe)
    roles = resolve_column_roles(
        dataframe,
        features,
        target=target,
        sample_weight=sample_weight,
        offset=offset,
        qid=qid,
        groups=groups,
        validation=validation,
    )
    session = dataframe.sparkSession
    used_columns = number_columns(dataframe.select(*map(get_column, roles.get_used_names())))
    with closing(run_job(session, lambda: PackedBatches(used_columns), timeout)) as batches:
        if not batches.n_rows:
            raise ValueError("dataframe has no rows.")
        max_workers = min(batches.n_batches, n_workers or batches.n_batches)
        launcher = SparkLauncher(session, batches, roles, max_workers, timeout)
        return estimator.set_model(driver.fit_model(launcher.launch_workers))


def _check_session(dataframe: DataFrame) -> None:
    if type(dataframe).__module__.startswith("pyspark.sql.connect"):
        raise ValueError("boostcore.spark.fit needs a classic Spark session; got one of Spark Connect.")
    if dataframe.isStreaming:
        raise ValueError("boostcore.spark.fit needs a static dataframe; got a streaming one.")
    context = dataframe.sparkSession.sparkContext
    if context.getConf().get("spark.dynamicAllocation.enabled", "").lower() == "true":
        raise ValueError(
            "Spark runs a barrier stage only with spark.dynamicAllocation.enabled=false; got true."
        )
