"""Where and how a job's runs are executed."""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from shortcut_bench.store.record import Record
from shortcut_bench.store.store import Store
from shortcut_bench.training.gpu.fast_path import UNCHECKED, FastPath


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
    progress: Callable[[str, str, int, int], None] = lambda run_id, stage, step, steps: None
    on_begin: Callable[[str], None] = lambda run_id: None
    on_record: Callable[[Record], None] = lambda record: None
