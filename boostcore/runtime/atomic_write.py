"""Atomic replacement of a file."""

import hashlib
import os
import secrets
import shutil
import sys
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path


@contextmanager
def replace_atomically(path: str | os.PathLike[str]) -> Iterator[Path]:
    """Yield a temporary path that atomically replaces `path` if the block succeeds.

    A symbolic link remains a link, and a replaced file keeps its permissions. Except on Windows, the next
    write to `path` removes the temporary file of a process that was killed.

    Parameters
    ----------
    path : str or path-like
        The file to create or replace.

    Yields
    ------
    Path
        The path to write to, with the same suffix as the target file. If `path` is a device or a pipe,
        which cannot be replaced, this is `path` itself.
    """
    if Path(path).exists() and not Path(path).is_file():
        yield Path(path)
        return
    target_path = Path(os.path.realpath(path))
    with ExitStack() as locks:
        temporary_path = _create_locked_file(target_path, locks) or _create_unique_file(target_path)
        try:
            if target_path.exists():
                # Set the permissions before writing, so that other users can never read private content.
                temporary_path.chmod(target_path.stat().st_mode | 0o600)
            yield temporary_path
            with temporary_path.open("r+b") as file:
                os.fsync(file.fileno())
            if target_path.exists():
                shutil.copymode(target_path, temporary_path)
            temporary_path.replace(target_path)
        except BaseException:
            temporary_path.unlink(missing_ok=True)
            raise


def _create_locked_file(target_path: Path, locks: ExitStack) -> Path | None:
    """Create the empty hidden file whose name follows from `target_path`, and lock it until `locks` closes.

    A lock ends with its process, so an existing file without one is abandoned. Returns None if another
    writer has the file, or if locks are unavailable.
    """
    if sys.platform == "win32":
        return None
    import fcntl

    digest = hashlib.sha256(os.fsencode(target_path.name)).hexdigest()[:16]
    temporary_path = target_path.with_name(f".{digest}{target_path.suffix}")

    def lock_file(flags: int) -> bool:
        descriptor = os.open(temporary_path, flags | os.O_RDWR | os.O_NOFOLLOW, 0o666)
        locks.callback(os.close, descriptor)
        try:
            fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except OSError as error:
            if flags & os.O_CREAT and not isinstance(error, BlockingIOError):  # no locks on this file system
                temporary_path.unlink()
            raise
        # Another writer may have renamed or removed the file before the lock was acquired.
        return os.path.samestat(os.fstat(descriptor), temporary_path.lstat())

    with suppress(OSError):
        if lock_file(0):
            temporary_path.unlink()
    with suppress(OSError):
        if lock_file(os.O_CREAT | os.O_EXCL):
            return temporary_path
    return None


def _create_unique_file(target_path: Path) -> Path:
    """Create an empty hidden file in the directory of `target_path`. An OSError names `target_path`."""
    temporary_path = target_path.with_name(f".{secrets.token_hex(8)}{target_path.suffix}")
    try:
        temporary_path.touch(exist_ok=False)
    except OSError as error:
        raise OSError(error.errno, error.strerror, str(target_path)) from None
    return temporary_path
