"""Whether this build of torch suits the machine's GPUs and their driver, and which build would."""

import os
import re
import shlex
import socket
import subprocess
import sys
import warnings
from typing import NamedTuple

import torch

_OLDEST_DRIVERS = {12: 525, 13: 580}
"""For each major version of CUDA."""
_BUILDS = {"cu130": (13, 7.5, float("inf")), "cu126": (12, 5.0, 9.0)}
"""PyTorch's builds: their CUDA, and the lowest and highest compute capability that they have kernels for."""
_SECONDS_TO_ANSWER = 30


class Gpu(NamedTuple):
    name: str
    driver: str
    capability: float | None
    """None if the driver is too old to tell."""


def listed_gpus() -> list[Gpu]:
    """What nvidia-smi lists, whatever torch makes of it."""
    for fields in ("name,driver_version,compute_cap", "name,driver_version"):
        command = ["nvidia-smi", f"--query-gpu={fields}", "--format=csv,noheader"]
        try:
            done = subprocess.run(command, capture_output=True, text=True, timeout=_SECONDS_TO_ANSWER)
        except (OSError, subprocess.TimeoutExpired):
            break
        if rows := re.findall(r"^(.+?), *(\d+\.[\d.]+)(?:, *(\d+\.\d+))?", done.stdout, re.MULTILINE):
            return [Gpu(name, driver, float(capability) if capability else None) for name, driver, capability in rows]
    return []


def usable_gpus() -> list[int]:
    """The indices of the GPUs that torch has kernels for. Asking about a GPU does not start a context on it."""
    with warnings.catch_warnings(action="ignore"):  # `why_unusable` says the same, with the cure.
        count = torch.cuda.device_count() if torch.cuda.is_available() else 0
        return [index for index in range(count) if torch.version.hip or _has_kernels(index)]


def gpus_for_workers() -> list[int]:
    """Positions in CUDA_VISIBLE_DEVICES, if that is set. Of the MIG slices there, torch sees only the first."""
    entries, usable = os.environ.get("CUDA_VISIBLE_DEVICES", "").split(","), usable_gpus()
    return list(range(len(entries))) if usable and all(each.strip().startswith("MIG-") for each in entries) else usable


def why_unusable() -> str:
    """The cause and the cure, if nvidia-smi lists a GPU and torch can use none. Otherwise empty."""
    hidden = os.environ.get("CUDA_VISIBLE_DEVICES") in ("", "-1")
    if hidden or usable_gpus() or not (gpus := listed_gpus()):
        return ""
    gpu, cuda = gpus[0], torch.version.cuda
    built = f"built for CUDA {cuda}" if cuda else "built without CUDA"
    facts = (
        f"nvidia-smi lists {gpu.name} with driver {gpu.driver}, but torch {torch.__version__} ({built}) cannot use it"
    )
    driver, major = int(gpu.driver.split(".")[0]), int(cuda.split(".")[0]) if cuda else 0
    fitting = {
        name: version for name, (version, low, high) in _BUILDS.items() if low <= (gpu.capability or low) <= high
    }
    if driver < _OLDEST_DRIVERS.get(major, 0):
        facts += f": that build needs driver {_OLDEST_DRIVERS[major]} or later"
    elif cuda and (torch.cuda.is_available() or major not in fitting.values()):
        facts += ": that build has no kernels for this GPU"
    elif cuda:
        return f"{facts}.\nThe two suit each other, so check CUDA_VISIBLE_DEVICES and that libcuda.so can be loaded."
    if build := next((name for name, version in fitting.items() if driver >= _OLDEST_DRIVERS[version]), None):
        return f"{facts}.\nInstall a build that can: {_install_command(build)}"
    if fitting:
        needed = min(_OLDEST_DRIVERS[version] for version in fitting.values())
        return f"{facts}.\nHave the driver updated to {needed} or later, then: {_install_command([*fitting][-1])}"
    return f"{facts}.\nNo current build of torch has kernels for it, so use another GPU."


def why_no_cuda() -> str:
    """The cause and the cure, for a process that was sent to a GPU and finds none that works."""
    asked, cure = "", "Run this where it does."
    if "SLURM_JOB_ID" in os.environ:
        asked, cure = "this job asked for a GPU, but ", "Check slurm.setup and how the job asks for a GPU."
    cause = why_unusable() or f"nvidia-smi lists no GPU there. {cure}"
    return f"{asked}CUDA does not work on {socket.gethostname()}: {cause}\nOr train on CPUs with --device cpu."


def _install_command(build: str) -> str:
    # --force-reinstall would also put that index's older copies in place of our other dependencies.
    pip, index = shlex.join([sys.executable, "-m", "pip"]), f"https://download.pytorch.org/whl/{build}"
    return f"{pip} uninstall -y torch torchvision && {pip} install torch torchvision --index-url {index}"


def _has_kernels(index: int) -> bool:
    """Machine code runs on later GPUs of its own generation, and PTX (`compute_`) on all later ones."""
    major, minor = torch.cuda.get_device_capability(index)
    targets = re.findall(r"(sm|compute)_(\d+)(\d)", " ".join(torch.cuda.get_arch_list()))
    return any((int(a), int(b)) <= (major, minor) and (kind == "compute" or int(a) == major) for kind, a, b in targets)
