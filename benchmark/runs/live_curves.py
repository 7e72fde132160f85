"""Writing a run's curves for TensorBoard while it trains."""

import re
import shutil
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

from shortcut_bench.store.curves import Curves
from shortcut_bench.store.plan import PlannedRun

OnCurves = Callable[[str, Curves], None]
"""Told a stage's name and its whole curves so far."""


def run_folder(results: Path, run: PlannedRun, fingerprint: str) -> Path:
    settings = [f"{key}={value}" for key, value in (run.variant.varied | run.candidate.varied).items()]
    name = re.sub(r"[^\w.=,+-]", "_", ",".join([*settings, f"seed={run.seed}"]))[-150:]
    return results / "tensorboard" / run.row.name / f"{name},{fingerprint[:4]}{run.run_id[:6]}"


@contextmanager
def event_files(folder: Path) -> Iterator[OnCurves]:
    from torch.utils.tensorboard import SummaryWriter

    for earlier in folder.glob("events.out.tfevents.*"):  # A run that resumes tells its whole curves again.
        earlier.unlink()
    written: dict[str, int] = {}
    with SummaryWriter(str(folder), flush_secs=10) as writer:

        def write(stage: str, curves: Curves) -> None:
            for name, curve in curves.items():
                for step, value in curve:
                    if step > written.get(tag := f"{stage}/{name}", -1):
                        writer.add_scalar(tag, value, step)
                        written[tag] = step

        yield write
    if not written:
        shutil.rmtree(folder)
