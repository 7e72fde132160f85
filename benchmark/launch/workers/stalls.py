"""Noticing that a worker makes no progress, and reading where it stood.

Inside a stage only steps are progress, since a process that waits for a stuck GPU kernel uses a whole core. Outside
one, so is computing, and waiting for a lock.
"""

import linecache
import re
import time
from contextlib import suppress
from pathlib import Path

import psutil

from shortcut_bench.core.package import is_users

_SECONDS_BETWEEN_LOOKS = 5.0
_BUSY_SHARE, _BUSY_SECONDS = 0.02, 0.05
"""Of a core, between two looks. A loop that only sleeps and polls stays below both."""
_FRAME = re.compile(r'^  File "([^<].*)", line (\d+) in (.*)$', re.MULTILINE)
_START_OF_A_WORKER = re.compile(r" in _live\n(?:  .*\n?)*")
"""Below it, a forked worker's stack holds its parent's frames, which may be the user's script."""


class StallWatch:
    def __init__(self, pid: int, stall_minutes: float) -> None:
        self._pid, self._limit = pid, 60 * stall_minutes
        self._interval = min(_SECONDS_BETWEEN_LOOKS, self._limit / 4 or _SECONDS_BETWEEN_LOOKS)
        self._looked = time.monotonic()
        self._cpu_seconds = self._idle_seconds = 0.0
        self._spoke, self._open_stages = False, 0

    def hear(self, kind: str) -> None:
        """A message of the worker's. Of runs that share it, one may be waiting for the stage that hangs."""
        self._open_stages += {"stage_begins": 1, "stage_ends": -1}.get(kind, 0)
        if kind != "waiting_for_a_lock" or not self._open_stages:
            self._spoke, self._idle_seconds = True, 0.0

    def made_progress(self) -> bool:
        """Since the last look. It is False until the next look is due."""
        seconds = time.monotonic() - self._looked
        if seconds < self._interval:
            return False
        before, self._cpu_seconds = self._cpu_seconds, _cpu_seconds(self._pid)
        computed = self._cpu_seconds - before >= max(_BUSY_SECONDS, _BUSY_SHARE * seconds)
        progress = self._spoke or (computed and not self._open_stages)
        # A long gap means that we were suspended too, by Ctrl-Z or by SLURM, and that is no stall.
        self._idle_seconds = 0.0 if progress else self._idle_seconds + min(seconds, self._interval + 1)
        self._looked, self._spoke = time.monotonic(), False
        return progress

    @property
    def has_stalled(self) -> bool:
        return 0 < self._limit <= self._idle_seconds


def process_tree(pid: int) -> list[psutil.Process]:
    with suppress(psutil.Error):
        return [psutil.Process(pid), *psutil.Process(pid).children(recursive=True)]
    return []


def _cpu_seconds(pid: int) -> float:
    total = 0.0
    for process in process_tree(pid):
        with suppress(psutil.Error):
            total += sum(process.cpu_times()[:4])  # user and system, its own and its ended children's
    return total


def where_it_stood(stacks: str) -> str:
    """From what `faulthandler` printed: the user's innermost line, or else the main thread's. It may be empty."""
    threads = reversed(_START_OF_A_WORKER.sub(" in _live\n", stacks).split("\n\n"))
    frames = [
        (file.encode().decode("unicode_escape", "replace"), int(line), function)
        for thread in threads
        for file, line, function in _FRAME.findall(thread)
    ]
    if not frames:
        return ""
    file, line, function = next((frame for frame in frames if is_users(Path(frame[0]).resolve())), frames[0])
    # Reports show this, so it names the file without its folder.
    return f"{Path(file).name}, line {line}, in {function}:\n    {linecache.getline(file, line).strip()}"
