"""A few real steps of each kind of method, on the digits, in a worker process like a sweep's."""

import shutil
import tempfile
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from shortcut_bench.core.errors import InputError
from shortcut_bench.core.folders import Folders
from shortcut_bench.core.phrases import listed
from shortcut_bench.launch.gpu_check import verdicts
from shortcut_bench.launch.launch import Site
from shortcut_bench.launch.launching import launch_at
from shortcut_bench.launch.local.progress import Progress
from shortcut_bench.launch.local.supervisor import Supervisor
from shortcut_bench.launch.packing import Job
from shortcut_bench.launch.preparing import prepare_variant
from shortcut_bench.store.plan import distinct_runs
from shortcut_bench.store.record import Record
from shortcut_bench.suites.planning import Request
from shortcut_bench.training.gpu.drivers import usable_gpus

KINDS = {
    "naive_class": "a classifier",
    "jtt": "two stages",
    "chroma_z2": "a VAE",
    "chroma_swap": "edited images",
    "lff": "two networks",
    "group_dro": "group weights",
    "dfr": "a refitted last layer",
    "frozen": "frozen features with stopping points",
}
_LARGE_KINDS = {"resnet": "a ResNet"}
"""In a sweep of their own, since a large encoder would keep the others from sharing a GPU."""
_BRIEF = (
    *("training.steps=8", "training.batch_size=16", "data.train_size=256", "data.eval_copies=1"),
    *("vae.head=mlp", "methods.dfr.inverse_strength=1", "methods.dfr.fits=1"),
    *("rows.frozen.method=naive_class", "rows.frozen.model.frozen=true", "rows.frozen.training.stops=2"),
    *("rows.resnet.method=naive_class", "rows.resnet.model.encoder=resnet18", "data.size=32"),
)


def fast_path(cache: Path) -> str:
    """Try it again, whatever the cache says. A GPU that fails still trains, so that is no failure of this check."""
    if doubt := verdicts.doubt_about(f"cuda:{usable_gpus()[0]}", cache, again=True):
        return f"Training will be eager, in fp32 and one run at a time, since {doubt}."
    return "CUDA graphs, sharing the GPU and, if it has that, bf16 agree with plain training."


def short_runs(site: Site) -> str:
    with tempfile.TemporaryDirectory() as scratch:
        folders = Folders.of(site.folders.data_root, scratch)
        with suppress(OSError):
            shutil.copytree(site.folders.cache / verdicts.FOLDER, folders.cache / verdicts.FOLDER)
        site = replace(site, folders=folders)
        records = [*_train(site, list(KINDS)), *_train(site, list(_LARGE_KINDS))]
    if failed := [f"{record.method}: {record.reason}" for record in records if record and record.status != "done"]:
        cure = "Install Shortcut Bench afresh in a new environment. On a GPU, first see whether --device cpu works."
        raise InputError("\n".join([*failed, cure]))
    ways = {
        ", ".join(filter(None, [record.device, log.precision, log.path, log.fallback_reason]))
        for record in records
        if record
        for log in record.stages
    }
    return f"Trained {listed([*KINDS.values(), *_LARGE_KINDS.values()])} for a few steps ({'; '.join(sorted(ways))})."


def _train(site: Site, rows: list[str]) -> list[Record | None]:
    launch = launch_at(site, Request(methods=rows, overrides=_BRIEF))
    fingerprint = prepare_variant(launch.store, launch.plan.variants[0], site.folders).fingerprint
    runs = distinct_runs(launch.plan)
    device = f"cuda:{usable_gpus()[0]}" if site.device == "cuda" else site.device
    Supervisor([launch.setup(device)], Progress(len(runs), quiet=True)).train([Job(runs)])
    return [launch.store.read_record(fingerprint, run.run_id) for run in runs]
