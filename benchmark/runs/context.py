"""Where and how a job's runs are executed."""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

from shortcut_bench.store.record import Record
from shortcut_bench.store.store import Store
from shortcut_bench.training.gpu.fast_path import UNCHECKED, FastPath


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
    rule: str = "train_accuracy"
    """The suite's selection rule."""
    threads: int = 1
    runs_at_once: int = 1
    rerun_id: float = 0.0
    """If set, records and stages are made again, unless this same --rerun made them."""
    log: str | None = None
    """Where else the curves go while a run trains: `tensorboard`."""
    fast_path: FastPath = UNCHECKED
    progress: Callable[[ProgressEvent], None] | None = None
    on_begin: Callable[[str], None] = lambda run_id: None
    on_record: Callable[[Record], None] | None = None

    def tell(self, run_id: str, stage: str, step: int, steps: int) -> None:
        if self.progress:
            self.progress(ProgressEvent(run_id, stage, step, steps))
