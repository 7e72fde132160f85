"""What this machine allows."""

import os

DEVICES = ("cpu", "cuda", "mps")
OFFLINE = "SHORTCUT_BENCH_OFFLINE"


def usable_cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def is_offline() -> bool:
    """Whether downloads are forbidden."""
    return os.environ.get(OFFLINE, "").lower() not in ("", "0", "false", "no")
