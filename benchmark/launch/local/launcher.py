"""The local launcher: a worker for each core, or for each GPU."""

import os
import sys
from typing import Any

from shortcut_bench.core.console import say
from shortcut_bench.core.errors import DeviceLost, InputError
from shortcut_bench.core.machine import usable_cores
from shortcut_bench.core.phrases import counted
from shortcut_bench.launch.launch import Launch, Setup
from shortcut_bench.launch.local.progress import Progress
from shortcut_bench.launch.local.supervisor import Supervisor
from shortcut_bench.launch.local.worker import train
from shortcut_bench.launch.packing import Job, pack_by_count
from shortcut_bench.launch.settings import LocalSettings
from shortcut_bench.store.cache.users import announced
from shortcut_bench.suites.in_notebooks import only_in_this_process


def worker_devices(device: str, settings: LocalSettings, cores: int, gpus: list[int]) -> list[str]:
    if device == "cuda":
        return [f"cuda:{index}" for index in gpus[: settings.workers]]
    if device == "cpu":
        return ["cpu"] * (settings.workers or max(1, cores // settings.threads))
    return [device]


def train_locally(launch: Launch, groups: list[Job], started: float) -> None:
    """Train these groups of runs, whose data has been prepared."""
    import torch

    from shortcut_bench.training.gpu.drivers import usable_gpus

    plan, settings, n_runs = launch.plan, launch.local, sum(len(group.runs) for group in groups)
    on_cpu = launch.device == "cpu"
    gpus = usable_gpus() if launch.device == "cuda" else []
    devices = worker_devices(launch.device, settings, usable_cores(), gpus)[:n_runs]
    # A GPU gets its runs in one piece, so that the data is moved to it once.
    jobs: list[Job] = groups if on_cpu else pack_by_count(groups, len(devices))
    # Forking saves each worker the import of torch. Neither CUDA nor OpenMP's threads survive it.
    fork = on_cpu and sys.platform == "linux" and settings.threads == 1 and not torch.cuda.is_available()
    here = os.name != "posix" or (not fork and bool(only_in_this_process(plan)))
    say(f"Training {counted(n_runs, 'run')} in {'this process' if here else counted(len(devices), 'worker')}.")
    with (
        announced(launch.store.folder / "jobs", plan.suite, plan.sweep_id, started),
        Progress(n_runs) as progress,
    ):
        if here:
            for job in pack_by_count(groups, 1):
                _train_here(job, launch.setup(devices[0]), progress)
        else:
            setups = [launch.setup(device) for device in devices]
            Supervisor(
                setups,
                progress,
                fork=fork,
                run_by_run=on_cpu,
                on_idle_slot=_load_reporting,
            ).train(jobs)


def _load_reporting() -> None:
    """While the last runs train, and a core is free."""
    from shortcut_bench.reporting import build  # noqa: F401
    from shortcut_bench.reporting.figures.files import load_drawing

    load_drawing()


def _train_here(job: Job, setup: Setup, progress: Progress) -> None:
    """For code that lives in a notebook, where this process cannot be forked."""
    runs = {run.run_id: run for run in job.runs}

    def hear(kind: str, value: Any) -> None:
        if kind == "record":
            progress.finish(runs[value.run_id], value)
        elif kind == "progress":
            progress.step(runs[value[0]], *value[1:])
        progress.refresh()

    try:
        train(job, setup, hear)
    except DeviceLost as error:
        raise InputError(
            f"the GPU failed, and this process cannot use it again ({error}).\n"
            "Restart it, and set training.cuda_graphs = false and local.runs_per_gpu = 1."
        ) from None
