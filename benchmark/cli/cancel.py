"""`cancel`: stop a sweep's SLURM jobs."""

from argparse import ArgumentParser, Namespace

from shortcut_bench.cli.arguments import add_results, add_suites, add_sweep, stores_of
from shortcut_bench.core.console import say
from shortcut_bench.core.phrases import counted
from shortcut_bench.launch.slurm.submissions import Submissions
from shortcut_bench.reporting.results.sweeps import find_plan
from shortcut_bench.store.cache.users import processes_in


def add_arguments(parser: ArgumentParser) -> None:
    add_suites(parser)
    add_results(parser)
    add_sweep(which := parser.add_mutually_exclusive_group())
    which.add_argument("--all", action="store_true", help="cancel every sweep of the suite in this results folder")


def main(arguments: Namespace) -> int:
    for store in stores_of(arguments):
        plan, submissions = find_plan(store, arguments.sweep), Submissions(store)
        cancelled, others = submissions.cancel_sweep(None if arguments.all else plan)
        if cancelled:
            print(f"Cancelled {counted(cancelled, 'job')}. The same `run` command goes on where they stopped.")
        else:
            print(f"Sweep {plan.sweep_id} has no job in the queue.")
        if others:
            say(f"Other sweeps of this suite still have jobs: {', '.join(sorted(others))}. Use --sweep ID or --all.")
        for process in processes_in(submissions.folder):
            say(f"Process {process.pid} is training this suite without SLURM. Ctrl-C in its terminal stops it.")
    return 0
