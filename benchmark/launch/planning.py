"""From the `run` command's options to a checked plan, a launcher and a device."""

import os
import socket
import time
from importlib.util import find_spec
from pathlib import Path

from msgspec.structs import replace

from shortcut_bench.core.code_versions import imported_files
from shortcut_bench.core.errors import InputError, unknown_name
from shortcut_bench.core.files import content_digest
from shortcut_bench.core.folders import Folders
from shortcut_bench.core.hashing import digest
from shortcut_bench.launch.options import LAUNCHERS, RunOptions
from shortcut_bench.launch.settings import load_launch_settings
from shortcut_bench.launch.setups import Launch, Site
from shortcut_bench.launch.slurm.queue import controller_answers
from shortcut_bench.store.plan import Plan
from shortcut_bench.store.store import Store
from shortcut_bench.suites.loading import unaliased
from shortcut_bench.suites.planning import Request, make_plan
from shortcut_bench.training.devices import choose_device


def choose_launcher(requested: str | None) -> str:
    launcher = requested or os.environ.get("SHORTCUT_BENCH_LAUNCHER") or "auto"
    if launcher not in LAUNCHERS:
        raise unknown_name("launcher", launcher, LAUNCHERS, "" if requested else "SHORTCUT_BENCH_LAUNCHER")
    if launcher != "auto":
        return launcher
    return "slurm" if "SLURM_JOB_ID" not in os.environ and controller_answers() else "local"


def choose(options: RunOptions, *, check_device: bool = True) -> tuple[Site, Request]:
    """Settle what the options leave open: where to run, and which preset. No data is looked at."""
    if options.log and not find_spec("tensorboard"):
        raise InputError("--log tensorboard needs that package.\nInstall it with: pip install tensorboard")
    launcher, device = choose_launcher(options.launcher), options.device or "cuda"
    if launcher == "slurm" and device == "mps":
        raise InputError("SLURM jobs cannot use --device mps.\nChoose cuda or cpu, or add --launcher local.")
    if launcher == "local" and (check_device or not options.device):
        device = choose_device(options.device)
    is_large = (launcher == "slurm" or device == "cuda") and options.protocol != "board"
    preset = options.preset or ("paper" if is_large else "quick")
    short_forms = {"selection": options.selection, "search": options.search, "protocol": options.protocol}
    overrides = [*options.overrides, *(f"{key}={value}" for key, value in short_forms.items() if value)]
    local, slurm = load_launch_settings(options.suite, preset, overrides)
    if launcher == "slurm" and slurm.gpus == 0:
        if options.device == "cuda":
            raise InputError("--device cuda needs a GPU, and slurm.gpus is 0.\nRaise it, or choose --device cpu.")
        device = "cpu"

    folders = Folders.of(options.data_root, options.results, options.cache)
    request = Request(
        suite=options.suite,
        preset=preset,
        methods=options.methods,
        seeds=options.seeds,
        trials=options.trials,
        overrides=overrides,
        plugins=options.plugins,
        **vars(folders),
    )
    return Site(options=options, folders=folders, launcher=launcher, device=device, local=local, slurm=slurm), request


def plan_launch(options: RunOptions, *, check_device: bool = True) -> Launch:
    """Check all input. Nothing is written but missing downloads."""
    return launch_at(*choose(options, check_device=check_device))


def launch_at(site: Site, request: Request) -> Launch:
    plan = make_plan(request)
    files = {*map(Path, plan.suite_files), *(file for plugin in plan.plugins for file in imported_files(Path(plugin)))}
    sources = [(str(file), content_digest(file)) for file in sorted(files)]
    origin = digest([socket.gethostname(), str(site.folders.results)])
    plan = replace(plan, started=time.time(), origin=origin, sources=sources)
    store = Store(site.folders.results / plan.suite)
    return Launch(**vars(site), plan=plan, store=store, rerun=_ids_to_rerun(plan, set(site.options.rerun)))


def _ids_to_rerun(plan: Plan, names: set[str]) -> set[str]:
    """--rerun names runs by their row, by their method, or as `all`."""
    known = {name for row in plan.rows for name in (row.name, row.method)}
    names = {unaliased(name, known) for name in names}
    if unknown := names - known - {"all"}:
        raise unknown_name("method", min(unknown), known, "--rerun (it must be one of this sweep's)")
    rows = [row for row in plan.rows if {"all", row.name, row.method} & names]
    stand_ins = {run.run_id for run in replace(plan, rows=rows).runs()}
    return stand_ins | {run_id for row in rows for candidate in row.candidates for run_id in candidate.run_ids}
