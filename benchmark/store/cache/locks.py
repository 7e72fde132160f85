"""Locks that work on any file system, and that a killed holder never keeps.

Each is a lease: a marker file that its holder renews. flock would not do, since Lustre and NFS may refuse it, or grant
it on each node separately.
"""

import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from filelock import SoftFileLease, Timeout

from shortcut_bench.core.activity import note_activity
from shortcut_bench.core.console import say

LEASE_SECONDS = 60.0
"""A marker that has stood still for this long is taken over. That of a dead process on this machine is at once."""
_SECONDS_BETWEEN_TRIES = 0.1
_SECONDS_OF_SILENCE = 2.0


@contextmanager
def locked(path: Path, waiting_for: str = "", sleep: Callable[[float], None] = time.sleep) -> Iterator[None]:
    """Hold the lock at `path`. With `waiting_for`, a long wait is announced."""
    path.parent.mkdir(parents=True, exist_ok=True)
    lease, started = SoftFileLease(f"{path}.lease", lease_duration=LEASE_SECONDS), time.monotonic()
    while not lease.is_locked:
        try:
            lease.acquire(blocking=False)
        except Timeout:
            if waiting_for and time.monotonic() - started > _SECONDS_OF_SILENCE:
                say(f"Waiting for {waiting_for}.")
                waiting_for = ""
            note_activity("waiting_for_a_lock")
            sleep(_SECONDS_BETWEEN_TRIES)
    try:
        yield
    finally:
        lease.release()


def is_held(path: Path) -> bool:
    marker = Path(f"{path}.lease")
    with suppress(FileNotFoundError):
        # Waiting for a lease to lapse would take too long here. The margin allows for another machine's clock.
        if time.time() - marker.stat().st_mtime < 5 * LEASE_SECONDS:
            try:
                SoftFileLease(marker, lease_duration=LEASE_SECONDS).acquire(_SECONDS_BETWEEN_TRIES).lock.release()
            except Timeout:
                return True
    return False
