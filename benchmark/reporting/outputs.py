"""A report's files on disk: written whole, left alone if unchanged, and removed when they no longer belong."""

import dataclasses
import hashlib
import json
import os
import signal
import sys
import threading
from concurrent.futures import ProcessPoolExecutor
from importlib import import_module
from importlib.metadata import version
from multiprocessing import get_context
from pathlib import Path
from typing import Any

import numpy as np

from shortcut_bench.core.files import write_atomically
from shortcut_bench.core.hashing import array_digest, digest
from shortcut_bench.core.machine import usable_cores
from shortcut_bench.core.overwriting import check_outputs
from shortcut_bench.reporting.figures.charts import Chart, Sheet

_MANIFEST = ".report.json"
_MOST_DRAWING = 4
"""Processes. A report may be made on a login node."""


def check_report_files(folder: Path, inputs: list[str]) -> None:
    """Of all that a report may write there."""
    patterns = ["table.tex", "table.md", "table.csv", "suites.tex", "suites.md", "macros.tex", "report.html"]
    patterns += ["grid.tex", "grid.md", "grid.csv"]
    patterns += ["curves.csv", "chosen.toml", "chosen_[0-9]*.toml", "tables/*.tex", "tables/comparisons.csv"]
    paths = (path for pattern in patterns for path in folder.glob(pattern))
    cure = "Rename it, or give --results or --out a folder of its own"
    check_outputs(paths, lambda path: True, inputs=inputs, cure=cure)


def figures_wanted() -> bool:
    return os.environ.get("SHORTCUT_BENCH_FIGURES", "1").strip() != "0"


def load_drawing() -> None:
    """Import all that drawing needs, ahead of time."""
    for module in ("shortcut_bench.reporting.figures.drawing", "matplotlib.backends.backend_pdf") * figures_wanted():
        import_module(module)


def chart_formats(chart: Chart) -> list[str]:
    return ["png"] if isinstance(chart.content, Sheet) else ["png", "pdf"]


def write_if_changed(path: Path, content: bytes | str) -> None:
    content = content.encode() if isinstance(content, str) else content
    if _read(path) != content:
        write_atomically(path, content)


class Outputs:
    """The manifest holds each file's checksum and, for a figure, a digest of what it was drawn from."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self._before = _read_manifest(folder / _MANIFEST)
        self._now: dict[str, list[str]] = {}

    def write(self, name: str, content: bytes | str, source: str = "") -> None:
        content = content.encode() if isinstance(content, str) else content
        write_if_changed(self.folder / name, content)
        self._now[name] = [_checksum(content), source]

    def figures(self, charts: list[Chart]) -> list[bytes]:
        """Write their files, drawing only those that are not up to date, and return the PNGs."""
        code = _checksum((Path(__file__).parent / "figures" / "drawing.py").read_bytes())
        sources = [digest([version("matplotlib"), code, json.dumps(c.content, default=_described)]) for c in charts]
        files = [{name: _read(self.folder / name) for name in _file_names(chart)} for chart in charts]
        stale = [
            at
            for at, source in enumerate(sources)
            if any(self._before.get(name) != [_checksum(content), source] for name, content in files[at].items())
        ]
        for at, drawn in zip(stale, _drawn([charts[at] for at in stale]), strict=True):
            files[at] = dict(zip(files[at], drawn.values(), strict=True))
        for own, source in zip(files, sources, strict=True):
            for name, content in own.items():
                self.write(name, content, source)
        return [own[f"figures/{chart.name}.png"] for chart, own in zip(charts, files, strict=True)]

    def close(self) -> None:
        """Remove what an earlier report wrote and this one did not. Nobody else's files are touched."""
        (self.folder / "figures").mkdir(exist_ok=True)
        inside = [path for pattern in ("*", "figures/*", "tables/*") for path in self.folder.glob(pattern)]
        for path in inside:
            name = path.relative_to(self.folder).as_posix()
            if name in self._before and name not in self._now:
                path.unlink(missing_ok=True)
        write_if_changed(self.folder / _MANIFEST, json.dumps(self._now, indent=1, sort_keys=True))

    def abandon(self) -> None:
        """Remember what a report that was cut short wrote, so that the next can clear it away."""
        write_if_changed(self.folder / _MANIFEST, json.dumps(self._before | self._now, indent=1, sort_keys=True))


def _file_names(chart: Chart) -> list[str]:
    return [f"figures/{chart.name}.{kind}" for kind in chart_formats(chart)]


def _draw(chart: Chart) -> dict[str, bytes]:
    from shortcut_bench.reporting.figures.drawing import draw

    return draw(chart, chart_formats(chart))


def _drawn(charts: list[Chart]) -> list[dict[str, bytes]]:
    """On several cores where a fork is safe. A fresh process would spend what it saves on importing matplotlib."""
    workers = min(usable_cores(), len(charts), _MOST_DRAWING)
    if workers < 2 or sys.platform != "linux" or threading.active_count() > 1:
        return list(map(_draw, charts))
    load_drawing()
    with ProcessPoolExecutor(workers, get_context("fork"), signal.signal, (signal.SIGINT, signal.SIG_IGN)) as pool:
        return list(pool.map(_draw, charts))


def _described(value: Any) -> Any:
    if isinstance(value, np.ndarray):
        return array_digest(value)
    return [type(value).__name__, *(getattr(value, field.name) for field in dataclasses.fields(value))]


def _checksum(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()[:16]


def _read(path: Path) -> bytes:
    try:
        return path.read_bytes()
    except FileNotFoundError:
        return b""


def _read_manifest(path: Path) -> dict[str, list[str]]:
    try:
        manifest = json.loads(_read(path))
    except ValueError:
        return {}
    return manifest if isinstance(manifest, dict) else {}
