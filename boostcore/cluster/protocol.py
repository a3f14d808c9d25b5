"""What the driver of a fit and its workers send to one another, and what an engine provides to carry it.

A fit consists of attempts. In each, the engine starts a group of workers, and then:

1. Every worker reports the address of its listener.
2. The driver sends all addresses to each worker, and the latest training state to rank 0.
3. The workers train. Each reports heartbeats, and rank 0 reports training states and finally the model.
"""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any, Literal, NamedTuple, Protocol

from boostcore.training.params import ResolvedParams

# The payload of each type of report:
#   address    (host, port)
#   heartbeat  Heartbeat
#   state      a checkpoint archive
#   restart    None; the rows differ from those of the state that the attempt was to resume from
#   aborted    the message of a PeerAbortedError
#   model      the contents of the model file
# Only a SocketWorkerGroup receives the types "warning", "exit" and "lost".
ReportType = Literal[
    "address", "heartbeat", "state", "restart", "aborted", "model", "warning", "exit", "lost"
]


class Report(NamedTuple):
    rank: int
    type: ReportType
    payload: Any


class Heartbeat(NamedTuple):
    n_steps: int  # increases while the worker makes progress
    is_waiting: bool  # for another worker or for the driver


class WorkerLostError(RuntimeError):
    """An attempt failed for a reason that need not recur: a worker died, left the cluster or stalled."""

    def __init__(self, message: str, stalled_workers: Sequence[str] = ()) -> None:
        super().__init__(message)
        self.stalled_workers = stalled_workers


@dataclass(frozen=True)
class AttemptConfig:
    """The arguments that all workers of one attempt receive from the engine."""

    params: ResolvedParams
    secret: bytes = field(repr=False)  # engines log the arguments of a failed task
    ports: Sequence[int] | None
    heartbeat_interval: float  # in seconds


class DriverLink(Protocol):
    """A worker's channel to the driver. Its methods raise PeerAbortedError once the attempt has ended."""

    def send(self, message: bytes) -> None: ...

    def receive(self) -> bytes | bytearray: ...


class WorkerGroup(Protocol):
    """The driver's handle of the workers of one attempt.

    Attributes
    ----------
    names : sequence of str
        The engine's name of the worker of each rank.
    """

    names: Sequence[str]

    def send(self, rank: int, message: bytes) -> None: ...

    def receive_reports(self) -> list[Report]:
        """Return the new reports. Wait for at most about a second if there are none."""

    def check_workers(self) -> None:
        """Raise the exception of a worker, or WorkerLostError if the engine has lost one."""
