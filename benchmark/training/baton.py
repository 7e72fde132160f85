"""Lets runs share a GPU, each in a thread of its own.

A thread holds the baton for all of its work, and lets go only while it waits. So Python never runs two runs at once,
and the GPU always has several streams of queued work.
"""

import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from pathlib import Path

import torch
from filelock import FileLock, Timeout


class Stopped(BaseException):
    """Another thread of the group was interrupted, or lost the device."""


class Baton:
    def __init__(self) -> None:
        self._lock = threading.Lock()
        self.stop = threading.Event()

    @contextmanager
    def held(self) -> Iterator[None]:
        with self._lock:
            yield

    @contextmanager
    def released(self) -> Iterator[None]:
        # The global generator and the thread count belong to the process, so each run takes its own back.
        randomness, threads = torch.get_rng_state(), torch.get_num_threads()
        self._lock.release()
        try:
            yield
        finally:
            self._lock.acquire()
            torch.set_rng_state(randomness)
            torch.set_num_threads(threads)
        if self.stop.is_set():
            raise Stopped

    def wait_for(self, device: torch.device) -> None:
        """Let the others work until the device has done what this thread queued."""
        event = torch.cuda.current_stream(device).record_event() if device.type == "cuda" else None
        with self.released():
            if event is not None:
                event.synchronize()
            else:
                self.stop.wait(0.001)


@contextmanager
def file_lock(path: Path, baton: Baton | None) -> Iterator[None]:
    """Hold a file lock. While waiting for it, let go of the baton: another run on this GPU may have the lock."""
    path.parent.mkdir(parents=True, exist_ok=True)
    lock = FileLock(path)
    while not lock.is_locked:
        try:
            lock.acquire(blocking=False)
        except Timeout:
            with baton.released() if baton else nullcontext():
                time.sleep(0.1)
    try:
        yield
    finally:
        lock.release()
