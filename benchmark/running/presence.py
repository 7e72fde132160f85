"""Telling `status` and `clean` that a process is at work: it holds a file lock, which even SIGKILL releases."""

import os
import uuid
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

import msgspec
from filelock import FileLock, Timeout

from shortcut_bench.core.console import say
from shortcut_bench.core.files import write_atomically
from shortcut_bench.running.packing import RunKey


class Presence(msgspec.Struct, frozen=True):
    suite: str
    pid: int
    sweep_id: str = ""
    since: float = 0.0
    training: list[RunKey] = []


@contextmanager
def taking_turns(path: Path, waiting_for: str) -> Iterator[None]:
    path.parent.mkdir(parents=True, exist_ok=True)
    lock = FileLock(path)
    try:
        lock.acquire(timeout=2)
    except Timeout:
        say(f"Waiting for {waiting_for}.")
        lock.acquire()
    try:
        yield
    finally:
        lock.release()


@contextmanager
def present(
    folder: Path, suite: str, sweep_id: str = "", since: float = 0.0
) -> Iterator[Callable[[list[RunKey]], None]]:
    """Be found in `folder` while the block runs. It yields a function that says which runs are training."""
    folder.mkdir(parents=True, exist_ok=True)
    note = folder / f"process-{uuid.uuid4().hex[:12]}.json"

    def update(training: list[RunKey]) -> None:
        write_atomically(note, msgspec.json.encode(Presence(suite, os.getpid(), sweep_id, since, training)))

    try:
        with FileLock(note.with_suffix(".lock")):
            update([])
            yield update
    finally:
        note.unlink(missing_ok=True)
        note.with_suffix(".lock").unlink(missing_ok=True)


def processes_in(folder: Path) -> list[Presence]:
    found = []
    for note in folder.glob("process-*.json"):
        try:
            if _is_held(note.with_suffix(".lock")):
                found.append(msgspec.json.decode(note.read_bytes(), type=Presence))
        except (OSError, msgspec.DecodeError):
            continue  # It has just ended, or the folder is somebody else's.
    return found


def _is_held(path: Path) -> bool:
    if not path.exists():
        return False
    try:
        with FileLock(path, timeout=0.1):
            return False
    except Timeout:
        return True
