"""Where and how a job's runs are executed."""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

from shortcut_bench.records.record import Record
from shortcut_bench.records.store import Store


class ProgressEvent(NamedTuple):
    run_id: str
    stage: str
    step: int
    steps: int


@dataclass(frozen=True)
class Context:
    store: Store
    cache: Path
    suite: str
    device: str = "cpu"
    threads: int = 1
    runs_at_once: int = 1
    rerun_after: float = 0.0
    """Stages that were started before this Unix time are trained again."""
    progress: Callable[[ProgressEvent], None] | None = None
    on_record: Callable[[Record], None] | None = None
