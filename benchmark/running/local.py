"""The local launcher: a worker for each core, or for each GPU."""

import os
import sys
from dataclasses import replace
from importlib import import_module
from typing import Any

from shortcut_bench.core.console import say
from shortcut_bench.records.plan import PlannedRun
from shortcut_bench.running.backlog import counted, grouped, known_fingerprint, unfinished_runs
from shortcut_bench.running.launch import Launch
from shortcut_bench.running.launch_settings import LocalSettings
from shortcut_bench.running.packing import Job, key_of, pack_by_count
from shortcut_bench.running.pool import Pool
from shortcut_bench.running.preparing import announce_data, prepare_variant
from shortcut_bench.running.presence import present
from shortcut_bench.running.progress import Progress
from shortcut_bench.running.reach import only_in_this_process
from shortcut_bench.running.worker import Setup, train


def usable_cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def worker_devices(device: str, settings: LocalSettings, cores: int, gpus: int) -> list[str]:
    if device == "cuda":
        return [f"cuda:{index}" for index in range(min(gpus, settings.workers or gpus))]
    if device == "cpu":
        return ["cpu"] * (settings.workers or max(1, cores // settings.threads))
    return [device]


def train_locally(launch: Launch, unfinished: list[PlannedRun]) -> None:
    import torch

    plan, settings = launch.plan, launch.local
    needed = {run.variant.data_key for run in unfinished}
    fingerprints = [known_fingerprint(launch.store, variant) for variant in plan.variants]
    for variant in plan.variants:
        if variant.data_key in needed:
            announce_data(prepare_variant(launch.store, variant, launch.folders))
    if fingerprints != [known_fingerprint(launch.store, variant) for variant in plan.variants]:
        # Files that were only moved or touched give the same fingerprint, and keep their records.
        unfinished = unfinished_runs(launch.store, plan, launch.rerun)
    now = launch.save_plan()
    groups = grouped(unfinished, launch.rerun, now)
    if not groups:
        return

    on_cpu = launch.device == "cpu"
    gpus = torch.cuda.device_count() if launch.device == "cuda" else 0
    devices = worker_devices(launch.device, settings, usable_cores(), gpus)[: len(unfinished)]
    setup = Setup(
        suite=plan.suite,
        folders=launch.folders,
        plugins=plan.plugins,
        device=launch.device,
        threads=settings.threads,
        runs_at_once=settings.runs_per_gpu if gpus else 1,
    )
    # A GPU gets its runs in one piece, so that the data is moved to it once.
    jobs: list[Job] = groups if on_cpu else pack_by_count(groups, len(devices))
    # Forking saves each worker the import of torch. Neither CUDA nor OpenMP's threads survive it.
    fork = on_cpu and sys.platform == "linux" and settings.threads == 1 and not torch.cuda.is_available()
    if fork and any(job.cost for job in jobs):
        import_module("torch._dynamo")  # Each worker's first optimiser would spend seconds on it.
    here = os.name != "posix" or (not fork and bool(only_in_this_process(plan)))
    say(f"Training {counted(len(unfinished), 'run')} in {'this process' if here else counted(len(devices), 'worker')}.")
    with (
        present(launch.store.folder / "jobs", plan.suite, plan.sweep_id, now) as tell,
        Progress(len(unfinished)) as progress,
    ):
        if here:
            for job in pack_by_count(groups, 1):
                _train_here(job, setup, progress)
        else:
            setups = [replace(setup, device=device) for device in devices]
            pool = Pool(
                setups, progress, fork=fork, run_by_run=on_cpu, on_change=lambda runs: tell([*map(key_of, runs)])
            )
            pool.train(jobs)


def _train_here(job: Job, setup: Setup, progress: Progress) -> None:
    """For code that lives in a notebook, where this process cannot be forked."""
    runs = {run.run_id: run for run in job.runs}

    def hear(kind: str, value: Any) -> None:
        if kind == "record":
            progress.finish(runs[value.run_id], value)
        else:
            progress.step(runs[value[0]], *value[1:])
        progress.refresh()

    train(job, setup, hear)
