"""Progress of a sweep: bars on a terminal, and plain lines now and then in a log."""

import time
from typing import Any, Self

from rich import progress as bars
from rich.table import Column

from shortcut_bench.core.console import console, say, warn
from shortcut_bench.store.plan import PlannedRun, RunKey, describe_run, key_of
from shortcut_bench.store.record import Record

_SECONDS_BETWEEN_LINES, _SECONDS_BETWEEN_FRAMES = 30.0, 0.25


def make_bars() -> bars.Progress:
    """Drawn by the caller: a drawing thread could hold a lock at the moment that a worker is forked."""
    title = bars.TextColumn("{task.description}", markup=False, table_column=Column(no_wrap=True, max_width=60))
    columns = title, bars.BarColumn(), bars.MofNCompleteColumn(), bars.TimeElapsedColumn()
    return bars.Progress(
        *columns, console=console, auto_refresh=False, transient=True, redirect_stdout=False, redirect_stderr=False
    )


class SweepProgress:
    def __init__(self, runs: int) -> None:
        self.failures, self._finished, self._runs = 0, 0, runs
        self._warned: set[str] = set()
        self._bars, self._live = make_bars(), console.is_terminal or console.is_jupyter
        self._overall = self._bars.add_task("runs", total=runs)
        self._tasks: dict[RunKey, bars.TaskID] = {}
        self._shown = time.monotonic()

    def __enter__(self) -> Self:
        if self._live:
            self._bars.start()
        return self

    def __exit__(self, *_: object) -> None:
        if self._live:
            self._bars.stop()

    def hear(self, kind: str, run: PlannedRun, value: Any) -> None:
        """A worker's message about a run."""
        if kind == "record":
            self._finish(run, value)
        elif kind == "progress":
            if key_of(run) not in self._tasks:
                self._tasks[key_of(run)] = self._bars.add_task("")
            task, (stage, step, steps) = self._tasks[key_of(run)], value
            self._bars.update(task, description=f"{describe_run(run)}: {stage}", completed=step, total=steps)
        self.refresh()

    def refresh(self) -> None:
        if time.monotonic() - self._shown < (_SECONDS_BETWEEN_FRAMES if self._live else _SECONDS_BETWEEN_LINES):
            return
        self._shown = time.monotonic()
        if self._live:
            return self._bars.refresh()
        for task in self._bars.tasks[1:]:
            say(f"  {task.description}, step {task.completed:,.0f} of {task.total:,.0f}")

    def _finish(self, run: PlannedRun, record: Record) -> None:
        self._finished += 1
        self._bars.advance(self._overall)
        if key_of(run) in self._tasks:
            self._bars.remove_task(self._tasks.pop(key_of(run)))
        head = f"[{self._finished}/{self._runs}] {describe_run(run)}"
        for warning in set(record.warnings) - self._warned:
            warn(f"{run.row.name}: {warning}")
            self._warned.add(warning)
        if record.status == "failed":
            self.failures += 1
            console.print(f"{head} failed: {record.reason}", style="red")
        elif record.status == "not_applicable":
            say(f"{head} does not apply: {record.reason}")
        elif not self._live:
            say(f"{head} done in {record.wall_seconds:.1f} s")
            self._shown = time.monotonic()
