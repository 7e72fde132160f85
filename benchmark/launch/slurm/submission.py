"""The SLURM launcher: prepare, then arrays of training jobs, then the report."""

import re
import time
import uuid
from collections.abc import Sequence
from dataclasses import replace

import msgspec

from shortcut_bench.core.console import say
from shortcut_bench.core.errors import InputError
from shortcut_bench.core.files import write_atomically
from shortcut_bench.core.phrases import counted
from shortcut_bench.launch.launch import Launch
from shortcut_bench.launch.packing import Job
from shortcut_bench.launch.slurm import script
from shortcut_bench.launch.slurm.code_copy import CodeCopy
from shortcut_bench.launch.slurm.commands import Queue, cancel_jobs, settled_queue
from shortcut_bench.launch.slurm.job import SlurmJob
from shortcut_bench.launch.slurm.sbatch import Refused, check_slurm, sbatch
from shortcut_bench.launch.slurm.submitted import (
    SUCCEEDED,
    Assignment,
    Kind,
    Submission,
    SubmittedJobs,
    live_assignments,
)
from shortcut_bench.store.cache.users import note_job
from shortcut_bench.store.plan import distinct_runs, key_of
from shortcut_bench.suites.in_notebooks import only_in_this_process

_TOO_MANY_JOBS = re.compile(
    r"MaxSubmit|GrpSubmit|submit limit|temporarily unavailable|Invalid job array", re.IGNORECASE
)


def check_submittable(launch: Launch) -> None:
    check_slurm(launch.store.folder)
    if names := only_in_this_process(launch.plan):
        raise InputError(
            f"{names[0]!r} is registered only in this notebook or script, so a SLURM job could not find it.\n"
            "Move it to a file and name that as a plugin, or use the local launcher."
        )


def without_hopeless_jobs(submitted: SubmittedJobs, submissions: list[Submission]) -> Queue:
    """Cancel the jobs that are queued but can never do their work, and return the rest of the queue."""
    queue = settled_queue([submission.name for submission in submissions]) if submissions else {}
    by_name = {submission.name: submission for submission in submissions}
    for submission in submissions:
        if not (tasks := queue.get(submission.name)):
            continue
        prepare = by_name.get(submission.prepared_by)
        unprepared = prepare and prepare.name not in queue and submitted.outcome(prepare, 0) != SUCCEEDED
        # submitit gives the tasks their work only after sbatch has returned, so a submitter's death leaves them none.
        if not submission.job_id or (unprepared and all(task.state == "PENDING" for task in tasks)):
            cancel_jobs([tasks[0].job_id])
            del queue[submission.name]
    return queue


class Chain:
    """One command's calls to sbatch."""

    def __init__(
        self,
        launch: Launch,
        submitted: SubmittedJobs,
        earlier: list[Submission],
        queue: Queue,
        now: float,
        encodes: bool = False,
    ) -> None:
        """With `encodes`, the prepare job gets a training job's GPU, and runs the frozen encoders."""
        self._encodes = encodes
        self._launch, self._submitted, self._queue, self._now = launch, submitted, queue, now
        self._live = [submission for submission in earlier if submission.name in queue]
        self._folder = submitted.folder / f"{time.strftime('%Y%m%d-%H%M%S')}-{uuid.uuid4().hex[:6]}"
        self._calls = 0
        self._job: SlurmJob | None = None
        self._code = CodeCopy(launch.folders.cache)

    def submit(self, jobs: list[Job], chunk: int, repeats: Sequence[Job] = ()) -> None:
        """`repeats` wait for all the other jobs, and then read from the records which candidates to train."""
        keys = {key_of(run) for run in distinct_runs(self._launch.plan)}
        live = live_assignments(self._live, self._queue)
        arrays = sorted({submission.job_id for submission, _, work in live if not keys.isdisjoint(work.keys)}, key=int)
        reports = self._own("report")
        if jobs or repeats:
            # A report that waits only for the earlier jobs would come too soon, and takes a place in the queue.
            cancel_jobs([report.job_id for report in reports])
            prepare = self._prepare_job()
            arrays += self._submit_training(jobs, chunk, prepare, arrays[-1] if arrays else "")
            arrays += self._submit_training(list(repeats), chunk, prepare, "", after=":".join(arrays))
        if jobs or repeats or (arrays and not reports):
            say(f"Submitted the report as job {self._sbatch('report', 'afterany:' + ':'.join(arrays)).job_id}.")

    def _own(self, kind: Kind) -> list[Submission]:
        return [entry for entry in self._live if (entry.kind, entry.sweep_id) == (kind, self._launch.plan.sweep_id)]

    def _prepare_job(self) -> Submission:
        if waiting := self._own("prepare"):
            return waiting[-1]
        prepare = self._sbatch("prepare", "")
        say(f"Submitted the preparation{' and encoding' * self._encodes} of the data as job {prepare.job_id}.")
        return prepare

    def _submit_training(
        self, jobs: list[Job], chunk: int, prepare: Submission, previous: str, after: str = ""
    ) -> list[str]:
        arrays = []
        while jobs:
            dependency = f"afterok:{prepare.job_id}" + (f",afterany:{after}" if after else "")
            if previous and self._launch.slurm.array_parallelism:
                dependency += f",afterany:{previous}"  # SLURM applies the limit to each array by itself.
            try:
                previous = self._sbatch("train", dependency, jobs[:chunk], prepare.name).job_id
            except Refused as refusal:
                # An array that is larger than the user's limit would be refused for ever, so submit what fits.
                chunk = min(chunk, len(jobs)) // 2
                if chunk and _TOO_MANY_JOBS.search(str(refusal.__cause__)):
                    continue
                raise
            runs = counted(sum(len(job.runs) for job in jobs[:chunk]), "run")
            when = ", to follow the search" * bool(after)
            say(f"Submitted {runs} in {counted(len(jobs[:chunk]), 'task')} as job {previous}{when}.")
            arrays.append(previous)
            jobs = jobs[chunk:]
        return arrays

    def _sbatch(self, kind: Kind, dependency: str, jobs: Sequence[Job] = (), prepared_by: str = "") -> Submission:
        launch = self._launch
        self._calls += 1
        folder = self._folder / f"{kind}-{self._calls}"
        self._job = job = replace(self._job or self._freeze(), kind=kind, folder=folder)
        assignments = [
            Assignment(each.runs[0].variant.data_key, [run.run_id for run in each.runs], each.rerun_id) for each in jobs
        ]
        submission = Submission(
            name=script.job_name(launch.slurm, launch.plan.suite, kind, uuid.uuid4().hex[:10]),
            kind=kind,
            sweep_id=launch.plan.sweep_id,
            folder=str(folder.relative_to(launch.store.folder)),
            created=self._now,
            assignments=assignments,
            at_once=sum(setup.runs_at_once for setup in job.setups),
            prepared_by=prepared_by,
        )
        parameters = script.parameters(
            launch.slurm,
            launch.device,
            trains=kind == "train" or (kind == "prepare" and self._encodes),
            name=submission.name,
            dependency=dependency,
            memory=script.usual_memory(launch),
        )
        self._submitted.write(submission)
        note_job(launch.folders.cache, submission.name)
        job_id = sbatch(
            job,
            list(enumerate(assignments)) or [(0, None)],
            kind=kind,
            folder=folder,
            code=self._code,
            parameters=parameters,
            max_requeues=script.requeues(launch),
        )
        submission = msgspec.structs.replace(submission, job_id=job_id)
        self._submitted.write(submission)
        return submission

    def _freeze(self) -> SlurmJob:
        """Fix the code and the plan that the jobs will run with."""
        launch = self._launch
        self._code.write()
        write_atomically(self._folder / "plan.json", msgspec.json.encode(launch.plan))
        return SlurmJob(
            kind="prepare",
            plan_file=self._folder / "plan.json",
            folder=self._folder,
            setups=[launch.setup(device) for device in script.worker_devices(launch)],
            split=launch.split,
            encodes=self._encodes,
        )
