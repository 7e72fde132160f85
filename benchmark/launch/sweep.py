"""A whole sweep: plan it, train or submit what is missing, and report."""

from collections import Counter
from collections.abc import Sequence

from shortcut_bench.core.console import say
from shortcut_bench.core.errors import InputError
from shortcut_bench.core.machine import limiting_threads
from shortcut_bench.core.phrases import counted
from shortcut_bench.launch.dry_run import print_dry_run
from shortcut_bench.launch.local_launcher import train_locally
from shortcut_bench.launch.options import RunOptions
from shortcut_bench.launch.planning import plan_launch
from shortcut_bench.launch.preparing import announce_data, keep_to_one_precision, known_info
from shortcut_bench.launch.setups import Launch
from shortcut_bench.launch.slurm_launcher import submit_sweep, wait_for_jobs
from shortcut_bench.launch.states import unfinished_runs
from shortcut_bench.reporting.outputs import check_report_files
from shortcut_bench.store.plan import distinct_runs


@limiting_threads(1, "blas")
def run_sweeps(sweeps: Sequence[RunOptions]) -> list[tuple[Launch, int]]:
    """Each comes back with its status: 0 if it is done or submitted, and 1 if its table has a hole.

    Bad input in any raises InputError before anything is trained or submitted. All are submitted before any wait.
    """
    launches = [plan_launch(options) for options in sweeps]
    if twice := [name for name, count in Counter(launch.plan.suite for launch in launches).items() if count > 1]:
        raise InputError(f"two of these suites are called {twice[0]}.\nGive one of them another `name` in its file.")
    for launch in launches:
        inputs = [*launch.plan.users_files(), *launch.plan.suite_files]
        check_report_files(launch.store.folder, inputs, launch.options.force)
    started = [(launch, _start(launch)) for launch in launches]
    return [(launch, _report(launch, wait=True) if status is None else status) for launch, status in started]


def _start(launch: Launch) -> int | None:
    """None if there are jobs to wait for."""
    plan, store = launch.plan, launch.store
    say(f"{plan.suite}: launcher {launch.launcher}, preset {plan.preset}, device {launch.device}.")
    if launch.training_device != launch.device:
        say(f"It only encodes, and CPUs train on the features. --device {launch.device} would train on it too.")
    if launch.options.dry_run:
        print_dry_run(launch)
        return 0

    keep_to_one_precision(store, plan.runs())
    unfinished, total = unfinished_runs(store, plan, launch.rerun), len(distinct_runs(plan))
    if len(unfinished) < total:
        say(f"Already done: {total - len(unfinished):,} of {counted(total, 'run')}.")
    if unfinished and launch.launcher == "local":
        train_locally(launch, unfinished)
        return _report(launch)
    if info := known_info(store, plan.variants[0]):
        announce_data(info)
    if not unfinished:
        launch.save_plan()
        return _report(launch)
    submit_sweep(launch, unfinished)
    if launch.options.wait:
        return None
    say(f"The table will be in {store.folder}. `status` follows the jobs, and `cancel` stops them.")
    return 0


def _report(launch: Launch, wait: bool = False) -> int:
    from shortcut_bench.reporting.build import build_report

    if wait:
        wait_for_jobs(launch.store, launch.plan)
    report = build_report(launch.store, launch.plan, launch.options.split, launch.options.force)
    report.print(launch.options.notes)
    if not report.complete:
        say("Some runs did not finish. `status` shows why. Repeat this command to try them again.")
    return 0 if report.complete else 1
