"""Listing the runs that did not finish. Those with one cause are listed together."""

from collections import defaultdict
from collections.abc import Iterable, Iterator

from shortcut_bench.launch.run_states import RunState
from shortcut_bench.store.plan import describe_run

_NAMES_SHOWN = 4


def failure_lines(states: Iterable[RunState]) -> Iterator[str]:
    groups = defaultdict(list)
    for seen in states:
        if seen.state == "failed" or (seen.state == "missing" and seen.cause):
            groups[seen.state, seen.cause, seen.log].append(seen.run)
    for (state, cause, log), runs in groups.items():
        others = f", and {len(runs) - _NAMES_SHOWN:,} more" if len(runs) > _NAMES_SHOWN else ""
        yield f"{state}: {', '.join(map(describe_run, runs[:_NAMES_SHOWN]))}{others}"
        yield f"  cause: {printable(cause)}"
        if log:
            yield f"  log: {log}"


def printable(text: str) -> str:
    """On one line, and with nothing that a terminal would obey."""
    return "".join(mark if mark.isprintable() else " " for mark in text)
