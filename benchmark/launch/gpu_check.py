"""Whether a GPU has passed the trial of the fast path. Each model, driver and torch is tried once."""

import json
import signal
import subprocess
from contextlib import suppress
from functools import cache
from pathlib import Path

import torch

from shortcut_bench.core.console import say, warn
from shortcut_bench.core.files import write_atomically
from shortcut_bench.core.hashing import digest
from shortcut_bench.core.package import python_calling
from shortcut_bench.store.cache.locks import locked
from shortcut_bench.training.devices import open_gpu
from shortcut_bench.training.gpu.drivers import listed_gpus, usable_gpus

TRIAL, PLAIN_WAY_WORKS, VERDICT = "shortcut_bench.checks.gpu_trial", "the plain way works", "verdict: "
"""The program that is run, and the lines that it prints."""
FOLDER = "gpus"
VERSION = 2
"""Raise it when the trial or the fast path changes."""
SECONDS_FOR_A_TRIAL = 240.0
"""Half is for importing torch from a slow shared disk. The trial times the fast ways itself."""
_SIGNS_OF_A_BUSY_GPU = ("out of memory", "busy or unavailable")


@cache
def open_checked(device: str, cache: Path) -> str:
    """Raise InputError unless a CUDA device works. Returns why the fast path is not to be used on it."""
    if not device.startswith("cuda"):
        return ""
    if doubt := doubt_about(device, cache) if usable_gpus() else "":
        warn(f"{doubt}. Training goes on without the GPU speed-ups. Run `doctor` to check again.")
    open_gpu(torch.device(device))
    return doubt


def doubt_about(device: str, cache: Path, again: bool = False) -> str:
    """Why not to use the fast path on this GPU, or empty. Call it before this process starts work there."""
    setup = {
        "gpu": torch.cuda.get_device_name(device),
        "driver": next((gpu.driver for gpu in listed_gpus()), ""),
        "torch": f"{torch.__version__}, CUDA {torch.version.cuda}",
        "version": VERSION,
    }
    path = cache / FOLDER / f"{digest(setup)}.json"
    with locked(path.with_suffix(".lock"), "another process that is checking the same kind of GPU"):
        with suppress(OSError, ValueError, KeyError):
            if not again:
                return str(json.loads(path.read_bytes())["doubt"])
        say(f"Checking CUDA graphs, bf16 and sharing on {setup['gpu']}.")
        fault, is_the_fast_paths = run_trial(python_calling(TRIAL, device))
        doubt = fault and f"this GPU failed the check of the fast path: {fault}"
        # One busy or broken GPU says nothing about the others of its kind.
        if is_the_fast_paths:
            write_atomically(path, json.dumps(setup | {"doubt": doubt}, indent=2))
        return doubt


def run_trial(command: list[str]) -> tuple[str, bool]:
    """What went wrong, if anything, and whether that says something of the fast path on this kind of GPU."""
    try:
        done = subprocess.run(command, stdin=subprocess.DEVNULL, capture_output=True, timeout=SECONDS_FOR_A_TRIAL)
    except subprocess.TimeoutExpired:
        return f"it did not end in {SECONDS_FOR_A_TRIAL:g} seconds", False
    output, errors = (text.decode(errors="replace") for text in (done.stdout, done.stderr))
    if done.returncode == 0 and VERDICT in output:
        fault = output.rpartition(VERDICT)[2].partition("\n")[0]
    elif "Timeout (" in errors:
        fault = "it hung"
    else:
        causes = [line for line in errors.splitlines() if "Error" in line or "Lost" in line] or ["no message"]
        fault = f"it crashed with status {done.returncode} ({causes[-1].strip()[:200]})"
    was_disturbed = done.returncode == -signal.SIGKILL or any(sign in fault for sign in _SIGNS_OF_A_BUSY_GPU)
    return fault, PLAIN_WAY_WORKS in output and not was_disturbed
