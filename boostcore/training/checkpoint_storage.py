"""Where a Checkpoint keeps its archive."""

import os
import time
import warnings
from collections.abc import Callable
from pathlib import Path
from typing import BinaryIO, Protocol

from boostcore.runtime.atomic_write import replace_atomically


class CheckpointStorage(Protocol):
    """A file, or the memory of a cluster's driver.

    Attributes
    ----------
    stores_row_arrays : bool
        Whether a state may include `FoldState.arrays`, which are valid only for the same sharding.
    """

    stores_row_arrays: bool

    def open_saved_state(self) -> BinaryIO | None:
        """Return the archive to resume from, or None if there is none."""

    def is_save_due(self) -> bool: ...

    def save_state(self, write_archive: Callable[[BinaryIO], object]) -> None:
        """Replace the archive with what `write_archive` writes to its argument."""

    def report_restart(self) -> None:
        """Report that the saved state belongs to other rows, so that training starts at the first round."""
        return  # a file does not need it, since a state of other rows is then an error


class CheckpointFile(CheckpointStorage):
    """The file that the `checkpoint` parameter names."""

    stores_row_arrays = True

    def __init__(self, path: str | os.PathLike[str], interval_seconds: float) -> None:
        self.path = Path(path)
        self.interval_seconds = interval_seconds
        self._last_save_time: float | None = None

    def open_saved_state(self) -> BinaryIO | None:
        return self.path.open("rb") if self.path.exists() else None

    def is_save_due(self) -> bool:
        last_save_time = self._last_save_time
        return last_save_time is None or time.monotonic() - last_save_time >= self.interval_seconds

    def save_state(self, write_archive: Callable[[BinaryIO], object]) -> None:
        """Only the first save raises OSError: a full disk must not discard the training done since."""
        try:
            with replace_atomically(self.path) as temporary_path, temporary_path.open("wb") as file:
                write_archive(file)
        except OSError as error:
            if self._last_save_time is None:
                raise
            warnings.warn(f"checkpoint={str(self.path)!r} could not be updated: {error}", stacklevel=2)
        self._last_save_time = time.monotonic()
