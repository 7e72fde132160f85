"""The state of each of a plan's runs, from its record, its submitted jobs and the queue."""

import re
from collections import Counter, defaultdict
from collections.abc import Collection, Iterable, Iterator, Sequence
from pathlib import Path
from typing import Literal, NamedTuple, get_args

from shortcut_bench.core.console import warn
from shortcut_bench.core.errors import DamagedFile
from shortcut_bench.core.phrases import some
from shortcut_bench.launch.slurm.queue import Queue, SlurmUnreachable, read_queue
from shortcut_bench.launch.slurm.submissions import SUCCEEDED, Submission, Submissions, live_assignments
from shortcut_bench.reporting.escaping import plain
from shortcut_bench.runs.recording import finished_record, known_fingerprint
from shortcut_bench.selection.search import Choices
from shortcut_bench.store.cache.users import processes_in
from shortcut_bench.store.heartbeats import seconds_since_beats
from shortcut_bench.store.plan import Plan, PlannedRun, RunKey, describe_run, distinct_runs, key_of
from shortcut_bench.store.store import Store

State = Literal["done", "running", "pending", "failed", "missing", "unknown"]
STATES: tuple[State, ...] = get_args(State)
QUEUED = ("running", "pending")

_LOG_TAIL_BYTES, _NAMES_SHOWN = 16_384, 4
_ENDINGS: dict[str, tuple[State, str]] = {
    "DUE TO TIME LIMIT": ("failed", "reached its time limit; raise slurm.time"),
    "timed-out too many times": ("failed", "reached its time limit too often; raise slurm.time"),
    "DUE TO PREEMPTION": ("failed", "was preempted"),
    "DUE TO NODE FAILURE": ("failed", "lost its node"),
    r"oom[-_]kill|Out Of Memory": ("failed", "ran out of memory; raise slurm.memory"),
    # Since 25.05, SLURM names the signal.
    r"CANCELLED AT \S+ (DUE to SIGNAL [^*]*)?\*\*\*": ("missing", "was cancelled"),
}


class RunState(NamedTuple):
    run: PlannedRun
    state: State
    cause: str = ""
    log: Path | None = None
    seconds: float = 0.0
    device: str = ""
    """What a finished run took, and where."""
    rerun_id: float = 0.0
    idle_seconds: float | None = None
    """Since a running run last made progress. None until it has begun."""


def counts(states: Iterable[RunState]) -> str:
    numbers = Counter(seen.state for seen in states)
    return ", ".join(f"{numbers[state]:,} {state}" for state in STATES if numbers[state] or state in STATES[:4])


def failure_lines(states: Iterable[RunState]) -> Iterator[str]:
    """The runs that did not finish. Those with one cause are listed together."""
    groups = defaultdict(list)
    for seen in states:
        if seen.state == "failed" or (seen.state == "missing" and seen.cause):
            groups[seen.state, seen.cause, seen.log].append(describe_run(seen.run))
    for (state, cause, log), runs in groups.items():
        yield from (plain(f"{state}: {some(runs, _NAMES_SHOWN)}"), f"  cause: {plain(cause)}")
        if log:
            yield f"  log: {log}"


def unfinished_runs(
    store: Store, plan: Plan, rerun: Collection[str], among: Sequence[PlannedRun] | None = None
) -> list[PlannedRun]:
    """The runs that are missing, failed, damaged or to be rerun. It sets the files of damaged ones aside."""
    fingerprints = {variant.data_key: known_fingerprint(store, variant) for variant in plan.variants}
    choices = Choices(store, plan)

    def is_finished(run: PlannedRun) -> bool:
        fingerprint = fingerprints[run.variant.data_key]
        settled = choices.settled(run) if fingerprint and choices.is_final(run) else None
        return bool(fingerprint and settled and finished_record(store, fingerprint, settled.run_id))

    runs = distinct_runs(plan) if among is None else among
    return [run for run in runs if not is_finished(run) or run.run_id in rerun]


def submitted_and_queued(store: Store) -> tuple[list[Submission], Queue | None]:
    """For commands that only look. Results may have been copied to a machine with no SLURM."""
    submissions = Submissions(store).read()
    try:
        return submissions, read_queue() if submissions else {}
    except SlurmUnreachable as error:
        warn(f"{str(error).splitlines()[0]} So the state of submitted runs that have no record is unknown.")
        return submissions, None


def run_states(
    store: Store, plan: Plan, submissions: list[Submission], queue: Queue | None, local: bool = True
) -> list[RunState]:
    """With `local`, runs that a command on this machine is working on count as running or pending too."""
    submitted = Submissions(store)
    fingerprints = {variant.data_key: known_fingerprint(store, variant) for variant in plan.variants}
    states, written, stood_for, choices = {}, {}, {}, Choices(store, plan)
    for run in distinct_runs(plan):
        settled = choices.settled(run) or run
        state, written[key_of(run)] = _recorded(store, fingerprints[run.variant.data_key], settled)
        states[key_of(run)], stood_for[key_of(run)] = state._replace(run=run), key_of(settled)

    def is_open(key: RunKey, since: float, rerun_id: float = 0.0) -> bool:
        """Whether an attempt that began at `since` has yet to give the run a record."""
        if key not in states:
            return False
        return rerun_id not in (0.0, states[key].rerun_id) if states[key].state == "done" else written[key] < since

    own_logs = {key: seen.log for key, seen in states.items()}
    by_name = {submission.name: submission for submission in submissions}
    for submission in submissions:
        alive = {task.position for task in (queue or {}).get(submission.name, [])}
        for position, work in enumerate(submission.assignments):
            if position not in alive and (keys := [key for key in work.keys if is_open(key, submission.created)]):
                ending = _how_it_ended(submitted, submission, position, by_name.get(submission.prepared_by))
                ending = ("unknown", "", None) if queue is None else ending
                states.update({key: RunState(states[key].run, *ending) for key in keys})
            for key in work.keys:
                # A worker that was killed wrote no log of its own.
                if key in states and states[key].state == "failed" and submission.created <= written[key]:
                    states[key] = states[key]._replace(log=own_logs[key] or submitted.log_of(submission, position))

    idle = seconds_since_beats(store)
    for submission, task, work in live_assignments(submissions, queue or {}):
        keys = [key for key in work.keys if is_open(key, submission.created, work.rerun_id)]
        begun = [key for key in keys if stood_for[key] in idle] or keys[:1]
        for key in keys:
            running = task.is_running and key in begun
            cause = "" if task.is_running or task.reason == "None" else task.reason
            log = submitted.log_of(submission, task.position) if running else None
            states[key] = RunState(states[key].run, "running" if running else "pending", cause, log)

    for since in [each.since for each in processes_in(submitted.folder) if local and each.sweep_id == plan.sweep_id]:
        for key, seen in states.items():
            if seen.state != "running" and is_open(key, since):
                states[key] = RunState(seen.run, "running" if stood_for[key] in idle else "pending")
    return [
        seen._replace(idle_seconds=idle.get(stood_for[key])) if seen.state == "running" else seen
        for key, seen in states.items()
    ]


def _recorded(store: Store, fingerprint: str | None, run: PlannedRun) -> tuple[RunState, float]:
    """The state that the run's record gives, and when that was written."""
    try:
        if fingerprint is None or (record := store.read_record(fingerprint, run.run_id)) is None:
            return RunState(run, "missing"), -1.0
        written = store.run_path(fingerprint, run.run_id).stat().st_mtime
    except FileNotFoundError:
        return RunState(run, "missing"), -1.0
    except DamagedFile as error:
        return RunState(run, "failed", str(error)), -1.0
    if record.status == "failed":
        return RunState(run, "failed", record.reason, store.folder / record.log if record.log else None), written
    return RunState(run, "done", seconds=record.wall_seconds, device=record.device, rerun_id=record.rerun_id), written


def _how_it_ended(
    submitted: Submissions, submission: Submission, position: int, prepare: Submission | None
) -> tuple[State, str, Path | None]:
    """For a task that left the queue before all its runs had records."""
    log, job = submitted.log_of(submission, position), f"job {submission.task_id(position)}"
    words = submitted.outcome(submission, position)
    if not log.exists():
        if prepare and submitted.log_of(prepare, 0).exists() and submitted.outcome(prepare, 0) != SUCCEEDED:
            state, cause, prepare_log = _how_it_ended(submitted, prepare, 0, None)
            return state, f"the data was not prepared: {cause}", prepare_log
        return "missing", "its job left the queue before it started", None
    if words == SUCCEEDED:
        return "missing", "", None
    if words:
        return "failed", f"{job} gave up: {words}", log
    with log.open("rb") as file:
        file.seek(max(0, log.stat().st_size - _LOG_TAIL_BYTES))
        tail = file.read().decode(errors="replace").rpartition("Starting with JobEnvironment")[2]
    for pattern, (state, cause) in _ENDINGS.items():
        if re.search(pattern, tail):
            return state, f"{job} {cause}", log
    last_line = tail.strip().rpartition("\n")[2]
    return "failed", f"{job} ended before the run did; its log ends with: {last_line[:200]}", log
