"""Training jobs in worker processes. A death or a stall costs one run."""

import signal
from collections import deque
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from multiprocessing.connection import wait
from typing import Any

from shortcut_bench.launch.packing import Job, pack_by_count
from shortcut_bench.launch.setups import Setup
from shortcut_bench.launch.workers.progress import SweepProgress
from shortcut_bench.launch.workers.stalls import where_it_stood
from shortcut_bench.launch.workers.worker import Worker
from shortcut_bench.runs.recording import finished_record, known_fingerprint, record_failure
from shortcut_bench.store.heartbeats import beat, seconds_since_beats, stop_beating
from shortcut_bench.store.plan import PlannedRun, key_of


@dataclass
class _Slot:
    """A core or a GPU."""

    setup: Setup
    worker: Worker | None = None
    job: Job | None = None
    """What the worker was sent, less the runs that have a record."""
    begun: set[str] = field(default_factory=set)
    """The ids of the runs that the worker has begun."""
    rest: Job = field(default_factory=lambda: Job([]))
    """The rest of a group that is handed out run by run."""

    @property
    def training(self) -> list[PlannedRun]:
        runs = self.job.runs if self.job else []
        return [run for run in runs if run.run_id in self.begun] or runs[: self.setup.runs_at_once]

    def end_worker(self) -> None:
        if self.worker:
            self.worker.close()
        self.worker = None


class Supervisor:
    def __init__(
        self,
        setups: Sequence[Setup],
        progress: SweepProgress,
        *,
        fork: bool = False,
        on_idle_slot: Callable[[], None] = lambda: None,
    ) -> None:
        self._slots, self._store = [_Slot(setup) for setup in setups], setups[0].store
        self._progress, self._fork, self._on_idle_slot = progress, fork, on_idle_slot
        # A GPU gets its runs in one piece, so that the data is moved to it once.
        self._run_by_run = setups[0].device == "cpu"
        self._queue: deque[Job] = deque()

    def train(self, groups: Sequence[Job]) -> None:
        """Returns when every run has a record. Bad input and a full disk stop all workers, and are raised here."""
        jobs = groups if self._run_by_run else pack_by_count(groups, len(self._slots))
        self._queue.extend(replace(job, runs=list(job.runs)) for job in jobs)
        own = {key_of(run) for job in jobs for run in job.runs}
        for left_by_an_earlier_try in own.intersection(seconds_since_beats(self._store)):
            stop_beating(self._store, left_by_an_earlier_try)
        try:
            while busy := [slot for slot in self._slots if slot.job or self._start_next(slot)]:
                if len(busy) < len(self._slots):
                    self._on_idle_slot()
                wait([slot.worker.connection for slot in busy if slot.worker], timeout=0.5)
                for slot in busy:
                    self._listen(slot)
                    self._watch(slot)
                self._progress.refresh()
        finally:
            for slot in self._slots:
                if slot.worker:
                    slot.worker.interrupt()
            for slot in self._slots:
                slot.end_worker()

    def _start_next(self, slot: _Slot) -> bool:
        slot.job = self._next_job(slot)
        # A second try gets a process of its own.
        if slot.job is None or slot.job.mishap or (slot.worker and slot.worker.has_ended()):
            slot.end_worker()
        if slot.job:
            slot.worker = slot.worker or Worker(slot.setup, self._fork)
            slot.worker.send(slot.job)
            slot.begun.clear()
        return slot.job is not None

    def _next_job(self, slot: _Slot) -> Job | None:
        if not self._run_by_run:
            return self._queue.popleft() if self._queue else None
        if not slot.rest.runs and self._queue:
            slot.rest = self._queue.popleft()
        # A worker with nothing left takes from another. Stage locks make it wait for a stage that they share.
        fullest = max((other.rest for other in self._slots), key=lambda job: (job.cost, len(job.runs)))
        source = slot.rest if slot.rest.runs else fullest
        return replace(source, runs=[source.runs.pop(0)]) if source.runs else None

    def _listen(self, slot: _Slot) -> None:
        assert slot.worker
        ended = slot.worker.has_ended()  # Asked first, so that its last words are read below.
        while slot.job and slot.worker.connection.poll():
            try:
                message = slot.worker.connection.recv()
            except (EOFError, OSError):
                ended = True
                break
            self._hear(slot, *message)
        if ended and slot.job:
            slot.worker.close()
            self._recover(slot, _cause_of_death(slot.worker.exit_status or 0), retry=slot.setup.device != "cpu")

    def _hear(self, slot: _Slot, kind: str, run_id: str, value: Any) -> None:
        assert slot.job and slot.worker
        slot.worker.watch.hear(kind)
        if kind == "error":
            raise value
        if kind == "crash":
            self._recover(slot, value, retry=slot.setup.device != "cpu")
        elif kind == "idle":
            slot.job = None
        elif run := next((run for run in slot.job.runs if run.run_id == run_id), None):
            self._progress.hear(kind, run, value)
            if kind == "begun":
                slot.begun.add(run_id)
                beat(self._store, key_of(run))
            elif kind == "record":
                stop_beating(self._store, key_of(run))
                slot.job.runs = [other for other in slot.job.runs if other is not run]

    def _watch(self, slot: _Slot) -> None:
        if not (slot.job and slot.worker):
            return
        if slot.worker.watch.made_progress():
            for run in slot.training:
                beat(self._store, key_of(run))
        elif slot.worker.watch.has_stalled:
            stacks = slot.worker.kill()
            self._recover(slot, _cause_of_stall(slot.setup, stacks), retry=len(slot.training) > 1, stack=stacks)

    def _recover(self, slot: _Slot, reason: str, retry: bool, stack: str = "") -> None:
        """With `retry`, sharing or a graph may be to blame, so the runs that were training try again without them."""
        assert slot.job
        job, suspects, slot.job = slot.job, slot.training, None
        slot.end_worker()
        for run in suspects:
            stop_beating(self._store, key_of(run))
            if retry and not job.mishap:
                self._queue.append(replace(job, runs=[run], mishap=reason))
                continue
            fingerprint = known_fingerprint(self._store, run.variant)
            assert fingerprint, "the data is prepared before any worker starts"
            record = finished_record(self._store, fingerprint, run.run_id)
            record = record or record_failure(self._store, slot.setup.suite, fingerprint, run, reason, stack)
            self._progress.hear("record", run, record)
        if others := [run for run in job.runs if run not in suspects]:
            self._queue.appendleft(replace(job, runs=others))


def _cause_of_stall(setup: Setup, stacks: str) -> str:
    key, place = f"{'slurm' if setup.in_slurm_job else 'local'}.stall_minutes", where_it_stood(stacks)
    stopped = f"it was stopped after {setup.stall_minutes:g} min without progress; raise {key} if it must wait so long."
    return f"{stopped}\nIt stood at {place}" if place else stopped


def _cause_of_death(status: int) -> str:
    if status == -signal.SIGKILL:
        return "its process was killed (SIGKILL), which usually means that memory ran out"
    if status < 0:
        return f"its process was ended by signal {-status} ({signal.strsignal(-status)})"
    return f"its process exited with status {status} before the run ended"
