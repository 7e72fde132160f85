"""What this machine allows."""

import os
from collections.abc import Iterator
from contextlib import contextmanager

from threadpoolctl import threadpool_limits

DEVICES = ("cpu", "cuda", "mps")
OFFLINE = "SHORTCUT_BENCH_OFFLINE"
_THREAD_VARIABLES = {"OPENBLAS_NUM_THREADS": "blas", "OMP_NUM_THREADS": "openmp"}


def usable_cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


@contextmanager
def limiting_threads(n: int, kind: str | None = None) -> Iterator[None]:
    """Limit the thread pools of NumPy, SciPy and scikit-learn: `blas`, `openmp`, or both.

    By default each has a thread for every core, and those spin. Beside a busy core, a solver then takes many times as
    long. threadpoolctl reaches the libraries that are loaded, and the variables reach those that load later.
    """
    before = {name: os.environ.get(name) for name, pool in _THREAD_VARIABLES.items() if kind in (None, pool)}
    os.environ.update(dict.fromkeys(before, str(n)))
    try:
        with threadpool_limits(n, kind):
            yield
    finally:
        for name, value in before.items():
            if value is None:
                os.environ.pop(name, None)
            else:
                os.environ[name] = value


def is_offline() -> bool:
    """Whether downloads are forbidden."""
    return os.environ.get(OFFLINE, "").lower() not in ("", "0", "false", "no")
