"""A table as plain text and structure, which each format then writes in its own way."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Literal

from msgspec import Struct
from msgspec.structs import replace

from shortcut_bench.core.errors import InputError, unknown_name
from shortcut_bench.reporting.statistics.estimates import Estimate
from shortcut_bench.selection.metrics import METRICS

Spread = Literal["std", "interval", "none"]
MAX_DECIMALS = 6
ARTICLE_WIDTH = 345.0
"""Of the text in LaTeX's `article`, in points. Few papers have less."""
_LEAST_WIDTH = 200


class RowGroup(Struct, frozen=True, kw_only=True, forbid_unknown_fields=True):
    methods: list[str]
    title: str = ""
    title_latex: str = ""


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
    notes: Literal["brief", "full"] = "brief"
    """In LaTeX, `full` prints how the table was made, which `brief` leaves in comments."""
    wide: bool = False
    """In LaTeX, span both columns even if one might do."""
    text_width: float = ARTICLE_WIDTH
    caption_latex: str | None = None
    columns: list[str] | None = None
    row_groups: list[RowGroup] = []
    row_labels: dict[str, str] = {}
    row_labels_latex: dict[str, str] = {}
    column_labels: dict[str, str] = {}
    column_labels_latex: dict[str, str] = {}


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
    marks: str = ""
    """Signs that the notes explain."""
    denied_bold: bool = False
    """The best mean, but of a method that fails some group."""


@dataclass(frozen=True)
class Column:
    name: str
    group: str = ""
    """A heading that neighbouring columns share."""
    is_distribution: bool = False
    is_text: bool = False
    lower_is_better: bool = False
    name_latex: str = ""
    """Raw LaTeX, as is every field whose name ends so. It stands in for the plain text."""
    group_latex: str = ""
    group_key: str = ""
    """What a user calls the group, if not its heading."""

    @property
    def title(self) -> str:
        return (" on " if self.is_distribution else ", ").join(filter(None, [self.group, self.name]))


@dataclass(frozen=True)
class Line:
    label: str
    cells: list[Cell]
    marks: str = ""
    """Signs that the notes explain."""
    flags: tuple[str, ...] = ()
    """Words that a reader must not miss, such as `partial`."""
    name: str = ""
    """Of its row."""
    label_latex: str = ""


@dataclass(frozen=True)
class Section:
    """Lines between two rules."""

    lines: list[Line]
    title: str = ""
    title_latex: str = ""


@dataclass(frozen=True)
class Table:
    label: str
    caption: str
    columns: list[Column]
    sections: list[Section]
    warnings: list[str] = field(default_factory=list)
    legend: list[str] = field(default_factory=list)
    """What the marks in use mean."""
    key_notes: list[str] = field(default_factory=list)
    """Why a figure is absent, or what else a reader must not miss."""
    details: list[str] = field(default_factory=list)
    """How the table was made. The terminal shows these only when it is asked to."""
    brief_caption: str = ""
    """For a paper, as are `brief_notes`: only what a reader needs to read the figures rightly."""
    brief_notes: list[str] = field(default_factory=list)
    caption_latex: str = ""

    @property
    def lines(self) -> list[Line]:
        return [line for section in self.sections for line in section.lines]

    @property
    def notes(self) -> list[str]:
        return [*self.warnings, *self.legend, *self.key_notes, *self.details]


def unarranged(style: Style) -> Style:
    """For the other tables of a report: a caption and a choice of columns are meant for the main one."""
    return replace(style, caption=None, caption_latex=None, columns=None, column_labels={}, column_labels_latex={})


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
    if style.columns == []:
        raise InputError(f"the list of columns in {where} is empty.\nName a column, or leave the list out.")
    if not _LEAST_WIDTH <= style.text_width < float("inf"):
        raise InputError(
            f"the text's width is {style.text_width:g} in {where}.\nGive it in points, {_LEAST_WIDTH} or more."
        )
    if style.caption is not None and style.caption_latex is not None:
        raise InputError(f"there are two captions in {where}.\nGive one, as plain text or as LaTeX.")
    for source in _raw_latex(style):
        if not _is_self_contained(source):
            raise InputError(
                f"the LaTeX {source} in {where} would swallow what follows it.\n"
                "Close each { and $, and write a percent sign as \\%."
            )


def _raw_latex(style: Style) -> Iterator[str]:
    yield style.caption_latex or ""
    yield from (group.title_latex for group in style.row_groups)
    yield from style.row_labels_latex.values()
    yield from style.column_labels_latex.values()


def _is_self_contained(source: str) -> bool:
    signs, closed = re.sub(r"\\.|[^{}$%\\]", "", source, flags=re.S), 1
    while closed:
        signs, closed = re.subn(r"\{\}|\$\$", "", signs)
    return not signs


def number_cell(estimate: Estimate, style: Style, bold: bool = False) -> Cell:
    spread = ""
    if style.spread == "std" and estimate.std is not None:
        spread = f"± {estimate.std:.{style.decimals}f}"
    elif style.spread == "interval":
        spread = interval_text(estimate, style.decimals)
    return Cell(f"{estimate.mean:z.{style.decimals}f}", spread, bold, False, estimate.mean, interval_text(estimate, 1))


def spread_widths(sections: list[Section]) -> list[int]:
    """The longest spread of each column."""
    columns = zip(*(line.cells for section in sections for line in section.lines), strict=True)
    return [max(len(cell.spread) for cell in column) for column in columns]


def interval_text(estimate: Estimate, decimals: int) -> str:
    return "" if estimate.low is None else f"[{estimate.low:z.{decimals}f}, {estimate.high:z.{decimals}f}]"
