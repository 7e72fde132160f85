"""The local launcher: a worker for each core, or for each GPU."""

import os
import sys
from importlib import import_module

import torch

from shortcut_bench.core.console import say
from shortcut_bench.core.errors import DeviceLost, InputError
from shortcut_bench.core.machine import usable_cores
from shortcut_bench.core.phrases import counted
from shortcut_bench.launch.packing import Job, grouped, pack_by_count
from shortcut_bench.launch.preparing import announce_data, encode_features, prepare_variant
from shortcut_bench.launch.settings import LocalSettings
from shortcut_bench.launch.setups import Launch, Setup
from shortcut_bench.launch.states import unfinished_runs
from shortcut_bench.launch.workers.progress import SweepProgress
from shortcut_bench.launch.workers.supervisor import Supervisor
from shortcut_bench.launch.workers.worker import train
from shortcut_bench.runs.recording import known_fingerprint
from shortcut_bench.selection.search import Choices
from shortcut_bench.store.cache.users import announced, using_cache
from shortcut_bench.store.plan import PlannedRun
from shortcut_bench.suites.in_notebooks import only_in_this_process
from shortcut_bench.training.gpu.drivers import gpus_for_workers


def train_locally(launch: Launch, unfinished: list[PlannedRun]) -> None:
    plan, store, needed = launch.plan, launch.store, {run.variant.data_key for run in unfinished}
    with using_cache(launch.folders.cache, plan.suite):
        fingerprints = [known_fingerprint(store, variant) for variant in plan.variants]
        for variant in plan.variants:
            if variant.data_key in needed:
                announce_data(prepare_variant(store, variant, launch.folders))
        if fingerprints != [known_fingerprint(store, variant) for variant in plan.variants]:
            # Files that were only moved or touched give the same fingerprint, and keep their records.
            unfinished = unfinished_runs(store, plan, launch.rerun)
        now = launch.save_plan()
        with announced(store.folder / "jobs", plan.suite, plan.sweep_id, now):
            if launch.training_device == "cpu":  # Otherwise a worker encodes, since the GPU may admit one process.
                encode_features(launch.setup(launch.device), unfinished, launch.local_cores)
            if first := [run for run in unfinished if not run.awaits_choice]:
                train_runs(launch, first, now)
            repeats = Choices(store, plan).all_settled(run for run in unfinished if run.awaits_choice)
            if repeats := unfinished_runs(store, plan, launch.rerun, among=repeats):
                say("Repeating each row's chosen setting on the other seeds.")
                train_runs(launch, repeats, now)


def worker_devices(device: str, settings: LocalSettings) -> list[str]:
    if device == "cuda":
        return [f"cuda:{index}" for index in gpus_for_workers()[: settings.workers]]
    return ["cpu"] * (settings.workers or max(1, usable_cores() // settings.threads)) if device == "cpu" else [device]


def train_runs(launch: Launch, runs: list[PlannedRun], rerun_id: float = 0.0) -> None:
    """Their data has been prepared."""
    groups = grouped(runs, launch.rerun, rerun_id)
    setups = [launch.setup(device) for device in worker_devices(launch.training_device, launch.local)[: len(runs)]]
    fork = launch.local.threads == 1 and _can_fork()
    here = os.name != "posix" or (not fork and bool(only_in_this_process(launch.plan)))
    say(f"Training {counted(len(runs), 'run')} in {'this process' if here else counted(len(setups), 'worker')}.")
    with SweepProgress(len(runs)) as progress:
        if not here:
            return Supervisor(setups, progress, fork=fork, on_idle_slot=_load_reporting).train(groups)
        try:
            for job in pack_by_count(groups, 1):
                _train_here(job, setups[0], progress)
        except DeviceLost as error:
            raise InputError(
                f"the GPU failed, and this process cannot use it again ({error}).\n"
                "Restart it, and set training.cuda_graphs = false and local.runs_per_gpu = 1."
            ) from None


def _can_fork() -> bool:
    """Forking saves each worker the import of torch. No threads survive it: CUDA's, OpenMP's or autograd's."""
    if sys.platform != "linux" or torch.cuda.is_available():
        return False
    # A backward pass starts autograd's if torch has traced a model, or knows another device. Only a child can tell.
    if (child := os.fork()) == 0:
        try:
            torch.ones(1, requires_grad=True).backward()
            os._exit(0)
        finally:
            os._exit(1)
    return os.waitpid(child, 0)[1] == 0


def _train_here(job: Job, setup: Setup, progress: SweepProgress) -> None:
    """For code that lives in a notebook, where this process cannot be forked."""
    runs = {run.run_id: run for run in job.runs}
    train(job, setup, lambda kind, run_id, value: progress.hear(kind, runs[run_id], value))


def _load_reporting() -> None:
    """While the last runs train, and a core is free."""
    import_module("shortcut_bench.reporting.build")
    import_module("shortcut_bench.reporting.figures.files").load_drawing()
