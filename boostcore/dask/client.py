"""The entry point of a fit on a Dask cluster."""

from collections.abc import Sequence
from typing import Any, TypeVar

from distributed import Client, futures_of, get_client

from boostcore.cluster.driver import DEFAULT_MAX_RETRIES, DEFAULT_TIMEOUT_SECONDS, Driver
from boostcore.dask.launcher import DaskLauncher
from boostcore.dask.partitions import align_collections
from boostcore.estimators.base import TreeEnsemble
from boostcore.training.fit_inputs import FitInputs, parse_eval_set

Estimator = TypeVar("Estimator", bound=TreeEnsemble)


def fit(
    estimator: Estimator,
    X: Any,
    y: Any,
    sample_weight: Any = None,
    *,
    eval_set: Any = None,
    offset: Any = None,
    qid: Any = None,
    groups: Any = None,
    client: Client | None = None,
    timeout: float = DEFAULT_TIMEOUT_SECONDS,
    max_retries: int = DEFAULT_MAX_RETRIES,
    ports: Sequence[int] | None = None,
) -> Estimator:
    """Fit an estimator on a Dask cluster. The model is identical to that of `estimator.fit`.

    All data arguments are Dask collections with the same row partitions. If a worker dies or stalls, the fit
    resumes on the others. If one raises an exception, so does this function, and the estimator is unchanged.

    Parameters
    ----------
    estimator : boostcore estimator
        The estimator to fit in place.
    X : Dask array or dataframe of shape (n_rows, n_columns)
        The training data.
    y : Dask array, series or dataframe of shape (n_rows,) or (n_rows, n_targets)
        The targets.
    sample_weight : Dask array or series of shape (n_rows,), optional
        The weight of each row.
    eval_set : list of tuple, optional
        Evaluation sets as in `estimator.fit`, made of Dask collections.
    offset : Dask array, series or dataframe of shape (n_rows,) or (n_rows, n_outputs), optional
        Added to the raw score of each row.
    qid : Dask array or series of shape (n_rows,), optional
        The query id of each row, for `BoostRanker`.
    groups : Dask array or series of shape (n_rows,), optional
        Group labels. The rows of one group are assigned to the same validation fold.
    client : distributed.Client, optional
        The client of the cluster. Defaults to the current client.
    timeout : float, default=600
        The number of seconds without progress on any worker after which the workers count as stalled.
    max_retries : int, default=3
        The maximum number of times that the fit resumes after a worker has died or stalled.
    ports : sequence of int, optional
        The TCP ports on which the workers may listen for one another. By default, any free port.

    Returns
    -------
    estimator : boostcore estimator
        The same object, fitted.
    """
    fit_arguments = {"eval_set": eval_set, "offset": offset, "qid": qid, "groups": groups}
    driver = Driver(estimator, fit_arguments, timeout, max_retries, ports)
    all_inputs = [FitInputs(X, y, sample_weight, offset, qid, groups)]
    all_inputs += parse_eval_set(eval_set, is_ranking=qid is not None)
    datasets = [align_collections(_to_collections(inputs), will_persist=True) for inputs in all_inputs]
    launcher = DaskLauncher(client or get_client(), datasets, timeout)
    # Dask recomputes the persisted partitions of X and y separately, and a shuffle may reorder either.
    is_lazy = not futures_of(datasets)
    return estimator.set_model(driver.fit_model(launcher.launch_workers, allows_restart=is_lazy))


def _to_collections(inputs: FitInputs) -> dict[str, Any]:
    """Return X, y and the optional fields that are not None, by name."""
    return {
        name: value for name, value in inputs._asdict().items() if value is not None or name in ("X", "y")
    }
