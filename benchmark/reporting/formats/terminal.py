"""Tables for a terminal."""

import sys
from collections.abc import Sequence
from itertools import groupby

from rich import box
from rich.console import Console
from rich.table import Table as Grid
from rich.text import Text

from shortcut_bench.reporting.escaping import plain
from shortcut_bench.reporting.tables.marks import SIGNS
from shortcut_bench.reporting.tables.table import Cell, Footnote, Table

_PROSE_WIDTH = 110
_UNLIMITED = 10_000
_ASCII = str.maketrans({"±": "+-", "–": "-", "‘": "'", "’": "'"} | {mark: sign.ascii for mark, sign in SIGNS.items()})


def show(table: Table, verdict: Sequence[str] = (), all_notes: bool = False, said: Sequence[Footnote] = ()) -> None:
    """Print on standard output, leaving out the notes that were `said` already.

    Where the terminal is narrow, a cell's spread goes under its mean; no digit is cut.
    """
    console = Console(markup=False, highlight=False, emoji=False)
    room = console.width if console.is_terminal else _UNLIMITED
    console.size = (_UNLIMITED, console.height)
    grid = _grid(table, stacked=False)
    if console.measure(grid).maximum > room:
        grid = _grid(table, stacked=True)
    width = min(room, _PROSE_WIDTH)
    console.print(_text(table.caption, "bold"), width=width)
    console.print(grid)
    for sentence in verdict:
        console.print(_text(sentence), width=width)
    notes = [note for note in table.full_notes if note not in said and (all_notes or note.kind != "detail")]
    if verdict and notes:
        console.print()
    for note in notes:
        text = f"{note.sign} {note.brief}".lstrip() if note.kind in ("bold", "mark") and not all_notes else str(note)
        if note.kind != "bold" or console.is_terminal:
            console.print(_text(text, "yellow" if note.kind == "warning" else "dim"), width=width)
    console.print()


def _grid(table: Table, stacked: bool) -> Grid:
    grid = Grid(box=box.HORIZONTALS, pad_edge=False, padding=(0, 0, 0, 0 if stacked else 1), header_style="")
    grouped = any(column.group for column in table.columns)
    grid.add_column("Method")
    for group, run in groupby(table.columns, key=lambda column: column.group):
        for at, column in enumerate(run):
            heading = _text(f"on {column.name}" if group and column.is_distribution else column.name)
            if grouped:
                above = [] if at else group.split() if stacked else [group]
                heading = Text("\n").join([*map(_text, above), heading])
            grid.add_column(heading, justify="left" if column.is_text else "right", max_width=60, overflow="fold")
    widest = [max(len(line.cells[at].spread) for line in table.lines) for at in range(len(table.columns))]
    for section in table.sections:
        if section.title:
            grid.add_row(_text(section.title, "italic cyan"))
        for line in section.lines:
            parts = [_text(line.label + line.marks), _text(line.flag_text, "yellow")]
            label = Text("\n" if stacked and line.flags else "").join(parts)
            grid.add_row(label, *(_cell(cell, width, stacked) for cell, width in zip(line.cells, widest, strict=True)))
        grid.add_section()
    return grid


def _cell(cell: Cell, spread_width: int, stacked: bool) -> Text:
    text = _text(cell.text, "bold" if cell.bold else "yellow" if cell.muted else "")
    marks = _text(cell.marks, "yellow")
    if not cell.spread:
        return marks + text  # In front, they leave the digits in line.
    if stacked:
        return Text("\n").join([marks + text, _text(cell.spread, "dim")])
    return marks + text + _text(" " + cell.spread.replace(" ", " " * (1 + spread_width - len(cell.spread)), 1), "dim")


def _text(text: str, style: str = "") -> Text:
    text, encoding = plain(text), getattr(sys.stdout, "encoding", None) or "utf-8"
    if not encoding.lower().startswith("utf"):
        text = text.translate(_ASCII).encode(encoding, "replace").decode(encoding)
    return Text(text, style)
