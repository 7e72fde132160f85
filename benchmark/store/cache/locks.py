"""File locks that a killed holder never keeps."""

import errno
import os
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import cache
from pathlib import Path

from filelock import BaseFileLock, FileLock, SoftFileLease, Timeout

from shortcut_bench.core.console import say

LEASE_SECONDS = 60.0
"""Without flock, a holder renews a marker file, and one that has stood still for this long is taken over."""
_SECONDS_BETWEEN_TRIES = 0.1
_SECONDS_OF_SILENCE = 2.0

on_waiting: list[Callable[[], None]] = []
"""Called whenever this process finds a lock taken, so that a worker's wait is not mistaken for a stall."""


@contextmanager
def locked(path: Path, waiting_for: str = "", sleep: Callable[[float], None] = time.sleep) -> Iterator[None]:
    """Hold the lock at `path`. With `waiting_for`, a long wait is announced."""
    path.parent.mkdir(parents=True, exist_ok=True)
    lock, started = _lock(path), time.monotonic()
    while not _take(lock):
        if waiting_for and time.monotonic() - started > _SECONDS_OF_SILENCE:
            say(f"Waiting for {waiting_for}.")
            waiting_for = ""
        for listener in on_waiting:
            listener()
        sleep(_SECONDS_BETWEEN_TRIES)
    try:
        yield
    finally:
        lock.release()


def is_held(path: Path) -> bool:
    if _lease_path(path).exists():
        # Waiting for a lease to lapse would take too long here. The margin allows for another machine's clock.
        return time.time() - _lease_path(path).stat().st_mtime < 5 * LEASE_SECONDS
    if not path.exists():
        return False
    try:
        with FileLock(path, timeout=_SECONDS_BETWEEN_TRIES):
            return False
    except Timeout:
        return True


@cache
def has_flock(folder: Path) -> bool:
    """Lustre and some NFS mounts refuse flock."""
    if os.name != "posix":
        return True
    import fcntl

    with tempfile.TemporaryFile(dir=folder, prefix=".") as file:
        try:
            fcntl.flock(file.fileno(), fcntl.LOCK_EX | fcntl.LOCK_NB)
        except OSError as error:
            return error.errno not in (errno.ENOSYS, errno.ENOLCK, errno.EOPNOTSUPP)
    return True


def _lock(path: Path) -> BaseFileLock:
    return FileLock(path) if has_flock(path.parent) else SoftFileLease(_lease_path(path), lease_duration=LEASE_SECONDS)


def _lease_path(path: Path) -> Path:
    return path.with_name(f"{path.name}.lease")


def _take(lock: BaseFileLock) -> bool:
    try:
        lock.acquire(blocking=False)
    except Timeout:
        return False
    return True
