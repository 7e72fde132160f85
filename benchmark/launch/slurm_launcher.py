"""The SLURM launcher. It submits the runs that are neither done nor queued: prepare, arrays of training, the report."""

import re
import time
import uuid
from collections.abc import Sequence
from contextlib import nullcontext

import msgspec

from shortcut_bench.core.console import console, say, warn
from shortcut_bench.core.errors import InputError
from shortcut_bench.core.files import write_atomically
from shortcut_bench.core.phrases import counted
from shortcut_bench.launch.packing import Job, grouped, pack_by_cost
from shortcut_bench.launch.preparing import lacks_features
from shortcut_bench.launch.setups import Launch
from shortcut_bench.launch.slurm import script
from shortcut_bench.launch.slurm.job import SlurmJob
from shortcut_bench.launch.slurm.queue import Queue, SlurmUnreachable, cancel_jobs, largest_array, read_queue
from shortcut_bench.launch.slurm.sbatch import CodeCopy, Refused, check_slurm, sbatch
from shortcut_bench.launch.slurm.submissions import Assignment, Kind, Submission, Submissions, live_assignments
from shortcut_bench.launch.states import QUEUED, counts, failure_lines, run_states, unfinished_runs
from shortcut_bench.launch.workers.progress import make_bars
from shortcut_bench.store.cache.users import note_job, using_cache
from shortcut_bench.store.plan import Plan, PlannedRun, distinct_runs, key_of
from shortcut_bench.store.store import Store
from shortcut_bench.suites.in_notebooks import only_in_this_process

_TOO_MANY_JOBS = re.compile(r"(?i)MaxSubmit|GrpSubmit|submit limit|temporarily unavailable|Invalid job array")
_LONGEST_PAUSE, _SECONDS_WITHOUT_SLURM = 30.0, 1800.0


def submit_sweep(launch: Launch, unfinished: list[PlannedRun]) -> None:
    check_slurm(launch.store.folder)
    if names := only_in_this_process(launch.plan):
        raise InputError(
            f"{names[0]!r} is registered only in this notebook or script, so a SLURM job could not find it.\n"
            "Move it to a file and name that as a plugin, or use the local launcher."
        )
    chunk, submissions = largest_array(), Submissions(launch.store)
    with using_cache(launch.folders.cache, launch.plan.suite), submissions.locked():
        earlier = submissions.read()
        queue = submissions.cancel_hopeless(earlier)
        # Records are read after the queue, so a job that ends in between is seen in one or the other.
        states = run_states(launch.store, launch.plan, earlier, queue, local=False)
        if queued := {key_of(seen.run) for seen in states if seen.state in QUEUED}:
            say(f"Already in the queue: {counted(len(queued), 'run')}.")
        waiting = [run for run in unfinished if key_of(run) not in queued]
        runs = unfinished_runs(launch.store, launch.plan, launch.rerun, among=waiting)
        _Chain(launch, [each for each in earlier if each.name in queue], chunk).submit(runs, queue)


class _Chain:
    """One command's calls to sbatch."""

    def __init__(self, launch: Launch, live: list[Submission], chunk: int) -> None:
        self._launch, self._live, self._chunk = launch, live, chunk
        self._submissions, self._code = Submissions(launch.store), CodeCopy(launch.folders.cache)
        self._folder = self._submissions.folder / f"{time.strftime('%Y%m%d-%H%M%S')}-{uuid.uuid4().hex[:6]}"
        self._now, self._calls = launch.save_plan(), 0

    def submit(self, runs: list[PlannedRun], queue: Queue) -> None:
        keys, live = {key_of(run) for run in distinct_runs(self._launch.plan)}, live_assignments(self._live, queue)
        arrays = sorted({submission.job_id for submission, _, work in live if not keys.isdisjoint(work.keys)}, key=int)
        if runs:
            # A report that waits only for the earlier jobs would come too soon, and takes a place in the queue.
            cancel_jobs([report.job_id for report in self._own("report")])
            prepare = (self._own("prepare") or [self._submit_prepare(runs)])[-1]
            arrays += self._submit_training([run for run in runs if not run.awaits_choice], prepare, arrays[-1:])
            # These wait for all the others, and then read from the records which candidates to train.
            arrays += self._submit_training([run for run in runs if run.awaits_choice], prepare, [], search=arrays)
        if runs or (arrays and not self._own("report")):
            say(f"Submitted the report as job {self._sbatch('report', 'afterany:' + ':'.join(arrays)).job_id}.")

    def _own(self, kind: Kind) -> list[Submission]:
        return [entry for entry in self._live if (entry.kind, entry.sweep_id) == (kind, self._launch.plan.sweep_id)]

    def _submit_prepare(self, runs: list[PlannedRun]) -> Submission:
        kind: Kind = "encode" if lacks_features(self._launch, runs) else "prepare"
        prepare = self._sbatch(kind, "")
        say(f"Submitted job {prepare.job_id} to {kind} the data.")
        return prepare

    def _submit_training(
        self, runs: list[PlannedRun], prepare: Submission, previous: list[str], search: Sequence[str] = ()
    ) -> list[str]:
        launch, chunk, arrays = self._launch, self._chunk, list[str]()
        jobs = pack_by_cost(grouped(runs, launch.rerun, self._now), launch.slurm.job_steps)
        while jobs:
            # SLURM applies array_parallelism to each array by itself, so they must run in turn.
            after = [*search, *[*previous, *arrays][-1:]] if launch.slurm.array_parallelism else search
            dependency = ",".join([f"afterok:{prepare.job_id}", *(f"afterany:{job_id}" for job_id in after)])
            try:
                arrays.append(self._sbatch("train", dependency, jobs[:chunk], prepare.name).job_id)
            except Refused as refusal:
                # An array that is larger than the user's limit would be refused for ever, so submit what fits.
                chunk = min(chunk, len(jobs)) // 2
                if chunk and _TOO_MANY_JOBS.search(str(refusal.__cause__)):
                    continue
                raise
            sent, jobs, when = jobs[:chunk], jobs[chunk:], ", to follow the search" if search else ""
            n_runs = sum(len(job.runs) for job in sent)
            say(f"Submitted {counted(n_runs, 'run')} in {counted(len(sent), 'task')} as job {arrays[-1]}{when}.")
        return arrays

    def _sbatch(self, kind: Kind, dependency: str, jobs: Sequence[Job] = (), prepared_by: str = "") -> Submission:
        launch = self._launch
        if not self._calls:  # Fix the code and the plan that the jobs will run with.
            self._code.write()
            write_atomically(self._folder / "plan.json", msgspec.json.encode(launch.plan))
        self._calls += 1
        folder, setups = self._folder / f"{kind}-{self._calls}", map(launch.setup, script.worker_devices(launch, kind))
        job = SlurmJob(kind, folder, list(setups), launch.options.split, launch.options.force)
        submission = Submission(
            name=script.job_name(launch.slurm, launch.plan.suite, kind, uuid.uuid4().hex[:10]),
            kind="prepare" if kind == "encode" else kind,
            sweep_id=launch.plan.sweep_id,
            folder=str(folder.relative_to(launch.store.folder)),
            created=self._now,
            assignments=[
                Assignment(each.runs[0].variant.data_key, [run.run_id for run in each.runs], each.rerun_id)
                for each in jobs
            ],
            prepared_by=prepared_by,
        )
        parameters = script.parameters_of(launch, kind, submission.name, dependency)
        self._submissions.write(submission)
        note_job(launch.folders.cache, submission.name)
        calls: list[tuple[int, Assignment | None]] = [*enumerate(submission.assignments)] or [(0, None)]
        job_id = sbatch(job, calls, kind, folder, self._code, parameters, script.requeues(launch))
        self._submissions.write(submission := msgspec.structs.replace(submission, job_id=job_id))
        return submission


def wait_for_jobs(store: Store, plan: Plan) -> None:
    """Follow a sweep's jobs until they have all left the queue, and then say which runs failed."""
    say("Waiting for the jobs. Ctrl-C leaves them running.")
    bars, shown = make_bars(), ""
    bar = bars.add_task("")
    start = answered = time.monotonic()
    with bars if console.is_terminal else nullcontext():
        while True:
            try:
                submissions, queue, answered = Submissions(store).read(), read_queue(), time.monotonic()
            except SlurmUnreachable as error:
                if time.monotonic() - answered > _SECONDS_WITHOUT_SLURM:
                    raise
                warn(f"{str(error).splitlines()[0]} Asking again in {_LONGEST_PAUSE:g} seconds.")
                time.sleep(_LONGEST_PAUSE)
                continue
            states = run_states(store, plan, submissions, queue, local=False)
            summary, left = counts(states), sum(seen.state in QUEUED for seen in states)
            bars.update(bar, description=summary, completed=len(states) - left, total=len(states), refresh=True)
            if summary != shown and not console.is_terminal:
                say(shown := summary)
            if not left and not any(entry.sweep_id == plan.sweep_id and entry.name in queue for entry in submissions):
                break
            # The controller serves everyone, so a long sweep asks less often.
            time.sleep(min(1 + (answered - start) / 30, _LONGEST_PAUSE))
    for line in failure_lines(states):
        say(line)
