"""Figures as files. Drawing is slow, so only those that have changed are drawn, on several cores."""

import os
import signal
import sys
import threading
from concurrent.futures import ProcessPoolExecutor
from importlib import import_module
from importlib.metadata import version
from multiprocessing import get_context
from pathlib import Path

import msgspec

from shortcut_bench.core.hashing import array_digest, digest
from shortcut_bench.core.machine import usable_cores
from shortcut_bench.reporting.figures.charts import Chart
from shortcut_bench.reporting.outputs import Outputs

_MOST_DRAWING = 4
"""Processes. A report may be made on a login node."""


def figures_wanted() -> bool:
    return os.environ.get("SHORTCUT_BENCH_FIGURES", "1").strip() != "0"


def load_drawing() -> None:
    """Import all that drawing needs, ahead of time."""
    if figures_wanted():
        import_module("shortcut_bench.reporting.figures.drawing")
        import_module("matplotlib.backends.backend_pdf")


def figure_files(charts: list[Chart], outputs: Outputs) -> tuple[dict[str, bytes], dict[str, str]]:
    """By file name: its contents, and a digest of what it is drawn from."""
    tools = [version("matplotlib"), Path(__file__).with_name("drawing.py").read_text(encoding="utf-8")]
    files, sources, stale = dict[str, bytes](), dict[str, str](), []
    for chart in charts:
        source = digest([tools, msgspec.json.encode(chart[2:], enc_hook=array_digest).decode()])
        own = {name: outputs.unchanged(name, source) or b"" for name in _names(chart)}
        files, sources = files | own, sources | dict.fromkeys(own, source)
        if not all(own.values()):
            stale.append(chart)
    workers = min(usable_cores(), len(stale), _MOST_DRAWING)
    # Only where a fork is safe. A fresh process would spend what it saves on importing matplotlib.
    if workers < 2 or sys.platform != "linux" or threading.active_count() > 1:
        drawn = list(map(_draw, stale))
    else:
        load_drawing()
        with ProcessPoolExecutor(workers, get_context("fork"), signal.signal, (signal.SIGINT, signal.SIG_IGN)) as pool:
            drawn = list(pool.map(_draw, stale))
    return files | {name: content for own in drawn for name, content in own.items()}, sources


def _names(chart: Chart) -> list[str]:
    return [f"figures/{chart.name}.{kind}" for kind in chart.formats]


def _draw(chart: Chart) -> dict[str, bytes]:
    from shortcut_bench.reporting.figures.drawing import draw

    return dict(zip(_names(chart), draw(chart, chart.formats).values(), strict=True))
