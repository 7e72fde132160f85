"""Charts as PDF and PNG, sized for a paper's column. The same chart gives the same bytes."""

import io
import textwrap
import warnings
from itertools import groupby
from typing import Any

import matplotlib
import numpy as np
from matplotlib.axes import Axes
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.figure import Figure
from matplotlib.patches import Rectangle
from matplotlib.ticker import MaxNLocator

from shortcut_bench.reporting.escaping import plain
from shortcut_bench.reporting.figures.charts import Chart, Heatmaps, Intervals, Panel, PictureSheet

# Okabe and Ito's palette with grey for its yellow. Markers and dashes differ too, so colour is never the only sign.
_COLOURS = ["#000000", "#D55E00", "#E69F00", "#CC79A7", "#56B4E9", "#009E73", "#808080", "#0072B2"]
_MARKERS = "osv^DPX<>"
_DASHES = ["-", "--", ":", "-."]
_SETTINGS: Any = {
    "font.size": 7.5,
    "axes.titlesize": 7.5,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.linewidth": 0.6,
    "axes.axisbelow": True,
    "grid.color": "#e4e4e4",
    "grid.linewidth": 0.5,
    "legend.frameon": False,
    "legend.fontsize": 7,
    "text.parse_math": False,  # A name may hold dollar signs.
    "pdf.fonttype": 42,  # Publishers refuse Type 3 fonts.
}
_METADATA: dict[str, dict[str, Any]] = {"png": {"Software": None}, "pdf": {"CreationDate": None, "Producer": None}}
_DPI = 220


def draw(chart: Chart, formats: list[str]) -> dict[str, bytes]:
    with matplotlib.rc_context(), warnings.catch_warnings():
        matplotlib.rcdefaults()
        matplotlib.rcParams.update(_SETTINGS)
        warnings.filterwarnings("ignore", "Glyph .* missing from")
        figure = Figure(dpi=_DPI)
        canvas = FigureCanvasAgg(figure)
        painters: dict[type, Any] = {Intervals: _intervals, list: _panels, Heatmaps: _heatmaps, PictureSheet: _sheet}
        painters[type(chart.content)](figure, chart.content, _short(chart.x_label, 60), _short(chart.y_label, 60))
        box = figure.get_tightbbox(canvas.get_renderer()).padded(0.04)
        files = {}
        for kind in formats:
            buffer = io.BytesIO()
            figure.savefig(buffer, format=kind, bbox_inches=box, metadata=_METADATA[kind])
            files[kind] = buffer.getvalue()
    return files


def _short(text: str, length: int = 44) -> str:
    text = plain(text)
    return text if len(text) <= length else f"{text[: length - 1]}…"


def _wrapped(text: str, width: int) -> str:
    return textwrap.fill(plain(text), width, max_lines=3, placeholder="…")


def _axes(figure: Figure, width: float, height: float) -> Axes:
    """Of this size in inches. The labels lie outside the figure, and the saved box grows to hold them."""
    figure.set_size_inches(width, height)
    return figure.add_axes((0, 0, 1, 1))


def _intervals(figure: Figure, chart: Intervals, x_label: str, y_label: str) -> None:
    count, is_upright = len(chart.ticks), chart.positions is not None
    size = (2.8, 2.0) if is_upright else (2.1, min(0.065 * len(chart.series) * count + 0.2, 40))
    axes, positions = _axes(figure, *size), np.array(chart.positions or range(count))
    room = (0.3 if is_upright else 0.8) * (np.diff(positions).min() if count > 1 else 1.0)
    for at, (label, points) in enumerate(chart.series):
        means, lows, highs = np.array([(p.mean, p.low, p.high) if p else (np.nan,) * 3 for p in points], float).T
        places, colour = positions + room * ((at + 0.5) / len(chart.series) - 0.5), _COLOURS[at % len(_COLOURS)]
        look: Any = {"marker": _MARKERS[at % len(_MARKERS)], "markersize": 3.2, "color": colour, "clip_on": False}
        (axes.vlines if is_upright else axes.hlines)(places, lows, highs, colour, linewidth=0.7)
        if is_upright:
            dash = _DASHES[at // len(_COLOURS) % len(_DASHES)]
            axes.plot(places, means, linestyle=dash, linewidth=0.9, label=f" {_short(label)}", **look)
        else:
            axes.plot(means, places, linestyle="", label=f" {_short(label, 60)}", **look)
    axes.set(xlabel=x_label, ylabel=y_label)
    axes.grid(axis="y" if is_upright else "x")
    if is_upright:
        axes.set_xticks(positions, ticks := [_wrapped(tick, 14) for tick in chart.ticks])
        axes.set_ylim(0, 100)
        depth = 0.2 + 0.06 * max(tick.count("\n") for tick in ticks)
        axes.legend(loc="upper center", bbox_to_anchor=(0.43, -depth), ncols=2, columnspacing=0.8, handletextpad=0.2)
    else:
        for row in range(0, count, 2):
            axes.axhspan(row - 0.5, row + 0.5, color="#f3f3f3", linewidth=0, zorder=0)
        axes.set_yticks(positions, [_wrapped(tick, 19) for tick in chart.ticks])
        axes.tick_params(axis="y", length=0)
        axes.set(xlim=(0, 100), ylim=(count - 0.5, -0.5))
        axes.legend(loc="lower center", bbox_to_anchor=(0.35, 1), handletextpad=0, labelspacing=0.25)


def _panels(figure: Figure, panels: list[Panel], x_label: str, y_label: str) -> None:
    columns = min(4, len(panels))
    rows = -(-len(panels) // columns)
    figure.set_size_inches(1.35 * columns, 1.25 * rows)
    for at, panel in enumerate(panels):
        row, column = divmod(at, columns)
        axes = figure.add_axes(((column + 0.28) / columns, 1 - (row + 0.8) / rows, 0.68 / columns, 0.54 / rows))
        title = "\n".join(_short(line, 24) for line in panel.title.split("\n", 1))
        if panel.dots:
            _scatter(axes, *map(list, zip(*panel.dots, strict=True)))
            axes.set_xlabel(title, fontsize=6.5, labelpad=1.5)
        else:  # A title at a stated height spares matplotlib measuring every tick to place it.
            axes.set_title(title, fontsize=6.5, y=1, pad=3)
            axes.xaxis.set_major_locator(MaxNLocator(2, integer=True))
        for curve in filter(None, panel.curves):
            axes.plot(*np.array(curve, float).T, color=_COLOURS[-1], linewidth=0.7, alpha=0.8)
        for x, y in panel.marks:
            axes.plot([x], [y], "o", color=_COLOURS[1], markersize=4 if panel.dots else 2.5, clip_on=False)
        axes.yaxis.set_major_locator(MaxNLocator(2))
        axes.tick_params(labelsize=6.5, length=2, pad=1.5)
    figure.text(0.5, 0, x_label, ha="center", va="top")
    figure.text(0, 0.5, y_label, ha="right", va="center", rotation=90)


def _scatter(axes: Axes, values: list[Any], scores: list[float]) -> None:
    """Values that span a decade get a logarithmic axis, on which a 0 still has a place."""
    axes.plot(values, scores, "o", color=_COLOURS[-1], markersize=2, clip_on=False)
    if not isinstance(values[0], str):
        least = min(filter(None, map(abs, values)), default=1)
        if max(values) >= 10 * least:
            axes.set_xscale("symlog", linthresh=least)
        axes.set_xticks([min(values), max(values)], [f"{min(values):g}", f"{max(values):g}"])


def _heatmaps(figure: Figure, chart: Heatmaps, x_label: str, y_label: str) -> None:
    count, columns, rows = len(chart.panels), len(chart.x_ticks), len(chart.y_ticks)
    figure.set_size_inches(count * (0.34 * columns + (0.5 if columns < 4 else 0)) / 0.92, 0.3 * rows)
    for at, (title, table) in enumerate(chart.panels.items()):
        axes, values = figure.add_axes((at / count, 0, 0.92 / count, 1)), np.array(table, float)
        axes.imshow(values, cmap="cividis", vmin=0, vmax=100, aspect="auto", interpolation="none")
        for (row, column), value in np.ndenumerate(values):
            text, colour = "–" if np.isnan(value) else f"{value:.1f}", "white" if value < 55 else "black"
            axes.text(column, row, text, ha="center", va="center", color=colour, fontsize=7)
        corner = chart.chosen[1] - 0.5, chart.chosen[0] - 0.5
        axes.add_patch(Rectangle(corner, 1, 1, fill=False, color=_COLOURS[1], linewidth=1.8, clip_on=False))
        slant = 45 if max(map(len, chart.x_ticks)) > 5 else 0
        axes.set_xticks(range(columns), [_short(tick, 16) for tick in chart.x_ticks], rotation=slant)
        axes.set_yticks(range(rows), ["" if at else _short(tick, 16) for tick in chart.y_ticks])
        axes.set(title=title, xlabel=x_label, ylabel="" if at else y_label)
        axes.tick_params(length=0)
        axes.spines[:].set_visible(False)


def _sheet(figure: Figure, sheet: PictureSheet, x_label: str, y_label: str) -> None:
    picture = sheet.picture
    rows, columns, channels, height, width = picture.images.shape
    gap = max(1, width // 16)
    images = picture.images[:, :, :3] if channels >= 3 else picture.images[:, :, :1].repeat(3, axis=2)
    padded = np.pad(images, [(0, 0), (0, 0), (0, 0), (0, gap), (0, gap)], constant_values=255)
    mosaic = padded.transpose(0, 3, 1, 4, 2).reshape(rows * (height + gap), columns * (width + gap), 3)
    side = min(0.7, 4.6 / columns)
    tall = side * (height + gap) / (width + gap)
    axes = _axes(figure, side * columns, tall * rows)
    axes.imshow(mosaic, interpolation="nearest", extent=(0, columns, rows, 0), aspect="auto")
    axes.set_axis_off()
    for row, label in enumerate(picture.row_labels):
        axes.text(-0.1, row + 0.5, _wrapped(label, 20), ha="right", va="center", fontsize=7)
    start = 0
    for label, run in groupby(picture.column_labels):
        span = len(list(run))
        room = max(6, int(side * span * 18))
        upright = max(map(len, label.split()), default=0) > room
        text = _wrapped(label, 16 if upright else room)
        axes.text(start + span / 2, -0.09 / tall, text, ha="center", va="bottom", fontsize=7, rotation=90 * upright)
        axes.plot([start + 0.04, start + span - 0.1], [-0.05 / tall] * 2, color="#555", linewidth=0.6, clip_on=False)
        start += span
    for line, cells in enumerate(sheet.counts):
        y, weight = rows + (0.2 + 0.14 * line) / tall, "normal" if line else "bold"
        for at, text in enumerate(cells):
            x = (0.55 + 0.8 * at) / side
            axes.text(x, y, _short(text), ha="right", va="center", fontsize=7, weight=weight)
    axes.set(xlim=(0, columns), ylim=(rows, 0))
