"""Tiny sweeps, driven through the command line, and the means to disturb them."""

import os
import signal
import subprocess
import sys
import time
from pathlib import Path

import pytest

from shortcut_bench.cli import main
from shortcut_bench.launch.slurm.submissions import Submissions
from shortcut_bench.reporting.results.sweeps import find_plan
from shortcut_bench.store.store import Store

RUN_ALL = Path(__file__).parents[2] / "run_all.py"
PLUGIN = Path(__file__).with_name("obedient_plugin.py")
SUITE = """
name = "tiny"
[data]
source = "digits"
size = 8
train_size = 256
[shortcut]
kind = "patch"
[model]
channels = [4]
head_width = 8
[training]
steps = 60
batch_size = 16
[slurm]
cpus = 1
memory = "2G"
time = 30
job_steps = 1
"""


class Sweep:
    """`run` calls the command in this process, which saves importing torch; `start` runs run_all.py."""

    def __init__(self, folder: Path, launcher: str = "local") -> None:
        self.folder, self.results, self.orders = folder, folder / "results", folder / "orders"
        self.suite = folder / "tiny.toml"
        self.orders.mkdir(parents=True)
        self.suite.write_text(SUITE)
        self.launch = ["--launcher", launcher, "--preset", "quick", "--device", "cpu"]
        self._processes: list[subprocess.Popen] = []

    @property
    def store(self) -> Store:
        return Store(self.results / "tiny")

    def words(self, *words: str, command: str = "run") -> list[str]:
        launch = self.launch if command in ("run", "prepare") else []
        return [command, "--suite", str(self.suite), "--results", str(self.results), *launch, *words]

    def run(self, *words: str, command: str = "run") -> int:
        with pytest.MonkeyPatch.context() as patch:
            patch.setenv("TEST_ORDERS", str(self.orders))
            return main(self.words(*words, command=command))

    def start(self, *words: str, command: str = "run", **variables: str) -> subprocess.Popen:
        process = subprocess.Popen(
            [sys.executable, RUN_ALL, *self.words(*words, command=command)],
            env=os.environ | {"TEST_ORDERS": str(self.orders)} | variables,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
            start_new_session=True,
            # A shell's background jobs ignore Ctrl-C, and their children would too.
            preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
        )
        self._processes.append(process)
        return process

    def finish(self, *words: str, **variables: str) -> tuple[int, str]:
        return ended(self.start(*words, **variables))

    def close(self) -> None:
        for process in self._processes:
            process.kill()
            process.wait()

    def order(self, seed: int, order: str) -> None:
        (self.orders / f"order-{seed}").write_text(order)

    def release(self) -> None:
        for order in self.orders.glob("order-*"):
            order.unlink()

    def waiting(self, seed: int) -> tuple[int, str]:
        """Wait until this seed's run is held, and return its pid and its SLURM job."""
        path = self.orders / f"waiting-{seed}"
        until(path.exists, f"seed {seed} to be held")
        pid, job = path.read_text().split()
        return int(pid), job

    def beginnings(self, seed: int) -> list[int]:
        """The step at which each attempt at this seed began."""
        path = self.orders / f"began-{seed}"
        return [int(step) for step in path.read_text().split()] if path.exists() else []

    def queue(self) -> list[dict[str, str]]:
        """This sweep's tasks in the queue, by asking SLURM for those whose script is in its folder."""
        fields = {"id": "%i", "name": "%j", "state": "%T", "after": "%E", "script": "%o"}
        command = ["squeue", "--array", "--noheader", "--sort=i", f"--format={'|'.join(fields.values())}"]
        lines = subprocess.run(command, capture_output=True, text=True, check=True).stdout.splitlines()
        tasks = [dict(zip(fields, line.split("|"), strict=False)) for line in lines]
        return [task | {"kind": task["name"].split("-")[-2]} for task in tasks if str(self.results) in task["script"]]

    def queued_runs(self) -> list[str]:
        """A run's id for each time that it is in the queue."""
        entries = {entry.name: entry for entry in Submissions(self.store).read()}
        return sorted(
            run_id
            for task in self.queue()
            if task["kind"] == "train"
            for run_id in entries[task["name"]].assignments[int(task["id"].partition("_")[2] or 0)].run_ids
        )

    def drain(self) -> None:
        until(lambda: not self.queue(), "the jobs to end")

    def table(self) -> str:
        return (self.store.folder / "table.csv").read_text()

    def records(self) -> dict:
        """By row and seed; None where there is no record."""
        plan = find_plan(self.store)
        fingerprint = self.store.read_data_info(plan.variants[0].data_key).fingerprint
        return {(run.row.name, run.seed): self.store.read_record(fingerprint, run.run_id) for run in plan.runs()}

    def numbers(self) -> tuple[str, dict]:
        """The table, and a checksum of every run's scores."""
        records = self.records().items()
        return self.table(), {key: scores_of(self.store, record) for key, record in records}


def scores_of(store: Store, record) -> bytes:
    return b"".join(split.scores.tobytes() for _, split in sorted(store.read_predictions(record).items()))


def obedient(seeds: int) -> list[str]:
    return ["--plugin", str(PLUGIN), "--methods", "obedient", "--seeds", str(seeds)]


def ended(process: subprocess.Popen) -> tuple[int, str]:
    output, _ = process.communicate(timeout=600)
    return process.returncode, output


def until(condition, what: str):
    """The limit only ends a hung test; nothing here measures time."""
    deadline = time.monotonic() + 400
    while not (value := condition()):
        assert time.monotonic() < deadline, f"gave up waiting for {what}"
        time.sleep(0.25)
    return value


def lacking(reason: str) -> None:
    (pytest.fail if os.environ.get("SHORTCUT_BENCH_REQUIRE_TOOLS") == "1" else pytest.skip)(reason)
