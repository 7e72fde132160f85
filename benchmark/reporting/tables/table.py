"""A table as plain text and structure, which each format then writes in its own way."""

import re
from collections.abc import Iterable
from dataclasses import dataclass, replace
from typing import Literal, get_args

from shortcut_bench.core.errors import InputError, check_names
from shortcut_bench.reporting.escaping import latex
from shortcut_bench.reporting.statistics.estimates import Estimate
from shortcut_bench.reporting.style import Style
from shortcut_bench.reporting.tables.marks import FLAGS, SIGNS

NoteKind = Literal["warning", "bold", "mark", "key", "detail"]
"""In the order in which they are printed. A key note says why a figure is absent, or what changes its meaning."""
_BOLD = (
    "Bold marks the best mean among methods that were given the same information. Oracles and collapsed rows do not "
    "compete. On shifted data nothing is bold if the best row's worst group is no better than a guess."
)


@dataclass(frozen=True)
class Footnote:
    text: str
    brief: str = ""
    """What a paper's table prints, if anything. Either of the two may be empty."""
    kind: NoteKind = "detail"
    sign: str = ""

    def __str__(self) -> str:
        return f"{self.sign} {self.text}".lstrip()


@dataclass(frozen=True)
class Cell:
    text: str
    spread: str = ""
    """Such as `± 0.31` or `[86.1, 88.4]`."""
    value: float | None = None
    """What it sorts by."""
    interval: str = ""
    marks: str = ""
    bold: bool = False
    denied_bold: bool = False
    muted: bool = False
    """A hole, or a quoted figure."""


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
    meaning: str = ""
    """A note, for as long as the column is shown."""
    source: str = ""
    """Of quoted figures."""

    @property
    def title(self) -> str:
        return (" on " if self.is_distribution else ", ").join(filter(None, [self.group, self.name]))

    @property
    def keys(self) -> tuple[str, str, str]:
        """What a user calls the column, every column with its name, and every column of its group."""
        # The worst group keeps its name for data in which it is only a class.
        headings = (re.sub(r"^Worst\Wclass", "Worst group", heading) for heading in (self.name, self.group))
        name, group = (re.sub(r"\W+", "_", heading.lower()).strip("_") for heading in headings)
        if not self.group:
            return self.group_key or name, "", ""
        return f"{self.group_key or group}.{name}", name, self.group_key or group


@dataclass(frozen=True)
class Line:
    label: str
    cells: list[Cell]
    marks: str = ""
    flags: tuple[str, ...] = ()
    """Words that a reader must not miss, such as `partial`."""
    name: str = ""
    """Of its row."""
    label_latex: str = ""

    @property
    def flag_text(self) -> str:
        return f" ({', '.join(self.flags)})" if self.flags else ""


@dataclass(frozen=True)
class Section:
    """Lines between two rules."""

    lines: list[Line]
    title: str = ""
    title_latex: str = ""


@dataclass(frozen=True)
class Table:
    label: str
    lead: str
    """What the figures are."""
    protocol: str
    """What holds for every row. A table must say so, even under the author's own caption."""
    columns: list[Column]
    sections: list[Section]
    notes: list[Footnote]
    own_caption_latex: str | None = None
    is_compact: bool = False
    """Whether LaTeX sets it in its smallest type and closest lines, even where there is room."""

    @property
    def caption(self) -> str:
        return f"{self.lead} {self.protocol}".rstrip()

    @property
    def lines(self) -> list[Line]:
        return [line for section in self.sections for line in section.lines]

    @property
    def full_notes(self) -> list[Footnote]:
        return [note for note in self.notes if note.text]

    def with_columns(self, places: Iterable[int]) -> "Table":
        kept = list(places)
        sections = [
            replace(section, lines=[replace(line, cells=[line.cells[at] for at in kept]) for line in section.lines])
            for section in self.sections
        ]
        return replace(self, columns=[self.columns[at] for at in kept], sections=sections)


def number_cell(estimate: Estimate, style: Style) -> Cell:
    spread = ""
    if style.spread == "std" and estimate.std is not None:
        spread = f"± {estimate.std:.{style.decimals}f}"
    elif style.spread == "interval":
        spread = interval_text(estimate, style.decimals)
    return Cell(f"{estimate.mean:z.{style.decimals}f}", spread, estimate.mean, interval_text(estimate, 1))


def interval_text(estimate: Estimate, decimals: int) -> str:
    return "" if estimate.low is None else f"[{estimate.low:z.{decimals}f}, {estimate.high:z.{decimals}f}]"


def arranged(table: Table, style: Style) -> Table:
    """With the author's caption, columns and groups of rows, and with the notes that explain what is then shown."""
    named = [*(style.columns or []), *style.column_labels, *style.column_labels_latex]
    check_names("column", named, [key for column in table.columns for key in column.keys if key])
    if style.columns:
        places = (at for name in style.columns for at, column in enumerate(table.columns) if name in column.keys)
        table = table.with_columns(dict.fromkeys(places))
    columns = [_relabelled(column, style) for column in table.columns]
    table = replace(table, columns=columns, sections=_regrouped(table, style))
    notes = sorted(dict.fromkeys([*_legend(table), *table.notes]), key=lambda note: get_args(NoteKind).index(note.kind))
    own_caption = style.caption_latex if style.caption is None else latex(style.caption)
    return replace(table, notes=notes, own_caption_latex=own_caption)


def _relabelled(column: Column, style: Style) -> Column:
    own, name, group = column.keys
    plain, raw = style.column_labels, style.column_labels_latex
    if (label := plain.get(own, plain.get(name))) is not None:
        column = replace(column, name=label, is_distribution=False)
    name_latex = raw.get(own, raw.get(name, ""))
    return replace(column, name_latex=name_latex, group=plain.get(group, column.group), group_latex=raw.get(group, ""))


def _regrouped(table: Table, style: Style) -> list[Section]:
    grouped, lines = [name for group in style.row_groups for name in group.methods], table.lines
    check_names("method", grouped, [line.name for line in lines if line.name], "this table")
    if twice := [name for name in grouped if grouped.count(name) > 1]:
        raise InputError(f"row_groups has {twice[0]} twice.\nPut each method in one group.")
    if not grouped:
        return table.sections
    sections = [
        Section([line for name in group.methods for line in lines if line.name == name], group.title, group.title_latex)
        for group in style.row_groups
    ]
    return [each for each in [*sections, Section([line for line in lines if line.name not in grouped])] if each.lines]


def _legend(table: Table) -> list[Footnote]:
    cells, notes = [cell for line in table.lines for cell in line.cells], []
    if any(cell.bold or cell.denied_bold for cell in cells):
        unless = "; under shift, only if every group beats chance" if any(cell.denied_bold for cell in cells) else ""
        notes.append(Footnote(_BOLD, f"Bold: best mean given equal information{unless}.", "bold"))
    used = "".join([*(line.marks for line in table.lines), *(cell.marks for cell in cells)])
    notes += [Footnote(s.full or s.brief, s.brief, "mark", mark) for mark, s in SIGNS.items() if mark in used]
    flags = {flag for line in table.lines for flag in line.flags}
    notes += [Footnote(meaning, meaning, "mark") for flag, meaning in FLAGS.items() if flag in flags]
    for column in table.columns:
        if column.source:
            group, source = column.group, column.source
            notes.append(Footnote(f"{group} from {source}; not measured here.", f"{group}: from {source}."))
        if column.meaning:
            notes.append(Footnote(column.meaning, column.meaning))
    return notes
