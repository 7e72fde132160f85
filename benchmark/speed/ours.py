"""The product's own training path, alone and several runs at once, and the bare step that bounds it."""

import tempfile
import time
from concurrent.futures import Executor, ThreadPoolExecutor
from dataclasses import replace
from functools import cached_property
from pathlib import Path

import torch
from rich.progress import Progress

from shortcut_bench.core.console import console
from shortcut_bench.speed.workloads import Workload
from shortcut_bench.training.batches import Batch
from shortcut_bench.training.devices import choose_precision, keep_freed_memory, own_stream, place
from shortcut_bench.training.gpu.graph import WARM_UP_STEPS, GraphedStep
from shortcut_bench.training.gpu.turns import Turns
from shortcut_bench.training.step import Step
from shortcut_bench.training.trainer import Trainer


def time_ours(workload: Workload, device: torch.device, steps: int) -> tuple[float, str]:
    """Seconds for a whole stage (building, capture, progress, checkpoints and saving), and the path that it took."""
    with Progress(console=console, transient=True, disable=not console.is_terminal) as bars:
        bar = bars.add_task(workload.name, total=steps)
        started = time.perf_counter()
        path = _train(workload, device, steps, progress=lambda stage, step, total: bars.update(bar, completed=step))
        return time.perf_counter() - started, path


def time_on_one_gpu(workload: Workload, device: torch.device, steps: int, runs: int) -> float:
    turns = Turns()

    def one(seed: int) -> None:
        with turns.held(), own_stream(device):
            _train(workload, device, steps, seed=seed, turns=turns)

    started = time.perf_counter()
    with ThreadPoolExecutor(runs) as threads:
        list(threads.map(one, range(runs)))
    return time.perf_counter() - started


def time_one_run_a_core(workload: Workload, steps: int, runs: int, processes: Executor) -> float:
    started = time.perf_counter()
    list(processes.map(_train_on_one_core, [workload] * runs, [steps] * runs))
    return time.perf_counter() - started


class _FixedBatchStep(Step):
    @cached_property
    def _batch(self) -> Batch:
        return super().draw()

    def draw(self) -> Batch:
        return self._batch


def time_limit(workload: Workload, device: torch.device, steps: int) -> float:
    """Seconds for the bare steps on one batch, with our precision and layout."""
    keep_freed_memory()
    split, precision = workload.split(device), choose_precision(workload.training.precision, device)
    step = _FixedBatchStep(place(workload.build(split), device), split, workload.training, steps, 0, precision)
    advance = GraphedStep(step) if device.type == "cuda" else step

    def take(n: int) -> float:
        started = time.perf_counter()
        for _ in range(n):
            advance()
        step.loss_sum.item()
        return time.perf_counter() - started

    with own_stream(device):
        take(WARM_UP_STEPS + 1)
        return take(steps)


def _train_on_one_core(workload: Workload, steps: int) -> None:
    torch.set_num_threads(1)
    _train(workload, torch.device("cpu"), steps)


def _train(workload: Workload, device: torch.device, steps: int, **options: object) -> str:
    with tempfile.TemporaryDirectory() as cache:
        trainer = Trainer(workload.nets, replace(workload.training, steps=steps), 0, device, Path(cache), True)
        trainer = replace(trainer, **options)  # type: ignore[arg-type]
        trainer.stage(workload.objective, workload.split(device), **workload.settings)
    return trainer.logs[0].path
