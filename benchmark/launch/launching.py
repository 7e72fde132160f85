"""From the `run` command's options to a checked plan, a launcher and a device."""

import os
import socket
import time
from collections.abc import Sequence
from importlib.util import find_spec
from pathlib import Path
from typing import TYPE_CHECKING

import msgspec

from shortcut_bench.core.code_versions import imported_files
from shortcut_bench.core.errors import InputError, check_count, unknown_name
from shortcut_bench.core.files import content_digest
from shortcut_bench.core.folders import Folders
from shortcut_bench.core.hashing import digest
from shortcut_bench.core.machine import DEVICES
from shortcut_bench.launch.launch import Launch, Site
from shortcut_bench.launch.options import LAUNCHERS, SPLITS, RunOptions
from shortcut_bench.launch.settings import load_launch_settings
from shortcut_bench.launch.slurm.commands import controller_answers
from shortcut_bench.launch.unfinished import ids_to_rerun
from shortcut_bench.store.store import Store

if TYPE_CHECKING:
    from shortcut_bench.suites.planning import Request


def choose_launcher(requested: str | None) -> str:
    launcher = requested or os.environ.get("SHORTCUT_BENCH_LAUNCHER") or "auto"
    if launcher not in LAUNCHERS:
        raise unknown_name("launcher", launcher, LAUNCHERS, "" if requested else "SHORTCUT_BENCH_LAUNCHER")
    if launcher != "auto":
        return launcher
    return "slurm" if "SLURM_JOB_ID" not in os.environ and controller_answers() else "local"


def choose(options: RunOptions, *, check_device: bool = True) -> tuple[Site, "Request"]:
    """Settle what the options leave open: where to run, and which preset. No data is looked at."""
    if options.split not in SPLITS:
        raise unknown_name("split", options.split, SPLITS)
    if options.device is not None and options.device not in DEVICES:
        raise unknown_name("device", options.device, DEVICES)
    if options.log not in (None, "tensorboard"):
        raise unknown_name("log", str(options.log), ["tensorboard"])
    if options.log and not find_spec("tensorboard"):
        raise InputError("--log tensorboard needs that package.\nInstall it with: pip install tensorboard")
    # The planner checks these too, but only after the import of torch.
    check_count("--seeds", options.seeds)
    check_count("--trials", options.trials)
    launcher = choose_launcher(options.launcher)
    if launcher == "slurm" and options.device == "mps":
        raise InputError("SLURM jobs cannot use --device mps.\nChoose cuda or cpu, or add --launcher local.")

    from shortcut_bench.suites.planning import Request
    from shortcut_bench.training.devices import choose_device

    if launcher == "local":
        device = choose_device(options.device) if check_device or options.device is None else options.device
    else:
        device = options.device or "cuda"
    is_large = (launcher == "slurm" or device == "cuda") and not options.protocol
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
        methods=None if options.methods is None else list(options.methods),
        seeds=options.seeds,
        trials=options.trials,
        overrides=overrides,
        plugins=list(options.plugins),
        data_root=folders.data_root,
        results=folders.results,
        cache=folders.cache,
    )
    return Site(folders=folders, launcher=launcher, device=device, local=local, slurm=slurm, log=options.log), request


def plan_launch(options: RunOptions, *, check_device: bool = True) -> Launch:
    """Check all input. Nothing is written but missing downloads."""
    site, request = choose(options, check_device=check_device)
    return launch_at(site, request, options.split, options.rerun)


def launch_at(site: Site, request: "Request", split: str = "test", rerun: Sequence[str] = ()) -> Launch:
    from shortcut_bench.reporting.outputs import check_report_files
    from shortcut_bench.suites.planning import make_plan

    origin = digest([socket.gethostname(), str(site.folders.results)])
    plan = make_plan(request)
    files = {*map(Path, plan.suite_files), *(file for plugin in plan.plugins for file in imported_files(Path(plugin)))}
    sources = [(str(file), content_digest(file)) for file in sorted(files)]
    plan = msgspec.structs.replace(plan, started=time.time(), origin=origin, sources=sources)
    store = Store(site.folders.results / plan.suite)
    check_report_files(store.folder, [*plan.users_files(), *plan.suite_files])
    return Launch(**vars(site), plan=plan, store=store, split=split, rerun=ids_to_rerun(plan, rerun))
