"""All that a launcher is handed."""

from dataclasses import dataclass

from shortcut_bench.core.folders import Folders
from shortcut_bench.launchers.settings import LocalSettings, SlurmSettings
from shortcut_bench.records.plan import Plan
from shortcut_bench.records.store import Store


@dataclass(frozen=True, kw_only=True)
class Launch:
    plan: Plan
    store: Store
    folders: Folders
    launcher: str
    device: str
    local: LocalSettings
    slurm: SlurmSettings
    split: str
    rerun: set[str]
    """The ids of the runs that --rerun names."""

    def save_plan(self) -> float:
        """Returns the time by the file system's clock, which is the one that dates records and stages."""
        self.store.write_plan(self.plan)
        return self.store.plan_path(self.plan.sweep_id).stat().st_mtime
