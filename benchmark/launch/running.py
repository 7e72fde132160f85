"""A whole sweep: plan it, train or submit what is missing, and report."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING

from shortcut_bench.core.console import say
from shortcut_bench.core.errors import InputError
from shortcut_bench.core.phrases import counted
from shortcut_bench.launch.launch import Launch
from shortcut_bench.launch.launching import plan_launch
from shortcut_bench.launch.local.launcher import train_locally
from shortcut_bench.launch.options import RunOptions
from shortcut_bench.launch.packing import grouped
from shortcut_bench.launch.preparing import announce_data, encode_features, keep_to_one_precision, prepare_variant
from shortcut_bench.launch.unfinished import unfinished_runs
from shortcut_bench.runs.recording import known_fingerprint
from shortcut_bench.selection.search import Choices
from shortcut_bench.store.cache.users import using_cache
from shortcut_bench.store.plan import Plan, PlannedRun, distinct_runs
from shortcut_bench.store.store import Store

if TYPE_CHECKING:
    from shortcut_bench.reporting.build import Report

__all__ = ["Outcome", "RunOptions", "run_sweep", "run_sweeps"]


@dataclass(frozen=True)
class Outcome:
    store: Store
    plan: Plan
    status: int
    """0 if the sweep is done or submitted; 1 if the table has a hole."""
    report: "Report | None" = None
    """None after a dry run, and while jobs are queued."""


def run_sweep(options: RunOptions) -> Outcome:
    return run_sweeps([options])[0]


def run_sweeps(sweeps: Sequence[RunOptions]) -> list[Outcome]:
    """Bad input in any raises InputError before anything is trained or submitted. All are submitted before any wait."""
    launches = [plan_launch(options) for options in sweeps]
    if twice := [name for name, count in Counter(launch.plan.suite for launch in launches).items() if count > 1]:
        raise InputError(f"two of these suites are called {twice[0]}.\nGive one of them another `name` in its file.")
    started = [(launch, options, _start(launch, options)) for launch, options in zip(launches, sweeps, strict=True)]
    return [outcome or _await(launch, options) for launch, options, outcome in started]


def _start(launch: Launch, options: RunOptions) -> Outcome | None:
    """None if there are jobs to wait for."""
    plan, store = launch.plan, launch.store
    say(f"{plan.suite}: launcher {launch.launcher}, preset {plan.preset}, device {launch.device}.")
    if options.dry_run:
        from shortcut_bench.launch.dry_run import print_dry_run

        print_dry_run(launch)
        return Outcome(store, plan, 0)

    keep_to_one_precision(store, plan.runs())
    unfinished = unfinished_runs(store, plan, launch.rerun)
    total = len(distinct_runs(plan))
    if len(unfinished) < total:
        say(f"Already done: {total - len(unfinished):,} of {counted(total, 'run')}.")
    if not unfinished or launch.launcher == "slurm":
        _announce_known_data(launch)
    if not unfinished:
        launch.save_plan()
    elif launch.launcher == "local":
        with using_cache(launch.folders.cache, plan.suite):
            _prepare_and_train(launch, unfinished)
    else:
        from shortcut_bench.launch.submitting import submit_sweep

        submit_sweep(launch, unfinished)
        if options.wait:
            return None
        say(f"The table will be in {store.folder}. `status` follows the jobs, and `cancel` stops them.")
        return Outcome(store, plan, 0)
    return _report(launch, options.notes)


def _await(launch: Launch, options: RunOptions) -> Outcome:
    from shortcut_bench.launch.failures import failure_lines
    from shortcut_bench.launch.waiting import wait_for_jobs

    for line in failure_lines(wait_for_jobs(launch.store, launch.plan)):
        say(line)
    return _report(launch, options.notes)


def _prepare_and_train(launch: Launch, unfinished: list[PlannedRun]) -> None:
    plan, needed = launch.plan, {run.variant.data_key for run in unfinished}
    fingerprints = [known_fingerprint(launch.store, variant) for variant in plan.variants]
    for variant in plan.variants:
        if variant.data_key in needed:
            announce_data(prepare_variant(launch.store, variant, launch.folders))
    if fingerprints != [known_fingerprint(launch.store, variant) for variant in plan.variants]:
        # Files that were only moved or touched give the same fingerprint, and keep their records.
        unfinished = unfinished_runs(launch.store, plan, launch.rerun)
    now = launch.save_plan()
    if launch.device == "cpu":  # On a GPU a worker encodes, since this process must leave the GPU free.
        encode_features(launch.setup("cpu"), unfinished, launch.local_cores)
    if first := [run for run in unfinished if not run.awaits_choice]:
        train_locally(launch, grouped(first, launch.rerun, now), now)
    repeats = Choices(launch.store, plan).all_settled(run for run in unfinished if run.awaits_choice)
    if repeats := unfinished_runs(launch.store, plan, launch.rerun, among=repeats):
        say("Repeating each row's chosen setting on the other seeds.")
        train_locally(launch, grouped(repeats, launch.rerun, now), now)


def _announce_known_data(launch: Launch) -> None:
    variant = launch.plan.variants[0]
    if known_fingerprint(launch.store, variant) and (info := launch.store.read_data_info(variant.data_key)):
        announce_data(info)


def _report(launch: Launch, all_notes: bool) -> Outcome:
    from shortcut_bench.reporting.build import build_report

    report = build_report(launch.store, launch.plan, launch.split)
    report.print(all_notes)
    if not report.complete:
        say("Some runs did not finish. `status` shows why. Repeat this command to try them again.")
    return Outcome(launch.store, launch.plan, 0 if report.complete else 1, report)
