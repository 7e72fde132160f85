"""What a sweep needs of a machine: torch, data, weights, room and locks. Each says what it found, or raises."""

import os
import platform
import shutil
import tempfile
from pathlib import Path

import torch
from rich.filesize import decimal

from shortcut_bench.core.errors import InputError
from shortcut_bench.core.files import write_atomically
from shortcut_bench.core.folders import Folders
from shortcut_bench.core.phrases import counted
from shortcut_bench.datasets import preparation
from shortcut_bench.nets.encoders import is_from_hub
from shortcut_bench.nets.kinds.choosing import kind_of, resolve_model
from shortcut_bench.store.cache.locks import LEASE_SECONDS, is_held, locked
from shortcut_bench.store.plan import distinct_runs
from shortcut_bench.suites.planning import Request, load_with_plugins, make_plan, variants_of
from shortcut_bench.training.devices import choose_device
from shortcut_bench.training.gpu.drivers import listed_gpus, usable_gpus, why_no_cuda, why_unusable

_LEAST_ROOM = 200_000_000
"""For stages, models and figures."""


def torch_and_driver(device: str, device_was_chosen: bool) -> str:
    """A GPU that torch cannot use is a failure, unless the user chose to do without it. Having none is not."""
    if (device == "cuda" or not device_was_chosen) and (problem := why_unusable()):
        raise InputError(problem)
    if device == "cuda" and "SLURM_JOB_ID" in os.environ and not usable_gpus():
        raise InputError(f"this job asked for a GPU, but {why_no_cuda()}")
    choose_device(device)
    versions = f"Python {platform.python_version()}, torch {torch.__version__}"
    if device != "cuda":
        return f"{versions}. Training uses the {device.upper()}."
    names = ", ".join(map(torch.cuda.get_device_name, usable_gpus()))
    return f"{versions}, driver {next((gpu.driver for gpu in listed_gpus()), 'unknown')}. Training uses {names}."


def data_bytes(request: Request) -> int:
    """Find the suite's data, and return how much room it will take once it is prepared."""
    suite, data_folder, _ = load_with_plugins(request)
    variants = variants_of(suite, data_folder, request.data_root)
    return preparation.cache_bytes(variants[0].data, [each.shortcut for each in variants], request.data_root)


def weights(request: Request) -> str:
    suite, _, _ = load_with_plugins(request)
    encoder = kind_of(resolve_model(suite.model, suite.data.get("size")))
    if is_from_hub(encoder.name):  # Planning does not build a frozen one.
        encoder.build((3, 224, 224))
    return f"The encoder {encoder.name} {'has its weights' if encoder.is_pretrained else 'needs none'}."


def settings(request: Request) -> str:
    return f"They are valid, and make a sweep of {counted(len(distinct_runs(make_plan(request))), 'run')}."


def disk(folders: Folders, for_data: int) -> str:
    found = []
    for flag, folder, needed in (
        ("--results", folders.results, _LEAST_ROOM),
        ("--cache", folders.cache, _LEAST_ROOM + for_data),
    ):
        with _scratch(flag, folder) as scratch:
            try:
                write_atomically(Path(scratch, "trial"), bytes(1 << 20))
            except OSError as error:
                raise InputError(
                    f"cannot write to {folder}: {error.strerror}.\nFree some room, or move {flag}."
                ) from None
        free = shutil.disk_usage(folder).free
        if free < needed:
            raise InputError(
                f"{folder} has {decimal(free)} free, and this suite needs about {decimal(needed)} there.\n"
                f"Free some room, or move {flag}."
            )
        found.append(f"{decimal(free)} are free in {folder}")
    return f"{', and '.join(found)}."


def locks(folders: Folders) -> str:
    for flag, folder in (("--results", folders.results), ("--cache", folders.cache)):
        with _scratch(flag, folder) as scratch, locked(Path(scratch, "lock")):
            if not is_held(Path(scratch, "lock")):
                raise InputError(f"a lock in {folder} keeps nobody out.\nMove {flag} to another file system.")
    return f"They work in the results and the cache. Those of a job that is killed lapse in {LEASE_SECONDS:g} seconds."


def _scratch(flag: str, folder: Path) -> tempfile.TemporaryDirectory[str]:
    try:
        folder.mkdir(parents=True, exist_ok=True)
        return tempfile.TemporaryDirectory(prefix=".doctor-", dir=folder)
    except OSError as error:
        raise InputError(f"cannot write to {folder}: {error.strerror}.\nGive {flag} a folder of your own.") from None
