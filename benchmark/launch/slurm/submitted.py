"""What has been handed to sbatch. An entry is written before the call, and completed with the job's id after it.

jobs/<command>/plan.json                 the plan as it was submitted
jobs/<command>/<kind>-<n>/entry.json     a Submission; the script, the logs and the jobs' last words lie beside it
"""

from collections.abc import Iterator
from contextlib import AbstractContextManager
from pathlib import Path
from typing import Literal

import msgspec

from shortcut_bench.core.console import warn
from shortcut_bench.core.files import write_atomically
from shortcut_bench.launch.slurm.commands import Queue, Task
from shortcut_bench.store.cache.locks import locked
from shortcut_bench.store.plan import RunKey
from shortcut_bench.store.store import Store

Kind = Literal["prepare", "train", "report"]
_CHAIN = ("prepare", "train", "report")
SUCCEEDED = "succeeded"


class Assignment(msgspec.Struct, frozen=True):
    """The runs of one task of a training array."""

    data_key: str
    run_ids: list[str]
    rerun_id: float = msgspec.field(default=0.0, name="rerun_after")

    @property
    def keys(self) -> list[RunKey]:
        return [(self.data_key, run_id) for run_id in self.run_ids]


class Submission(msgspec.Struct, frozen=True, kw_only=True):
    name: str
    """The job's name, which is unique. Jobs are found by it: ids are reused, and unknown if the submitter dies."""
    kind: Kind
    sweep_id: str
    folder: str
    """Relative to the suite's folder."""
    created: float
    job_id: str = ""
    """Empty until the submission is complete."""
    assignments: list[Assignment] = []
    at_once: int = 1
    """How many of its runs a task trains at a time."""
    prepared_by: str = ""
    """The name of the prepare job that it waits for."""

    def task_id(self, position: int) -> str:
        return f"{self.job_id}_{position}" if len(self.assignments) > 1 else self.job_id


class SubmittedJobs:
    def __init__(self, store: Store) -> None:
        self._store = store
        self.folder = store.folder / "jobs"

    def locked(self) -> AbstractContextManager[None]:
        return locked(self.folder / "submitting.lock", "another command that is submitting or cancelling jobs")

    def write(self, submission: Submission) -> None:
        write_atomically(self.folder_of(submission) / "entry.json", msgspec.json.encode(submission))

    def read(self) -> list[Submission]:
        """The oldest first."""
        submissions = []
        for path in sorted(self.folder.glob("*/*/entry.json")):
            try:
                submissions.append(msgspec.json.decode(path.read_bytes(), type=Submission))
            except FileNotFoundError:
                continue  # sbatch has just refused it.
            except (msgspec.DecodeError, UnicodeDecodeError):
                warn(f"{path} is damaged, so its job is not followed. If it is still queued, stop it with scancel.")
        return sorted(submissions, key=lambda submission: (submission.created, _CHAIN.index(submission.kind)))

    def folder_of(self, submission: Submission) -> Path:
        return self._store.folder / submission.folder

    def log_of(self, submission: Submission, position: int) -> Path:
        return self.folder_of(submission) / f"{submission.task_id(position)}_0_log.out"

    def outcome(self, submission: Submission, position: int) -> str:
        """SUCCEEDED, or why the job gave up; empty if it was killed or has not ended."""
        try:
            return outcome_path(self.folder_of(submission), position).read_text(errors="replace")
        except FileNotFoundError:
            return ""


def outcome_path(folder: Path, position: int) -> Path:
    return folder / f"outcome-{position}.txt"


def live_assignments(submissions: list[Submission], queue: Queue) -> Iterator[tuple[Submission, Task, Assignment]]:
    for submission in submissions:
        for task in queue.get(submission.name, []):
            if task.position < len(submission.assignments):
                yield submission, task, submission.assignments[task.position]
