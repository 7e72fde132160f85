"""What the `run` command can be told."""

import os
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from shortcut_bench.suites.names import DEFAULT_SUITE

LAUNCHERS = ("auto", "local", "slurm")
DEVICES = ("cpu", "cuda", "mps")
SPLITS = ("test", "validation")


@dataclass(frozen=True, kw_only=True)
class RunOptions:
    """None leaves a choice to the suite, the environment or the machine."""

    suite: str = DEFAULT_SUITE
    methods: Sequence[str] | None = None
    seeds: int | None = None
    trials: int | None = None
    preset: str | None = None
    overrides: Sequence[str] = ()
    """`KEY=VALUE`, as for --set."""
    selection: str | None = None
    split: str = "test"
    plugins: Sequence[str] = ()
    rerun: Sequence[str] = ()
    """Methods or rows to train again."""
    data_root: Path | str | None = None
    results: Path | str = "results"
    cache: Path | str | None = None
    launcher: str | None = None
    device: str | None = None
    wait: bool = False
    dry_run: bool = False


@dataclass(frozen=True)
class Folders:
    """Absolute, since jobs and workers may start elsewhere."""

    data_root: Path
    results: Path
    cache: Path

    @classmethod
    def of(cls, options: RunOptions) -> "Folders":
        data_root = options.data_root or os.environ.get("SHORTCUT_BENCH_DATA") or "data"
        results = absolute(options.results)
        return cls(absolute(data_root), results, absolute(options.cache) if options.cache else results / ".cache")


def absolute(path: Path | str) -> Path:
    return Path(os.path.expanduser(path)).resolve()  # noqa: PTH111 (Path.expanduser raises for an unknown ~user)
