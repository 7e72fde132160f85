"""Telling `status` and `clean` that a process is at work: it holds a file lock, which even SIGKILL releases."""

import os
import uuid
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

import msgspec

from shortcut_bench.core.files import write_atomically
from shortcut_bench.store.cache.locks import is_held, locked


class LiveProcess(msgspec.Struct, frozen=True):
    suite: str
    pid: int
    sweep_id: str = ""
    since: float = 0.0
    training: list[tuple[str, str]] = []
    """The data key and the id of each run."""


@contextmanager
def announced(
    folder: Path, suite: str, sweep_id: str = "", since: float = 0.0
) -> Iterator[Callable[[list[tuple[str, str]]], None]]:
    """Be found in `folder` while the block runs. It yields a function that says which runs are training."""
    folder.mkdir(parents=True, exist_ok=True)
    note = folder / f"process-{uuid.uuid4().hex[:12]}.json"

    def update(training: list[tuple[str, str]]) -> None:
        write_atomically(note, msgspec.json.encode(LiveProcess(suite, os.getpid(), sweep_id, since, training)))

    try:
        with locked(note.with_suffix(".lock")):
            update([])
            yield update
    finally:
        note.unlink(missing_ok=True)
        note.with_suffix(".lock").unlink(missing_ok=True)


def processes_in(folder: Path) -> list[LiveProcess]:
    found = []
    for note in folder.glob("process-*.json"):
        try:
            if is_held(note.with_suffix(".lock")):
                found.append(msgspec.json.decode(note.read_bytes(), type=LiveProcess))
        except (OSError, msgspec.DecodeError):
            continue  # It has just ended, or the folder is somebody else's.
    return found
