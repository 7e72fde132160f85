"""Results as a pandas DataFrame."""

from collections.abc import Sequence
from os import PathLike
from pathlib import Path

import pandas as pd

from shortcut_bench.core.console import warn
from shortcut_bench.core.errors import InputError
from shortcut_bench.reporting.formats import tidy
from shortcut_bench.reporting.results.findings import gather
from shortcut_bench.reporting.results.frame import frames_of
from shortcut_bench.reporting.results.sweeps import pick_sweep
from shortcut_bench.reporting.style import Style
from shortcut_bench.store.archive import Archive
from shortcut_bench.store.store import Store

Folder = str | PathLike[str]


def load_results(
    path: Folder | Sequence[Folder] = "results",
    *,
    sweep: str | None = None,
    selection: str | None = None,
    split: str = "test",
) -> pd.DataFrame:
    """Return the rows of `table.csv` as a DataFrame, unrounded, with NaN for a missing score. It imports no torch.

    - `path` is one suite's folder, a results folder with several suites, or a list of these to merge.
    - `sweep` is a sweep's id or its first characters. By default, each suite gives its latest sweep.
    - `selection` names a selection rule to use in place of the suite's.
    - `split="validation"` gives every candidate's validation scores, and no test score.
    """
    folders = [Path(one).expanduser() for one in ([path] if isinstance(path, str | PathLike) else path)]
    suites: dict[str, list[Store]] = {}
    for folder in folders:
        inside = [folder] if (folder / "sweeps").is_dir() else sorted(found.parent for found in folder.glob("*/sweeps"))
        if not inside:
            raise InputError(f"there are no results in {folder}.\nGive a results folder, or one suite's folder in it.")
        for store in map(Store, inside):
            plans = Archive([store]).plans()
            suites.setdefault(plans[0].suite if plans else store.folder.name, []).append(store)
    archives = [Archive(stores) for stores in suites.values()]
    holding = [a for a in archives if any(plan.sweep_id.startswith(sweep or "") for plan in a.plans())]
    gathered = (gather(archive, pick_sweep(archive, sweep), selection, split) for archive in holding or archives[:1])
    rows = [row for findings in gathered for frame in frames_of(findings, Style()) for row in tidy.score_rows(frame)]
    for problem in (problem for archive in archives for problem in archive.problems):
        warn(problem)
    figures = dict.fromkeys(["mean", "std", "ci_low", "ci_high"], float)
    return pd.DataFrame(rows, columns=list(tidy.COLUMNS)).astype(figures)
