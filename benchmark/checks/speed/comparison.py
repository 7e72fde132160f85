"""Timing the contenders in turn, round after round, so that a drift in the machine's speed touches them all."""

import multiprocessing
import tempfile
from collections.abc import Callable
from concurrent.futures import Executor, ProcessPoolExecutor
from functools import partial
from pathlib import Path
from statistics import median
from typing import Any

import torch

from shortcut_bench.checks.speed import baseline, ours
from shortcut_bench.checks.speed.workloads import Workload, workloads
from shortcut_bench.core.console import say
from shortcut_bench.core.machine import usable_cores
from shortcut_bench.launch.setups import RUNS_ON_ONE_GPU
from shortcut_bench.training.devices import choose_device, choose_precision, describe_device, start_gpu

USUAL_WORKERS = 8
MOST_CPU_THREADS = 8
RATIOS = {
    ("ours", "limit"): "ours / limit, a step",
    ("ours", "baseline"): "ours / baseline",
    ("ours", "best_baseline"): "ours / best baseline",
    ("together", "ours"): "at once / ours",
    ("together", "baseline"): "at once / baseline",
}


def compare(preset: str | None, requested_device: str | None, rounds: int, seconds: float) -> list[dict[str, Any]]:
    """A row a workload. Each `*_ips` is a median of images a second, and `*_range` its lowest and highest round.

    Each `*_over_*` is the median of a ratio that is taken within each round.
    """
    device = torch.empty(0, device=choose_device(requested_device)).device
    preset = preset or ("paper" if device.type == "cuda" else "quick")
    cores = min(usable_cores(), MOST_CPU_THREADS)
    torch.set_num_threads(cores)
    if device.type == "cuda":
        start_gpu(device)  # As in a sweep. The baseline turns on the autotuner for itself.
    loads = workloads(preset, device)
    processes = ProcessPoolExecutor(cores, multiprocessing.get_context("spawn"))
    with tempfile.TemporaryDirectory() as folder, processes:
        baseline.write_files(loads[0].split(device), Path(folder))
        return [_row(load, Path(folder), device, rounds, seconds, processes) | {"preset": preset} for load in loads]


def _row(
    workload: Workload, files: Path, device: torch.device, rounds: int, seconds: float, processes: Executor
) -> dict[str, Any]:
    cores = torch.get_num_threads()
    runs = {"cuda": RUNS_ON_ONE_GPU, "cpu": cores}.get(device.type, 1)
    workers = sorted({0, 1, 2, USUAL_WORKERS, *(n for n in (4, 16, 32) if n <= usable_cores())})

    def time_together(steps: int) -> float:
        if device.type == "cpu":
            return ours.time_one_run_a_core(workload, steps, runs, processes) / runs
        return ours.time_on_one_gpu(workload, device, steps, runs) / runs

    timers: dict[str, Callable[[int], float]] = {
        **{f"baseline {n}": partial(baseline.time_baseline, workload, files, device, n) for n in workers},
        "together": time_together,
    }
    pair = partial(ours.time_ours_and_limit, workload, device)
    say(f"{workload.name}: warming up")
    steps = {name: _steps_for(timer, seconds / (runs if name == "together" else 1)) for name, timer in timers.items()}
    steps["ours"] = steps["limit"] = _steps_for(lambda n: pair(n).limit, seconds)
    rates: dict[str, list[float]] = {name: [] for name in steps}
    paths, steady_ratios = set(), []
    for number in range(1, rounds + 1):
        say(f"{workload.name}: round {number} of {rounds}")
        taken = {name: timer(steps[name]) for name, timer in timers.items()}
        taken["ours"], taken["limit"], path, steady_ratio = pair(steps["ours"])
        steady_ratios.append(steady_ratio)
        paths.add(path)
        for name in steps:
            rates[name].append(steps[name] * workload.training.batch_size / taken[name])

    best = max(workers, key=lambda n: median(rates[f"baseline {n}"]))
    rates |= {"baseline": rates[f"baseline {USUAL_WORKERS}"], "best_baseline": rates[f"baseline {best}"]}
    row: dict[str, Any] = {"workload": workload.name, "device": describe_device(device)}
    for name in ("baseline", "best_baseline", "ours", "limit", "together"):
        row[f"{name}_ips"] = round(median(rates[name]), 1)
        row[f"{name}_range"] = [round(min(rates[name]), 1), round(max(rates[name]), 1)]
    for above, below in RATIOS:
        ratios = [one / other for one, other in zip(rates[above], rates[below], strict=True)]
        ratios = steady_ratios if below == "limit" else ratios
        row[f"{above}_over_{below}"] = round(median(ratios), 3)
        row[f"{above}_over_{below}_range"] = [round(min(ratios), 3), round(max(ratios), 3)]
    return row | {
        "baseline_workers": USUAL_WORKERS,
        "best_baseline_workers": best,
        "runs_together": runs,
        "threads": cores,
        "precision": choose_precision(workload.training.precision, device),
        "path": "+".join(sorted(paths)),
        "image_size": workload.nets.image_shape[1],
        "batch_size": workload.training.batch_size,
        "rounds": rounds,
    }


def _steps_for(timer: Callable[[int], float], seconds: float) -> int:
    """Warm a contender up, and find how many steps fill a round."""
    timer(2)
    steps = 2
    while (taken := timer(steps)) < seconds / 8:
        steps *= 4
    return max(2, round(steps * seconds / taken))
