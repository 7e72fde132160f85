"""How much memory this process may use."""

import os
import re
from contextlib import suppress
from pathlib import Path, PurePosixPath

_OWN_GROUPS = Path("/proc/self/cgroup")
_GROUPS = Path("/sys/fs/cgroup")
_LIMIT_FILES = {"": "memory.max", "memory": "memory.limit_in_bytes"}
"""By controller, for versions 2 and 1 of Linux's control groups."""
_WHERE_UNKNOWN = 8 << 30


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
