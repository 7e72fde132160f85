"""The product's own training path, alone and several runs at once, and the bare step that bounds it."""

import tempfile
import time
from concurrent.futures import Executor, ThreadPoolExecutor
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from statistics import median
from typing import NamedTuple

import torch
from rich.progress import Progress

from shortcut_bench.checks.speed.workloads import Workload
from shortcut_bench.core.console import console
from shortcut_bench.nets.placement import keep_freed_memory, place
from shortcut_bench.training.batches import Batch
from shortcut_bench.training.devices import choose_precision, own_stream
from shortcut_bench.training.gpu.graph import WARM_UP_STEPS, GraphedStep
from shortcut_bench.training.gpu.turns import Turns
from shortcut_bench.training.loop import STEPS_BETWEEN_LOOKS
from shortcut_bench.training.step import Step
from shortcut_bench.training.trainer import Trainer


class TimedPair(NamedTuple):
    """Seconds for the same number of steps."""

    ours: float
    limit: float
    path: str
    steady_ratio: float
    """Our speed over the limit's in the median turn. Neither a stall of the machine nor a round's length moves it."""


def time_ours_and_limit(workload: Workload, device: torch.device, steps: int) -> TimedPair:
    """A whole stage (building, capture, progress, checkpoints and saving), and the bare steps on one batch.

    The two take turns every few steps, so that a swing in the machine's speed touches both alike.
    """
    keep_freed_memory()
    split, precision = workload.split(device), choose_precision(workload.training.precision, device)
    bare = _FixedBatchStep(place(workload.build(split), device), split, workload.training, steps, 0, precision)
    advance = GraphedStep(bare) if device.type == "cuda" else bare
    turns: list[tuple[float, float]] = []
    """Seconds for ours and for the limit. The first holds the building and no step."""
    taken, resumed = 0, 0.0

    def take(n: int) -> float:
        bare.loss_sum.item()  # Waits for the stage's queued steps, which are not the limit's to pay for.
        started = time.perf_counter()
        for _ in range(n):
            advance()
        bare.loss_sum.item()
        return time.perf_counter() - started

    def catch_up(stage: str, step: int, total: int) -> None:
        nonlocal taken, resumed
        bars.update(bar, completed=step)
        limit = take(step - taken)
        now = time.perf_counter()
        turns.append((now - resumed - limit, limit))
        taken, resumed = step, now

    with own_stream(device), Progress(console=console, transient=True, disable=not console.is_terminal) as bars:
        bar = bars.add_task(workload.name, total=steps)
        take(WARM_UP_STEPS + 1)
        # A look at the loss stalls a GPU, so there the loop keeps its own spacing. On a CPU it costs nothing.
        turn = 1 if device.type == "cpu" else STEPS_BETWEEN_LOOKS
        started = resumed = time.perf_counter()
        path = _train(workload, device, steps, progress=catch_up, steps_between_looks=turn)
        ended = time.perf_counter()
    limit = sum(seconds for _, seconds in turns)
    later = turns[2:] or turns[1:]  # The first steps warm up, or capture.
    steady_ratio = median(bare_seconds / our_seconds for our_seconds, bare_seconds in later)
    return TimedPair(ended - started - limit, limit, path, steady_ratio)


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


def _train_on_one_core(workload: Workload, steps: int) -> None:
    torch.set_num_threads(1)
    _train(workload, torch.device("cpu"), steps)


def _train(workload: Workload, device: torch.device, steps: int, **options: object) -> str:
    with tempfile.TemporaryDirectory() as cache:
        trainer = Trainer(workload.nets, replace(workload.training, steps=steps), 0, device, Path(cache), True)
        trainer = replace(trainer, **options)  # type: ignore[arg-type]
        trainer.stage(workload.objective, workload.split(device), **workload.settings)
    return trainer.logs[0].path
