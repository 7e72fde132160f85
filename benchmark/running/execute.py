"""Taking planned runs to their records. torch is imported only once there is something to train."""

import traceback
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

from shortcut_bench.core.console import warn
from shortcut_bench.core.data import PreparedData
from shortcut_bench.core.errors import DamagedFile, InputError, NotApplicable, RunError
from shortcut_bench.core.files import is_disk_full, write_atomically
from shortcut_bench.records.plan import PlannedRun
from shortcut_bench.records.record import Record
from shortcut_bench.records.store import Store
from shortcut_bench.running.environment import git_commit, versions
from shortcut_bench.running.user_code import describe_mistake, users_line

if TYPE_CHECKING:
    from shortcut_bench.running.tasks import Tasks
    from shortcut_bench.training.baton import Baton


class DeviceLost(Exception):
    """A CUDA error, after which nothing in this process can use the GPU."""


class ProgressEvent(NamedTuple):
    run_id: str
    stage: str
    step: int
    steps: int


@dataclass(frozen=True)
class Context:
    store: Store
    cache: Path
    suite: str
    device: str = "cpu"
    threads: int = 1
    runs_at_once: int = 1
    rerun_after: float = 0.0
    """Stages that were started before this Unix time are trained again."""
    progress: Callable[[ProgressEvent], None] | None = None
    on_record: Callable[[Record], None] | None = None


def execute_runs(runs: list[PlannedRun], data: PreparedData, context: Context) -> list[Record]:
    """Finish each run, skipping those that are done. A run that fails is recorded as failed, and the rest go on."""
    from shortcut_bench.running.sharing import run_together
    from shortcut_bench.running.tasks import Tasks

    tasks = Tasks(data, context.device)
    return run_together(runs, lambda run, baton: _execute(run, tasks, context, baton), context)


def finished_record(store: Store, fingerprint: str, run_id: str, verify: bool = True) -> Record | None:
    """The run's record, unless it must be run: because it has none, it failed, or its files are damaged."""
    try:
        record = store.read_record(fingerprint, run_id)
        if record is None or record.status == "failed":
            return None
        for ending in record.checksums if verify else ():
            store.read_file(record, ending)
    except DamagedFile as error:
        store.set_run_aside(fingerprint, run_id)
        warn(f"{error}. The run's files are set aside as *.damaged, and it is redone.")
        return None
    return record


def record_failure(store: Store, suite: str, fingerprint: str, run: PlannedRun, reason: str, log: str = "") -> Record:
    return store.write_record(new_record(suite, fingerprint, run, status="failed", reason=reason, log=log))


def new_record(suite: str, fingerprint: str, run: PlannedRun, **outcome: Any) -> Record:
    config = run.candidate.config
    weights = config["model"]["weights"]
    if Path(weights).is_absolute():
        config = config | {"model": config["model"] | {"weights": Path(weights).name}}
    return Record(
        run_id=run.run_id,
        fingerprint=fingerprint,
        suite=suite,
        method=run.row.method,
        label=run.row.label,
        needs=run.row.needs,
        seed=run.seed,
        config=config,
        versions=versions(),
        git_commit=git_commit(),
        **outcome,
    )


def _execute(run: PlannedRun, tasks: "Tasks", context: Context, baton: "Baton | None") -> Record:
    from shortcut_bench.training.baton import file_lock

    fingerprint = tasks.data.info.fingerprint
    with file_lock(context.cache / "stages" / "locks" / f"{fingerprint}-{run.run_id}", baton):
        record = finished_record(context.store, fingerprint, run.run_id) or _attempt(run, tasks, context, baton)
    if context.on_record:
        context.on_record(record)
    return record


def _attempt(run: PlannedRun, tasks: "Tasks", context: Context, baton: "Baton | None") -> Record:
    from shortcut_bench.running.fitting import fit_and_evaluate

    store, fingerprint = context.store, tasks.data.info.fingerprint
    try:
        outcome = fit_and_evaluate(run, tasks, context, baton)
    except NotApplicable as reason:
        return store.write_record(
            new_record(context.suite, fingerprint, run, status="not_applicable", reason=str(reason))
        )
    except Exception as error:
        if is_disk_full(error):
            raise
        if context.device.startswith("cuda") and any(
            mark in str(error) for mark in ("CUDA error", "CUBLAS_", "CUDNN_")
        ):
            raise DeviceLost(str(error).splitlines()[0]) from error
        log = f"logs/{fingerprint}-{run.run_id}.txt"
        write_atomically(store.folder / log, traceback.format_exc())
        return record_failure(store, context.suite, fingerprint, run, _cause(error), log)
    record = new_record(context.suite, fingerprint, run, status="done", **outcome.facts)
    return store.write_record(record, outcome.predictions, outcome.model, outcome.pictures)


def _cause(error: Exception) -> str:
    text = str(error)
    if isinstance(error, MemoryError) or "out of memory" in text or "can't allocate memory" in text:
        return "out of memory. Lower training.batch_size or data.size, or ask for more memory."
    place = users_line(error)
    if place is None:
        return text if isinstance(error, RunError | InputError) else describe_mistake(error)
    # Reports show the cause, so it names the file without its folder; the log has the whole traceback.
    return describe_mistake(error).replace(place.filename, Path(place.filename).name)
