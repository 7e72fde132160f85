"""Progress of a sweep: bars on a terminal, and plain lines now and then in a log."""

import time
from typing import Self

from rich import progress as bars
from rich.table import Column

from shortcut_bench.core.console import console, say, warn
from shortcut_bench.store.plan import PlannedRun, RunKey, describe_run, key_of
from shortcut_bench.store.record import Record

_SECONDS_BETWEEN_LINES = 30.0
_SECONDS_BETWEEN_FRAMES = 0.25


def make_bars() -> bars.Progress:
    """Drawn by the caller: a drawing thread could hold a lock at the moment that a worker is forked."""
    return bars.Progress(
        bars.TextColumn("{task.description}", markup=False, table_column=Column(no_wrap=True, max_width=60)),
        bars.BarColumn(),
        bars.MofNCompleteColumn(),
        bars.TimeElapsedColumn(),
        console=console,
        auto_refresh=False,
        transient=True,
        redirect_stdout=False,
        redirect_stderr=False,
    )


class Progress:
    def __init__(self, runs: int, quiet: bool = False) -> None:
        self._quiet = quiet
        self.failures = 0
        self._runs = runs
        self._finished = 0
        self._warned: set[str] = set()
        self._bars = make_bars()
        self._live = console.is_terminal or console.is_jupyter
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

    def step(self, run: PlannedRun, stage: str, step: int, steps: int) -> None:
        if self._quiet:
            return
        if key_of(run) not in self._tasks:
            self._tasks[key_of(run)] = self._bars.add_task("")
        self._bars.update(
            self._tasks[key_of(run)], description=f"{describe_run(run)}: {stage}", completed=step, total=steps
        )

    def finish(self, run: PlannedRun, record: Record | None) -> None:
        """`record` is None for a run that another process had finished."""
        if self._quiet:
            return
        self._finished += 1
        self._bars.advance(self._overall)
        if key_of(run) in self._tasks:
            self._bars.remove_task(self._tasks.pop(key_of(run)))
        head = f"[{self._finished}/{self._runs}] {describe_run(run)}"
        for warning in set(record.warnings if record else ()) - self._warned:
            warn(f"{run.row.name}: {warning}")
            self._warned.add(warning)
        if record and record.status == "failed":
            self.failures += 1
            console.print(f"{head} failed: {record.reason}", style="red")
        elif record and record.status == "not_applicable":
            say(f"{head} does not apply: {record.reason}")
        elif record and not self._live:
            say(f"{head} done in {record.wall_seconds:.1f} s")
            self._shown = time.monotonic()

    def refresh(self) -> None:
        if time.monotonic() - self._shown < (_SECONDS_BETWEEN_FRAMES if self._live else _SECONDS_BETWEEN_LINES):
            return
        self._shown = time.monotonic()
        if self._live:
            self._bars.refresh()
        else:
            for task in self._bars.tasks[1:]:
                say(f"  {task.description}, step {task.completed:,.0f} of {task.total:,.0f}")
