"""What runs inside a SLURM job. Its main process only supervises, so it can always answer a signal at once."""

import os
import signal
import sys
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

import msgspec
from submitit.helpers import DelayedSubmission

from shortcut_bench.core.console import say
from shortcut_bench.core.data import DataInfo
from shortcut_bench.core.errors import InputError, NewerFormat
from shortcut_bench.core.files import write_atomically
from shortcut_bench.records.plan import Plan, PlannedRun, Variant
from shortcut_bench.running.backlog import distinct_runs, known_fingerprint
from shortcut_bench.running.ledger import SUCCEEDED, Assignment, Kind, last_words_path
from shortcut_bench.running.packing import key_of, pack_by_count, stage_groups
from shortcut_bench.running.pool import Pool
from shortcut_bench.running.preparing import announce_data, prepare_variant
from shortcut_bench.running.progress import Progress
from shortcut_bench.running.worker import Setup, check_data

_SECONDS_AFTER_SIGTERM = 2


@dataclass(frozen=True, kw_only=True)
class SlurmJob:
    kind: Kind
    plan_file: Path
    folder: Path
    setups: list[Setup]
    """One for each worker."""
    split: str

    def __call__(self, position: int, assignment: Assignment | None) -> None:
        # submitit ignores SIGTERM, because a preemption may follow it with the signal to requeue. Wait that long only.
        signal.signal(signal.SIGALRM, lambda *_: sys.exit(128 + signal.SIGTERM))
        signal.signal(signal.SIGTERM, lambda *_: signal.alarm(_SECONDS_AFTER_SIGTERM))
        os.environ["SHORTCUT_BENCH_OFFLINE"] = "1"  # All downloads were made before the submission.
        last_words = last_words_path(self.folder, position)
        # No broad handler: submitit stops a job that it will not requeue by raising UncompletedJobError in here.
        try:
            failures = self._work(assignment)
        except (InputError, NewerFormat, OSError) as error:
            say(f"error: {error}")
            with suppress(OSError):
                write_atomically(last_words, str(error))
            sys.exit(1)
        write_atomically(last_words, SUCCEEDED)
        if failures:
            sys.exit(1)

    def checkpoint(self, position: int, assignment: Assignment | None) -> DelayedSubmission:
        """Have submitit requeue the same call. All state is on disk already."""
        return DelayedSubmission(self, position, assignment)

    def _work(self, assignment: Assignment | None) -> int:
        """Returns the number of runs that failed."""
        plan = msgspec.json.decode(self.plan_file.read_bytes(), type=Plan)
        setup = self.setups[0]
        if assignment:
            runs = {key_of(run): run for run in distinct_runs(plan)}
            return self._train([runs[key] for key in assignment.keys], assignment.rerun_after)
        if self.kind == "prepare":
            for variant in plan.variants:
                announce_data(self._prepare(variant))
        else:
            from shortcut_bench.reporting.build import build_report

            build_report(setup.store, plan, self.split).print()
        return 0

    def _train(self, runs: list[PlannedRun], rerun_after: float) -> int:
        from shortcut_bench.running.execute import finished_record, record_failure

        setup, variant = self.setups[0], runs[0].variant
        # A dependency says how the prepare job exited, and not that its files are still there.
        fingerprint = known_fingerprint(setup.store, variant) or self._prepare(variant).fingerprint
        jobs = pack_by_count(stage_groups(runs, rerun_after), len(self.setups))
        try:
            with Progress(len(runs)) as progress:
                Pool(self.setups, progress).train(jobs)
        except InputError as error:
            for run in runs:
                if finished_record(setup.store, fingerprint, run.run_id, verify=False) is None:
                    record_failure(setup.store, setup.suite, fingerprint, run, str(error))
            raise
        return progress.failures

    def _prepare(self, variant: Variant) -> DataInfo:
        from shortcut_bench.datasets.preparation import SHORTCUTS, SOURCES

        setup = self.setups[0]
        if variant.data["source"] not in SOURCES.built_in or variant.shortcut["kind"] not in SHORTCUTS.built_in:
            from shortcut_bench.running.plugins import load_plugins

            load_plugins(setup.plugins)
        check_data(variant, setup)
        return prepare_variant(setup.store, variant, setup.folders)
