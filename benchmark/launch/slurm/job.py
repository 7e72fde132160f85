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
from shortcut_bench.core.machine import OFFLINE, limiting_threads
from shortcut_bench.launch.packing import grouped
from shortcut_bench.launch.setups import Setup
from shortcut_bench.launch.slurm.submissions import SUCCEEDED, Assignment, Kind, outcome_path
from shortcut_bench.launch.workers.progress import SweepProgress
from shortcut_bench.launch.workers.supervisor import Supervisor
from shortcut_bench.runs.recording import finished_record, known_fingerprint, record_failure
from shortcut_bench.selection.search import Choices
from shortcut_bench.store.plan import Plan, Variant, distinct_runs, key_of

_SECONDS_AFTER_SIGTERM = 2


@dataclass(frozen=True)
class SlurmJob:
    kind: Kind
    folder: Path
    setups: list[Setup]
    """One for each worker."""
    split: str
    force: bool

    def __call__(self, position: int, assignment: Assignment | None) -> None:
        if int(os.environ.get("SLURM_PROCID", 0)):  # With --ntasks left out, srun may start copies.
            return
        # submitit ignores SIGTERM, because a preemption may follow it with the signal to requeue. Wait that long only.
        signal.signal(signal.SIGALRM, lambda *_: sys.exit(128 + signal.SIGTERM))
        signal.signal(signal.SIGTERM, lambda *_: signal.alarm(_SECONDS_AFTER_SIGTERM))
        os.environ[OFFLINE] = "1"  # All downloads were made before the submission.
        outcome_file = outcome_path(self.folder, position)
        # No broad handler: submitit stops a job that it will not requeue by raising UncompletedJobError in here.
        try:
            failures = self._work(assignment)
        except (InputError, NewerFormat, OSError) as error:
            say(f"error: {error}")
            with suppress(OSError):
                write_atomically(outcome_file, str(error))
            sys.exit(1)
        write_atomically(outcome_file, SUCCEEDED)
        if failures:
            sys.exit(1)

    def checkpoint(self, position: int, assignment: Assignment | None) -> DelayedSubmission:
        """Have submitit requeue the same call. All state is on disk already."""
        return DelayedSubmission(self, position, assignment)

    @limiting_threads(1, "blas")
    def _work(self, assignment: Assignment | None) -> int:
        """Returns the number of runs that failed."""
        plan, setup = msgspec.json.decode((self.folder.parent / "plan.json").read_bytes(), type=Plan), self.setups[0]
        if assignment:
            return self._train(plan, assignment)
        if self.kind == "report":
            from shortcut_bench.reporting.build import build_report

            build_report(setup.store, plan, self.split, self.force).print()
            return 0
        from shortcut_bench.launch.preparing import announce_data, encode_features

        for variant in plan.variants:
            announce_data(self._prepare(variant))
        if self.kind == "encode":
            encode_features(setup, plan.runs(), len(self.setups) * setup.threads)
        return 0

    def _train(self, plan: Plan, assignment: Assignment) -> int:
        setup, planned = self.setups[0], {key_of(run): run for run in distinct_runs(plan)}
        if not (runs := Choices(setup.store, plan).all_settled(planned[key] for key in assignment.keys)):
            raise InputError("the search failed or did not finish, so nothing is chosen.\nRun the same command again.")
        # A dependency says how the prepare job exited, and not that its files are still there.
        fingerprint = known_fingerprint(setup.store, runs[0].variant) or self._prepare(runs[0].variant).fingerprint
        groups = grouped(runs, {run.run_id for run in runs}, assignment.rerun_id)
        try:
            with SweepProgress(len(runs)) as progress:
                Supervisor(self.setups, progress).train(groups)
        except InputError as error:
            for run in runs:
                if finished_record(setup.store, fingerprint, run.run_id) is None:
                    record_failure(setup.store, setup.suite, fingerprint, run, str(error))
            raise
        return progress.failures

    def _prepare(self, variant: Variant) -> DataInfo:
        from shortcut_bench.launch.preparing import prepare_variant
        from shortcut_bench.suites.plugins import load_plugins

        load_plugins(self.setups[0].plugins)
        return prepare_variant(self.setups[0].store, variant, self.setups[0].folders)
