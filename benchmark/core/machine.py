"""What this machine allows."""

import os
import re
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path, PurePosixPath

from threadpoolctl import threadpool_limits

DEVICES = ("cpu", "cuda", "mps")
OFFLINE = "SHORTCUT_BENCH_OFFLINE"
_THREAD_VARIABLES = {"OPENBLAS_NUM_THREADS": "blas", "OMP_NUM_THREADS": "openmp"}
_OWN_GROUPS = Path("/proc/self/cgroup")
_GROUPS = Path("/sys/fs/cgroup")
_LIMIT_FILES = {"": "memory.max", "memory": "memory.limit_in_bytes"}
"""By controller, for versions 2 and 1 of Linux's control groups."""
_WHERE_UNKNOWN = 8 << 30


def usable_cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def usable_memory() -> int:
    """In bytes: the machine's, or less where SLURM or a container sets a limit."""
    limits = [os.sysconf("SC_PAGE_SIZE") * os.sysconf("SC_PHYS_PAGES") if hasattr(os, "sysconf") else _WHERE_UNKNOWN]
    for variable, count in (("SLURM_MEM_PER_NODE", "1"), ("SLURM_MEM_PER_CPU", os.environ.get("SLURM_CPUS_ON_NODE"))):
        with suppress(KeyError, ValueError):
            limits.append(int(os.environ[variable]) * int(count or 1) << 20)
    groups = _OWN_GROUPS.read_text() if _OWN_GROUPS.exists() else ""
    for controller, group in re.findall(r"^\d+:(memory|):(.*)", groups, re.MULTILINE):
        own = PurePosixPath(group.lstrip("/"))
        for folder in (own, *own.parents):
            with suppress(OSError, ValueError):  # The file is absent, or says "max".
                limits.append(int((_GROUPS / controller / folder / _LIMIT_FILES[controller]).read_text()))
    return min(limit for limit in limits if limit > 0)  # To SLURM, 0 means all of the node.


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
