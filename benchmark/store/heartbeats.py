"""When each running run last made progress: the time of an empty file, which `status` can read from any node."""

import time
from contextlib import suppress
from pathlib import Path

from shortcut_bench.store.plan import RunKey
from shortcut_bench.store.store import Store


def beat(store: Store, run: RunKey) -> None:
    with suppress(OSError):  # The run itself reports a full disk.
        _folder(store).mkdir(parents=True, exist_ok=True)
        (_folder(store) / "-".join(run)).touch()


def stop_beating(store: Store, run: RunKey) -> None:
    with suppress(OSError):
        (_folder(store) / "-".join(run)).unlink()


def seconds_since_beats(store: Store) -> dict[RunKey, float]:
    found = {}
    for path in _folder(store).glob("*-*"):
        data_key, _, run_id = path.name.partition("-")
        with suppress(FileNotFoundError):  # It has just ended.
            found[data_key, run_id] = max(0.0, time.time() - path.stat().st_mtime)
    return found


def _folder(store: Store) -> Path:
    return store.folder / "jobs" / "progress"
