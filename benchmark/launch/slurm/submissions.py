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
from shortcut_bench.launch.slurm.queue import Queue, QueuedTask, cancel_jobs, read_queue, settled_queue
from shortcut_bench.store.cache.locks import locked
from shortcut_bench.store.plan import Plan, RunKey, distinct_runs, key_of
from shortcut_bench.store.store import Store

Kind = Literal["prepare", "encode", "train", "report"]
"""An `encode` job is a prepare job that also runs the frozen encoders. Its Submission says `prepare`."""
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
    prepared_by: str = ""
    """The name of the prepare job that it waits for."""

    def task_id(self, position: int) -> str:
        return f"{self.job_id}_{position}" if len(self.assignments) > 1 else self.job_id


class Submissions:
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

    def cancel_hopeless(self, submissions: list[Submission]) -> Queue:
        """Cancel the jobs that are queued but can never do their work, and return the rest of the queue."""
        by_name = {submission.name: submission for submission in submissions}
        queue = settled_queue(by_name) if submissions else {}
        for submission in (each for each in submissions if each.name in queue):
            tasks, prepare = queue[submission.name], by_name.get(submission.prepared_by)
            unprepared = prepare and prepare.name not in queue and self.outcome(prepare, 0) != SUCCEEDED
            # submitit gives the tasks their work only after sbatch has returned, so a submitter's death leaves none.
            if not submission.job_id or (unprepared and all(task.state == "PENDING" for task in tasks)):
                cancel_jobs([queue.pop(submission.name)[0].job_id])
        return queue

    def cancel_sweep(self, plan: Plan | None) -> tuple[int, set[str]]:
        """None means all of the suite's. Returns the number of tasks cancelled, and the sweeps that still have jobs.

        An earlier sweep's task goes too if it trains only this one's runs, as after `--seeds 2`, then `--seeds 5`.
        """
        if not self.read():
            return 0, set()
        keys = {key_of(run) for run in distinct_runs(plan)} if plan else set()
        with self.locked():
            queue = read_queue()
            live = [submission for submission in self.read() if submission.name in queue]
            training, spared = [], set()
            for submission, task, work in live_assignments(live, queue):
                if plan is None or submission.sweep_id == plan.sweep_id or keys.issuperset(work.keys):
                    training.append(msgspec.structs.replace(submission, job_id=task.job_id).task_id(task.position))
                else:
                    spared.add(submission.sweep_id)
            emptied = {entry.sweep_id for entry in live if entry.kind == "train"} - spared
            ends = [entry for entry in live if plan is None or entry.sweep_id in {plan.sweep_id, *emptied}]
            reports, prepares = ([queue[e.name][0].job_id for e in ends if e.kind == k] for k in ("report", "prepare"))
            # The reports go first, since they would start as soon as the training is gone.
            cancel_jobs(reports)
            cancel_jobs(training + prepares)
        return len(training + reports + prepares), spared


def outcome_path(folder: Path, position: int) -> Path:
    return folder / f"outcome-{position}.txt"


def live_assignments(entries: list[Submission], queue: Queue) -> Iterator[tuple[Submission, QueuedTask, Assignment]]:
    for submission in entries:
        for task in queue.get(submission.name, []):
            if task.position < len(submission.assignments):
                yield submission, task, submission.assignments[task.position]
