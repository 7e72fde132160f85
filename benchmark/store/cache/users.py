"""Which processes are at work, for `status`, and so that `clean` never pulls a cache from under a sweep."""

import os
import uuid
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

import msgspec

from shortcut_bench.core.files import write_atomically
from shortcut_bench.store.cache.locks import is_held, locked

USERS = "in-use"
"""The cache's folder for the notes of live processes, and for a file named after each SLURM job."""
CLEANING_LOCK = f"{USERS}/cleaning.lock"


class LiveProcess(msgspec.Struct, frozen=True):
    suite: str
    pid: int
    sweep_id: str = ""
    since: float = 0.0


@contextmanager
def announced(folder: Path, suite: str, sweep_id: str = "", since: float = 0.0) -> Iterator[None]:
    """Be found in `folder` while the block runs. A note counts only while its lock is held."""
    note = folder / f"process-{uuid.uuid4().hex[:12]}.json"
    with locked(note.with_suffix(".lock")):
        try:
            write_atomically(note, msgspec.json.encode(LiveProcess(suite, os.getpid(), sweep_id, since)))
            yield
        finally:
            note.unlink(missing_ok=True)


def processes_in(folder: Path) -> list[LiveProcess]:
    found = []
    for note in folder.glob("process-*.json"):
        with suppress(OSError, msgspec.DecodeError):  # It has just ended, or the folder is somebody else's.
            if is_held(note.with_suffix(".lock")):
                found.append(msgspec.json.decode(note.read_bytes(), type=LiveProcess))
    return found


@contextmanager
def using_cache(cache: Path, suite: str) -> Iterator[None]:
    with ExitStack() as stack:
        with locked(cache / CLEANING_LOCK, "`clean` to finish"):
            stack.enter_context(announced(cache / USERS, suite))
        yield


def note_job(cache: Path, job_name: str) -> None:
    (cache / USERS / f"{job_name}.job").touch()
