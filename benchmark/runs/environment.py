"""The software and the processor that made a record."""

import platform
import re
import subprocess
from functools import cache
from importlib.metadata import version
from pathlib import Path

from shortcut_bench.core.package import folder_of

_PACKAGES = ("shortcut-bench", "torch", "torchvision", "numpy", "scikit-learn", "pillow")


@cache
def versions() -> dict[str, str]:
    return {"python": platform.python_version(), **{name: version(name) for name in _PACKAGES}}


@cache
def processor() -> str:
    """On Linux, `platform` gives only the architecture. A virtual machine may name no more than the maker."""
    listing = Path("/proc/cpuinfo")
    facts = dict(re.findall(r"^(.+?)\s*: (.*)$", listing.read_text(), re.MULTILINE)) if listing.exists() else {}
    if "cpu family" not in facts:
        return platform.processor() or platform.machine()
    return f"{facts['model name']} (family {facts['cpu family']}, model {facts['model']})"


@cache
def git_commit() -> str:
    """The checkout's commit, with `-dirty` after it if tracked files were edited. Empty for an installed wheel."""
    checkout = folder_of("shortcut_bench").parent
    if not (checkout / ".git").exists():
        return ""
    command = ["git", "--no-optional-locks", "describe", "--always", "--dirty", "--abbrev=12", "--exclude=*"]
    try:
        return subprocess.run(command, cwd=checkout, capture_output=True, text=True, timeout=10).stdout.strip()
    except (OSError, subprocess.TimeoutExpired):
        return ""
