"""Whether a worker still makes progress: it speaks, or it uses the CPU or its GPU."""

import subprocess
import time
from contextlib import suppress

import psutil

_SECONDS_BETWEEN_LOOKS = 5.0
_BUSY_SHARE, _BUSY_SECONDS = 0.02, 0.05
"""Of a core, between two looks. A loop that only sleeps and polls stays below both."""
_SECONDS_FOR_NVIDIA_SMI = 10


class Vitals:
    def __init__(self, pid: int, stall_minutes: float) -> None:
        self.gpu = ""
        """Its UUID, once the worker has said."""
        self._pid, self._limit = pid, 60 * stall_minutes
        self._interval = min(_SECONDS_BETWEEN_LOOKS, self._limit / 4 or _SECONDS_BETWEEN_LOOKS)
        self._looked = time.monotonic()
        self._cpu_seconds = self._idle_seconds = 0.0
        self._spoke = False

    def heard(self) -> None:
        self._spoke, self._idle_seconds = True, 0.0

    def made_progress(self) -> bool:
        """Since the last look. It is False until the next look is due."""
        seconds = time.monotonic() - self._looked
        if seconds < self._interval:
            return False
        before, self._cpu_seconds = self._cpu_seconds, _cpu_seconds(self._pid)
        computed = self._cpu_seconds - before >= max(_BUSY_SECONDS, _BUSY_SHARE * seconds)
        progress = self._spoke or computed or (bool(self.gpu) and _is_busy(self.gpu))
        # A long gap means that we were suspended too, by Ctrl-Z or by SLURM, and that is no stall.
        self._idle_seconds = 0.0 if progress else self._idle_seconds + min(seconds, self._interval + 1)
        self._looked, self._spoke = time.monotonic(), False
        return progress

    @property
    def has_stalled(self) -> bool:
        return 0 < self._limit <= self._idle_seconds


def process_tree(pid: int) -> list[psutil.Process]:
    try:
        return [psutil.Process(pid), *psutil.Process(pid).children(recursive=True)]
    except psutil.Error:
        return []


def _cpu_seconds(pid: int) -> float:
    total = 0.0
    for process in process_tree(pid):
        with suppress(psutil.Error):
            times = process.cpu_times()
            total += times.user + times.system + times.children_user + times.children_system
    return total


def _is_busy(gpu: str) -> bool:
    command = ["nvidia-smi", f"--id={gpu}", "--query-gpu=utilization.gpu", "--format=csv,noheader,nounits"]
    try:
        return int(subprocess.run(command, capture_output=True, timeout=_SECONDS_FOR_NVIDIA_SMI).stdout) > 0
    except (OSError, subprocess.TimeoutExpired, ValueError):
        return False
