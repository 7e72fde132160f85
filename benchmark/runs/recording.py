"""Reading and writing a run's record. No torch, so a process that only supervises can use it."""

from typing import Any

from shortcut_bench.core.console import warn
from shortcut_bench.core.errors import DamagedFile
from shortcut_bench.core.files import write_atomically
from shortcut_bench.core.folders import without_folder
from shortcut_bench.runs.environment import git_commit, versions
from shortcut_bench.store.plan import PlannedRun, Variant
from shortcut_bench.store.record import Record
from shortcut_bench.store.store import Store


def known_fingerprint(store: Store, variant: Variant) -> str | None:
    """None until the data has been prepared. Preparing it also replaces a damaged description."""
    try:
        info = store.read_data_info(variant.data_key)
    except DamagedFile:
        return None
    return info.fingerprint if info else None


def finished_record(store: Store, fingerprint: str, run_id: str) -> Record | None:
    """The run's record, unless it must be run: because it has none, it failed, or its files are damaged."""
    try:
        record = store.read_record(fingerprint, run_id)
        if record is None or record.status == "failed":
            return None
        for ending in record.checksums:
            store.read_file(record, ending)
    except DamagedFile as error:
        store.set_run_aside(fingerprint, run_id)
        warn(f"{error}. The run's files are set aside as *.damaged, and it is redone.")
        return None
    return record


def record_failure(store: Store, suite: str, fingerprint: str, run: PlannedRun, reason: str, stack: str = "") -> Record:
    log = f"logs/{fingerprint}-{run.run_id}.txt" if stack else ""
    if log:
        write_atomically(store.folder / log, stack)
    return store.write_record(new_record(suite, fingerprint, run, status="failed", reason=reason, log=log))


def new_record(suite: str, fingerprint: str, run: PlannedRun, **outcome: Any) -> Record:
    config = run.candidate.config
    model = {key: without_folder(value) if isinstance(value, str) else value for key, value in config["model"].items()}
    return Record(
        run_id=run.run_id,
        fingerprint=fingerprint,
        suite=suite,
        method=run.row.method,
        label=run.row.label,
        needs=run.row.needs,
        seed=run.seed,
        config=config | {"model": model},
        versions=versions(),
        git_commit=git_commit(),
        **outcome,
    )
