"""The driver's side of a fit on a cluster: validates it, keeps its state, and retries after a lost worker."""

import inspect
import secrets
import time
import warnings
from collections.abc import Callable, Collection, Mapping, Sequence
from contextlib import AbstractContextManager
from dataclasses import replace
from numbers import Integral, Real
from typing import Any

from boostcore.cluster.protocol import AttemptConfig, Report, WorkerGroup, WorkerLostError
from boostcore.cluster.supervisor import Supervisor
from boostcore.estimators.base import TreeEnsemble
from boostcore.formats.model_file import from_bytes
from boostcore.model.model import Model
from boostcore.training.checkpoint_storage import CheckpointFile
from boostcore.training.params import ResolvedParams
from boostcore.training.problem_reader import draw_seed

DEFAULT_TIMEOUT_SECONDS = 600.0
DEFAULT_MAX_RETRIES = 3
MAX_HEARTBEAT_INTERVAL_SECONDS = 1.0
MIN_HEARTBEATS_PER_TIMEOUT = 8
SECRET_BYTES = 32

# Starts the workers of an attempt, if possible without the named ones, and stops them when the context exits.
Launcher = Callable[[AttemptConfig, Collection[str]], AbstractContextManager[WorkerGroup]]


class Driver:
    """Runs one fit. The constructor validates the arguments, before the engine computes any data.

    Parameters
    ----------
    estimator : boostcore estimator
    fit_arguments : mapping
        By name, the optional arguments of `estimator.fit`. Only whether each is None matters.
    timeout, max_retries, ports
        As in `boostcore.dask.fit`.
    """

    def __init__(
        self,
        estimator: Any,
        fit_arguments: Mapping[str, Any],
        timeout: float,
        max_retries: int,
        ports: Sequence[int] | None,
    ) -> None:
        _check_fit_arguments(estimator, fit_arguments)
        _check_options(timeout, max_retries, ports)
        params = estimator.resolve_params()
        _check_distributed_params(params)
        self._params = replace(params, random_state=draw_seed(params))  # the same in every attempt
        self._timeout = timeout
        self._max_retries = max_retries
        self._ports = ports
        self._state: bytes | None = None  # the latest checkpoint archive
        self._is_state_saved = True
        self._allows_restart = True
        self._file = None
        if params.checkpoint is not None:
            self._file = CheckpointFile(params.checkpoint, params.checkpoint_interval)
            if (file := self._file.open_saved_state()) is not None:
                with file:
                    self._state = file.read()

    def fit_model(self, launch_workers: Launcher, *, allows_restart: bool = True) -> Model:
        """Run attempts until one returns a model.

        With `allows_restart=False`, it is an error if an attempt finds other rows than the previous one did.
        """
        self._allows_restart = allows_restart
        start_time = time.monotonic()
        stalled_workers: set[str] = set()
        n_retries = 0
        while True:
            config = self._create_config(time.monotonic() - start_time)
            try:
                with launch_workers(config, stalled_workers) as group:
                    supervisor = Supervisor(group, self._state, self._timeout, self._handle_report)
                    return from_bytes(supervisor.wait_for_model())
            except WorkerLostError as error:
                if n_retries == self._max_retries:
                    raise RuntimeError(
                        f"The fit failed after max_retries={self._max_retries} retries. {error}"
                    ) from error.__cause__
                n_retries += 1
                stalled_workers.update(error.stalled_workers)
                message = f"{error} Resuming the fit (retry {n_retries} of {self._max_retries})."
            finally:
                self._save_state()
            warnings.warn(message, RuntimeWarning, stacklevel=3)

    def _create_config(self, elapsed_seconds: float) -> AttemptConfig:
        params = self._params
        if params.time_limit is not None:
            params = replace(params, time_limit=max(params.time_limit - elapsed_seconds, 1e-9))
        heartbeat_interval = min(MAX_HEARTBEAT_INTERVAL_SECONDS, self._timeout / MIN_HEARTBEATS_PER_TIMEOUT)
        # A new secret also excludes the workers of earlier attempts that have not stopped yet.
        return AttemptConfig(params, secrets.token_bytes(SECRET_BYTES), self._ports, heartbeat_interval)

    def _handle_report(self, report: Report) -> None:
        if report.type == "state":
            self._state = report.payload
            self._is_state_saved = False
            if self._file is not None and self._file.is_save_due():
                self._save_state()
            return
        cause = "The cluster recomputed the lost partitions with different rows, or in a different order"
        if not self._allows_restart:
            raise RuntimeError(
                f"{cause}, so the persisted X and y may no longer be aligned. Persist them again, or pass "
                "collections that are not persisted."
            )
        warnings.warn(f"{cause}, so training restarts from the first round.", RuntimeWarning, stacklevel=6)

    def _save_state(self) -> None:
        state = self._state
        if self._file is not None and state is not None and not self._is_state_saved:
            self._is_state_saved = True
            self._file.save_state(lambda file: file.write(state))


def _check_fit_arguments(estimator: Any, arguments: Mapping[str, Any]) -> None:
    """Raise TypeError unless `estimator.fit` accepts every argument that is not None."""
    if not isinstance(estimator, TreeEnsemble):
        raise TypeError(f"estimator must be a boostcore estimator; got {type(estimator).__name__}.")
    accepted_names = inspect.signature(estimator.fit).parameters  # type: ignore[attr-defined]
    for name, value in arguments.items():
        if value is not None and name not in accepted_names:
            raise TypeError(f"{type(estimator).__name__}.fit does not accept {name}.")


def _check_options(timeout: Any, max_retries: Any, ports: Any) -> None:
    if not (isinstance(timeout, Real) and float(timeout) > 0):
        raise ValueError(f"timeout must be a positive number of seconds; got {timeout!r}.")
    if not isinstance(max_retries, Integral) or max_retries < 0:
        raise ValueError(f"max_retries must be an integer of at least 0; got {max_retries!r}.")
    if ports is not None and not (
        isinstance(ports, Sequence) and ports and all(port in range(1, 1 << 16) for port in ports)
    ):
        raise ValueError(f"ports must be a sequence of TCP ports, such as range(9100, 9200); got {ports!r}.")


def _check_distributed_params(params: ResolvedParams) -> None:
    """Raise ValueError for a parameter value that only a single-process fit supports."""
    if params.device != "cpu":
        raise ValueError(f"device must be 'cpu' on a cluster; got {params.device!r}.")
    if params.boosting == "ordered":
        raise ValueError('boosting="ordered" requires all rows on one machine, so a cluster cannot use it.')
    if not isinstance(params.cv, Integral | None):
        raise ValueError(
            "cv must be a number of folds on a cluster, because no process has all the rows; "
            f"got {type(params.cv).__name__}."
        )
