"""First contact with a GPU: `doctor`, the CUDA tests, `speed`, and every method with and without the fast path.

Each part is a process of its own, with a deadline, so a crash or a hang in one is a finding and the others still run.
"""

import json
import os
import signal
import sys
import time
from collections import Counter
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from subprocess import Popen, TimeoutExpired
from typing import Any

import msgspec
import pandas as pd

from shortcut_bench.core.errors import InputError
from shortcut_bench.core.package import folder_of
from shortcut_bench.reporting.loading import load_results
from shortcut_bench.store.curves import curves_of
from shortcut_bench.store.record import Record

GOALS = {"classifier": 70, "chroma_vae": 28}
"""On a GPU, as multiples of the DataLoader loop's speed."""
SEEDS, STANDARD_ERRORS, LEAST_GAP = 3, 3, 3.0
"""Two means disagree if they differ by more than these standard errors, and by more than these points."""
LEAST_SHARE, LEAST_IN_A_CURVE = 0.1, 0.01
"""For a curve's mean, this share of it and this constant take the place of those points."""
SWEEP = (f"seeds={SEEDS}", "training.steps=100", "training.batch_size=64", "training.stops=2", "data.train_size=2000")
WAYS = {
    "fast": ("training.cuda_graphs=true", "training.precision=bf16", "local.runs_per_gpu=8"),
    "plain": ("training.cuda_graphs=false", "training.precision=fp32", "local.runs_per_gpu=1"),
}
_ENDS = {"doctor": 0.2, "tests": 0.35, "speed": 0.6, "fast": 0.78, "plain": 0.97}
"""By which share of the time each must end. What one leaves goes to the next."""
_OURS = ("-c", "from shortcut_bench.cli import main; raise SystemExit(main())")

Finding = dict[str, Any]
"""`part`, `ok` (None if it could not be tried), `summary` and details."""


class SelfTest:
    def __init__(self, device: str, minutes: float, scratch: Path, methods: str = "all") -> None:
        self._device, self._scratch, self._methods = device, scratch, methods
        self._deadlines = {part: time.monotonic() + 60 * minutes * share for part, share in _ENDS.items()}

    def findings(self) -> Iterator[Finding]:
        here = ("--device", self._device, "--launcher", "local", "--preset", "quick")
        doctor = self._run("doctor", *_OURS, "doctor", "--json", *here)
        if checks := doctor.get("output"):
            doctor["summary"] = "\n".join(f"{each['check']}: {each['detail']}" for each in checks)
        yield doctor

        tests = folder_of("shortcut_bench").parent / "tests/training/gpu"
        if tests.is_dir() and self._device == "cuda":
            yield self._run("tests", "-m", "pytest", "-q", "-m", "cuda", "-p", "no:cacheprovider", str(tests))
        else:
            yield {"part": "tests", "ok": None, "summary": "The CUDA tests need a GPU, and a checkout that has them."}

        speed = self._run("speed", *_OURS, "speed", "--json", "--device", self._device, "--rounds=3", "--seconds=0.5")
        if rows := speed.get("output"):
            speed["summary"] = "\n".join(
                f"{row['workload']}: {row['ours_over_baseline']:.1f} times a DataLoader loop, and "
                f"{row['together_over_baseline']:.1f} with {row['runs_together']} runs at once. "
                f"The goal on a GPU is {GOALS[row['workload']]}."
                for row in rows
            )
            if self._device == "cuda" and any(row["together_over_baseline"] < GOALS[row["workload"]] for row in rows):
                speed["ok"] = False
        yield speed

        for way, settings in WAYS.items():
            sets = [word for text in (*SWEEP, *settings) for word in ("--set", text)]
            sweep = self._run(way, *_OURS, *here, "--results", way, "--methods", self._methods, *sets)
            yield sweep | _how_it_trained(self._scratch / way, sweep["ok"], way == "fast" and self._device == "cuda")
        try:
            folders = [self._scratch / way for way in WAYS]
            yield agreement(*(pd.concat([load_results(each), curve_means(each)]) for each in folders))
        except InputError:
            yield {"part": "agreement", "ok": None, "summary": "One of the sweeps has no results."}

    def _run(self, part: str, *words: str) -> Finding:
        out, log, started = self._scratch / f"{part}.out", self._scratch / f"{part}.log", time.monotonic()
        command, variables = [sys.executable, *words], os.environ | {"SHORTCUT_BENCH_FIGURES": "0"}
        with out.open("w") as stdout, log.open("w") as stderr:
            process = Popen(command, stdout=stdout, stderr=stderr, cwd=self._scratch, env=variables, process_group=0)
        try:
            summary = f"It ended with status {process.wait(self._deadlines[part] - started)}."
        except TimeoutExpired:
            summary = "It was stopped when its time was up. If it was only slow, raise --minutes."
        finally:
            with suppress(ProcessLookupError):
                os.killpg(process.pid, signal.SIGKILL)
        finding = {"part": part, "ok": process.wait() == 0, "summary": summary}
        finding["seconds"], printed = round(time.monotonic() - started), out.read_text(errors="replace")
        with suppress(ValueError):
            finding["output"], printed = json.loads(printed), ""
        return finding | {"log": log.read_text(errors="replace").splitlines()[-100:] + printed.splitlines()[-100:]}


def _records(results: Path) -> list[Record]:
    return [msgspec.json.decode(path.read_bytes(), type=Record) for path in results.glob("*/runs/*/[!.]*.json")]


def curve_means(results: Path) -> pd.DataFrame:
    """Each stage's loss and logged values, as rows of `table.csv`. They show a wrong step that noisy scores hide."""
    points = [
        (record.method, f"{stage}: {name}", sum(value for _, value in curve) / len(curve))
        for record in _records(results)
        for stage, curves in curves_of(record)
        for name, curve in curves.items()
        if curve and not name.startswith("validation/")
    ]
    by_curve = pd.DataFrame(points, columns=["method", "distribution", "value"]).groupby(["method", "distribution"])
    return by_curve["value"].agg(mean="mean", std="std", n="size").reset_index().assign(metric="curve", status="done")


def _how_it_trained(results: Path, ended_well: bool, needs_graphs: bool) -> Finding:
    """A sweep that fell back to the plain way would agree with it, and prove nothing."""
    records = _records(results)
    ways = Counter(f"{stage.path} {stage.precision}" for record in records for stage in record.stages)
    faults = {f"{record.method}: {record.reason}" for record in records if record.status == "failed"}
    if needs_graphs:
        faults |= {f"{r.method}: {s.fallback_reason}" for r in records for s in r.stages if s.fallback_reason}
    counts = f"{len(records)} runs ended{'' if ended_well else ', and the sweep did not'}. Their stages: {dict(ways)}."
    return {"ok": ended_well and not faults, "summary": "\n".join([counts, *sorted(faults)])}


def agreement(fast: pd.DataFrame, plain: pd.DataFrame) -> Finding:
    """Of the accuracies and the `curve_means` in two sweeps' rows of `table.csv`."""
    cell, figures = ["method", "distribution", "metric"], ["mean", "std"]
    tried = set(pd.concat([fast, plain]).query("status != 'not_applicable'")["method"])
    wanted = f"metric in ('accuracy', 'curve') and n == {SEEDS}"
    fast, plain = (each.query(wanted)[cell + figures] for each in (fast, plain))
    both = fast.merge(plain, on=cell, suffixes=("_fast", "_plain"))
    noise = ((both["std_fast"] ** 2 + both["std_plain"] ** 2) / SEEDS) ** 0.5
    least = (LEAST_SHARE * both["mean_plain"].abs() + LEAST_IN_A_CURVE).where(both["metric"] == "curve", LEAST_GAP)
    both["allowed"] = (STANDARD_ERRORS * noise).clip(lower=least)
    apart = sorted(set(both["method"][(both["mean_fast"] - both["mean_plain"]).abs() > both["allowed"]]))
    summary = f"{len(apart)} of {both['method'].nunique()} methods differ beyond their seeds' noise. {', '.join(apart)}"
    if unfinished := sorted(tried - set(both["method"])):
        summary += f"\nNot compared, since a sweep lacks some of their seeds: {', '.join(unfinished)}"
    ok = False if apart else None if unfinished or both.empty else True
    return {"part": "agreement", "ok": ok, "summary": summary, "scores": both.round(3).to_dict("records")}
