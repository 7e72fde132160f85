"""Lets runs share a GPU, each in a thread of its own.

A thread keeps its turn through all of its work, and gives it up only to wait. So Python never runs two runs at once,
and the GPU always has several streams of queued work.
"""

import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager

import torch


class Stopped(BaseException):
    """Another thread of the group was interrupted, or lost the device."""


class Turns:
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

    def sleep(self, seconds: float) -> None:
        """For a thread that waits for a lock, which another run on this GPU may hold."""
        with self.released():
            time.sleep(seconds)

    def wait_for(self, device: torch.device) -> None:
        """Let the others work until the device has done what this thread queued."""
        event = torch.cuda.current_stream(device).record_event() if device.type == "cuda" else None
        with self.released():
            if event is not None:
                event.synchronize()
            else:
                self.stop.wait(0.001)
