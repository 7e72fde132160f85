"""Lets runs share a GPU, each in a thread of its own.

A thread gives up its turn to wait, and for work that is `off_the_gpu`. So only one run at a time uses the global
generators or queues work on the GPU, which always has several streams of it.
"""

import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext

import torch

_own = threading.local()
"""`turns`: those of which this thread holds the turn, if any."""


@contextmanager
def off_the_gpu() -> Iterator[None]:
    """Around long work that uses neither the GPU nor a global generator, so that the GPU's other runs go on."""
    turns: Turns | None = getattr(_own, "turns", None)
    with turns.released() if turns else nullcontext():
        yield


class Stopped(BaseException):
    """Another thread of the group was interrupted, or lost the device."""


class Turns:
    def __init__(self) -> None:
        self._lock = threading.Lock()
        self.stop = threading.Event()

    @contextmanager
    def held(self) -> Iterator[None]:
        with self._lock:
            _own.turns = self
            try:
                yield
            finally:
                _own.turns = None

    @contextmanager
    def released(self) -> Iterator[None]:
        # The global generator and the thread count belong to the process, so each run takes its own back.
        randomness, threads = torch.get_rng_state(), torch.get_num_threads()
        _own.turns = None
        self._lock.release()
        try:
            yield
        finally:
            self._lock.acquire()
            _own.turns = self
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
        if device.type != "cuda":
            return self.sleep(0.001)
        # Waiting for any other kind of event spins, on a core that the run whose turn it is needs.
        event = torch.cuda.current_stream(device).record_event(torch.cuda.Event(blocking=True))
        with self.released():
            event.synchronize()
