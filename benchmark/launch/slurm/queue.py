"""Asking SLURM about the cluster and our jobs. Only squeue is trusted: many clusters keep no accounts."""

import itertools
import os
import re
import shutil
import subprocess
import time
from collections import defaultdict
from collections.abc import Collection
from typing import NamedTuple

from shortcut_bench.core.console import say
from shortcut_bench.core.errors import InputError

PROGRAMS = ("sbatch", "squeue", "scontrol")
_RUNNING = {"RUNNING", "CONFIGURING", "SIGNALING", "STAGE_OUT"}
_HIDDEN_VARIABLES = ("SQUEUE_", "SCANCEL_", "SCONTROL_", "SLURM_CLUSTERS")
"""They would filter or reshape the answers, or bring them from a cluster that sbatch is not submitting to."""
_SECONDS_TO_SETTLE, _IDS_AT_ONCE = 120, 1000


class SlurmUnreachable(InputError):
    """A SLURM command is missing or failed, so nothing is known about the queue."""


class QueuedTask(NamedTuple):
    """A job, or one task of an array, that is still in the queue."""

    job_id: str
    """The array's id."""
    position: int
    state: str
    reason: str

    @property
    def is_running(self) -> bool:
        return self.state in _RUNNING


Queue = dict[str, list[QueuedTask]]
"""By job name."""


def call(*command: str, timeout: float = 120) -> str:
    environment = {key: value for key, value in os.environ.items() if not key.startswith(_HIDDEN_VARIABLES)}
    cure = "Try again on a login node where that command works; to train on this machine, use --launcher local."
    try:
        done = subprocess.run(
            command, env=environment, stdin=subprocess.DEVNULL, capture_output=True, errors="replace", timeout=timeout
        )
    except FileNotFoundError:
        raise SlurmUnreachable(f"SLURM's {command[0]} is not on the PATH.\n{cure}") from None
    except subprocess.TimeoutExpired:
        raise SlurmUnreachable(f"SLURM's {command[0]} did not answer in {timeout:g} seconds.\n{cure}") from None
    if done.returncode:
        raise SlurmUnreachable(f"SLURM's {command[0]} failed: {(done.stderr or done.stdout).strip()}\n{cure}")
    return done.stdout


def controller_answers() -> bool:
    try:
        return all(map(shutil.which, PROGRAMS)) and " UP" in call("scontrol", "ping", timeout=10)
    except SlurmUnreachable:
        return False


def largest_array() -> int:
    """At least 1: a single job needs no array."""
    config = call("scontrol", "show", "config", timeout=30)
    limits = re.findall(r"^(?:MaxArraySize|MaxJobCount)\s*=\s*(\d+)", config, re.MULTILINE)
    limits += re.findall(r"max_array_tasks=(\d+)", config)
    return max(1, min(map(int, limits), default=1001))


def read_queue() -> Queue:
    """This user's jobs, in one call however many there are."""
    lines = call("squeue", f"--user={os.getuid()}", "--all", "--array", "--noheader", "--format=%F|%K|%T|%r|%j")
    queue: Queue = defaultdict(list)
    for line in lines.splitlines():
        if len(fields := line.split("|")) >= 5:
            job_id, position, state, reason, *_, name = fields
            queue[name.strip()].append(QueuedTask(job_id, int(position) if position.isdigit() else 0, state, reason))
    return dict(queue)


def settled_queue(names: Collection[str]) -> Queue:
    """The queue, once none of the named jobs is between running and being gone or requeued."""
    start = time.monotonic()
    for attempt in itertools.count():
        queue, waited = read_queue(), time.monotonic() - start
        if waited > _SECONDS_TO_SETTLE or all(task.state != "COMPLETING" for n in names for task in queue.get(n, [])):
            break
        if not attempt:
            say("Waiting for jobs that are ending.")
        time.sleep(min(0.5 + waited / 4, 10))
    return queue


def cancel_jobs(job_ids: list[str]) -> None:
    for start in range(0, len(job_ids), _IDS_AT_ONCE):
        call("scancel", "--quiet", *job_ids[start : start + _IDS_AT_ONCE])
