"""What a sweep needs of a machine: torch, data, weights, room and locks, and a few real steps of each kind of method.

Each function that looks at one of them says what it found, or raises InputError with the cause and the cure.
"""

import platform
import shutil
import tempfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import replace
from pathlib import Path

import torch
from msgspec import Struct
from rich.filesize import decimal

from shortcut_bench.core.errors import InputError
from shortcut_bench.core.files import write_atomically
from shortcut_bench.core.folders import Folders
from shortcut_bench.core.phrases import counted, listed
from shortcut_bench.core.user_mistakes import describe_mistake
from shortcut_bench.datasets.preparation import cache_bytes
from shortcut_bench.launch import gpu_check
from shortcut_bench.launch.local_launcher import train_runs
from shortcut_bench.launch.planning import launch_at
from shortcut_bench.launch.preparing import prepare_variant
from shortcut_bench.launch.setups import Site
from shortcut_bench.nets.encoders import is_from_hub
from shortcut_bench.nets.kinds.choosing import kind_of, resolve_model
from shortcut_bench.store.cache.locks import LEASE_SECONDS, is_held, locked
from shortcut_bench.store.plan import distinct_runs
from shortcut_bench.store.record import Record
from shortcut_bench.suites.planning import Request, load_with_plugins, make_plan, variants_of
from shortcut_bench.training.devices import choose_device
from shortcut_bench.training.gpu.drivers import listed_gpus, usable_gpus, why_no_cuda, why_unusable

KINDS = {
    "naive_class": "a classifier",
    "jtt": "two stages",
    "chroma_z2": "a VAE",
    "chroma_swap": "edited images",
    "lff": "two networks",
    "group_dro": "group weights",
    "dfr": "a refitted last layer",
    "frozen": "frozen features with early stopping",
}
_BRIEF = (
    *("training.steps=8", "training.batch_size=16", "data.train_size=256", "data.eval_copies=1"),
    *("vae.head=mlp", "methods.dfr.inverse_strength=1", "methods.dfr.fits=1"),
    *("rows.frozen.method=naive_class", "rows.frozen.model.frozen=true", "rows.frozen.training.stops=2"),
    *("rows.resnet.method=naive_class", "rows.resnet.model.encoder=resnet18", "data.size=32"),
)
_LEAST_ROOM = 200_000_000
"""For stages, models and figures."""


class Check(Struct, frozen=True):
    check: str
    ok: bool
    detail: str
    """What was found. After a failure, the cause and the cure."""


def storage_checks(site: Site, request: Request) -> Iterator[Check]:
    """What a login node needs too."""
    needed = 0

    def data() -> str:
        nonlocal needed
        suite, data_folder, _ = load_with_plugins(request)
        variants = variants_of(suite, data_folder, request.data_root)
        needed = cache_bytes(variants[0].data, [each.shortcut for each in variants], request.data_root)
        return f"The data of {request.suite} is there. Prepared for `{request.preset}`, it takes {decimal(needed)}."

    yield (found := _checked("data", data))
    yield (weights := _checked("weights", _weights, request))
    if found.ok and weights.ok:  # Planning needs both, and would only repeat their faults.
        yield _checked("settings", _settings, request)
    yield _checked("disk", _disk, site.folders, needed)
    yield _checked("locks", _locks, site.folders)


def all_checks(site: Site, request: Request) -> Iterator[Check]:
    yield (has_torch := _checked("torch", _torch_and_driver, site))
    yield from storage_checks(site, request)
    if has_torch.ok and site.device == "cuda":
        yield _checked("fast path", _fast_path, site.folders.cache)
    if has_torch.ok or site.device == "cpu":
        yield _checked("methods", short_runs, site)


def _checked(name: str, look: Callable[..., str], *arguments: object) -> Check:
    try:
        return Check(name, True, look(*arguments))
    except InputError as error:
        return Check(name, False, str(error))
    except Exception as error:  # one check's surprise must not hide the others' answers
        return Check(name, False, f"{describe_mistake(error)}\nFix that, then run `doctor` again.")


def _torch_and_driver(site: Site) -> str:
    """A GPU that torch cannot use is a failure, unless the user chose to do without it. Having none is not."""
    if site.device == "cuda" and not usable_gpus():
        raise InputError(why_no_cuda())
    if site.launcher == "local" and not site.options.device and (problem := why_unusable()):
        raise InputError(problem)
    versions = f"Python {platform.python_version()}, torch {torch.__version__}"
    if choose_device(site.device) != "cuda":
        return f"{versions}. Training uses the {site.device.upper()}."
    names = ", ".join(map(torch.cuda.get_device_name, usable_gpus()))
    return f"{versions}, driver {next((gpu.driver for gpu in listed_gpus()), 'unknown')}. Training uses {names}."


def _weights(request: Request) -> str:
    suite, _, _ = load_with_plugins(request)
    encoder = kind_of(resolve_model(suite.model, suite.data.get("size")))
    if is_from_hub(encoder.name):  # Planning does not build a frozen one.
        encoder.build((3, 224, 224))
    return f"The encoder {encoder.name} {'has its weights' if encoder.is_pretrained else 'needs none'}."


def _settings(request: Request) -> str:
    return f"They are valid, and make a sweep of {counted(len(distinct_runs(make_plan(request))), 'run')}."


def _disk(folders: Folders, for_data: int) -> str:
    found = []
    for flag, folder, more in (("--results", folders.results, 0), ("--cache", folders.cache, for_data)):
        with _scratch(flag, folder) as scratch:
            write_atomically(scratch / "trial", bytes(1 << 20))
        if (free := shutil.disk_usage(folder).free) < _LEAST_ROOM + more:
            raise InputError(
                f"{folder} has {decimal(free)} free, and this suite needs about {decimal(_LEAST_ROOM + more)} there.\n"
                f"Free some room, or move {flag}."
            )
        found.append(f"{decimal(free)} are free in {folder}")
    return f"{', and '.join(found)}."


def _locks(folders: Folders) -> str:
    for flag, folder in (("--results", folders.results), ("--cache", folders.cache)):
        with _scratch(flag, folder) as scratch, locked(scratch / "lock"):
            if not is_held(scratch / "lock"):
                raise InputError(f"a lock in {folder} keeps nobody out.\nMove {flag} to another file system.")
    return f"They work in the results and the cache. Those of a job that is killed lapse in {LEASE_SECONDS:g} seconds."


@contextmanager
def _scratch(flag: str, folder: Path) -> Iterator[Path]:
    try:
        folder.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(prefix=".doctor-", dir=folder) as scratch:
            yield Path(scratch)
    except OSError as error:
        cure = f"Give {flag} a folder of your own that has room."
        raise InputError(f"cannot write to {folder}: {error.strerror}.\n{cure}") from None


def _fast_path(cache: Path) -> str:
    """Try it again, whatever the cache says. A GPU that fails still trains, so that is no failure of this check."""
    if doubt := gpu_check.doubt_about(f"cuda:{usable_gpus()[0]}", cache, again=True):
        return f"Training will be eager, in fp32 and one run at a time, since {doubt}."
    return "CUDA graphs, sharing the GPU and, if it has that, bf16 agree with plain training."


def short_runs(site: Site) -> str:
    """On the digits, in a worker like a sweep's. A ResNet is apart, or the others could not share a GPU."""
    with tempfile.TemporaryDirectory() as scratch:
        folders = Folders.of(site.folders.data_root, scratch)
        with suppress(OSError):
            shutil.copytree(site.folders.cache / gpu_check.FOLDER, folders.cache / gpu_check.FOLDER)
        site = replace(site, folders=folders, local=replace(site.local, workers=1))
        records = [*_train(site, list(KINDS)), *_train(site, ["resnet"])]
    if failed := [f"{record.method}: {record.reason}" for record in records if record.status != "done"]:
        cure = "Install Shortcut Bench afresh in a new environment. On a GPU, first see whether --device cpu works."
        raise InputError("\n".join([*failed, cure]))
    stages = [(record.device, stage) for record in records for stage in record.stages]
    ways = {", ".join(filter(None, [device, log.precision, log.path, log.fallback_reason])) for device, log in stages}
    return f"Trained {listed([*KINDS.values(), 'a ResNet'])} for a few steps ({'; '.join(sorted(ways))})."


def _train(site: Site, rows: list[str]) -> list[Record]:
    launch = launch_at(site, Request(methods=rows, overrides=_BRIEF))
    fingerprint = prepare_variant(launch.store, launch.plan.variants[0], site.folders).fingerprint
    train_runs(launch, runs := distinct_runs(launch.plan))
    return [record for run in runs if (record := launch.store.read_record(fingerprint, run.run_id))]
