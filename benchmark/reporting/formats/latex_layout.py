"""How a table is fitted to a paper: one column or two, what wraps, and where it is cut.

All of it is reckoned in points, in the smallest type that is allowed. LaTeX then picks the largest type that fits.
"""

import re
import unicodedata
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import lru_cache
from itertools import groupby, takewhile
from math import ceil, inf

from shortcut_bench.reporting.tables.table import Cell, Column, Line, Section, Table

COLUMN_WIDTH = 229.0
"""Of LaTeX's two-column `article`. Conferences' columns are a little wider."""
LINE, RULE = 8.2, 5.1
_GAP = 3.0
_TIGHT_SPACE = 1.3
_TEXT_CAPS = (170.0, 120.0, 95.0, 75.0, 65.0)
_LONGEST_WORD = 70.0
_NARROWEST_LABELS = 55.0
_RAGGED = 1.25
"""Wrapped lines are not full."""
EM = 7.97
DIGIT = EM / 2
MARK = 4.6
"""A raised sign."""
MINUS = re.compile(r"(?<![^\s\[])-(?=\d)")
"""A hyphen that is the sign of a number."""
_BOLD, ITALIC = 1.14, 1.08
_CHARACTERS = {
    2.3: "!',.:;[]`il‘’|",
    2.7: "fj- ",
    3.2: "I()rst",
    3.6: "cez?",
    3.99: '"$*/0123456789\\^ago{}~–',
    4.5: "JkqvxySbdhnpu",
    5.4: "ZLFEP_",
    6.0: "BCTwRAHNUVXY",
    6.25: "D&+=@GKOQ±<>",
    7.2: "#%mM",
}
_WIDTHS = {character: width for width, characters in _CHARACTERS.items() for character in characters}
_WIDEST, _CODE_POINT = 8.1, 42.0
_CITATION = "(Surname et al., 2020)"


@dataclass(frozen=True)
class Layout:
    widths: list[float]
    """Of the labels, then of each column. Any text that is wider wraps."""
    stacked: bool = False
    """Whether a spread goes under its mean, on a page that has no room for it alongside."""
    folded: bool = False
    """Whether long labels wrap only on a page that has no room for them."""

    @property
    def width(self) -> float:
        return self.span(0, len(self.widths))

    def span(self, start: int, count: int) -> float:
        return sum(self.widths[start : start + count]) + _GAP * (count - 1)


@dataclass(frozen=True)
class Block:
    """One `tabular`: some of the rows of some of the columns."""

    table: Table
    layout: Layout
    height: float


@lru_cache(maxsize=4096)
def text_width(text: str, bold: bool = False, italic: bool = False) -> float:
    """In Computer Modern, which is wider than Times."""
    text = MINUS.sub("+", text)  # A minus is as wide as a plus.
    letters = (c for c in unicodedata.normalize("NFKD", text) if not unicodedata.combining(c))
    width = sum(_WIDTHS.get(c, _WIDEST if c < "\u0400" or "\u2000" < c < "\u2300" else _CODE_POINT) for c in letters)
    return width * (_BOLD if bold else ITALIC if italic else 1)


def as_printed(source: str, otherwise: str = "") -> str:
    """A guess at what raw LaTeX prints. A citation may be long, and a command with no argument is one wide letter."""
    text = re.sub(r"\\cite\w*\*?(?:\[.*?\])*\{(.*?)\}", lambda cite: _CITATION * (1 + cite[1].count(",")), source)
    text = re.sub(r"\\[A-Za-z]+(?![A-Za-z{])", "M", text)
    return re.sub(r"\\[A-Za-z]+|[\\{}$_^]", "", text).replace("~", " ") or otherwise


def label_width(line: Line) -> float:
    return text_width(_label_text(line)) + MARK * len(line.marks)


def _label_text(line: Line) -> str:
    return as_printed(line.label_latex, line.label) + line.flag_text


def groups(columns: list[Column]) -> Iterator[tuple[int, int, Column]]:
    """Each run of columns under one heading: its place after the labels, its length, and its first column."""
    start = 1
    for _, run in groupby(columns, key=lambda column: (column.group, column.group_key if column.group else "")):
        members = list(run)
        yield start, len(members), members[0]
        start += len(members)


def tail_lengths(table: Table) -> list[int]:
    """The most characters that follow a mean, in each column."""
    columns = zip(*(line.cells for line in table.lines), strict=True)
    return [max(len(cell.spread + cell.marks) for cell in column) for column in columns]


def padding(cell: Cell, tail_length: int, stacked: bool) -> int:
    """How many digits' room after a cell puts its mean in line with the others."""
    is_in_line = cell.value is not None and (cell.spread or not stacked)
    return tail_length - len(cell.spread + cell.marks) if is_in_line else 0


def in_one_column(table: Table) -> Layout | None:
    """None if the table is too wide for one column of two."""
    layouts = [measured(table, _TEXT_CAPS[0], wrap_headings) for wrap_headings in (False, True)]
    fitting = [layout for layout in layouts if layout.width <= COLUMN_WIDTH]
    return next(filter(None, [*fitting, *(_folded(table, layout) for layout in layouts)]), None)


def _folded(table: Table, layout: Layout) -> Layout | None:
    """The labels get what the other columns leave of one column, if that is about two lines each and splits no word."""
    room = layout.widths[0] - (layout.width - COLUMN_WIDTH)

    def fits(line: Line) -> bool:
        longest = max(map(text_width, re.split(r"(?<=-)| ", _label_text(line))))
        return label_width(line) <= 2 * room and longest + MARK * len(line.marks) <= 0.9 * room

    if room < _NARROWEST_LABELS or layout.widths[0] >= _TEXT_CAPS[0] or not all(map(fits, table.lines)):
        return None
    return Layout([room, *layout.widths[1:]], folded=True)


def panels(table: Table, width: float) -> list[tuple[Table, Layout]]:
    """The table whole if it can fit this width. If not, its columns in several parts, each with the labels."""
    tries = [(_TEXT_CAPS[0], False, False), *((cap, True, False) for cap in _TEXT_CAPS[:-1])]
    for cap, wrap_headings, stacked in [*tries, *((cap, True, True) for cap in _TEXT_CAPS)]:
        layout = measured(table, cap, wrap_headings, stacked)
        if layout.width <= width:
            return [(table, layout)]
    if (count := len(table.columns)) == 1:
        return [(table, layout)]
    starts = [start - 1 for start, _, column in groups(table.columns) if start > 1] or list(range(1, count))
    cut = min(starts, key=lambda start: abs(start - count / 2))
    return [panel for part in (range(cut), range(cut, count)) for panel in panels(table.with_columns(part), width)]


def blocks(table: Table, layout: Layout, room: float) -> list[Block]:
    """The table cut between rows, so that no part is taller than `room`. A line with no label goes on from the last."""
    names = [text_width(as_printed(column.name_latex, column.name)) for column in table.columns]
    head = 3 * RULE + LINE * max(map(_lines, names, layout.widths[1:]))
    above = [(layout.span(at, n), as_printed(c.group_latex, c.group)) for at, n, c in groups(table.columns)]
    head += max((RULE + LINE * _lines(text_width(text), span) for span, text in above if text), default=0)
    parts: list[list[Section]] = [[]]
    heights = [head]
    for section in table.sections:
        title = text_width(as_printed(section.title_latex, section.title), italic=True)
        opening = RULE + (LINE * _lines(title, layout.width) if title else 0)
        own = [_height(line, table.columns, layout) for line in section.lines]
        for at, (line, height) in enumerate(zip(section.lines, own, strict=True)):
            going_on = len(list(takewhile(lambda each: not each.label, section.lines[at + 1 :]))) if line.label else 0
            if parts[-1] and heights[-1] + sum(own[at : at + 1 + going_on]) + (0 if at else opening) > room:
                parts.append([])
                heights.append(head)
            if at == 0 or not parts[-1]:
                parts[-1].append(replace(section, lines=[]))
                heights[-1] += opening
            parts[-1][-1].lines.append(line)
            heights[-1] += height
    return [Block(replace(table, sections=part), layout, height) for part, height in zip(parts, heights, strict=True)]


def measured(table: Table, cap: float = _TEXT_CAPS[0], wrap_headings: bool = False, stacked: bool = False) -> Layout:
    """`cap` is the most that a label or a cell of text may take."""

    def heading(raw: str, plain: str) -> float:
        text = as_printed(raw, plain)
        if not wrap_headings:
            return text_width(text)
        return min(_LONGEST_WORD, max((text_width(word) + 1 for word in text.split()), default=0))

    widths = [min(cap, max([text_width("Method"), *map(label_width, table.lines)]))]
    for at, (column, tail) in enumerate(zip(table.columns, tail_lengths(table), strict=True)):
        cells = max(_cell_width(line.cells[at], tail, stacked) for line in table.lines)
        widths.append(max(min(cells, cap if column.is_text else inf), heading(column.name_latex, column.name)))
    for start, count, column in groups(table.columns):
        excess = heading(column.group_latex, column.group) - Layout(widths).span(start, count)
        widths[start + count - 1] += max(0, excess)
    return Layout(widths, stacked and any(cell.spread for line in table.lines for cell in line.cells))


def _cell_width(cell: Cell, tail_length: int, stacked: bool) -> float:
    mean = text_width(cell.text, cell.bold, cell.muted)
    tail = text_width(cell.spread.replace(" ", "")) + _TIGHT_SPACE * cell.spread.count(" ")
    tail += MARK * len(cell.marks) + DIGIT * padding(cell, tail_length, stacked)
    if stacked and cell.spread:
        return max(mean, tail)
    return mean + (_TIGHT_SPACE if cell.spread else 0) + tail


def _height(line: Line, columns: list[Column], layout: Layout) -> float:
    cells = zip(line.cells, columns, layout.widths[1:], strict=True)
    wrapped = [_lines(text_width(cell.text), width) for cell, column, width in cells if column.is_text]
    figures = 2 if layout.stacked and any(cell.spread for cell in line.cells) else 1
    return LINE * max(_lines(label_width(line), layout.widths[0]), figures, *wrapped)


def _lines(width: float, room: float) -> int:
    return 1 if width <= room else ceil(_RAGGED * width / room)
