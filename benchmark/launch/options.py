"""What the `run` command can be told."""

from collections.abc import Sequence
from dataclasses import dataclass

from shortcut_bench.core.errors import check_count, unknown_name
from shortcut_bench.core.folders import Where
from shortcut_bench.core.machine import DEVICES
from shortcut_bench.suites.names import DEFAULT_SUITE

LAUNCHERS = ("auto", "local", "slurm")
_CHOICES = {"split": ("test", "validation"), "device": DEVICES, "log": ("tensorboard",)}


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
    search: str | None = None
    protocol: str | None = None
    split: str = "test"
    plugins: Sequence[str] = ()
    rerun: Sequence[str] = ()
    """Methods or rows to train again."""
    data_root: Where | None = None
    results: Where = "results"
    cache: Where | None = None
    launcher: str | None = None
    device: str | None = None
    log: str | None = None
    """`tensorboard` writes event files while the runs train."""
    wait: bool = False
    dry_run: bool = False
    notes: bool = False
    """Print every note under the table."""
    force: bool = False

    def __post_init__(self) -> None:
        """These mistakes are named before torch has been imported."""
        for option, choices in _CHOICES.items():
            if getattr(self, option) not in (None, *choices):
                raise unknown_name(option, str(getattr(self, option)), choices)
        check_count("--seeds", self.seeds)
        check_count("--trials", self.trials, least=0)
