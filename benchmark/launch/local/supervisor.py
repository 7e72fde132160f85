"""Training jobs in worker processes, on this machine or inside a SLURM job. A death or a stall costs one run."""

import signal
from collections import deque
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from multiprocessing.connection import wait
from typing import Any

from shortcut_bench.launch.launch import Setup
from shortcut_bench.launch.local.progress import Progress
from shortcut_bench.launch.local.stacks import where_it_stood
from shortcut_bench.launch.local.worker import Worker
from shortcut_bench.launch.packing import Job
from shortcut_bench.runs.recording import finished_record, known_fingerprint, record_failure
from shortcut_bench.store.heartbeats import beat, seconds_since_beats, stop_beating
from shortcut_bench.store.plan import PlannedRun, key_of
from shortcut_bench.store.record import Record


@dataclass
class _Slot:
    """A core or a GPU."""

    setup: Setup
    worker: Worker | None = None
    job: Job | None = None
    """What the worker was sent, less the runs that have a record."""
    begun: set[str] = field(default_factory=set)
    """The ids of the runs that the worker has begun."""
    alone: bool = False
    """Whether that is a single run's second try, in a process of its own."""
    exception: str = ""
    """What its worker said as it died."""
    rest: Job = field(default_factory=Job)
    """The rest of a group that is handed out run by run."""

    @property
    def training(self) -> list[PlannedRun]:
        runs = self.job.runs if self.job else []
        return [run for run in runs if run.run_id in self.begun] or runs[: self.setup.runs_at_once]


class Supervisor:
    def __init__(
        self,
        setups: Sequence[Setup],
        progress: Progress,
        *,
        fork: bool = False,
        run_by_run: bool = False,
        on_idle_slot: Callable[[], None] = lambda: None,
    ) -> None:
        """With `run_by_run`, a worker that has nothing left takes runs from another's job."""
        self._slots = [_Slot(setup) for setup in setups]
        self._progress = progress
        self._fork = fork
        self._run_by_run = run_by_run
        self._on_idle_slot = on_idle_slot
        self._queue: deque[Job] = deque()
        self._retries: deque[Job] = deque()

    def train(self, jobs: Sequence[Job]) -> None:
        """Returns when every run has a record. Bad input and a full disk stop all workers, and are raised here."""
        self._queue.extend(replace(job, runs=list(job.runs)) for job in jobs)
        store, own = self._slots[0].setup.store, {key_of(run) for job in jobs for run in job.runs}
        for left_by_an_earlier_try in own.intersection(seconds_since_beats(store)):
            stop_beating(store, left_by_an_earlier_try)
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
            workers = [slot.worker for slot in self._slots if slot.worker]
            for worker in workers:
                worker.interrupt()
            for worker in workers:
                worker.close()

    def _start_next(self, slot: _Slot) -> bool:
        slot.job = self._next_job(slot)
        was_alone, slot.alone = slot.alone, slot.job is None and bool(self._retries)
        if slot.alone:
            slot.job = self._retries.popleft()
        if slot.worker and (slot.job is None or slot.alone or was_alone or slot.worker.has_ended()):
            slot.worker.close()
            slot.worker = None
        if slot.job is None:
            return False
        slot.worker = slot.worker or Worker(slot.setup, self._fork)
        slot.worker.send(slot.job)
        slot.worker.vitals.heard()
        slot.begun.clear()
        return True

    def _next_job(self, slot: _Slot) -> Job | None:
        if not self._run_by_run:
            return self._queue.popleft() if self._queue else None
        if not slot.rest.runs and self._queue:
            slot.rest = self._queue.popleft()
        # Stage locks make a run that is taken from another worker wait for the stage that they share.
        source = slot.rest if slot.rest.runs else max((other.rest for other in self._slots), key=_work_left)
        return replace(source, runs=[source.runs.pop(0)]) if source.runs else None

    def _listen(self, slot: _Slot) -> None:
        assert slot.worker
        ended = slot.worker.has_ended()  # Asked first, so that its last words are read below.
        while slot.job and slot.worker.connection.poll():
            try:
                kind, value = slot.worker.connection.recv()
            except (EOFError, OSError):
                ended = True
                break
            if kind == "device_lost":
                return self._recover(slot, f"a CUDA error: {value}", retry=True)
            self._hear(slot, kind, value)
        if ended and slot.job:
            slot.worker.close()
            retry = len(slot.training) > 1 or slot.setup.device.startswith("cuda")
            self._recover(slot, _cause_of_death(slot.worker.exit_status or 0) + slot.exception, retry)
            slot.exception = ""

    def _watch(self, slot: _Slot) -> None:
        if not (slot.job and slot.worker):
            return
        if slot.worker.vitals.made_progress():
            for run in slot.training:
                beat(slot.setup.store, key_of(run))
        elif slot.worker.vitals.has_stalled:
            stacks = slot.worker.kill()
            self._recover(slot, _cause_of_stall(slot.setup, stacks), retry=len(slot.training) > 1, stack=stacks)

    def _hear(self, slot: _Slot, kind: str, value: Any) -> None:
        assert slot.job and slot.worker
        slot.worker.vitals.heard()
        runs = {run.run_id: run for run in slot.job.runs}
        if kind == "error":
            raise value
        if kind == "exception":
            slot.exception = f" ({value})"
        elif kind == "gpu":
            slot.worker.vitals.gpu = value
        elif kind == "begun" and value in runs:
            slot.begun.add(value)
            beat(slot.setup.store, key_of(runs[value]))
        elif kind == "progress" and value[0] in runs:
            self._progress.step(runs[value[0]], *value[1:])
        elif kind == "record" and value.run_id in runs:
            self._finish(slot, runs.pop(value.run_id), value)
            slot.job.runs = list(runs.values())
        elif kind == "idle":
            for run in runs.values():
                self._finish(slot, run, None)
            slot.job = None

    def _finish(self, slot: _Slot, run: PlannedRun, record: Record | None) -> None:
        stop_beating(slot.setup.store, key_of(run))
        self._progress.finish(run, record)

    def _recover(self, slot: _Slot, reason: str, retry: bool, stack: str = "") -> None:
        """With `retry`, sharing or a graph may be to blame, so the runs that were training try again without them."""
        assert slot.worker and slot.job
        job, suspects, slot.job = slot.job, slot.training, None
        slot.worker.close()
        slot.worker = None
        if not job.runs:
            return
        if retry and not slot.alone:
            for run in suspects:
                stop_beating(slot.setup.store, key_of(run))
                self._retries.append(replace(job, runs=[run], mishap=reason))
        else:
            suspects, run, store = suspects[:1], suspects[0], slot.setup.store
            fingerprint = known_fingerprint(store, run.variant)
            assert fingerprint, "the data is prepared before any worker starts"
            record = finished_record(store, fingerprint, run.run_id)
            self._finish(slot, run, record or record_failure(store, slot.setup.suite, fingerprint, run, reason, stack))
        if others := [run for run in job.runs if run not in suspects]:
            self._queue.appendleft(replace(job, runs=others))


def _work_left(job: Job) -> tuple[float, int]:
    return sum(run.candidate.cost for run in job.runs), len(job.runs)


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
