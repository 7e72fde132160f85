"""`status`: a sweep's done, running, pending and failed runs."""

from argparse import ArgumentParser, Namespace
from collections import Counter

from rich.console import Console
from rich.table import Column, Table

from shortcut_bench.cli.arguments import add_results, add_suites, add_sweep, stores_of
from shortcut_bench.core.phrases import counted
from shortcut_bench.launch.states import STATES, counts, failure_lines, run_states, submitted_and_queued
from shortcut_bench.reporting.escaping import plain
from shortcut_bench.reporting.results.sweeps import find_plan
from shortcut_bench.store.plan import Plan, describe_run
from shortcut_bench.store.store import Store


def add_arguments(parser: ArgumentParser) -> None:
    add_suites(parser)
    add_results(parser)
    add_sweep(parser)


def main(arguments: Namespace) -> int:
    for store in stores_of(arguments):
        _print_status(store, find_plan(store, arguments.sweep))
    return 0


def _print_status(store: Store, plan: Plan) -> None:
    submissions, queue = submitted_and_queued(store)
    states, shown = run_states(store, plan, submissions, queue), STATES if queue is None else STATES[:-1]
    queue = queue or {}
    print(f"{plan.suite}, sweep {plan.sweep_id}, preset {plan.preset}\n{counted(len(states), 'run')}: {counts(states)}")
    by_row = Counter((seen.run.row.name, seen.state) for seen in states)
    table = Table("method", *(Column(state, justify="right") for state in shown), box=None, pad_edge=False)
    for name in dict.fromkeys(name for name, _ in by_row):
        table.add_row(plain(name), *(f"{by_row[name, state]:,}" for state in shown))
    Console(markup=False, highlight=False, emoji=False).print(table)

    for submission in submissions:
        if submission.sweep_id == plan.sweep_id and (tasks := queue.get(submission.name)):
            seen = Counter(t.state.lower() + ("" if t.reason == "None" else f" ({t.reason})") for t in tasks)
            summary = ", ".join(f"{number:,} {state}" for state, number in seen.items())
            print(f"{submission.kind} job {tasks[0].job_id}: {summary}; logs in {store.folder / submission.folder}")
    for running in (each for each in states if each.state == "running"):
        print(f"running: {plain(describe_run(running.run))}: {_last_progress(running.idle_seconds)}")
    for line in failure_lines(states):
        print(line)
    if any(seen.state in ("failed", "missing") for seen in states):
        print("The same `run` command trains what is failed or missing.")
    if others := {entry.sweep_id for entry in submissions if entry.name in queue} - {plan.sweep_id}:
        print(f"Other sweeps of this suite have jobs: {', '.join(sorted(others))}. See them with --sweep ID.")


def _last_progress(seconds: float | None) -> str:
    if seconds is None:
        return "starting"
    return f"last progress {seconds:.0f} s ago" if seconds < 120 else f"last progress {seconds / 60:,.0f} min ago"
