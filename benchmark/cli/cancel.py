"""`cancel`: stop a sweep's SLURM jobs."""

from argparse import ArgumentParser, Namespace
from typing import TYPE_CHECKING

from shortcut_bench.cli.arguments import add_results, add_suites, add_sweep, stores_of

if TYPE_CHECKING:
    from shortcut_bench.store.store import Store


def add_arguments(parser: ArgumentParser) -> None:
    add_suites(parser)
    add_results(parser)
    which = parser.add_mutually_exclusive_group()
    add_sweep(which)
    which.add_argument("--all", action="store_true", help="cancel every sweep of the suite in this results folder")


def main(arguments: Namespace) -> int:
    for store in stores_of(arguments):
        _cancel(store, arguments)
    return 0


def _cancel(store: "Store", arguments: Namespace) -> None:
    from shortcut_bench.core.console import say
    from shortcut_bench.core.phrases import counted
    from shortcut_bench.launch.slurm.cancelling import cancel_sweep
    from shortcut_bench.launch.slurm.submitted import SubmittedJobs
    from shortcut_bench.reporting.results.sweeps import find_plan
    from shortcut_bench.store.cache.users import processes_in

    plan = find_plan(store, arguments.sweep)
    cancelled, others = cancel_sweep(store, None if arguments.all else plan)
    if cancelled:
        print(f"Cancelled {counted(cancelled, 'job')}. The same `run` command goes on where they stopped.")
    else:
        print(f"Sweep {plan.sweep_id} has no job in the queue.")
    if others:
        say(f"Other sweeps of this suite still have jobs: {', '.join(sorted(others))}. Use --sweep ID or --all.")
    for process in processes_in(SubmittedJobs(store).folder):
        say(f"Process {process.pid} is training this suite without SLURM. Ctrl-C in its terminal stops it.")
