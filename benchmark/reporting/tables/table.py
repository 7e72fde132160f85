"""A table as plain text and structure, which each format then writes in its own way."""

import re
from dataclasses import dataclass, field
from typing import Literal

from msgspec import Struct

from shortcut_bench.core.errors import InputError, unknown_name
from shortcut_bench.reporting.statistics.estimates import Estimate
from shortcut_bench.reporting.statistics.metrics import METRICS

Spread = Literal["std", "interval", "none"]
MAX_DECIMALS = 6


class Style(Struct, frozen=True, kw_only=True):
    """What a user can choose about a table."""

    metric: str | None = None
    """The suite's own, if None."""
    methods: list[str] | None = None
    spread: Spread = "std"
    decimals: int = 2
    caption: str | None = None
    label: str | None = None
    bare: bool = False
    """In LaTeX, only the `tabular`."""
    quoted: bool = False
    """Show published figures beside ours."""


@dataclass(frozen=True)
class Cell:
    text: str
    spread: str = ""
    """Such as `± 0.31` or `[86.1, 88.4]`."""
    bold: bool = False
    muted: bool = False
    """A hole, or a quoted figure."""
    value: float | None = None
    """What it sorts by."""
    interval: str = ""


@dataclass(frozen=True)
class Column:
    name: str
    group: str = ""
    """A heading that neighbouring columns share."""
    is_distribution: bool = False
    is_text: bool = False

    @property
    def title(self) -> str:
        return f"{self.group}, {self.name}" if self.group and self.name else self.group or self.name


@dataclass(frozen=True)
class Line:
    label: str
    cells: list[Cell]
    marks: str = ""
    """Signs that the notes explain."""
    flags: tuple[str, ...] = ()
    """Words that a reader must not miss: `collapsed`, `partial`."""


@dataclass(frozen=True)
class Section:
    """Lines between two rules."""

    lines: list[Line]
    title: str = ""


@dataclass(frozen=True)
class Table:
    label: str
    caption: str
    columns: list[Column]
    sections: list[Section]
    notes: list[str] = field(default_factory=list)


def check_style(style: Style, where: str) -> None:
    if style.metric not in (None, *METRICS):
        raise unknown_name("metric", str(style.metric), METRICS, where)
    if style.methods == []:
        raise InputError(f"the list of methods in {where} is empty.\nName a method, or leave the list out.")
    if not 0 <= style.decimals <= MAX_DECIMALS:
        raise InputError(f"decimals is {style.decimals} in {where}.\nChoose from 0 to {MAX_DECIMALS}.")
    if style.label is not None and not re.fullmatch(r"[A-Za-z0-9:_./+-]+", style.label):
        raise InputError(
            f"LaTeX cannot take the label {style.label!r} in {where}.\nUse letters, digits and : _ . / + -"
        )


def number_cell(estimate: Estimate, style: Style, bold: bool = False) -> Cell:
    spread = ""
    if style.spread == "std" and estimate.std is not None:
        spread = f"± {estimate.std:.{style.decimals}f}"
    elif style.spread == "interval":
        spread = interval_text(estimate, style.decimals)
    return Cell(f"{estimate.mean:.{style.decimals}f}", spread, bold, False, estimate.mean, interval_text(estimate, 1))


def spread_widths(sections: list[Section]) -> list[int]:
    """The longest spread of each column."""
    columns = zip(*(line.cells for section in sections for line in section.lines), strict=True)
    return [max(len(cell.spread) for cell in column) for column in columns]


def interval_text(estimate: Estimate, decimals: int) -> str:
    return "" if estimate.low is None else f"[{estimate.low:.{decimals}f}, {estimate.high:.{decimals}f}]"
