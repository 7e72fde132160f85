"""All that a launcher is handed, and what it hands each worker."""

from dataclasses import dataclass
from typing import Any

from shortcut_bench.core.folders import Folders
from shortcut_bench.core.machine import usable_cores
from shortcut_bench.launch.options import RunOptions
from shortcut_bench.launch.settings import LocalSettings, SlurmSettings
from shortcut_bench.store.known_models import note_model
from shortcut_bench.store.plan import Plan
from shortcut_bench.store.store import Store

RUNS_ON_ONE_GPU = 8
_STREAMS_IN_TORCH = 32
"""Beyond this, two runs would be handed the same stream."""
_CORES_THAT_BEAT_A_GPU = 4
"""On features. Most of such a run is Python, and a GPU's one worker has one core for that."""


def is_light(model: dict[str, Any]) -> bool:
    """Whether training it takes little. Only our convolutions have no contents: no weights, and no user's code."""
    return bool(model["frozen"] or (model["encoder"].startswith("conv") and not model["contents"]))


@dataclass(frozen=True, kw_only=True)
class Setup:
    """What stays the same for all of a worker's jobs."""

    store: Store
    folders: Folders
    plugins: list[str]
    device: str
    rule: str
    threads: int = 1
    runs_at_once: int = 1
    shares_unchecked: bool = True
    """False if `runs_at_once` holds only for a GPU that passes its check."""
    in_slurm_job: bool = False
    stall_minutes: float = 0.0
    log: str | None = None

    @property
    def suite(self) -> str:
        return self.store.folder.name


@dataclass(frozen=True, kw_only=True)
class Site:
    """Where a sweep runs: the options, and what they left to the suite, the environment or the machine."""

    options: RunOptions
    folders: Folders
    launcher: str
    device: str
    local: LocalSettings
    slurm: SlurmSettings

    @property
    def local_cores(self) -> int:
        return self.local.workers * self.local.threads if self.local.workers else usable_cores()


@dataclass(frozen=True, kw_only=True)
class Launch(Site):
    plan: Plan
    store: Store
    rerun: set[str]
    """The ids of the runs that --rerun names."""

    @property
    def models(self) -> list[dict[str, Any]]:
        """Each row's `[model]` table."""
        return [row.candidates[0].config["model"] for row in self.plan.rows]

    @property
    def training_device(self) -> str:
        """Unless the user named it, a GPU only encodes for a suite whose rows are all frozen."""
        has_cores = self.launcher == "slurm" or self.local_cores >= _CORES_THAT_BEAT_A_GPU
        is_frozen = all(model["frozen"] for model in self.models)
        return "cpu" if is_frozen and has_cores and not self.options.device else self.device

    def setup(self, device: str) -> Setup:
        """For a worker on this device."""
        settings = self.slurm if self.launcher == "slurm" else self.local
        wanted = settings.runs_per_gpu if device.startswith("cuda") else 1
        # One run of a large encoder keeps a GPU busy, and a user's may draw from the generator that all runs share.
        fitting = RUNS_ON_ONE_GPU if all(map(is_light, self.models)) else 1
        return Setup(
            store=self.store,
            folders=self.folders,
            plugins=self.plan.plugins,
            device=device,
            rule=self.plan.rule,
            threads=self.local.threads,
            runs_at_once=fitting if wanted == "auto" else min(wanted, _STREAMS_IN_TORCH),
            shares_unchecked=wanted != "auto",
            in_slurm_job=self.launcher == "slurm",
            stall_minutes=settings.stall_minutes,
            log=self.options.log,
        )

    def save_plan(self) -> float:
        """Returns the time by the file system's clock, which dates records too. It is also a --rerun's id."""
        self.note_models()
        self.store.write_plan(self.plan)
        return self.store.plan_path(self.plan.sweep_id).stat().st_mtime

    def note_models(self) -> None:
        """Before anything that was computed with them is kept."""
        for model in self.models:
            for folder in (self.store.folder, self.folders.cache):
                note_model(model["contents"], model["answers"], folder)
